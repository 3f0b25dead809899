"""Two-class tests, and the lines behind their leaks."""
