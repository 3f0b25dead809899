"""Tests for leakage, and the decision on them."""
