"""Probing security, and the refreshes that achieve it."""
