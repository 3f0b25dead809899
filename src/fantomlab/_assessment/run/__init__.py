"""The loop that feeds a source to an accumulator."""
