"""Preprocessing of traces."""
