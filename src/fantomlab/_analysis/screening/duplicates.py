"""Finds traces that occur more than once. A measurement never repeats: its noise differs."""

from dataclasses import dataclass

import numpy as np

from fantomlab._analysis.checks import Traces
from fantomlab._analysis.screening.subset import lots
from fantomlab._core import Array

_STRETCHES, _STRETCH = 4, 32
"""Of a longer trace, only this much is compared."""
_MOST_KEPT = 1 << 20
_COMPARED = 128
_FEWEST_SAMPLES, _FEWEST_DIFFERENCES = 4, 8


@dataclass(frozen=True)
class Duplicates:
    copies: Array
    """The traces that repeat an earlier one, ascending."""
    original: int
    """The trace that the first of them repeats."""
    across_groups: bool
    repeats: float
    """The factor by which the copies understate the variance of a group's mean."""


class Fingerprints:
    """A hash of each trace. Of very many it keeps a share that does not depend on their order."""

    def __init__(self) -> None:
        self._parts: list[tuple[Array, Array, Array]] = []
        """Hashes, trace numbers and groups."""
        self._halvings = 0

    def update(self, batch: Traces, groups: Array, rows: Array) -> None:
        from fantomlab._analysis.screening.hash_kernels import hash_traces
        from fantomlab._analysis.sums.kernels import readable

        every, stop = np.arange(len(batch)), batch.start + batch.width
        array, places, start = readable(batch.whole, every, batch.start, stop)
        factors = lots(np.arange(_STRETCHES * _STRETCH)).reshape(_STRETCHES, -1) | np.uint64(1)
        hashes = np.empty(len(batch), np.uint64)
        hash_traces(array.view(f"u{array.itemsize}"), places, start, batch.lengths, factors, hashes)
        long = batch.lengths >= _FEWEST_SAMPLES
        self._add([(lots(hashes[long]), rows[long], groups[long].astype(np.uint8))])

    def merge(self, other: "Fingerprints") -> None:
        self._halvings = max(self._halvings, other._halvings)
        self._add(other._parts)

    def _add(self, parts: list[tuple[Array, Array, Array]]) -> None:
        self._parts += map(self._thinned, parts)
        if sum(len(part[0]) for part in self._parts) > 2 * _MOST_KEPT:
            self._settle()

    def _thinned(self, part: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        """Chosen by hash, all copies of a trace stay together. By lot, a common one is not lost."""
        if not self._halvings:
            return part
        hashes, rows, groups = part
        kept = np.flatnonzero(self._chosen(hashes) | self._chosen(lots(rows)))
        return hashes[kept], rows[kept], groups[kept]

    def _chosen(self, numbers: Array) -> Array:
        return np.asarray(numbers <= np.uint64((1 << 64 - self._halvings) - 1))

    def _settle(self) -> tuple[Array, Array, Array]:
        hashes, rows, groups = map(np.concatenate, zip(*self._parts, strict=True))
        whole = self._thinned((hashes, rows, groups))
        while len(whole[0]) > _MOST_KEPT:
            self._halvings += 1
            whole = self._thinned(whole)
        self._parts = [whole]
        return whole

    def duplicates(self, subset: list[Array]) -> Duplicates | None:
        """None also if, to judge by the `subset` of traces, chance explains the repeats."""
        hashes = np.sort(np.concatenate([part[0] for part in self._parts]))
        if (hashes[1:] != hashes[:-1]).all() or _may_coincide(subset):
            return None
        hashes, rows, groups = self._settle()
        # A group that is one trace throughout may be a fixed class without noise: its leaks stand.
        varied = np.ones(len(rows), bool)
        for group in (0, 1):
            own = groups == group
            if own.any() and np.ptp(hashes[own]) == 0 < np.ptp(hashes):
                varied &= ~own
        order = np.lexsort((rows, hashes))
        hashes, rows, groups, varied = (a[order] for a in (hashes, rows, groups, varied))
        again = 1 + np.flatnonzero(hashes[1:] == hashes[:-1])
        if not len(again):
            return None
        cells = hashes ^ groups
        return Duplicates(
            copies=np.sort(rows[again]),
            original=int(rows[again[rows[again].argmin()] - 1]),
            across_groups=bool((groups[again] != groups[again - 1]).any()),
            repeats=max(_repeats(cells[varied]), _repeats(cells[varied & self._chosen(hashes)])),
        )


def _repeats(cells: Array) -> float:
    """How often the average trace occurs."""
    counts = np.unique(cells, return_counts=True)[1].astype(float)
    return float(counts @ counts / len(cells)) if len(cells) else 1.0


def _may_coincide(traces: list[Array]) -> bool:
    """Coarse or short traces are equal by chance, but far more often nearly equal."""
    traces = [trace for trace in traces if len(trace) >= _FEWEST_SAMPLES][:_COMPARED]
    if not traces:
        return True
    length = min(map(len, traces))
    stride = max((length - _STRETCH) // (_STRETCHES - 1), _STRETCH)
    hashed = (stride * np.arange(_STRETCHES)[:, None] + np.arange(_STRETCH)).ravel()
    table = np.array([trace[hashed[hashed < length]] for trace in traces])
    differences = np.count_nonzero(table[:, None] != table, axis=2)
    return bool(((differences > 0) & (differences < min(length, _FEWEST_DIFFERENCES))).any())
