"""What leaks, how a scope would see it, and what a sample means."""
