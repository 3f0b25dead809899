"""SplitMix64 (Steele, Lea and Flood), for Python's integers and, compiled, for Numba's uint64."""

from typing import Any

STEP = 0x9E3779B97F4A7C15
"""What each draw adds to the state."""
LOW_64 = 0xFFFFFFFFFFFFFFFF


def mix(state: Any) -> Any:
    """The output for a state."""
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 & LOW_64
    state = (state ^ state >> 27) * 0x94D049BB133111EB & LOW_64
    return state ^ state >> 31
