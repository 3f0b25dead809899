"""From a source file to an image."""
