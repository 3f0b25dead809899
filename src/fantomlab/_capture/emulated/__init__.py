"""The emulated bench."""
