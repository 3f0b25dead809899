"""A few whole traces of each group, drawn evenly from all of them, for what sums cannot tell."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fantomlab._analysis.checks import Traces
from fantomlab._core import Array, Floats

_SAMPLES_A_GROUP = 1 << 19
_FEWEST, _MOST = 32, 1024


def lots(rows: Array) -> Array:
    """A random-looking number for each trace, from its own number alone."""
    from fantomlab._analysis.screening.hash_kernels import scramble

    numbers = rows.astype(np.uint64)
    scramble(numbers)
    return numbers


class Subset:
    """Keeps the traces with the lowest lots, so batches, threads and merges change nothing."""

    def __init__(self) -> None:
        self.groups: list[dict[int, Array]] = [{}, {}]
        """The samples of each kept trace, by its number, lowest lot first."""
        self.width = 0

    @property
    def _room(self) -> int:
        return min(max(_SAMPLES_A_GROUP // max(self.width, 1), _FEWEST), _MOST)

    def update(self, batch: Traces, groups: Array, rows: Array) -> None:
        self.width = max(self.width, batch.width)
        drawn, samples = lots(rows), batch.samples
        for group, kept in enumerate(self.groups):
            entering, held = groups == group, lots(np.fromiter(kept, np.int64, len(kept)))
            if len(kept) >= self._room:
                entering &= drawn < held[-1]
            places = np.flatnonzero(entering)
            winners = np.argsort(np.concatenate([drawn[places], held]))[: self._room]
            for place in places[winners[winners < len(places)]].tolist():
                kept[int(rows[place])] = samples[place, : batch.lengths[place]].copy()
        self._trim()

    def merge(self, other: "Subset") -> None:
        self.width = max(self.width, other.width)
        for ours, theirs in zip(self.groups, other.groups, strict=True):
            ours.update(theirs)
        self._trim()

    def traces(self, most: int | None = None) -> dict[int, Array]:
        """Of both groups together."""
        return _lowest(self.groups[0] | self.groups[1], most)

    def _trim(self) -> None:
        self.groups = [_lowest(kept, self._room) for kept in self.groups]


def _lowest(traces: dict[int, Array], most: int | None) -> dict[int, Array]:
    rows = np.fromiter(traces, np.int64, len(traces))
    return {row: traces[row] for row in rows[np.argsort(lots(rows))[:most]].tolist()}


@dataclass(frozen=True)
class SortedSamples:
    """The values that some traces have at each sample."""

    values: Floats
    """(samples, traces), ascending. Traces that end before the sample give NaN, which is last."""
    counts: Array

    @classmethod
    def of(cls, traces: list[Array], columns: slice) -> "SortedSamples":
        exact = np.result_type(np.float32, *{trace.dtype for trace in traces})
        table = np.full((max(len(traces), 1), columns.stop - columns.start), np.nan, exact)
        for row, trace in zip(table, traces, strict=False):
            row[: len(trace[columns])] = trace[columns]
        values = np.ascontiguousarray(table.T)
        values.sort()
        return cls(values, np.count_nonzero(values == values, axis=1))

    def joined(self, other: "SortedSamples") -> "SortedSamples":
        return SortedSamples(
            np.sort(np.hstack([self.values, other.values])), self.counts + other.counts
        )

    def at(self, places: Array) -> Floats:
        """(samples,) the value at one place of each sample's order."""
        inside = np.clip(places, 0, self.values.shape[1] - 1)
        return np.asarray(self.values[np.arange(len(inside)), inside], np.float64)

    def quantile(self, share: float) -> Floats:
        return self.at(np.rint(share * (self.counts - 1)).astype(int))

    @cached_property
    def step(self) -> float:
        """The distance between neighbouring codes. Tiny for samples that lie on no grid."""
        gaps = np.diff(self.values[:: max(len(self.values) // 256, 1)], axis=1)
        smallest = np.where(gaps > 0, gaps, np.inf).min(axis=1, initial=np.inf)
        return typical(smallest[np.isfinite(smallest)])


def typical(values: Floats, share: float = 0.5) -> float:
    """A quantile of the values that are numbers, or 0."""
    numbers = values[~np.isnan(values)]
    return float(np.quantile(numbers, share, method="lower")) if len(numbers) else 0.0
