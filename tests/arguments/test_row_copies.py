"""Rows that are copied as single items, against NumPy's own assignment."""

import numpy as np
import pytest

from fantomlab._target import Argument, Role
from fantomlab._target.argument import copy_rows

LAYOUTS = {
    "strided": lambda rows: rows,
    "backwards": lambda rows: rows[::-1, ::-1],
    "by column": np.asfortranarray,
    "repeated": lambda rows: np.broadcast_to(rows[:1], rows.shape),
    "one row": lambda rows: rows[:1],
    "wider items": lambda rows: rows.astype(np.uint16),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_copies_what_an_assignment_does_and_no_more(layout):
    for count, size in [(0, 16), (1, 1), (5, 0), (5, 1), (5, 3), (33, 16), (2, 1001)]:
        data = np.random.default_rng(size).integers(256, size=(count, size + 3), dtype=np.uint8)
        source = LAYOUTS[layout](data[:, 2:-1])
        found, expected = np.full((2, count, size + 6), 0xAA, np.uint8)
        copy_rows(found[:, 1:-5], source)
        expected[:, 1:-5] = source
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("shares", [1, 2, 5])
@pytest.mark.parametrize("size", [0, 1, 7, 16])
def test_the_first_share_is_the_value_xor_the_masks(shares, size):
    data = np.random.default_rng(0).integers(256, size=(9, shares, size), dtype=np.uint8)
    argument, before = Argument("x", size, Role.SECRET, shares), data.copy()
    split = argument.split(data[:, 0], data[:, 1:])
    np.testing.assert_array_equal(split[:, 0], np.bitwise_xor.reduce(before, axis=1))
    np.testing.assert_array_equal(split[:, 1:], before[:, 1:])
    np.testing.assert_array_equal(argument.join(split), before[:, 0])
    np.testing.assert_array_equal(data, before)
