"""Which loads of an address trace are which look-ups, and what their cache lines give away."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fantomlab._analysis.keys.cache_keys import COLUMNS, ROWS
from fantomlab._core import Array

_INDEX_BITS = (8, 4)
_ENTRY_TYPES = ("<u2", "<u4")


class LookupTable(NamedTuple):
    """The L-box's images of bits `shift` to `shift + bits` of a row."""

    base: int
    stride: int
    shift: int
    bits: int

    @property
    def addresses(self) -> Array:
        return self.base + self.stride * np.arange(1 << self.bits)


class RowBits(NamedTuple):
    """Some bits of one row of a layer's input: the XOR of the indices of `loads`."""

    row: int
    table: LookupTable
    loads: tuple[int, ...]


class Layer(NamedTuple):
    fields: tuple[RowBits, ...]
    window: slice
    """Its loads and all others since the look-ups of the layer before."""


def find_tables(
    l_box: Array, memories: Mapping[int, bytes], addresses: Array
) -> dict[LookupTable, Array]:
    """The tables in `memories`, by their contents, and the columns of `addresses` in each."""
    free, tables = np.ones(addresses.shape[1], bool), {}
    for table in _tables_in(l_box, memories):
        inside = free & np.isin(addresses, table.addresses).all(axis=0)
        if inside.any():
            tables[table] = np.flatnonzero(inside)
            free &= ~inside
    return tables


def _tables_in(l_box: Array, memories: Mapping[int, bytes]) -> Iterator[LookupTable]:
    for bits in _INDEX_BITS:
        for shift in range(0, COLUMNS, bits):
            for kind in _ENTRY_TYPES:
                entries = l_box[np.arange(1 << bits) << shift].astype(kind)
                for base, memory in memories.items():
                    offset = -1
                    while (offset := memory.find(entries.tobytes(), offset + 1)) >= 0:
                        yield LookupTable(base + offset, entries.itemsize, shift, bits)


def find_layer(
    tables: Mapping[LookupTable, Array], addresses: Array, states: Array, *, rounds: int, last: bool
) -> Layer:
    """Match the look-ups of the first or last layer to its (runs, 8) known input rows.

    In masked code a field is the XOR of one index a share, so each is solved for over GF(2).
    """
    fields, start, stop = [], 0, 0
    for table, every in tables.items():
        size = len(every) // rounds
        loads = every[len(every) - size :] if last else every[:size]
        if not size:
            continue
        start = max(start, every[-size - 1] + 1) if last else 0
        stop = max(stop, loads[-1] + 1)
        indices = (addresses[:, loads] - table.base) // table.stride
        for row in range(ROWS):
            wanted = states[:, row] >> table.shift & (1 << table.bits) - 1
            if terms := _xor_giving(wanted, indices.T):
                fields.append(RowBits(row, table, tuple(int(loads[i]) for i in terms)))
    first_load = min((min(field.loads) for field in fields), default=0)
    return Layer(tuple(fields), slice(min(start, first_load), stop))


def _xor_giving(wanted: Array, candidates: Array) -> Sequence[int]:
    """The candidates whose XOR is `wanted`; none if there are no such."""
    basis: list[tuple[int, int]] = []

    def reduce(vector: Array, terms: int) -> tuple[int, int]:
        rest = int.from_bytes(vector.astype(np.uint8).tobytes(), "little")
        for known, known_terms in basis:
            if rest ^ known < rest:
                rest, terms = rest ^ known, terms ^ known_terms
        return rest, terms

    for number, candidate in enumerate(candidates):
        basis.append(reduce(candidate, 1 << number))
    rest, terms = reduce(wanted, 0)
    return [] if rest else [number for number in range(len(candidates)) if terms >> number & 1]


def possible_rows(layer: Layer, lines: Array, line_bytes: int, *, ordered: bool) -> Array:
    """(8, 65536): the input rows that fit the cache lines of one run's loads.

    Unless `ordered`, all that is known is which lines the layer touched.
    """
    possible, values = np.ones((ROWS, 1 << COLUMNS), bool), np.arange(1 << COLUMNS)
    for row, table, loads in layer.fields:
        sums = np.zeros(1, np.int64)
        for load in loads:
            seen = lines[load] if ordered else lines[layer.window]
            indices = np.flatnonzero(np.isin(table.addresses // line_bytes, seen))
            sums = np.unique(sums[:, None] ^ indices)
        fits = np.isin(np.arange(1 << table.bits), sums)
        possible[row] &= fits[values >> table.shift & (1 << table.bits) - 1]
    return possible
