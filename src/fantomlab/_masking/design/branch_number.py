"""The fewest active cells, before and after an invertible linear map over GF(2).

Inputs of few active cells are listed for the map and for its inverse. Once those of up to a and b
cells are done, any other pair has at least a + b + 2.
"""

import itertools
import math
from collections.abc import Iterator
from functools import reduce

import numpy as np

from fantomlab._core import Array, InputError

_BATCH = 1 << 16


def branch_number(matrix: Array, cells: Array, most_inputs: int = 10**9) -> tuple[int, bool]:
    """The number, and whether it is exact: else it is an upper bound.

    Row i of `matrix` is the image of bit i, and bit i belongs to the cell `cells[i]`. A step that
    would list more than `most_inputs` inputs is left out.
    """
    best, proved = 2 * len(cells), 2 * len(cells)
    for sides in _independent_parts(matrix.astype(bool), cells):
        for step in itertools.count():
            side, active = sides[step % 2], step // 2 + 1
            if best <= step + 2 or active > side.cells:
                break
            if step and side.inputs(active) > most_inputs:
                proved = min(proved, step + 2)
                break
            best = min(best, active + side.lightest_image(active))
    return best, best <= proved


class _Side:
    """A map from bits in `sources` cells to bits in `targets` cells."""

    def __init__(self, matrix: Array, sources: Array, targets: Array) -> None:
        (cell, plane), (to_cell, to_plane) = _coordinates(sources), _coordinates(targets)
        self.cells, width = int(cell.max()) + 1, int(to_cell.max()) + 1
        bits = np.zeros((to_plane.max() + 1, self.cells, plane.max() + 1, width), bool)
        bits[to_plane, cell[:, None], plane[:, None], to_cell] = matrix
        self._cyclic = self.cells == width and np.array_equal(bits, np.roll(bits, 1, (1, 3)))
        padded = np.pad(bits, [(0, 0)] * 3 + [(0, -width % 32)])
        words = np.moveaxis(np.packbits(padded, axis=-1).view(np.uint32), -1, 1)
        images = np.zeros_like(words[..., :1])
        for image in np.moveaxis(words, -1, 0):
            images = np.concatenate([images, images ^ image[..., None]], -1)
        self._images = images[..., 1:]
        """(bit of a cell, word of 32 cells, active cell, its value)."""

    def inputs(self, active: int) -> int:
        supports = math.comb(self.cells, active) // (self.cells if self._cyclic else 1)
        return supports * int(self._images.shape[-1] ** active)

    def lightest_image(self, active: int) -> int:
        supports = self._supports(active)
        batches = math.ceil(len(supports) * self._images.shape[-1] ** active / _BATCH)
        least = 32 * self._images.shape[1]
        for batch in np.array_split(supports, min(batches, len(supports))):
            left, right = (self._sums(half) for half in np.array_split(batch, 2, axis=1))
            marks = reduce(np.bitwise_or, right[..., None] ^ left[..., None, :])
            # A bit that its cell lacks gives the weight 0, which wraps around here.
            least = min(least, int((reduce(np.add, _set_bits(marks)) - 1).min()) + 1)
        return least

    def _supports(self, active: int) -> Array:
        """With a cyclic map, only the rotations that start at cell 0 and end in the widest gap."""
        fixed = 1 if self._cyclic else 0
        count = math.comb(self.cells - fixed, active - fixed)
        choices = itertools.islice(itertools.combinations(range(self.cells), active), count)
        supports = np.fromiter(itertools.chain.from_iterable(choices), np.int16).reshape(-1, active)
        if self._cyclic:
            gaps = np.diff(supports, append=self.cells)
            supports = supports[gaps[:, -1] == gaps.max(1)]
        return supports

    def _sums(self, supports: Array) -> Array:
        shape = (*self._images.shape[:2], len(supports), -1)
        sums = np.zeros((*shape[:3], 1), np.uint32)
        for cell in supports.T:
            sums = (self._images[:, :, cell, :, None] ^ sums[..., None, :]).reshape(shape)
        return sums


def _independent_parts(matrix: Array, cells: Array) -> Iterator[tuple[_Side, _Side]]:
    """Each distinct block of the matrix and its inverse. A lightest pair lies within one."""
    from scipy.sparse.csgraph import connected_components  # slow, and every command loads this file

    inverse, zeros = _invert(matrix), np.zeros_like(matrix)
    count, labels = connected_components(np.block([[zeros, matrix], [zeros, zeros]]))
    seen = set()
    for label in range(count):
        ins, outs = (np.flatnonzero(half == label) for half in np.split(labels, 2))
        block = matrix[np.ix_(ins, outs)]
        key = (block.tobytes(), *(_coordinates(cells[bits])[0].tobytes() for bits in (ins, outs)))
        if key not in seen:
            seen.add(key)
            backward = _Side(inverse[np.ix_(outs, ins)], cells[outs], cells[ins])
            yield _Side(block, cells[ins], cells[outs]), backward


def _coordinates(cells: Array) -> tuple[Array, Array]:
    """Of each bit: its cell, counted without gaps, and its place in that cell."""
    return np.unique(cells, return_inverse=True)[1], np.tril(cells[:, None] == cells, -1).sum(1)


def _invert(matrix: Array) -> Array:
    size = len(matrix)
    rows = np.hstack([matrix, np.eye(size, dtype=bool)])
    for column in range(size):
        pivot = column + rows[column:, column].argmax()
        if not rows[pivot, column]:
            raise InputError("a linear layer must be invertible")
        rows[[column, pivot]] = rows[[pivot, column]]
        rows[rows[:, column] & (np.arange(size) != column)] ^= rows[column]
    return rows[:, size:]


def _set_bits(words: Array) -> Array:
    """Counts in place."""
    words -= words >> 1 & 0x55555555
    pairs = words >> 2 & 0x33333333
    words &= 0x33333333
    words += pairs
    words += words >> 4
    words &= 0x0F0F0F0F
    words *= 0x01010101
    words >>= 24
    return words
