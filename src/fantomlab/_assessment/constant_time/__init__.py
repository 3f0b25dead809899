"""Timing tests and secret tracking."""
