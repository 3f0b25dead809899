"""Exact sums of 8- and 16-bit traces of equal length, in 32-bit lanes. Import this lazily.

A sum of squares needs more than 32 bits, so it is kept twice: modulo 2^32, and as the sum of
the squares' upper halves. Together they give it exactly, for up to `most_rows` traces.

The processor cannot guess which rows come next, so the loops ask for them ahead of time.
"""

import numpy as np

from fantomlab._analysis.sums.kernels import compiled
from fantomlab._analysis.sums.lanes import (
    AVX512,
    CACHE_LINE,
    LANES,
    add,
    aligned,
    copy,
    high_half,
    load,
    prefetch,
    square,
    store,
)
from fantomlab._core import Array, Floats

MOST_ROWS = 7 * 4096  # under 2^15
PACKED_ROWS = 4096
_TILE = 2 * LANES if AVX512 else LANES
"""So many samples of `PACKED_ROWS` stay in a core's own cache, which is larger beside AVX-512."""
_STREAMS = 8
_ROWS_AHEAD = 8
_CELLS_AHEAD = 6


def most_rows(traces: Array) -> int:
    """`MOST_ROWS` suits all. Only uint16 needs so few, and arrays that are copied to be read."""
    in_place = traces.flags.c_contiguous and traces.flags.aligned
    return 1 << 16 if in_place and traces.dtype in (np.int8, np.uint8, np.int16) else MOST_ROWS


class StreamedSums:
    """Sums over up to `most_rows` traces, read in long runs. Needs `LANES` samples or more."""

    def __init__(self, traces: Array, start: int, width: int) -> None:
        self._traces, self._start, self._width, self._count = traces, start, width, 0
        self._firsts = np.minimum(np.arange(0, width, LANES), width - LANES)  # the last overlaps
        self._totals = aligned((len(self._firsts), 3, LANES), np.dtype(np.int32))

    def add(self, rows: Array) -> None:
        _add_columns(self._traces, self._offsets(rows), len(rows), self._firsts, self._totals)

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
    """Class sums over a few hundred columns of up to `most_rows` traces.

    Each block of rows is copied into narrow tiles, which every variable then reads from cache.
    """

    def __init__(self, traces: Array, start: int, width: int, cells: int) -> None:
        self._traces, self._start, self._width = traces, start, width
        tiles = -(-width // _TILE)
        # The odd row keeps the tiles out of each other's cache sets.
        self._tiles = aligned((tiles, min(len(traces), PACKED_ROWS) + 1, _TILE), traces.dtype)
        self._partial = aligned((tiles, cells, _TILE), np.dtype(np.int32))
        self._totals = np.zeros((tiles * _TILE // LANES, 3, LANES), np.int32)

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


@compiled
def _add_columns(traces: Array, offsets: Array, count: int, firsts: Array, totals: Array) -> None:
    """Of the first `count` offsets. The others come next."""
    last = np.uint64(len(offsets) - 1)
    for top in range(0, count, _STREAMS):
        size = np.uint64(min(_STREAMS, count - top))
        for chunk in range(len(firsts)):
            first, at = firsts[chunk], 3 * LANES * chunk
            plain, wrapped = load(totals, at), load(totals, at + LANES)
            upper = load(totals, at + 2 * LANES)
            for row in range(np.uint64(top), np.uint64(top) + size):
                prefetch(traces, offsets[min(row + size, last)] + first)
                values = load(traces, offsets[row] + first)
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
            _add_columns(traces, offsets[top:], ends[label] - top, firsts, totals)
            for chunk in range(len(firsts)):
                store(now, firsts[chunk], load(totals, 3 * LANES * chunk))
            count, target = ends[label] - top, sums[label, column:]
            for j in range(np.uint64(len(centre))):
                target[j] += np.int32(now[j] - before[j]) - count * centre[j]
            now, before, top = before, now, ends[label]


@compiled
def _pack(traces: Array, start: int, width: int, tiles: Array) -> None:
    whole = width // LANES * LANES
    for row in range(len(traces)):
        first = row * traces.shape[1] + start
        for j in range(0, width + LANES, LANES):
            prefetch(traces, first + _ROWS_AHEAD * traces.shape[1] + min(j, width - 1))
        for j in range(0, whole, LANES):
            copy(traces, first + j, tiles, (j // _TILE * tiles.shape[1] + row) * _TILE + j % _TILE)
        for j in range(whole, width):
            tiles[j // _TILE, row, j % _TILE] = traces[row, start + j]


@compiled
def _add_cells(
    tiles: Array, rows: int, order: Array, ends: Array, partial: Array, totals: Array
) -> None:
    for index in range(len(tiles)):
        tile, sums = tiles[index], partial[index]
        for column in range(0, _TILE, LANES):
            at = 3 * (index * _TILE + column)
            plain, wrapped = load(totals, at), load(totals, at + LANES)
            upper = load(totals, at + 2 * LANES)
            for row in range(rows):
                prefetch(tile, (row + 4 * _ROWS_AHEAD) * _TILE + column)
                values = load(tile, row * _TILE + column)
                squares = square(values)
                plain, wrapped = add(plain, values), add(wrapped, squares)
                upper = add(upper, high_half(squares))
            store(totals, at, plain)
            store(totals, at + LANES, wrapped)
            store(totals, at + 2 * LANES, upper)
        first = np.uint64(0)
        for cell in range(len(ends)):
            end, at = np.uint64(ends[cell]), cell * _TILE
            for line in range(0, _TILE, CACHE_LINE // 4):
                prefetch(sums, at + _CELLS_AHEAD * _TILE + line)
            # In a tile of `LANES` samples these two are the same, and the compiler keeps one.
            left, right = load(sums, at), load(sums, at + _TILE - LANES)
            for place in range(first, end):
                left = add(left, load(tile, order[place] * _TILE))
                right = add(right, load(tile, order[place] * _TILE + _TILE - LANES))
            store(sums, at, left)
            store(sums, at + _TILE - LANES, right)
            first = end


@compiled
def _flush(partial: Array, counts: Array, centre: Array, sums: Array, column: int) -> None:
    for cell in range(len(counts)):
        count = counts[cell]
        if count:
            for tile in range(len(partial)):
                first = tile * _TILE
                for line in range(0, _TILE, CACHE_LINE // 8):
                    prefetch(sums, (cell + 2) * sums.shape[1] + column + first + line)
                for line in range(0, _TILE, CACHE_LINE // 4):
                    prefetch(partial, (tile * len(counts) + cell + 2) * _TILE + line)
                for lane in range(np.uint64(min(_TILE, len(centre) - first))):
                    deviation = partial[tile, cell, lane] - count * centre[np.uint64(first) + lane]
                    sums[cell, np.uint64(column + first) + lane] += deviation
