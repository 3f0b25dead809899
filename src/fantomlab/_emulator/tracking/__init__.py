"""Follows secrets through a run."""
