"""SimpleSerial, as the host speaks it."""
