"""The compiled loops. Import this lazily: Numba is slow to load. Nothing here checks bounds.

Indices are unsigned because Numba's wrap-around of negative ones defeats vectorisation.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np

from fantomlab._core import Array, Floats, cached_kernel

_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])

TILE = 8192
"""The most samples of a trace that `power_sums` takes at once."""
STRIDE = TILE + 8
"""Distance between the rows of its output: constant, so LLVM sees that they cannot overlap."""
_ROWS = 8


def compiled(function: _Kernel) -> _Kernel:
    return cached_kernel(function, nogil=True, fastmath={"contract"})


def readable(traces: Array, rows: Array, start: int, stop: int) -> tuple[Array, Array, int]:
    """Samples start to stop of `rows` as (array, its rows, its first column) for a kernel.

    Copies only if it must. The array is read-only, so that one compilation serves each type.
    """
    kind = traces.dtype
    if kind.kind == "b":
        kind = np.dtype(np.uint8)
    elif kind.kind == "f" and kind.itemsize not in (4, 8):
        kind = np.dtype(np.float64)
    kind = kind.newbyteorder("=")
    if kind != traces.dtype or not (traces.flags.c_contiguous and traces.flags.aligned):
        traces = np.ascontiguousarray(traces[rows, start:stop], kind)
        rows, start = np.arange(len(rows)), 0
    view = traces.view()
    view.flags.writeable = False
    return view, rows.astype(np.uint64), start


@cache
def power_sums(order: int) -> Callable[[Array, Array, int, Array, Array, Array], None]:
    """The loop that adds sum((x - centre)^p) to out[(p - 1) * STRIDE + sample], p <= 2 * order."""

    def add_power_sums(
        traces: Array, rows: Array, start: int, lengths: Array, centre: Array, out: Array
    ) -> None:
        offset = np.uint64(start)
        grouped = len(rows) // _ROWS * _ROWS
        # Eight traces a pass keep the sums in registers. Lengths ascend: the first is the shortest.
        for first in range(0, grouped, _ROWS):
            group = (
                *(rows[first], rows[first + 1], rows[first + 2], rows[first + 3]),
                *(rows[first + 4], rows[first + 5], rows[first + 6], rows[first + 7]),
            )
            for j in range(np.uint64(min(lengths[first], TILE))):
                middle = centre[j]
                s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = -0.0
                for i in range(_ROWS):
                    d = traces[group[i], offset + np.uint64(j)] - middle
                    d2 = d * d
                    d3 = d2 * d
                    d4 = d2 * d2
                    s1 += d
                    s2 += d2
                    s3 += d3
                    s4 += d4
                    s5 += d2 * d3
                    s6 += d3 * d3
                    s7 += d3 * d4
                    s8 += d4 * d4
                out[j] += s1
                out[j + np.uint64(STRIDE)] += s2
                if order > 1:
                    out[j + np.uint64(2 * STRIDE)] += s3
                    out[j + np.uint64(3 * STRIDE)] += s4
                if order > 2:
                    out[j + np.uint64(4 * STRIDE)] += s5
                    out[j + np.uint64(5 * STRIDE)] += s6
                if order > 3:
                    out[j + np.uint64(6 * STRIDE)] += s7
                    out[j + np.uint64(7 * STRIDE)] += s8
        for i in range(len(rows)):
            done = lengths[i // _ROWS * _ROWS] if i < grouped else 0
            for j in range(np.uint64(done), np.uint64(lengths[i])):
                d = traces[rows[i], offset + np.uint64(j)] - centre[j]
                power = d
                for p in range(2 * order):
                    out[j + np.uint64(p * STRIDE)] += power
                    power *= d

    return compiled(add_power_sums)


@compiled
def track_extremes(
    traces: Array, rows: Array, start: int, lengths: Array, low: Array, high: Array
) -> None:
    offset = np.uint64(start)
    last = len(rows) - 1
    for i in range(0, len(rows), 4):
        group = i, min(i + 1, last), min(i + 2, last), min(i + 3, last)
        common = min(lengths[i], lengths[group[1]], lengths[group[2]], lengths[group[3]])
        a, b = traces[rows[i]], traces[rows[group[1]]]
        c, d = traces[rows[group[2]]], traces[rows[group[3]]]
        for j in range(np.uint64(common)):
            at = offset + np.uint64(j)
            low[j] = min(low[j], a[at], b[at], c[at], d[at])
            high[j] = max(high[j], a[at], b[at], c[at], d[at])
        for k in group:
            for j in range(common, lengths[k]):
                value = traces[rows[k], start + j]
                low[j] = min(low[j], value)
                high[j] = max(high[j], value)


@compiled
def deviations_and_squares(
    traces: Array, rows: Array, start: int, lengths: Array, centre: Array, out: Array, sums: Array
) -> None:
    """out[i] = (d, d^2) with d = x - centre, zero past the trace's end; sums += the same."""
    offset = np.uint64(start)
    for i in range(len(rows)):
        trace, first, second = traces[rows[i]], out[i, 0], out[i, 1]
        for j in range(np.uint64(lengths[i])):
            d = trace[offset + np.uint64(j)] - centre[j]
            first[j] = d
            second[j] = d * d
        for j in range(lengths[i], len(first)):
            first[j] = second[j] = 0.0
        for j in range(np.uint64(lengths[i])):
            sums[0, j] += first[j]
            sums[1, j] += second[j]


@compiled
def count_in_bins(
    traces: Array,
    rows: Array,
    start: int,
    lengths: Array,
    inverse_widths: Array,
    first_bins: Array,
    counts: Array,
) -> None:
    for i in range(len(rows)):
        for j in range(lengths[i]):
            place = np.floor(traces[rows[i], start + j] * inverse_widths[j]) - first_bins[j]
            counts[j, min(max(int(place), 0), counts.shape[1] - 1)] += 1


@compiled
def add_class_sums(
    traces: Array, rows: Array, start: int, ends: Array, centre: Array, sums: Array, column: int
) -> None:
    """Add sum(x - centre) over rows[ends[c - 1] : ends[c]] to sums[c, column:], for each c."""
    offset, width = np.uint64(start), np.uint64(len(centre))
    first = 0
    for label in range(len(ends)):
        total = sums[label, column:]
        grouped = ends[label] - (ends[label] - first) % 4
        for i in range(first, grouped, 4):
            a, b = traces[rows[i]], traces[rows[i + 1]]
            c, d = traces[rows[i + 2]], traces[rows[i + 3]]
            for j in range(width):
                at, m = offset + np.uint64(j), centre[j]
                total[j] += ((a[at] - m) + (b[at] - m)) + ((c[at] - m) + (d[at] - m))
        for i in range(grouped, ends[label]):
            for j in range(width):
                total[j] += traces[rows[i], offset + np.uint64(j)] - centre[j]
        first = ends[label]


@compiled
def squares_between(sums: Floats, mean: Floats, counts: Floats) -> Floats:
    """The sum over the classes of (sum - count * mean)^2 / count, at each sample."""
    total = np.zeros(len(mean))
    for label in range(len(sums)):
        count, weight = counts[label], 1 / max(counts[label], 1)
        for j in range(np.uint64(len(mean))):
            deviation = sums[label, j] - count * mean[j]
            total[j] += weight * deviation * deviation
    return total


@compiled
def add_exact_sums(
    traces: Array,
    rows: Array,
    start: int,
    lengths: Array,
    sums: Array,
    touched: Array,
    limits: Array,
) -> None:
    """sums += (x, x^2) of int16 traces. `touched` marks the samples that reach one of `limits`."""
    plain, squares, (low, high) = sums[0], sums[1], limits
    grouped = len(rows) // 4 * 4
    # Lengths ascend: of four traces, the first is the shortest.
    for i in range(0, grouped, 4):
        a, b = traces[rows[i], start:], traces[rows[i + 1], start:]
        c, d = traces[rows[i + 2], start:], traces[rows[i + 3], start:]
        for j in range(np.uint64(lengths[i])):
            w, x, y, z = a[j], b[j], c[j], d[j]
            plain[j] += np.int32(w + x + y + z)
            squares[j] += np.int64(np.uint32(w * w + x * x)) + np.int64(np.uint32(y * y + z * z))
            touched[j] |= (min(w, x, y, z) <= low) | (max(w, x, y, z) >= high)
    for i in range(len(rows)):
        trace, done = traces[rows[i], start:], lengths[i // 4 * 4] if i < grouped else 0
        for j in range(np.uint64(done), np.uint64(lengths[i])):
            x = trace[j]
            plain[j] += x
            squares[j] += x * x
            touched[j] |= (x <= low) | (x >= high)
