"""Traces as a test reads them: after any steps, with their secrets, and checked as they pass."""

from collections.abc import Sequence

import numpy as np

from fantomlab._analysis import (
    Crop,
    Fences,
    Integrate,
    Screen,
    StepLike,
    Window,
    as_steps,
    sample_numbers,
)
from fantomlab._assessment.attacks.source import AttackedTraces, Preprocessed
from fantomlab._assessment.leakage.screening import ROWS, is_measured, locate_outliers, screen_for
from fantomlab._assessment.run.fold import Workers
from fantomlab._core import Array
from fantomlab._datasets import BATCH_BYTES, Batch, LazyRows, Recorded, Rows, Source, View, rows_in

_BYTES_PER_STEPPED_SAMPLE = 8


class _RowNumbers(LazyRows):
    def __init__(self, count: int) -> None:
        self.shape, self.dtype = (count,), np.dtype(np.int64)

    def take(self, rows: Rows) -> Array:
        return np.array(rows, np.int64)


class TestedTraces:
    """Where steps drop traces, the others keep the numbers that they have in `recorded`."""

    __test__ = False  # for pytest, which collects by name

    def __init__(
        self,
        recorded: Recorded,
        steps: Sequence[StepLike],
        workers: Workers,
        noise_free: bool = False,
    ) -> None:
        self.recorded, self.workers, self.noise_free = recorded, workers, noise_free
        self.rows = range(len(recorded))
        self.expect_noise = is_measured(recorded, noise_free)
        self.source: Source = recorded
        self.samples, self.size = recorded.samples, recorded.batch_size
        self.prepared: AttackedTraces | None = None
        if steps := as_steps(steps):
            prepared = self.prepared = AttackedTraces(
                recorded, steps, secrets=True, keep_fixed=True, workers=workers
            )
            arrays = recorded.lazy_arrays() | {ROWS: _RowNumbers(len(recorded))}
            numbered = View(arrays, recorded.info)
            self.source = Preprocessed(numbered, prepared.view.steps, secrets=True)
            self.samples = prepared.samples
            widest = max(recorded.samples, self.samples)
            self.size = rows_in(2 * BATCH_BYTES, widest * _BYTES_PER_STEPPED_SAMPLE)
        self.info = self.source.info
        self.sample_numbers = sample_numbers(self.info.steps)

    def screen(self, window: Window) -> Screen:
        """An empty one, for the traces of `source`."""
        threads = self.workers.threads
        screen = screen_for(self.recorded, window, threads, self.noise_free)
        if self.prepared is None:
            return screen
        head = Batch.of(self.prepared.head.arrays, self.info)
        return screen_for(head, window, threads, noise_free=screen.noise_free)

    def locate(self, fences: Fences) -> Array:
        return locate_outliers(self.source, self.rows, self.size, self.workers, fences)

    def erased_clipping(self) -> list[str]:
        if self.prepared is None or self.noise_free:
            return []
        return list(self.prepared.erased_clipping())

    def recorded_window(self, window: Window) -> Window:
        """The recorded samples that a window comes from, leaving aside shifts and smoothing."""
        start, stop = float(window[0]), float(window[1])
        for step in reversed(self.prepared.view.steps if self.prepared else ()):
            if isinstance(step, Crop):
                start, stop = step.start + start, min(step.start + stop, step.stop)
            elif isinstance(step, Integrate):
                start, stop = (step.phase + end * step.samples_per_cycle for end in (start, stop))
            elif step.rate_after(1.0) != 1:
                start, stop = 0, np.inf
        last = int(min(np.ceil(stop), self.recorded.samples))
        return min(int(start), last - 1), last
