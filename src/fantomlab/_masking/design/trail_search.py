"""The lightest truncated trails through an L-box, by an exhaustive search with lower bounds.

A pattern has a bit for each active S-box. Pattern a can lead to b if the rows x of some state have
a as their OR, and the L(x) have b. The search skips only what a bound proves to be too heavy.
"""

from collections.abc import Iterator

import numpy as np

from fantomlab._core import Array

State = tuple[int, ...]
"""A value for each row."""

_NEVER = np.iinfo(np.int32).max
_FEW_VALUES = 32
"""With more values for a row, testing every next pattern is quicker than trying their ORs."""


class TrailSearch:
    def __init__(self, table: Array, rows: int) -> None:
        """`table` has L(x) for every x, of at most 16 bits."""
        self._table, self._rows = table.tolist(), rows
        self._words = np.arange(len(table), dtype=np.uint32)
        self._pairs = table.astype(np.uint32) << 16 | self._words
        self._reached: dict[int, Array] = {}
        self._weights = np.array([pattern.bit_count() for pattern in range(len(table))], np.int32)
        # By number of rounds: the least weight of any trail, a lower bound for the trails that
        # start at each pattern, and one for those that start at it or at any that contains it.
        self._least = {1: 1}
        self._bounds = {1: self._weights.data}
        self._containing: dict[int, memoryview] = {}

    def lightest(self, rounds: int) -> Iterator[tuple[int, list[State]]]:
        """For 1 to `rounds` rounds, the least weight, and such a trail's input to each L layer."""
        yield 1, []
        for length in range(2, rounds + 1):
            bounds = self._first_bounds(length)
            self._bounds[length] = bounds.data
            trail = None
            while trail is None:
                budget = self._least[length] = int(bounds[1:].min())
                starts = np.flatnonzero(bounds[1:] == budget) + 1
                trails = (self._extend(start, length, budget) for start in starts.tolist())
                trail = next(filter(None, trails), None)
            yield budget, trail

    def _first_bounds(self, length: int) -> Array:
        shorter = np.asarray(self._bounds[length - 1])
        containing = _over_subsets(np.minimum, shorter[::-1])[::-1].copy()
        self._containing[length - 1] = containing.data
        # Each active bit of a pattern is in some row x within it, and the next one contains L(x).
        onward, bounds = containing[self._table], self._weights
        for bit in range(len(bounds).bit_length() - 1):
            has_bit = self._words >> bit & 1 == 1
            rest = _over_subsets(np.minimum, np.where(has_bit, onward, _NEVER))
            bounds = np.maximum(bounds, self._weights + np.where(has_bit, rest, 0))
        for head in range(1, length):
            bounds = np.maximum(bounds, np.asarray(self._bounds[head]) + self._least[length - head])
        return bounds

    def _extend(self, pattern: int, length: int, budget: int) -> list[State] | None:
        """A trail from `pattern` within the budget. If there is none, its bound rises past it."""
        if length == 1:
            return []
        weight, onward = pattern.bit_count(), self._bounds[length - 1]
        left, containing, least = budget - weight, self._containing[length - 1], budget + 1
        usable = self._usable(pattern, containing, left)
        if len(usable) <= _FEW_VALUES or self._rows == 1:
            for after, state in self._steps(pattern, usable, containing, left):
                if onward[after] <= left:
                    rest = self._extend(after, length - 1, left)
                    if rest is not None:
                        return [state, *rest]
        else:
            successors, bounds = self._successors(pattern), np.asarray(onward)
            for after in successors[bounds[successors] <= left].tolist():
                rest = self._extend(after, length - 1, left)
                if rest is not None and (state := self._state(pattern, after, usable)):
                    return [state, *rest]
            least = max(least, weight + int(bounds[successors].min()))
        self._bounds[length][pattern] = least
        return None

    def _usable(self, pattern: int, bounds: memoryview, budget: int) -> list[tuple[int, int]]:
        """The values of a row within the pattern, and their images, that the budget allows."""
        table, row, usable = self._table, pattern, []
        while row:
            if bounds[table[row]] <= budget:
                usable.append((row, table[row]))
            row = row - 1 & pattern
        return usable

    def _successors(self, pattern: int) -> Array:
        """Each b that enough rows reach from a: the x within a, with L(x) within b, fill both."""
        if pattern not in self._reached:
            inside = np.flatnonzero(self._words | pattern == pattern)
            pairs, filled = self._pairs[inside], np.zeros_like(self._pairs)
            filled[pairs >> 16] = pairs
            filled = _over_subsets(np.bitwise_or, filled)
            self._reached[pattern] = np.packbits(filled == self._words << 16 | pattern)
        return np.flatnonzero(np.unpackbits(self._reached[pattern]).view(bool))

    def _state(self, before: int, after: int, usable: list[tuple[int, int]]) -> State:
        """Rows that take one pattern to the other; empty if there are too few."""
        outside = self._words | after != after
        steps = self._steps(before, usable, outside.data, 0)
        return next((state for reached, state in steps if reached == after), ())

    def _steps(
        self, pattern: int, usable: list[tuple[int, int]], bounds: memoryview, budget: int
    ) -> Iterator[tuple[int, State]]:
        """Each next pattern whose bound is within the budget, with rows that give it."""
        # Breadth first, a row at a time. A bound never falls as rows are added.
        queue: list[tuple[int, int, State]] = [(pattern, 0, ())]
        seen = set()
        for missing, after, state in queue:
            if len(state) == self._rows:
                break
            # The order of rows is free, so the next one may as well have the lowest missing bit.
            wanted = missing & -missing or pattern
            for row, image in usable:
                if row & wanted and bounds[after | image] <= budget:
                    reached = missing & ~row, after | image
                    if reached not in seen:
                        seen.add(reached)
                        queue.append((*reached, (*state, row)))
                        if not reached[0]:
                            yield reached[1], (*state, row, *[0] * (self._rows - len(state) - 1))


def _over_subsets(combine: np.ufunc, values: Array) -> Array:
    """For each pattern, the values of all patterns within it, combined."""
    width = len(values).bit_length() - 1
    # Half the bits at a time, moved to the top: NumPy is slow on short runs.
    for bits in (width // 2, width - width // 2):
        values = values.reshape(-1, 1 << bits).T.flatten()
        for bit in range(width - bits, width):
            halves = values.reshape(-1, 2, 1 << bit)
            combine(halves[:, 0], halves[:, 1], out=halves[:, 1])
    return values
