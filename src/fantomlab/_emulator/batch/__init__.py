"""The compiled engines, which run micro-operations."""
