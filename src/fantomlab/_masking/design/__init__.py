"""A cipher's design criteria."""
