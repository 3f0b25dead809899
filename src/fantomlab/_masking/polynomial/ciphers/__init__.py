"""One cipher a file. Its TARGETS maps each CIPHER/METHOD to a `PolynomialTarget`."""
