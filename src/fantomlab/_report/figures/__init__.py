"""The figure of each result."""
