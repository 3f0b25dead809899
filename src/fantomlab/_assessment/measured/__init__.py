"""`assess` of stored traces: the checks, the tests that their inputs allow, and an attack."""
