"""Pieces that several circuits share."""
