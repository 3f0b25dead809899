"""Sums of powers of each sample about a centre that follows its mean."""

from dataclasses import dataclass
from math import comb

import numpy as np

from fantomlab._analysis.checks import Traces, widened
from fantomlab._core import Array, Floats, InputError, in_threads, spans

_TRACES_FOR_A_CENTRE = 8
_SAMPLES_PER_TASK = 1 << 21, 1 << 25
_BLOCKS_WANTED = 8
_CACHED_COLUMNS = 8192
"""Long traces are worked on in stretches whose temporaries stay in the cache."""


def shifted(sums: Floats, delta: Floats, axis: int = 0) -> Floats:
    """Sums of d^0, d^1, ... along `axis` as the sums of the same powers of d - delta."""
    old = np.moveaxis(sums, axis, 0)
    new = old.copy()
    factor = np.ones_like(delta)
    for step in range(1, len(old)):
        factor = factor * -delta
        for power in range(step, len(old)):
            new[power] += comb(power, step) * factor * old[power - step]
    return np.moveaxis(new, 0, axis)


def fill_centre(centre: Floats, known: int, traces: Traces, rows: Array) -> Floats:
    """Extend the first `known` entries of `centre` to every sample that `rows` reach.

    The new entries are near the mean, whole for integer traces, and exact for a constant sample.
    """
    lengths = traces.lengths[rows]
    width = int(lengths.max(initial=0))
    if width <= known:
        return centre
    longest = np.argsort(-lengths, kind="stable")[:_TRACES_FOR_A_CENTRE]
    centre = widened(centre, width).copy()
    for columns in spans(width, _CACHED_COLUMNS, known):
        present = np.arange(columns.start, columns.stop) < lengths[longest, None]
        block = traces.samples[rows[longest], columns].astype(np.float64)
        with np.errstate(invalid="ignore", over="ignore"):
            total = np.where(present, block - block[0], 0).sum(axis=0)
            middle = block[0] + total / present.sum(axis=0)
        centre[columns] = np.rint(middle) if traces.integers else middle
    return centre


def reach(lengths: Array, width: int) -> Array:
    """How many of the traces have each sample."""
    return np.asarray(np.cumsum(np.bincount(lengths, minlength=width + 1)[:0:-1])[::-1])


@dataclass(frozen=True)
class Moments:
    """One class of traces. Immutable, so a failed or interrupted update changes nothing.

    For integer traces the centre is whole, so sums are exact for as long as they stay under 2^53.
    """

    centre: Floats
    sums: Floats
    """(2 * order + 1, samples); row p is the sum of (x - centre)^p."""
    integers: bool = True

    @classmethod
    def empty(cls, order: int) -> "Moments":
        return cls(np.zeros(0), np.zeros((2 * order + 1, 0)))

    @classmethod
    def of_exact_sums(cls, counts: Array, sums: Array) -> "Moments":
        """From the int64 sums of the samples and of their squares, which may go on for longer."""
        plain, squares = sums[:, : len(counts)]
        centre = np.rint(plain / np.maximum(counts, 1)).astype(np.int64)
        centred = plain - counts * centre
        powers = np.array([counts, centred, squares - centre * (plain + centred)], np.float64)
        return cls(centre.astype(np.float64), powers)

    @property
    def counts(self) -> Floats:
        return np.asarray(self.sums[0])

    @property
    def offset(self) -> Floats:
        """Mean minus centre."""
        return np.asarray(self.sums[1] / np.maximum(self.counts, 1))

    def central(self) -> Floats:
        """Row p is the p-th central moment."""
        return shifted(self.sums / np.maximum(self.counts, 1), self.offset)

    def widened(self, width: int) -> "Moments":
        return Moments(widened(self.centre, width), widened(self.sums, width), self.integers)

    def merged(self, other: "Moments") -> "Moments":
        width = max(len(self.centre), len(other.centre))
        a, b = self.widened(width), other.widened(width)
        whole = Moments(np.empty(width), np.empty(a.sums.shape), a.integers and b.integers)
        for columns in spans(width, _CACHED_COLUMNS):
            whole.centre[columns], whole.sums[:, columns] = _merged(
                a.part(columns), b.part(columns), whole.integers
            )
        return whole

    def beside(self, other: "Moments") -> "Moments":
        """With the samples of `other` after these."""
        centre, sums = np.hstack([self.centre, other.centre]), np.hstack([self.sums, other.sums])
        return Moments(centre, sums, self.integers and other.integers)

    def part(self, columns: slice) -> "Moments":
        return Moments(self.centre[columns], self.sums[:, columns], self.integers)

    def updated(self, traces: Traces, rows: Array, threads: int | None) -> "Moments":
        from fantomlab._analysis.sums import integer_kernels, kernels
        from fantomlab._analysis.sums.lanes import LANES

        if not len(rows):
            return self
        width, powers = int(traces.lengths[rows].max()), len(self.sums) - 1
        exact = powers == 2 and traces.short_integers
        # Exact sums are as good about the centre so far.
        known = min(width, len(self.centre)) if exact and self.integers else 0
        centre = fill_centre(self.centre[:known], known, traces, rows)
        rows = rows[np.argsort(traces.lengths[rows], kind="stable")]

        def sum_block(task: tuple[slice, slice]) -> Floats:
            block, columns = rows[task[0]], task[1]
            size = columns.stop - columns.start
            lengths = np.clip(traces.lengths[block] - columns.start, 0, size)
            first = traces.start + columns.start
            source = kernels.readable(traces.whole, block, first, first + size)
            if exact and size >= LANES:
                array, indices, first = source
                streamed = integer_kernels.StreamedSums(array, first, size)
                streamed.add(indices)
                return streamed.column_sums(centre[columns])
            out = np.empty((powers, kernels.STRIDE))
            out[:, :size] = 0
            kernels.power_sums(powers // 2)(*source, lengths, centre[columns], out.ravel())
            return out[:, :size]

        # Blocks depend on the data alone, so the thread count never changes the rounding.
        fewest, most = (size // min(max(width, 1), kernels.TILE) for size in _SAMPLES_PER_TASK)
        height = min(max(len(rows) // _BLOCKS_WANTED, fewest), most, integer_kernels.MOST_ROWS)
        tasks = [
            (block, columns)
            for block in spans(len(rows), -(-height // 8) * 8)
            for columns in spans(width, kernels.TILE)
        ]
        sums = np.zeros((powers + 1, width))
        sums[0] = reach(traces.lengths[rows], width)
        parts = in_threads(sum_block, tasks, threads, len(rows) * width)
        with np.errstate(invalid="ignore", over="ignore"):
            for (_, columns), part in zip(tasks, parts, strict=True):
                sums[1:, columns] += part
        if not np.isfinite(sums).all():
            traces.require_finite()
            raise InputError(f"the samples overflow when raised to power {powers}; scale them down")
        return self.merged(Moments(centre, sums, traces.integers))


def _merged(a: Moments, b: Moments, integers: bool) -> tuple[Floats, Floats]:
    """The centre and the sums of two sets of equal width."""
    base = np.where(a.counts > 0, a.centre, b.centre)
    excess = a.sums[1] + b.sums[1] + b.counts * (b.centre - base)
    centre = base + excess / np.maximum(a.counts + b.counts, 1)
    centre = np.rint(centre) if integers else centre
    if not np.array_equal(a.centre, b.centre):
        return centre, shifted(a.sums, centre - a.centre) + shifted(b.sums, centre - b.centre)
    sums, moved = a.sums + b.sums, np.flatnonzero(centre != a.centre)
    sums[:, moved] = shifted(sums[:, moved], centre[moved] - a.centre[moved])
    return centre, sums
