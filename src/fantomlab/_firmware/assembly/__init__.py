"""Object files as assembly that can be edited: lifted, changed, and written out again."""
