"""The reference engine, on Unicorn."""
