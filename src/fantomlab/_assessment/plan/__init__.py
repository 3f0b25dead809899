"""A whole evaluation: runs, controls and a verdict."""
