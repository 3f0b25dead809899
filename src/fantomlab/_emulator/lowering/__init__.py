"""From instructions to micro-operations."""
