"""Joint histograms of samples and classes, and their entropies.

Samples are handled a tile at a time: `TILE` counters, which hold the bins of some adjacent
samples. A trace is a row with a one in each sample's bin, so a histogram is a sum of rows.
"""

import numpy as np

from fantomlab._analysis.sums.kernels import compiled
from fantomlab._analysis.sums.lanes import LANES, add, load, store
from fantomlab._core import Array, Floats

TILE = 4 * LANES
_FULLEST_BYTE = 255


@compiled
def sort_by_class(labels: Array, classes: int) -> tuple[Array, Array]:
    """For each row of labels, its columns in order of class, and where each class starts."""
    order = np.empty(labels.shape, np.uint16)
    starts = np.zeros((len(labels), classes + 1), np.int32)
    for k in range(len(labels)):
        row, start = labels[k], starts[k]
        for label in row:
            start[label + 1] += 1
        for c in range(classes):
            start[c + 1] += start[c]
        place = start.copy()
        for i, label in enumerate(row):
            order[k, place[label]] = i
            place[label] += 1
    return order, starts


@compiled
def count_tile(
    traces: Array, low: Floats, scale: Floats, bins: int, order: Array, starts: Array, counts: Array
) -> None:
    """Add one tile's (n, samples) traces to its (variables, classes, TILE) counts."""
    ones = np.zeros((len(traces), TILE), np.uint8)
    for i in range(len(traces)):
        for s in range(traces.shape[1]):
            place = min(max((traces[i, s] - low[s]) * scale[s], 0.0), bins - 1.0)
            ones[i, s * bins + int(place)] = 1
    # Four byte-wide counters share a lane, and are emptied before one can overflow.
    words, partial = ones.reshape(-1).view(np.int32), np.zeros(TILE, np.uint8)
    packed = partial.view(np.int32)
    for k in range(len(order)):
        rows = order[k]
        for c in range(starts.shape[1] - 1):
            into, end = counts[k, c], starts[k, c + 1]
            for first in range(starts[k, c], end, _FULLEST_BYTE):
                total = load(words, LANES * np.intp(rows[first]))
                for i in range(first + 1, min(first + _FULLEST_BYTE, end)):
                    total = add(total, load(words, LANES * np.intp(rows[np.uintp(i)])))
                store(packed, 0, total)
                for j in range(0, TILE, LANES):
                    store(into, j, add(load(into, j), load(partial, j)))


@compiled
def _add_n_log_n(counts: Array, known: Floats, totals: Floats, largest: int) -> None:
    """`known` holds n log2 n for small n, and no count exceeds `largest`."""
    if largest < len(known):
        for j in range(TILE):
            totals[j] += known[np.uint32(counts[j])]
    else:
        for j in range(TILE):
            totals[j] += counts[j] * np.log2(max(counts[j], 1))


@compiled
def _sum_bins(totals: Floats, bins: int, out: Floats) -> None:
    for s in range(len(out)):
        total = 0.0
        for j in range(s * bins, (s + 1) * bins):
            total += totals[np.uintp(j)]
        out[s] = total


@compiled
def joint_sums(counts: Array, sizes: Array, known: Floats, bins: int) -> Floats:
    """(variables, samples) sums of n log2 n over one tile's (variables, classes, TILE) counts.

    `sizes` is (variables, classes): the traces in each class.
    """
    out, totals = np.empty((len(counts), TILE // bins)), np.empty(TILE)
    for k in range(len(counts)):
        totals[:] = 0
        for c in range(counts.shape[1]):
            if sizes[k, c] > 1:
                _add_n_log_n(counts[k, c], known, totals, sizes[k, c])
        _sum_bins(totals, bins, out[k])
    return out


@compiled
def regrouped_sums(
    counts: Array, order: Array, starts: Array, sizes: Array, known: Floats, bins: int
) -> Floats:
    """`joint_sums`, where each guess makes its own classes of the (values, TILE) counts."""
    out, totals = np.empty((len(order), TILE // bins)), np.empty(TILE)
    joint = np.empty(TILE, np.int32)
    for guess in range(len(order)):
        totals[:] = 0
        rows = order[guess]
        for c in range(sizes.shape[1]):
            if sizes[guess, c] < 2:
                continue
            first = starts[guess, c]
            at = TILE * np.intp(rows[first])
            t0, t1 = load(counts, at), load(counts, at + LANES)
            t2, t3 = load(counts, at + 2 * LANES), load(counts, at + 3 * LANES)
            for i in range(first + 1, starts[guess, c + 1]):
                at = TILE * np.intp(rows[np.uintp(i)])
                t0, t1 = add(t0, load(counts, at)), add(t1, load(counts, at + LANES))
                t2 = add(t2, load(counts, at + 2 * LANES))
                t3 = add(t3, load(counts, at + 3 * LANES))
            store(joint, 0, t0)
            store(joint, LANES, t1)
            store(joint, 2 * LANES, t2)
            store(joint, 3 * LANES, t3)
            _add_n_log_n(joint, known, totals, sizes[guess, c])
        _sum_bins(totals, bins, out[guess])
    return out
