"""Whether yes-or-no events depend on the class of a run, over many blocks of classes.

Classes are compared within their block alone, so blocks may differ in any way. Each cell of each
row gets a G-test, summed over the blocks.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from fantomlab._analysis.sums.kernels import compiled
from fantomlab._core import Array, Floats

_UNIT = 16
"""Sums are whole sixteenths, so that the order of the blocks changes nothing."""
_RANKS = 1 << 20
_MOST_RUNS = 255
_LEAST_SCORE = 3.0
"""No threshold is lower, so weaker cells need no p-value."""


class _Sums(NamedTuple):
    g: Array
    """(rows, cells + 1). The last cell is whether a run reaches the row at all."""
    freedom: Array
    runs: Array
    blocks: Array
    peak: Array
    """The largest G of a single block, and below that the block's rank, which settles ties."""
    example: Array


@dataclass(frozen=True, kw_only=True)
class Dependence:
    tests: int
    """The cells that were not constant."""
    runs: Array
    """(rows,) how many were counted."""
    blocks: Array
    """(rows,) in how many blocks."""
    example: Array
    """(rows,) a run that reached the row, from the block in which it depends most on the class.
    It is numbered as if all classes had 255 runs."""
    row: Array
    """Of each cell that stands out, like the fields below."""
    cell: Array
    p: Floats
    score: Floats
    """The z-value with about that p."""


class DependenceTest:
    """Rows that are never used cost no memory.

    Blocks that are not `independent`, since they share some randomness, must not be summed: each
    cell keeps its strongest block then, and counts as a test for each.
    """

    def __init__(self, capacity: int, cells: int, *, independent: bool = True) -> None:
        self._independent = independent
        wide = (np.zeros((capacity, cells + 1), np.int32) for _ in range(2))
        self._sums = _Sums(*wide, *(np.zeros(capacity, np.int64) for _ in range(4)))

    def update(self, block: int, counts: Array, runs: Array, witness: Array, sizes: Array) -> None:
        """Add block number `block`, whose classes have `sizes` runs, at most 255 each.

        `runs` (classes, rows) of them reached each row, and `counts` (classes, at least those
        rows, cells) had each event there. `witness` is the number of one in its class.
        """
        logs, pairs = _tables(len(runs))
        _add_block(self._sums, block, counts, runs, witness, sizes, logs, pairs, self._independent)

    def merge(self, other: "DependenceTest", rows: Array) -> None:
        """The other's first rows are these `rows` here. Unless independent, this must be empty."""
        ours, theirs = self._sums, _Sums(*(each[: len(rows)] for each in other._sums))
        _add_rows(ours, theirs, rows)

    def compute(self, rows: int, group: int = 1) -> Dependence:
        """Of each `group` of neighbouring cells, only the strongest can stand out."""
        sums = _Sums(*(each[:rows] for each in self._sums))
        cells, scores = _strongest(sums.g, sums.freedom, group)
        strong = scores > _LEAST_SCORE
        row, cell = np.nonzero(strong)[0], cells[strong]
        tests = np.count_nonzero(sums.freedom, axis=1) * (1 if self._independent else sums.blocks)
        return Dependence(
            tests=int(tests.sum()),
            runs=sums.runs.copy(),
            blocks=sums.blocks.copy(),
            example=sums.example.copy(),
            row=row,
            cell=cell,
            p=special.chdtrc(sums.freedom[row, cell] / _UNIT, sums.g[row, cell] / _UNIT),
            score=scores[strong],
        )


def smallest_bias(runs: Array, blocks: Array, classes: int, level: float, power: float) -> Floats:
    """The bias of an event that a test at `level` finds with chance `power`; 0.5 if none would do.

    That is the root mean square, over the classes, by which its probability differs from a half.
    """
    expected = runs / (blocks * classes) / 2
    freedom = blocks * (classes - 1)
    threshold = special.chdtri(freedom * (1 + 1 / np.maximum(expected, 1)), level)
    noncentrality = special.chndtrinc(threshold, freedom, 1 - power)
    return np.asarray(np.minimum(0.5, np.sqrt(noncentrality / (4 * runs * (1 - 1 / classes)))))


@cache
def _tables(classes: int) -> tuple[Floats, Floats]:
    """x log x; and for c events in n runs, the log-likelihood at their own rate."""
    counts = np.arange(classes * _MOST_RUNS + 1)
    logs = special.xlogy(counts, counts)
    n, c = np.ogrid[: _MOST_RUNS + 1, : _MOST_RUNS + 1]
    return logs, logs[c] + logs[np.maximum(n - c, 0)] - logs[n]


@compiled
def _add_cell(
    sums: _Sums, row: int, cell: int, g: float, classes: int, expected: float, summed: bool
) -> None:
    """With few events expected in a class, G exceeds its degrees of freedom. They are raised."""
    units = int(g * _UNIT + 0.5)
    freedom = int((classes - 1) * (1 + 1 / max(expected, 1)) * _UNIT + 0.5)
    kept = sums.freedom[row, cell]
    if summed:
        sums.g[row, cell] += units
        sums.freedom[row, cell] += freedom
    elif not kept or units - freedom > sums.g[row, cell] - kept:
        sums.g[row, cell], sums.freedom[row, cell] = units, freedom


@compiled
def _add_block(
    sums: _Sums,
    block: int,
    counts: Array,
    runs: Array,
    witness: Array,
    sizes: Array,
    logs: Floats,
    pairs: Floats,
    summed: bool,
) -> None:
    classes, cells = len(runs), counts.shape[2]
    events, fit = np.empty(cells, np.uint32), np.empty(cells)
    everyone = sizes.sum()
    least_share = sizes.min() / max(everyone, 1)
    for row in range(runs.shape[1]):
        total = present = fullest = 0
        fewest = _MOST_RUNS
        for k in range(classes):
            if runs[k, row]:
                total, present = total + runs[k, row], present + 1
                fewest = min(fewest, runs[k, row])
                fullest = k if runs[k, row] > runs[fullest, row] else fullest
        if not total:
            continue
        peak = 0.0
        if total < everyone:
            reach = 0.0
            for k in range(classes):
                reach += pairs[sizes[k], runs[k, row]]
            peak = 2 * (reach - logs[total] - logs[everyone - total] + logs[everyone])
            _add_cell(
                sums, row, cells, peak, classes, min(total, everyone - total) * least_share, summed
            )

        events[:] = 0
        for k in range(classes):
            for cell in range(cells):
                events[cell] += counts[k, row, cell]
        varying = 0
        for cell in range(cells):
            varying += 0 < events[cell] < total
        if varying and present > 1:
            fit[:] = 0
            for k in range(classes):
                likelihood = pairs[runs[k, row]]
                for cell in range(cells):
                    fit[cell] += likelihood[counts[k, row, cell]]
            share = fewest / total
            for cell in range(cells):
                yes, no = events[cell], total - events[cell]
                if yes and no:
                    g = 2 * (fit[cell] - logs[yes] - logs[no] + logs[total])
                    _add_cell(sums, row, cell, g, present, min(yes, no) * share, summed)
                    peak = max(peak, g)

        sums.runs[row] += total
        sums.blocks[row] += 1
        ranked = int(peak) * _RANKS + _RANKS - 1 - block
        if ranked > sums.peak[row]:
            sums.peak[row] = ranked
            sums.example[row] = (block * classes + fullest) * _MOST_RUNS + witness[fullest, row]


@compiled
def _add_rows(ours: _Sums, theirs: _Sums, rows: Array) -> None:
    for own, row in enumerate(rows):
        for cell in range(ours.g.shape[1]):
            ours.g[row, cell] += theirs.g[own, cell]
            ours.freedom[row, cell] += theirs.freedom[own, cell]
        ours.runs[row] += theirs.runs[own]
        ours.blocks[row] += theirs.blocks[own]
        if theirs.peak[own] > ours.peak[row]:
            ours.peak[row], ours.example[row] = theirs.peak[own], theirs.example[own]


@compiled
def _strongest(g: Array, freedom: Array, group: int) -> tuple[Array, Floats]:
    shape = len(g), -(-g.shape[1] // group)
    cells, scores = np.zeros(shape, np.int16), np.zeros(shape)
    for row in range(len(g)):
        for cell in range(g.shape[1]):
            if g[row, cell] > freedom[row, cell]:
                # Wilson and Hilferty: this cube root is nearly normal.
                variance = 2 * _UNIT / (9 * freedom[row, cell])
                score = (np.cbrt(g[row, cell] / freedom[row, cell]) - 1 + variance) / variance**0.5
                if score > scores[row, cell // group]:
                    cells[row, cell // group], scores[row, cell // group] = cell, score
    return cells, scores
