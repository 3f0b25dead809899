"""Finds traces that occur more than once. A measurement never repeats: its noise differs."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from fantomlab._analysis.checks import Traces
from fantomlab._analysis.screening.subset import Subset, lots
from fantomlab._core import Array, in_threads, spans

_MOST_KEPT = 1 << 20
_SAMPLES_PER_TASK = 1 << 23
_COMPARED = 128
_FEWEST_SAMPLES, _FEWEST_DIFFERENCES = 4, 8
_CHANCE, _MARGIN = 1e-7, 4
"""Coarse traces must repeat this much more than estimated, since their samples correlate."""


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
        self.subset = Subset()

    def update(self, batch: Traces, groups: Array, rows: Array, threads: int | None) -> None:
        """`batch` must hold whole traces: the fewer samples, the more are equal by chance."""
        from fantomlab._analysis.screening.hash_kernels import hash_traces
        from fantomlab._analysis.sums.kernels import readable

        self.subset.update(batch, groups, rows)
        factors, hashes = _factors(batch.width), np.empty(len(batch), np.uint64)

        def hash_span(span: slice) -> None:
            array, places, _ = readable(batch.whole, np.r_[span], 0, batch.width)
            words = array.view(f"u{array.itemsize}")
            hash_traces(words, places, batch.lengths[span], factors, hashes[span])

        tasks = spans(len(batch), max(_SAMPLES_PER_TASK // max(batch.width, 1), 4))
        list(in_threads(hash_span, tasks, threads, len(batch) * batch.width))
        long = batch.lengths >= _FEWEST_SAMPLES
        self._add([(lots(hashes[long]), rows[long], groups[long].astype(np.uint8))])

    def merge(self, other: "Fingerprints") -> None:
        self._halvings = max(self._halvings, other._halvings)
        self._add(other._parts)
        self.subset.merge(other.subset)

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

    def duplicates(self, *, expect_noise: bool) -> Duplicates | None:
        """None also if chance explains the repeats."""
        hashes = np.sort(np.concatenate([part[0] for part in self._parts]))
        if (hashes[1:] != hashes[:-1]).all():
            return None
        hashes, rows, groups = self._settle()
        if self._by_chance(hashes, rows):
            return None
        order = np.lexsort((rows, hashes))
        hashes, rows, groups = (a[order] for a in (hashes, rows, groups))
        again = 1 + np.flatnonzero(hashes[1:] == hashes[:-1])
        if not len(again):
            return None
        repeats = 1.0
        for own in (hashes[groups == 0], hashes[groups == 1]):
            # Where there need be no noise, one trace throughout is a fixed class: its leaks stand.
            if len(own) and (expect_noise or np.ptp(own) or not np.ptp(hashes)):
                repeats = max(repeats, _repeats(own), _repeats(own[self._chosen(own)]))
        return Duplicates(
            copies=np.sort(rows[again]),
            original=int(rows[again[rows[again].argmin()] - 1]),
            across_groups=bool((groups[again] != groups[again - 1]).any()),
            repeats=repeats,
        )

    def _by_chance(self, hashes: Array, rows: Array) -> bool:
        if not _may_coincide(_table(self.subset.traces())[:_COMPARED]):
            return False
        # A fixed class varies less than the other, so each is judged by itself.
        tables = [_table(kept) for kept in self.subset.groups]
        varied = [table for table in tables if (table != table[:1]).any()]
        rate = max(map(_coincidence, varied or [_table(self.subset.traces())]))
        traces = float(self._chosen(lots(rows)).sum()) * 2**self._halvings
        expected = _MARGIN * (rate * traces**2 / 2 + 1)
        return bool(special.pdtrc(_equal_pairs(hashes) - 1, expected) > _CHANCE)


def _factors(width: int) -> Array:
    return lots(np.arange(width)) | np.uint64(1)


def _equal_pairs(values: Array) -> float:
    counts = np.unique(values, return_counts=True)[1].astype(float)
    return float(counts @ (counts - 1) / 2)


def _repeats(cells: Array) -> float:
    """How often the average trace occurs."""
    counts = np.unique(cells, return_counts=True)[1].astype(float)
    return float(counts @ counts / len(cells)) if len(cells) else 1.0


def _table(kept: dict[int, Array]) -> Array:
    """(traces, samples) as far as all of them reach."""
    traces = [trace for trace in kept.values() if len(trace) >= _FEWEST_SAMPLES]
    length = min(map(len, traces), default=0)
    return np.array([trace[:length] for trace in traces]).reshape(len(traces), length)


def _may_coincide(table: Array) -> bool:
    """Coarse or short traces are equal by chance, but far more often nearly equal."""
    few = min(table.shape[1], _FEWEST_DIFFERENCES)
    for index, trace in enumerate(table):
        differences = np.count_nonzero(table[:index] != trace, axis=1)
        if ((differences > 0) & (differences < few)).any():
            return True
    return False


def _coincidence(table: Array) -> float:
    """The chance that two of these traces are equal without being copies.

    That of independent samples or, if more, the share of pairs that differ in just one sample.
    """
    table = table[:, (table != table[:1]).any(axis=0)]
    count, width = table.shape
    terms = lots(table.astype(np.float64).view(np.uint64).ravel()).reshape(count, width)
    terms *= _factors(width)
    whole, pairs = terms.sum(axis=1), max(count * (count - 1) / 2, 1)
    equal, independent, near = _equal_pairs(whole), 1.0, 0.0
    for column in terms.T:
        independent *= _equal_pairs(column) / pairs
        near += (_equal_pairs(whole - column) - equal) / pairs
    return max(independent, near)
