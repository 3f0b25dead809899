"""The sum of the traces in each class of each variable: all that SNR and CPA need."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from fantomlab._analysis.checks import (
    Traces,
    Window,
    check_labels,
    check_mergeable,
    check_traces,
    check_window,
    require_whole,
    widened,
)
from fantomlab._analysis.sums.moments import Moments, fill_centre
from fantomlab._core import (
    Array,
    Floats,
    InputError,
    check_threads,
    check_whole,
    in_threads,
    spans,
)

MOST_CLASSES = 1 << 16
CLASS_SUMS_MEMORY = 4 << 30
_FLOAT_ROWS_PER_PASS = 4096
_COLUMNS_PER_TASK = 256
_STREAMED_COLUMNS = 4096


class ClassSums:
    """Takes 8 bytes for each variable, class and sample; more than `memory` is refused."""

    def __init__(
        self,
        window: Window | None = None,
        memory: int = CLASS_SUMS_MEMORY,
        threads: int | None = None,
    ) -> None:
        self.window = check_window(window)
        self.memory = check_whole("memory", memory, 1)
        self.threads = check_threads(threads)
        self.traces = 0
        self.moments = Moments.empty(1)
        self._centre: Floats = np.zeros(0)
        self._sums: Floats = np.zeros((0, 0, 0))
        """(variables, classes, samples) of x - centre."""
        self._by_length: dict[int, Array] = {}
        """(variables, classes) counts of the traces of each length."""
        self._half_updated = False

    @property
    def shape(self) -> tuple[int, ...]:
        """Variables, classes and samples."""
        return self._sums.shape

    @property
    def start(self) -> int:
        return self.window[0] if self.window else 0

    def update(
        self, traces: ArrayLike, labels: ArrayLike, lengths: ArrayLike | None, name: str, limit: int
    ) -> None:
        from fantomlab._analysis.sums.integer_kernels import most_rows

        require_whole(self._half_updated, "statistic")
        batch = check_traces(traces, lengths, self.window, self.traces)
        classes = check_labels(labels, name, len(batch), limit, ndim=2)
        if not len(batch):
            return
        every = np.arange(len(batch))
        exact = batch.short_integers and batch.width > 0
        moments = self.moments if exact else self.moments.updated(batch, every, self.threads)
        centre = fill_centre(self._centre, len(self._centre), batch, every)
        self._grow(classes.shape[1], int(classes.max()) + 1, batch.width)
        self._half_updated = True
        self._centre = centre
        for rows in spans(len(batch), most_rows(batch.whole) if exact else _FLOAT_ROWS_PER_PASS):
            if exact:
                moments = moments.merged(self._add_integers(batch, rows, classes[rows]))
            else:
                self._add_floats(batch, rows, classes[rows])
        variables, count, _ = self.shape
        cells = classes + count * np.arange(variables)
        for length in np.unique(batch.lengths):
            found = np.bincount(cells[batch.lengths == length].ravel(), minlength=variables * count)
            self._count(int(length), found.reshape(variables, count))
        self.moments, self._half_updated = moments, False
        self.traces += len(batch)

    def merge(self, other: "ClassSums") -> None:
        check_mergeable(self, other, "window")
        require_whole(self._half_updated or other._half_updated, "statistic")
        if not other.traces:
            return
        variables, classes, width = other.shape
        self._grow(variables, classes, width)
        self._half_updated = True
        self._centre = np.concatenate([self._centre, other._centre[len(self._centre) :]])
        delta = other._centre - self._centre[:width]
        for variable in range(variables):
            counts, segments = other.counts(variable)
            moved = other._sums[variable] + counts[:, segments] * delta
            self._sums[variable, :classes, :width] += moved
        for length, counts in other._by_length.items():
            self._count(length, counts)
        self.moments, self._half_updated = self.moments.merged(other.moments), False
        self.traces += other.traces

    def require_traces(self) -> None:
        require_whole(self._half_updated, "statistic")
        if self.traces < 2:
            raise InputError(f"this statistic needs at least 2 traces, not {self.traces}")
        if not self.shape[2]:
            raise InputError(f"no trace reaches sample {self.start}, where the window starts")

    def counts(self, variable: int) -> tuple[Floats, Array]:
        """(classes, segments) trace counts, and the segment of each sample.

        Traces of equal length have one segment.
        """
        lengths = sorted(self._by_length)
        rows = np.stack([widened(self._by_length[n][variable], self.shape[1]) for n in lengths])
        counts = np.cumsum(rows[::-1], axis=0)[::-1].T.astype(np.float64)
        return counts, np.searchsorted(lengths, np.arange(self.shape[2]), side="right")

    def about_centre(self, variable: int) -> tuple[Floats, Floats]:
        """(classes, samples) sums of x - centre, not to be changed, and the mean of x - centre."""
        return self._sums[variable], (self.moments.centre - self._centre) + self.moments.offset

    def deviations(self, variable: int) -> Floats:
        """(classes, samples) sums of x minus the mean of all traces."""
        counts, segments = self.counts(variable)
        sums, mean = self.about_centre(variable)
        sizes = counts if counts.shape[1] == 1 else counts[:, segments]
        expected: Floats = sizes * mean
        return np.subtract(sums, expected, out=expected)

    def squares(self) -> Floats:
        """(samples,) sum of squares about the mean of all traces."""
        return np.asarray(np.maximum(self.moments.central()[2], 0) * self.moments.counts)

    def squares_between(self, variable: int) -> Floats:
        """(samples,) the part of `squares` that the class means explain."""
        from fantomlab._analysis.sums.kernels import squares_between

        counts, segments = self.counts(variable)
        if counts.shape[1] == 1:
            return squares_between(*self.about_centre(variable), counts[:, 0].copy())
        weights, deviations = 1 / np.maximum(counts, 1), self.deviations(variable)
        return np.asarray(np.einsum("cs,cs,cs->s", weights[:, segments], deviations, deviations))

    def _count(self, length: int, counts: Array) -> None:
        earlier = self._by_length.get(length, np.zeros_like(counts))
        self._by_length[length] = widened(earlier, self.shape[1]) + widened(counts, self.shape[1])

    def _grow(self, variables: int, classes: int, width: int) -> None:
        old = self.shape
        if self.traces and variables != old[0]:
            raise InputError(
                f"these traces have {variables} labels each; earlier ones had {old[0]}"
            )
        shape = (variables, max(classes, old[1]), max(width, old[2]))
        if shape == old:
            return
        if 8 * shape[0] * shape[1] * shape[2] > self.memory:
            raise InputError(
                f"sums for {shape[0]} variables, {shape[1]:,} classes and {shape[2]:,} samples "
                f"exceed the {self.memory >> 20:,} MiB allowed; set a window or raise memory"
            )
        sums = np.empty(shape)  # unlike zeros(), this asks for huge pages
        list(in_threads(lambda part: part.fill(0), list(sums), self.threads, sums.size))
        if self.traces:
            sums[:, : old[1], : old[2]] = self._sums
        self._sums = sums

    def _add_floats(self, batch: Traces, span: slice, labels: Array) -> None:
        from fantomlab._analysis.sums import kernels

        keys = np.ascontiguousarray(labels.T, np.uint16)
        orders = np.argsort(keys, axis=1, kind="stable")
        ends = [np.cumsum(np.bincount(row)) for row in keys]
        lengths = batch.lengths[span, None]

        def add_columns(columns: slice) -> None:
            centre = self._centre[columns]
            block, first = batch.whole[span], batch.start + columns.start
            if lengths.min() < columns.stop:
                present = np.arange(columns.start, columns.stop) < lengths
                block, first = np.where(present, batch.samples[span, columns], centre), 0
            source, rows, first = kernels.readable(
                block, np.arange(len(block)), first, first + len(centre)
            )
            for sums, order, end in zip(self._sums, orders, ends, strict=True):
                kernels.add_class_sums(source, rows[order], first, end, centre, sums, columns.start)

        tasks = spans(batch.width, _COLUMNS_PER_TASK)
        list(in_threads(add_columns, tasks, self.threads, labels.size * batch.width))

    def _add_integers(self, batch: Traces, span: slice, labels: Array) -> Moments:
        """Also gives the moments of these traces, which come almost free."""
        from fantomlab._analysis.sums import integer_kernels as kernels
        from fantomlab._analysis.sums.kernels import readable
        from fantomlab._analysis.sums.lanes import LANES

        variables, classes, _ = self.shape
        # Packing the traces pays only if several variables then read them.
        streamed = variables == 1 and batch.width >= LANES
        keys = np.ascontiguousarray(labels.T, np.uint16)
        blocks = []
        for rows in spans(len(labels), len(labels) if streamed else kernels.PACKED_ROWS):
            order = np.argsort(keys[:, rows], axis=1, kind="stable").astype(np.uint16).ravel()
            sizes = [np.bincount(row, minlength=classes) for row in keys[:, rows]]
            blocks.append((rows, order, np.cumsum(sizes)))
        counts = np.diff(sum(ends for _, _, ends in blocks), prepend=0).astype(np.float64)
        whole_centre = batch.samples[span.start].astype(np.float64)
        sums = self._sums.reshape(len(counts), -1)

        def add_columns(columns: slice) -> Floats:
            first, width = batch.start + columns.start, columns.stop - columns.start
            source, _, first = readable(
                batch.whole[span], np.arange(len(labels)), first, first + width
            )
            into = self._centre[columns], sums, columns.start
            if streamed:
                running = kernels.StreamedSums(source, first, width)
                _, order, ends = blocks[0]
                running.add_classes(order, ends, *into)
                return running.column_sums(whole_centre[columns])
            packed = kernels.PackedClassSums(source, first, width, len(counts))
            for block in blocks:
                packed.add(*block)
            packed.flush(counts, *into)
            return packed.column_sums(whole_centre[columns])

        tasks = spans(batch.width, _COLUMNS_PER_TASK)
        if streamed:
            edges = np.linspace(0, batch.width, 2 + batch.width // _STREAMED_COLUMNS).astype(int)
            tasks = [slice(*ends) for ends in pairwise(edges.tolist())]
        parts = list(in_threads(add_columns, tasks, self.threads, labels.size * batch.width))
        return Moments(
            whole_centre, np.vstack([np.full(batch.width, len(labels)), np.hstack(parts)])
        )
