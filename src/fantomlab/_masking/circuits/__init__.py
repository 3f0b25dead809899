"""One cipher a file. The file NAME.py gives the circuit NAME and the target NAME/hardened."""
