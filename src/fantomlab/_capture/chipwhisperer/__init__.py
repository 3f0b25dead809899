"""The bench for a ChipWhisperer."""
