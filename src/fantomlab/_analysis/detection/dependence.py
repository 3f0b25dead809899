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
from fantomlab._core import Array, Floats, paged_zeros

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
        wide = (paged_zeros((capacity, cells + 1), np.int32) for _ in range(2))
        self._sums = _Sums(*wide, *(np.zeros(capacity, np.int64) for _ in range(4)))

    def update(self, block: int, counts: Array, runs: Array, witness: Array, sizes: Array) -> None:
        """Add block number `block`, whose classes have `sizes` runs, at most 255 each.

        `runs` (classes, rows) of them reached each row, and `counts` (classes, at least those
        rows, cells) had each event there. `witness` is the number of one in its class.
        """
        (logs, pairs), each = _tables(len(runs)), tuple(sizes.tolist())
        _add_block(self._sums, block, counts, runs, witness, each, logs, pairs, self._independent)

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
def _freedom(classes: int, expected: float) -> int:
    """With few events expected in a class, G exceeds its degrees of freedom. They are raised."""
    return int((classes - 1) * (1 + 1 / max(expected, 1)) * _UNIT + 0.5)


@compiled
def _joined(g: int, freedom: int, new: float, its_freedom: int, summed: bool) -> tuple[int, int]:
    """A cell's G and degrees of freedom, after one more block."""
    units = int(new * _UNIT + 0.5)
    if summed:
        return g + units, freedom + its_freedom
    if not freedom or units - its_freedom > g - freedom:
        return units, its_freedom
    return int(g), int(freedom)


@compiled
def _add_block(
    sums: _Sums,
    block: int,
    counts: Array,
    runs: Array,
    witness: Array,
    sizes: tuple[int, ...],
    logs: Floats,
    pairs: Floats,
    summed: bool,
) -> None:
    """A tuple's length unrolls the loops over classes. Unsigned indices need no wrap-around."""
    classes, cells = len(sizes), np.uint64(counts.shape[2])
    events, varying = np.empty(cells, np.uint16), np.empty(cells, np.uint64)
    all_g, all_freedom, everyone = sums.g, sums.freedom, sum(sizes)
    least_share = min(sizes) / max(everyone, 1)
    freedom_if_full = np.empty(len(logs), np.int64)
    for rarer in range(len(logs)):
        freedom_if_full[rarer] = _freedom(classes, rarer * (1 / classes))
    for row in range(np.uint64(runs.shape[1])):
        total = present = fullest = most = 0
        fewest = _MOST_RUNS
        for k in range(classes):
            reached = runs[k, row]
            if reached:
                total, present, fewest = total + reached, present + 1, min(fewest, reached)
            if reached > most:
                fullest, most = k, reached
        if not total:
            continue
        peak = 0.0
        if total < everyone:
            reach = 0.0
            for k in range(classes):
                reach += pairs[sizes[k], runs[k, row]]
            peak = 2 * (reach - logs[total] - logs[everyone - total] + logs[everyone])
            freedom = _freedom(classes, min(total, everyone - total) * least_share)
            kept = all_g[row, cells], all_freedom[row, cells]
            all_g[row, cells], all_freedom[row, cells] = _joined(*kept, peak, freedom, summed)

        any_varies, limit = False, np.uint16(total - 1)
        for cell in range(cells):
            count = 0
            for k in range(classes):
                count += counts[k, row, cell]
            events[cell] = count
            any_varies |= bool(np.uint16(count - 1) < limit)  # 0 < count < total
        found = np.uint64(0)
        if any_varies and present > 1:
            for cell in range(cells):  # without a branch, which the CPU would often guess wrong
                varying[found] = cell
                found += np.uint64(np.uint16(events[cell] - 1) < limit)

        whole = logs[total]
        for i in range(found):
            cell, fit = varying[i], 0.0
            yes = np.uint64(events[cell])
            no = np.uint64(total) - yes
            if total == classes * _MOST_RUNS:  # as nearly always
                for k in range(classes):
                    fit += pairs[_MOST_RUNS, counts[k, row, cell]]
                freedom = freedom_if_full[min(yes, no)]
            else:
                for k in range(classes):
                    fit += pairs[runs[k, row], counts[k, row, cell]]
                freedom = _freedom(present, float(min(yes, no)) * (fewest / total))
            g = 2 * (fit - logs[yes] - logs[no] + whole)
            kept = all_g[row, cell], all_freedom[row, cell]
            all_g[row, cell], all_freedom[row, cell] = _joined(*kept, g, freedom, summed)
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
            excess = float(g[row, cell] - freedom[row, cell])
            # Nothing within two standard deviations reaches `_LEAST_SCORE`.
            if excess * abs(excess) > 4 * 2 * _UNIT * freedom[row, cell]:
                # Wilson and Hilferty: this cube root is nearly normal.
                variance = 2 * _UNIT / (9 * freedom[row, cell])
                score = (np.cbrt(g[row, cell] / freedom[row, cell]) - 1 + variance) / variance**0.5
                if score > scores[row, cell // group]:
                    cells[row, cell // group], scores[row, cell // group] = cell, score
    return cells, scores
