"""Commands that describe a target or the lab itself."""
