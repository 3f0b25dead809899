"""The audit: each leakage term of each instruction by itself, without noise."""
