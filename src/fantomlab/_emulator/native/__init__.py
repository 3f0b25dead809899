"""Compiles the hot runs of micro-operations to vector code, which the batch engine calls."""
