"""One cipher a file. The file _NAME.py gives the circuit NAME and the target NAME/hardened."""
