"""Circuits: how they are traced, held and rewritten."""
