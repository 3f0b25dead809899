"""Traces from and for other programs."""
