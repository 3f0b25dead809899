"""Finds where a pattern occurs in a capture of any length, a piece at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fantomlab._analysis.signal.alignment import sliding_correlation
from fantomlab._core import Array, Floats, InputError, in_threads, listing, plural, spans
from fantomlab._datasets import LazyRows

_PLACES_PER_PASS = 1 << 17
_BLOCKS_PER_PATTERN = 8
_LONG_GAP, _SHORT_GAP = 1.6, 0.6
"""As multiples of the median distance between matches."""


class Matches(NamedTuple):
    """The peaks of a pattern's correlation, in order."""

    captures: Array
    places: Array
    """The sample at which the pattern starts."""
    correlations: Floats
    taken: Array
    """False where a better peak is too near."""


def find_matches(
    captures: LazyRows,
    number: int,
    length: int,
    pattern: Floats,
    least: float,
    distance: int,
    threads: int | None,
) -> Matches:
    """The peaks of at least `least`, of which the best that lie `distance` apart are taken."""
    size, centred = len(pattern), pattern - pattern.mean()
    block = max(min(size // _BLOCKS_PER_PATTERN, distance // 2), 1)
    count = length - size + 1

    def peaks(part: slice) -> tuple[Array, Floats]:
        # A block more on each side, so that a peak is the same wherever a piece ends.
        first, stop = max(part.start - block, 0), min(part.stop + block, count)
        samples = captures.stretch(number, first, stop + size - 1).astype(np.float64)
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


@dataclass(frozen=True)
class MatchReview:
    """Reasons to think that the matches are not the operations, one for one."""

    peaks: Matches
    good: Array
    """Which peaks are matches."""
    whole: Array
    """Which of those have room for a whole trace."""
    samples: int
    pattern_samples: int
    min_correlation: float

    def checked_count(self, expected: int | None, by: str) -> int:
        count, correlations = int(self.whole.sum()), self.peaks.correlations
        if not self.good.any():
            best = f"; the best is {correlations.max():.3f}" if len(correlations) else ""
            raise InputError(
                f"nothing in the capture correlates with the pattern by {self.min_correlation:g}"
                f"{best}. Lower min_correlation, filter the noise first, or choose another pattern"
            )
        if not count or expected not in (None, count):
            clues = "".join(f"; {clue}" for clue in (*self.miscounts(), *self.mismatches()))
            wanted = "" if expected is None else f", but {by} {expected:,}"
            raise InputError(
                f"the pattern gives {plural(count, 'trace')}{wanted}{clues}. Change the pattern, "
                "samples, min_correlation or min_distance; cut(...).plot() without expected= "
                "shows every match"
            )
        return count

    def doubts(self, counted: bool) -> tuple[str, ...]:
        """`counted` says that the matches are known to be as many as the operations."""
        signs = list(self.miscounts())
        if not counted:
            return (*signs, *self.mismatches())
        # A false match can make up for a missed one. Many short gaps are just an irregular target.
        gaps = self._gaps()[1]
        short = (gaps < _SHORT_GAP * np.median(gaps)).sum() if len(gaps) else 0
        if len(signs) > 1 and 0 < short <= max(len(gaps) // 20, 2):
            return (f"the count is right, but {'; '.join(signs)}", *self.mismatches())
        return tuple(self.mismatches())

    def miscounts(self) -> Iterator[str]:
        """Signs that an operation was missed, or that something else was taken for one."""
        peaks, shift = self.peaks, "so later traces may be numbered wrongly"
        if (lost := self.good & ~self.whole).any():
            yield f"the match {self._at(lost)} is too near an end of the capture, and was left out"
        missed = peaks.taken & ~self.good
        if missed.any():
            yield (
                f"the pattern nearly matches {self._at(missed)}, by up to "
                f"{peaks.correlations[missed].max():.3f}, {shift}"
            )
        after, gaps = self._gaps()
        if len(gaps) < 2:
            return
        usual = np.median(gaps)
        for odd, what in (
            (gaps > _LONG_GAP * usual, "a match may be missing after"),
            (gaps < _SHORT_GAP * usual, "a match may be false next to"),
        ):
            if odd.any():
                yield (
                    f"{what} trace {listing(after[odd])}: the next is {gaps[odd][0]:,} samples on, "
                    f"where {usual:,.0f} is usual, {shift}"
                )

    def mismatches(self) -> Iterator[str]:
        """Signs that traces were cut at the wrong places, even if their number is right."""
        peaks, (after, gaps) = self.peaks, self._gaps()
        if (overlap := gaps < self.samples).any():
            yield (
                f"trace {listing(after[overlap])} overlaps the next, by up to "
                f"{self.samples - gaps.min():,} samples; ask for fewer, or raise min_distance"
            )
        if not self.whole.any():
            return
        # The best match may be the pattern itself, which says nothing of the others.
        misfits = 1 - peaks.correlations
        others = np.sort(misfits[self.good])[1:]
        # Not the median: half of the matches may be a later round of the same operation.
        usual = np.quantile(others, 0.25) if len(others) else 0
        if (weak := misfits[self.whole] > 3 * usual + 0.05).any() and len(others) > 1:
            yield (
                f"trace {listing(np.flatnonzero(weak))} matches far less well than others, which "
                f"reach {1 - usual:.3f}; it may be something else"
            )
        # Several captures are laid end to end, far enough apart not to meet.
        places = peaks.places + peaks.captures * (peaks.places.max() + self.pattern_samples)
        taken = places[peaks.taken]
        near = self.pattern_samples // 4
        lows, highs = np.searchsorted(taken, [places - near, places + near + 1])
        if (rivals := (lows == highs) & ~peaks.taken & (misfits <= 1.5 * usual + 0.005)).any():
            yield (
                f"the pattern fits as well {self._at(rivals)}, too near another match to be taken; "
                "choose one that occurs once in an operation, or lower min_distance"
            )

    def _gaps(self) -> tuple[Array, Array]:
        """The traces that another follows in the same capture, and how many samples later."""
        after = np.flatnonzero(np.diff(self.peaks.captures[self.whole]) == 0)
        return after, np.diff(self.peaks.places[self.whole])[after]

    def _at(self, chosen: Array) -> str:
        captures, places = self.peaks.captures[chosen], self.peaks.places[chosen]
        if not self.peaks.captures.any():
            return f"at sample {listing(places, 3)}"
        more = f" and {len(places) - 1:,} more" if len(places) > 1 else ""
        return f"at sample {places[0]} of capture {captures[0]}{more}"
