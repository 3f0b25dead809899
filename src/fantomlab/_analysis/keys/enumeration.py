"""Whole keys in order of score, without holding more than a band of them.

The tree of merged lists is that of Veyrat-Charvillon, Gérard, Renauld and Standaert, "An Optimal
Key Enumeration Algorithm". Each node here yields a whole band of totals at a time.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from fantomlab._analysis.keys.rank import check_scores
from fantomlab._core import Array, check_whole

_FIRST_BAND = 64
_LARGEST_BAND = 1 << 18
_TOTAL_RANGE = 1 << 60
_TIE_BREAK = 1 << 18


class _Ranked:
    """The best choices for some parts so far, by ascending integer loss from 0."""

    def __init__(self, losses: Array, choices: Array, halves: "_Merge | None" = None) -> None:
        self.losses, self.choices, self.halves = losses, choices, halves

    def grow(self) -> None:
        assert self.halves is not None
        losses, choices = self.halves.band(max(len(self.losses) // 2, _FIRST_BAND))
        self.losses = np.concatenate([self.losses, losses])
        self.choices = np.concatenate([self.choices, choices])
        if not len(losses):
            self.halves = None


class _Merge:
    """Pairs of entries of two lists, in bands of ascending total loss."""

    def __init__(self, left: _Ranked, right: _Ranked) -> None:
        self._left, self._right = left, right
        self._reached, self._given = -1, 0

    def band(self, size: int) -> tuple[Array, Array]:
        """About `size` more pairs; none once all have been given."""
        limit = self._limit(size)
        before, after = self._partners(self._reached, limit), self._partners(limit, limit)
        sizes = after - before
        lefts = np.repeat(np.arange(len(sizes)), sizes)
        rights = np.arange(len(lefts)) - np.repeat(np.cumsum(sizes) - after, sizes)
        losses = self._left.losses[lefts] + self._right.losses[rights]
        order = np.argsort(losses)
        self._reached, self._given = limit, self._given + len(order)
        halves = (
            self._left.choices.take(lefts[order], 0),
            self._right.choices.take(rights[order], 0),
        )
        return losses[order], np.hstack(halves)

    def _partners(self, total: int, reach: int) -> Array:
        """For each left entry up to `reach`, how many right ones keep the sum within `total`."""
        left = self._left.losses[: np.searchsorted(self._left.losses, reach, side="right")]
        return np.asarray(np.searchsorted(self._right.losses, total - left, side="right"))

    def _pending(self, total: int) -> int:
        return int(self._partners(total, total).sum()) - self._given

    def _limit(self, size: int) -> int:
        """A total up to which both lists are known, and about `size` pairs are new."""
        while True:
            growing = [side for side in (self._left, self._right) if side.halves]
            if not growing:
                high = int(self._left.losses[-1] + self._right.losses[-1])
                break
            shortest = min(growing, key=lambda side: side.losses[-1])
            high = int(shortest.losses[-1])
            if self._pending(high) >= size:
                break
            shortest.grow()
        low, pending = self._reached, self._pending(high)
        while pending > 2 * size and high - low > 1:
            middle = (low + high) // 2
            if (found := self._pending(middle)) >= size:
                high, pending = middle, found
            else:
                low = middle
        return high


def _tree(losses: Array, parts: Array) -> tuple[_Ranked, list[int]]:
    """A list over `parts`, and the part that each of its columns holds."""
    if len(parts) == 1:
        row = losses[parts[0]]
        order = np.argsort(row, kind="stable")
        choices = order.astype(np.min_scalar_type(len(row) - 1))[:, None]
        return _Ranked(row[order], choices), [int(parts[0])]
    (left, first), (right, second) = _tree(losses, parts[::2]), _tree(losses, parts[1::2])
    halves = _Merge(left, right)
    return _Ranked(*halves.band(1), halves), first + second


def enumerate_keys(scores: ArrayLike, budget: int) -> Iterator[Array]:
    """The `budget` choices of one guess a part with the highest total score, best first.

    They come as (n, parts) arrays of growing size.

    >>> np.vstack(list(enumerate_keys([[3, 1, 0], [0, 5, 4]], 3))).tolist()
    [[0, 1], [0, 2], [1, 1]]
    """
    table = check_scores(scores)
    gaps = table.max(axis=1, keepdims=True) - table
    impossible = np.isinf(gaps)
    worst = np.where(impossible, 0, gaps).max(axis=1).sum()
    gaps[impossible] = 2 * worst or 1  # after every possible key
    return _bands(gaps, check_whole("budget", budget, 1))


def _bands(gaps: Array, budget: int) -> Iterator[Array]:
    # Integers add exactly. Uneven nudges break ties, which could otherwise fill a band with 2^128.
    nudges = np.random.default_rng(0).integers(1, _TIE_BREAK, gaps.shape).cumsum(axis=1)
    losses = (gaps / (gaps.max(axis=1).sum() or 1) * _TOTAL_RANGE).astype(np.int64) + nudges
    losses -= losses.min(axis=1, keepdims=True)
    # Doubtful parts are dealt evenly, which keeps both halves' lists short.
    root, columns = _tree(losses, np.argsort(np.sort(gaps, axis=1)[:, :8].sum(axis=1)))
    places = np.argsort(columns)
    band, given = root.choices, 0
    while len(band):
        yield band[: budget - given].take(places, axis=1)
        given += len(band)
        if given >= budget or root.halves is None:
            return
        band = root.halves.band(min(max(3 * given, _FIRST_BAND), _LARGEST_BAND, budget - given))[1]


def search_keys(
    scores: ArrayLike, check: Callable[[Array], int | None], budget: int
) -> tuple[Array | None, int]:
    """The first choice that `check` accepts, or None, and how many were tried.

    `check` takes (n, parts) guesses and gives the index of the right row, or None.
    """
    tried = 0
    for band in enumerate_keys(scores, budget):
        if (index := check(band)) is not None:
            return band[index], tried + index + 1
        tried += len(band)
    return None, tried
