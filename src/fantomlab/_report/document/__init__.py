"""The parts of a report: its words, tables, code excerpts and pictures."""
