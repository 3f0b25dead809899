"""A long curve as few points: the lowest and the highest of each stretch, at their own samples."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fantomlab._core import Array, Floats, ranges
from fantomlab._datasets import Recorded

Reader = Callable[[int, int], Floats]
"""Gives the values of samples start..stop-1."""
Points = tuple[Array, Floats]

_BLOCK = 256
_READ_AT_ONCE = 4096 * _BLOCK


def extremes(values: Floats, step: int) -> Array:
    """The places of the lowest and highest of each `step` values, ascending. NaN hides neither."""
    if step <= 2 or not len(values):
        return np.arange(len(values))
    low = high = np.pad(values, (0, -len(values) % step), mode="edge").reshape(-1, step)
    if (missing := np.isnan(low)).any():
        low, high = np.where(missing, np.inf, low), np.where(missing, -np.inf, high)
    ends = np.sort([low.argmin(axis=1), high.argmax(axis=1)], axis=0)
    return np.asarray((ends + step * np.arange(len(low))).T.ravel())


class Envelope:
    """A curve on samples start..stop-1. It is read piece by piece, and never held whole."""

    def __init__(self, read: Reader, start: int, stop: int) -> None:
        self.read, self.start, self.stop = read, start, stop

    @classmethod
    def of(cls, values: Array, start: int = 0) -> "Envelope":
        def read(first: int, stop: int) -> Floats:
            return np.asarray(values[first - start : stop - start], float)

        return cls(read, start, start + len(values))

    @classmethod
    def of_trace(cls, data: Recorded, row: int) -> "Envelope":
        arrays, info = data.lazy_arrays(), data.info
        scale, offset = 1.0 if info.scale is None else info.scale, info.offset or 0.0

        def read(start: int, stop: int) -> Floats:
            codes = arrays["traces"].stretch(row, start, stop)
            return np.asarray(codes.astype(float) * scale + offset)

        return cls(read, 0, int(arrays["lengths"][row]))

    def within(self, start: int, stop: int) -> "Envelope":
        return Envelope(self.read, max(start, self.start), min(stop, self.stop))

    def points(self, start: int, stop: int, bins: int = 2000) -> Points:
        """Two points for each of at most `bins` stretches of a window, or all its samples."""
        start, stop = max(start, self.start), min(stop, self.stop)
        step = -(-(stop - start) // bins)
        if step < 2 * _BLOCK:
            return self._scan(start, stop, step)
        # Whole blocks come from the summary. Those that the window cuts are read again.
        first, last = -(-(start - self.start) // _BLOCK), (stop - self.start) // _BLOCK
        places, values = (part[2 * first : 2 * last] for part in self._summary)
        kept = extremes(values, 2 * -(-(last - first) // bins))
        head = self._scan(start, self.start + first * _BLOCK, _BLOCK)
        tail = self._scan(self.start + last * _BLOCK, stop, _BLOCK)
        return _joined([head, (places[kept], values[kept]), tail])

    @cached_property
    def _summary(self) -> Points:
        return self._scan(self.start, self.stop, _BLOCK)

    def _scan(self, start: int, stop: int, step: int) -> Points:
        parts: list[Points] = [(np.empty(0, int), np.empty(0))]
        if start < stop:
            for part in ranges(range(start, stop), max(_READ_AT_ONCE // step, 1) * step):
                values = self.read(part.start, part.stop)
                kept = extremes(values, step)
                parts.append((part.start + kept, values[kept]))
        return _joined(parts)


def _joined(parts: list[Points]) -> Points:
    return np.concatenate([x for x, _ in parts]), np.concatenate([y for _, y in parts])
