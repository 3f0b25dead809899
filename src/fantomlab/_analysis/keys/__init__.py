"""From scores to whole keys."""
