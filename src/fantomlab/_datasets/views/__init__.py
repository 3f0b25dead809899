"""Sources made of arrays or of other sources, which copy nothing until they are read."""
