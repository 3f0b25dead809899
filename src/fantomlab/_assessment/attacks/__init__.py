"""Key recovery."""
