"""Other programs' files: one module a format. `_registry` lists them."""
