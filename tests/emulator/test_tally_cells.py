"""The carry-save counter of a row against NumPy, with and without the instructions of AVX-512."""

import numba
import numpy as np
import pytest

from fantomlab._emulator import CELLS, MOST_RUNS, cell_events
from fantomlab._emulator.batch import simd_tally
from fantomlab._emulator.lowering.microcode import LANES

ONES = 0xFFFFFFFF


def rows(rng):
    def random():
        return rng.integers(0, ONES, LANES, np.uint32, endpoint=True)

    every_weight = (ONES >> np.arange(LANES) % 33).astype(np.uint32)
    yield from (random(), random() & random() & random(), random() | random(), every_weight)
    for word in (0, ONES, 0x80000001):
        alike = np.full(LANES, word, np.uint32)
        yield alike
        for lane in (0, 17, 254):
            yield np.where(np.arange(LANES) == lane, ~alike, alike)


@pytest.mark.parametrize("avx512", sorted({False, simd_tally._AVX512}))
def test_cells_are_counted_exactly(avx512, monkeypatch):
    monkeypatch.setattr(simd_tally, "_AVX512", avx512)
    add_cells = numba.extending.intrinsic(simd_tally._add_cells)
    count = numba.njit(lambda counts, work, lanes: add_cells(counts, 1, work, 3, lanes))
    for words in rows(np.random.default_rng(0)):
        events = np.array([cell_events(words, cell) for cell in range(CELLS)])
        for lanes in (1, 16, 33, 254, MOST_RUNS):
            for padding in (0, ONES, words[lanes - 1]):
                work = np.full(3 + LANES, padding, np.uint32)
                work[3 : 3 + lanes] = words[:lanes]
                counts = np.full((3, CELLS), MOST_RUNS - lanes, np.uint8)
                expected = counts.astype(int)
                expected[1] += events[:, :lanes].sum(axis=1)
                count(counts.view(np.uint32), work, lanes)
                np.testing.assert_array_equal(counts, expected)
