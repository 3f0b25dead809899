"""From a circuit to masked source code."""
