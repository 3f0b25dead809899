"""Targets compiled for this computer."""

from fantomlab._firmware import HostCipher

__all__ = ["HostCipher"]
