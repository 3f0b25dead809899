"""Targets compiled for this computer."""
