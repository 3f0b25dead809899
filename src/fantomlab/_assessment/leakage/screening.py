"""Sets up the checks on stored traces."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fantomlab._analysis import Align, Fences, Limits, Screen, SnrResult, Warp, Window, name_traces
from fantomlab._assessment.run.fold import Workers, fold
from fantomlab._core import UNKNOWN_SOURCE, Array, listing
from fantomlab._datasets import Batch, Recorded, Source

ROWS = "_rows"
"""A field with each trace's number in its source, where steps may drop traces. Users' fields
start with a letter."""


def rows_of(batch: Batch, first: int) -> Array:
    """The numbers of a batch's traces. `first` is what `fold` has told through `seek`."""
    return batch.other_fields.get(ROWS, first + np.arange(len(batch)))


def is_measured(data: Recorded, noise_free: bool = False) -> bool:
    return data.info.source not in ("emulated", UNKNOWN_SOURCE) and not noise_free


def screen_for(
    data: Recorded, window: Window | None, threads: int | None, noise_free: bool = False
) -> Screen:
    info = data.info
    # The emulator gives integers, and has limits only if it adds noise. Floats were processed.
    emulated = info.source == "emulated" and data.traces.dtype.kind != "f"
    return Screen(
        window,
        limits=info.limits or (_integer_limits(data) if is_measured(data, noise_free) else None),
        simulated=noise_free or emulated,
        noise_free=noise_free or (emulated and not info.limits),
        aligned=any(step["step"] in (Align.__name__, Warp.__name__) for step in info.steps),
        threads=threads,
    )


@dataclass
class Watched:
    """A screen as an accumulator of batches."""

    screen: Screen
    first: int = 0

    def update(self, batch: Batch) -> None:
        rows = rows_of(batch, self.first)
        # A fixed class varies less than the other, which must not seem wild beside it.
        groups = np.zeros_like(rows) if batch.groups is None else np.not_equal(batch.groups, 0)
        self.screen.update(batch.traces, groups, batch.lengths, rows)

    def merge(self, other: "Watched") -> None:
        self.screen.merge(other.screen)

    def seek(self, row: int) -> None:
        self.first = row


def watch(
    screen: Screen, source: Source, count: int, size: int, workers: Workers | None = None
) -> None:
    """Show `count` traces to an empty `screen`, in a pass of their own."""
    rows, workers = range(count), workers or Workers()
    seen = fold(
        source, lambda: Watched(screen.copy()), rows, task="Checks", workers=workers, size=size
    )
    screen.merge(seen.screen)


def _integer_limits(data: Recorded) -> Limits | None:
    """Those of the samples' type, unless they are bits or byte weights, whose 0 is no limit."""
    kind = data.traces.dtype
    if kind.kind not in "iu":
        return None
    first = data.traces[:256]
    return (
        None if first.min() >= 0 and first.max() <= 8 else (np.iinfo(kind).min, np.iinfo(kind).max)
    )


@dataclass
class _Crossings:
    fences: Fences
    first: int = 0
    rows: list[Array] = field(default_factory=list)

    def update(self, batch: Batch) -> None:
        crossing = self.fences.crossed_by(batch.traces, np.asarray(batch.lengths))
        self.rows.append(rows_of(batch, self.first)[crossing])

    def merge(self, other: "_Crossings") -> None:
        self.rows += other.rows

    def seek(self, row: int) -> None:
        self.first = row


def locate_outliers(
    data: Source, rows: range, size: int, workers: Workers, fences: Fences
) -> Array:
    """The numbers of the traces that cross the fences. Only a faulty set is read again for this."""
    found = fold(
        data, lambda: _Crossings(fences), rows, task="outliers", workers=workers, size=size
    )
    return np.concatenate(found.rows)


def peaks_at_outliers(
    result: SnrResult, fences: Fences | None, locate: Callable[[Fences], Array]
) -> list[str]:
    """A wild trace that is alone in its class gives a huge SNR."""
    if fences is None:
        return []
    at_peaks = fences.at(result.start + result.nicv.argmax(axis=1)[result.significant])
    if not len(at_peaks.samples):
        return []
    return [
        f"a peak at sample {listing(at_peaks.samples)} may come from outliers alone: drop "
        f"{name_traces(locate(at_peaks))}, or choose another window"
    ]
