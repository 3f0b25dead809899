"""The dataset format on disk."""
