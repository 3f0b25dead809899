"""An emulated scope, for stock ChipWhisperer scripts."""

from fantomlab._capture import EmulatedScope

__all__ = ["EmulatedScope"]
