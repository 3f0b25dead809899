"""Finds where a pattern occurs in a capture of any length, a piece at a time."""

from typing import NamedTuple

import numpy as np

from fantomlab._analysis.signal.alignment import sliding_correlation
from fantomlab._core import Array, Floats, InputError, in_threads, spans

_PLACES_PER_PASS = 1 << 17
_BLOCKS_PER_PATTERN = 8


class Matches(NamedTuple):
    """The peaks of a pattern's correlation, in order."""

    captures: Array
    places: Array
    """The sample at which the pattern starts."""
    correlations: Floats
    taken: Array
    """False where a better peak is too near."""


def find_matches(
    capture: Array, number: int, pattern: Floats, least: float, distance: int, threads: int | None
) -> Matches:
    """The peaks of at least `least`, of which the best that lie `distance` apart are taken."""
    size, centred = len(pattern), pattern - pattern.mean()
    block = max(min(size // _BLOCKS_PER_PATTERN, distance // 2), 1)
    count = len(capture) - size + 1

    def peaks(part: slice) -> tuple[Array, Floats]:
        # A block more on each side, so that a peak is the same wherever a piece ends.
        first, stop = max(part.start - block, 0), min(part.stop + block, count)
        samples = np.asarray(capture[first : stop + size - 1], np.float64)
        if not (finite := np.isfinite(samples)).all():
            raise InputError(
                f"sample {first + finite.argmin()} of capture {number} is not finite; repair it"
            )
        found = sliding_correlation(samples[None], centred)[0]
        blocks = np.pad(found, (0, -len(found) % block), constant_values=-1).reshape(-1, block)
        places = blocks.argmax(axis=1) + block * np.arange(len(blocks))
        tops = np.pad(found[places], 1, constant_values=-1)
        places = places[(tops[1:-1] >= least) & (tops[1:-1] > tops[:-2]) & (tops[1:-1] >= tops[2:])]
        places = places[(first + places >= part.start) & (first + places < part.stop)]
        return first + places, found[places]

    parts = spans(count, max(_PLACES_PER_PASS, 4 * size) // block * block)
    found = [(np.zeros(0, np.int64), np.zeros(0)), *in_threads(peaks, parts, threads, count)]
    places, correlations = (np.concatenate(column) for column in zip(*found, strict=True))
    taken = np.ones(len(places), bool)
    lows, highs = np.searchsorted(places, [places - distance + 1, places + distance])
    for peak in np.argsort(-correlations.round(9), kind="stable").tolist():
        if taken[peak]:
            taken[lows[peak] : highs[peak]] = False
            taken[peak] = True
    return Matches(np.full(len(places), number), places, correlations, taken)
