"""From traces to scores for each part of a key."""
