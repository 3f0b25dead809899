"""The two Thumb-2 back ends: unrolled and looped."""
