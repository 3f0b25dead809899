"""Where the true key lies among all keys, by convolving histograms of scores.

After Glowacz, Grosso, Poussier, Schüth and Standaert, "Simpler and More Efficient Rank Estimation
for Side-Channel Security Assessment".
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fantomlab._analysis.checks import check_labels
from fantomlab._core import Floats, InputError, as_array

_BINS = 1 << 13
_TIE = 1e-9
_ROUNDING = 1e-12


@dataclass(frozen=True)
class KeyRank:
    """The best key has rank 1. The bounds hold however ties are broken."""

    lower: int
    """The rank is at least this."""
    upper: int
    """The rank is at most this."""
    tied: bool
    """Whether some part of the key shares its score with another guess."""

    @property
    def bits(self) -> float:
        """log2 of the rank, midway between the bounds; of a random order, if there are ties."""
        if self.tied:
            return math.log2(self.lower + self.upper) - 1
        return (math.log2(self.lower) + math.log2(self.upper)) / 2

    def __str__(self) -> str:
        ends = [
            f"{n:,}" if n < 10**6 else f"2^{math.log2(n):.1f}" for n in (self.lower, self.upper)
        ]
        rank = f"rank {' to '.join(dict.fromkeys(ends))}"
        return f"{rank} (ties)" if self.tied else rank


def check_scores(scores: ArrayLike) -> Floats:
    array = as_array(scores, "scores")
    if array.ndim != 2 or not array.size or array.dtype.kind not in "iuf":
        raise InputError(
            f"scores must be a (parts, guesses) array of numbers, not {array.dtype} {array.shape}"
        )
    if len(bad := np.argwhere(np.isnan(array) | (array == np.inf))):
        part, guess = bad[0]
        raise InputError(
            f"the score of part {part}, guess {guess} is {array[part, guess]}; scores must be "
            "finite, or -inf for an impossible guess"
        )
    if len(empty := np.flatnonzero(np.isinf(array).all(axis=1))):
        raise InputError(f"every guess of part {empty[0]} scores -inf; one must be possible")
    return array.astype(np.float64)


def key_rank(scores: ArrayLike, truth: ArrayLike) -> KeyRank:
    """Bound the rank of `truth`, one guess a part, when a key scores the sum of its parts.

    A guess that scores -inf is impossible. Keys that hold one tie for the last place.

    >>> print(key_rank([[3, 1, 0], [0, 5, 4]], [1, 1]))
    rank 3
    """
    table = check_scores(scores)
    parts, guesses = table.shape
    if as_array(truth, "truth").shape != (parts,):
        raise InputError(f"truth must hold {parts} guesses, not shape {np.shape(truth)}")
    right = check_labels(truth, "truth", parts, guesses)
    losses = table.max(axis=1, keepdims=True) - table
    own = losses[np.arange(parts), right]
    if np.isinf(own).any():
        possible = math.prod(int(n) for n in np.isfinite(table).sum(axis=1))
        return KeyRank(possible + 1, guesses**parts, possible + 1 < guesses**parts)
    slack = _TIE * np.abs(table[np.arange(parts), right])
    tied = bool(((np.abs(losses - own[:, None]) <= slack[:, None]).sum(axis=1) > 1).any())
    if (own <= slack).all():
        return KeyRank(1, math.prod(int(n) for n in (losses <= slack[:, None]).sum(axis=1)), tied)

    # Only keys that lose no more than the true one count, so all bins go to that range.
    width = (own.sum() + slack.sum()) / _BINS
    counts = np.zeros(_BINS + 1)
    counts[0] = 1
    for row in losses:
        bins = (row[row <= width * _BINS] / width).astype(int)
        before, counts = counts, np.zeros_like(counts)
        # Not by FFT, whose rounding would swamp the small counts.
        for shift, number in zip(*np.unique(bins, return_counts=True), strict=True):
            counts[shift:] += number * before[: _BINS + 1 - shift]
    # Each part's loss was rounded down by less than a bin.
    surely_better = counts[: max(int((own.sum() - slack.sum()) / width) - parts, 0)].sum()
    lower = 1 + math.ceil(surely_better * (1 - _ROUNDING))
    upper = math.floor(counts.sum() * (1 + _ROUNDING))
    return KeyRank(lower, min(upper, guesses**parts), tied)
