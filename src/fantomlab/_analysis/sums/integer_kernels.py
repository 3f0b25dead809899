"""Exact sums of 8- and 16-bit traces of equal length, in 32-bit lanes. Import this lazily.

A sum of squares needs more than 32 bits, so it is kept twice: modulo 2^32, and as the sum of
the squares' upper halves. Together they give it exactly, for up to `MOST_ROWS` traces.
"""

import numpy as np

from fantomlab._analysis.sums.kernels import compiled
from fantomlab._analysis.sums.lanes import LANES, add, copy, high_half, load, square, store
from fantomlab._core import Array, Floats

MOST_ROWS = 7 * 4096  # under 2^15
PACKED_ROWS = 4096  # x LANES samples stay in a core's own cache
_STREAMS = 12
_CACHE_LINE = 64


class StreamedSums:
    """Sums over up to `MOST_ROWS` traces, read in long runs. Needs `LANES` samples or more."""

    def __init__(self, traces: Array, start: int, width: int) -> None:
        self._traces, self._start, self._width, self._count = traces, start, width, 0
        self._firsts = np.minimum(np.arange(0, width, LANES), width - LANES)  # the last overlaps
        self._totals = _aligned((len(self._firsts), 3, LANES), np.dtype(np.int32))

    def add(self, rows: Array) -> None:
        _add_columns(self._traces, self._offsets(rows), self._firsts, self._totals)

    def add_classes(self, rows: Array, ends: Array, centre: Floats, sums: Floats, at: int) -> None:
        """Also add the sum of x - centre over rows[ends[c - 1] : ends[c]] to sums[c, at:]."""
        offsets = self._offsets(rows)
        _add_classes(self._traces, offsets, ends, self._firsts, self._totals, centre, sums, at)

    def column_sums(self, centre: Floats) -> Floats:
        """(2, samples) sums of x - centre and of its square, for a whole-numbered centre."""
        sums = self._totals.transpose(1, 0, 2).reshape(3, -1)
        sums[:, self._width - LANES : self._width] = self._totals[-1]
        return _centred(sums[:, : self._width], self._count, centre)

    def _offsets(self, rows: Array) -> Array:
        self._count += len(rows)
        return np.asarray(rows.astype(np.int64) * self._traces.shape[1] + self._start)


class PackedClassSums:
    """Class sums over a few hundred columns of up to `MOST_ROWS` traces.

    Each block of rows is copied into narrow tiles, which every variable then reads from cache.
    """

    def __init__(self, traces: Array, start: int, width: int, cells: int) -> None:
        self._traces, self._start, self._width = traces, start, width
        tiles = -(-width // LANES)
        # The odd row keeps the tiles out of each other's cache sets.
        self._tiles = _aligned((tiles, min(len(traces), PACKED_ROWS) + 1, LANES), traces.dtype)
        self._partial = _aligned((tiles, cells, LANES), np.dtype(np.int32))
        self._totals = np.zeros((tiles, 3, LANES), np.int32)

    def add(self, rows: slice, order: Array, ends: Array) -> None:
        """Cell c holds the rows order[ends[c - 1] : ends[c]], counted from `rows.start`."""
        block = self._traces[rows]
        _pack(block, self._start, self._width, self._tiles)
        _add_cells(self._tiles, len(block), order, ends, self._partial, self._totals)

    def flush(self, counts: Array, centre: Floats, sums: Floats, column: int) -> None:
        """Add each cell's sum of x - centre to sums[cell, column:]."""
        _flush(self._partial, counts, centre, sums, column)

    def column_sums(self, centre: Floats) -> Floats:
        sums = self._totals.transpose(1, 0, 2).reshape(3, -1)[:, : self._width]
        return _centred(sums, len(self._traces), centre)


def _centred(sums: Array, count: int, centre: Floats) -> Floats:
    plain, wrapped, upper = sums.astype(np.int64)
    squares = (upper << 16) + ((wrapped - (upper << 16)) & 0xFFFFFFFF)
    middle = centre.astype(np.int64)
    centred = plain - count * middle
    return np.array([centred, squares - middle * (plain + centred)], np.float64)


def _aligned(shape: tuple[int, ...], kind: np.dtype[np.generic]) -> Array:
    size = int(np.prod(shape)) * kind.itemsize
    memory = np.full(size + _CACHE_LINE, 0, np.uint8)
    skip = -memory.ctypes.data % _CACHE_LINE
    return memory[skip : skip + size].view(kind).reshape(shape)


@compiled
def _add_columns(traces: Array, offsets: Array, firsts: Array, totals: Array) -> None:
    for top in range(0, len(offsets), _STREAMS):
        group = offsets[top : top + _STREAMS]
        for chunk in range(len(firsts)):
            first, at = firsts[chunk], 3 * LANES * chunk
            plain, wrapped = load(totals, at), load(totals, at + LANES)
            upper = load(totals, at + 2 * LANES)
            for offset in group:
                values = load(traces, offset + first)
                squares = square(values)
                plain, wrapped = add(plain, values), add(wrapped, squares)
                upper = add(upper, high_half(squares))
            store(totals, at, plain)
            store(totals, at + LANES, wrapped)
            store(totals, at + 2 * LANES, upper)


@compiled
def _add_classes(
    traces: Array,
    offsets: Array,
    ends: Array,
    firsts: Array,
    totals: Array,
    centre: Array,
    sums: Array,
    column: int,
) -> None:
    now, before = np.zeros(len(centre), np.int32), np.zeros(len(centre), np.int32)
    top = 0
    for label in range(len(ends)):
        if ends[label] > top:
            _add_columns(traces, offsets[top : ends[label]], firsts, totals)
            for chunk in range(len(firsts)):
                store(now, firsts[chunk], load(totals, 3 * LANES * chunk))
            count, target = ends[label] - top, sums[label, column:]
            for j in range(np.uint64(len(centre))):
                target[j] += np.int32(now[j] - before[j]) - count * centre[j]
            now, before, top = before, now, ends[label]


@compiled
def _pack(traces: Array, start: int, width: int, tiles: Array) -> None:
    whole = width // LANES
    for row in range(len(traces)):
        first = row * traces.shape[1] + start
        for tile in range(whole):
            copy(traces, first + tile * LANES, tiles, (tile * tiles.shape[1] + row) * LANES)
        for lane in range(width - whole * LANES):
            tiles[whole, row, lane] = traces[row, start + whole * LANES + lane]


@compiled
def _add_cells(
    tiles: Array, rows: int, order: Array, ends: Array, partial: Array, totals: Array
) -> None:
    for index in range(len(tiles)):
        tile, sums, total = tiles[index], partial[index], totals[index]
        plain, wrapped, upper = load(total, 0), load(total, LANES), load(total, 2 * LANES)
        for row in range(rows):
            values = load(tile, row * LANES)
            squares = square(values)
            plain, wrapped = add(plain, values), add(wrapped, squares)
            upper = add(upper, high_half(squares))
        store(total, 0, plain)
        store(total, LANES, wrapped)
        store(total, 2 * LANES, upper)
        first = np.uint64(0)
        for cell in range(len(ends)):
            end = np.uint64(ends[cell])
            lanes = load(sums, cell * LANES)
            for place in range(first, end):
                lanes = add(lanes, load(tile, order[place] * LANES))
            store(sums, cell * LANES, lanes)
            first = end


@compiled
def _flush(partial: Array, counts: Array, centre: Array, sums: Array, column: int) -> None:
    for cell in range(len(counts)):
        if counts[cell]:
            for tile in range(len(partial)):
                middle = centre[tile * LANES : (tile + 1) * LANES]
                source, target = partial[tile, cell], sums[cell, column + tile * LANES :]
                for lane in range(np.uint64(len(middle))):
                    target[lane] += source[lane] - counts[cell] * middle[lane]
