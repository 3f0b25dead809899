"""One class's sums of d_i^p d_j^q for p, q <= 2, with d = x - centre, in tiles."""

import numpy as np

from fantomlab._analysis.detection.welch import Estimate
from fantomlab._analysis.sums.moments import shifted
from fantomlab._core import Floats, InputError

Tile = tuple[int, int]
"""First row and first column, counted from the window's start."""

TILE = 256
_MEAN_TOLERANCE = 1e-9  # standard deviations


class PairSums:
    """About any centre; moving it to the mean afterwards needs four products for a pair."""

    def __init__(self, centre: Floats) -> None:
        self.centre = centre
        self.products: dict[Tile, Floats] = {}
        self.by_length: dict[int, Floats] = {}
        """The (3, width) sums of d^0, d and d^2 over the traces of each length."""

    @property
    def centred_to(self) -> int:
        """How many samples have a centre."""
        return max(self.by_length, default=0)

    def multiply(self, tile: Tile, left: Floats, right: Floats) -> None:
        """Add traces, given as (traces, 2, samples) d and d^2 of the tile's rows and columns."""
        products = left.reshape(len(left), -1).T @ right.reshape(len(right), -1)
        self._add(tile, products.reshape(2, left.shape[2], 2, -1))

    def absorb(self, other: "PairSums") -> None:
        """Add `other`'s sums, moved to this centre."""
        self.centre[self.centred_to :] = other.centre[self.centred_to :]
        delta = self.centre - other.centre
        for (row, column), products in other.products.items():
            if delta.any():
                sums = shifted(other._tile_sums((row, column)), delta[row : row + TILE, None])
                sums = shifted(sums, delta[column : column + TILE], axis=1)
                products = sums[1:, 1:].transpose(0, 2, 1, 3)
            self._add((row, column), products.copy())
        for length, part in other.by_length.items():
            self.by_length[length] = self.by_length.get(length, 0) + shifted(part, delta)

    def check(self) -> None:
        """Refuse sums from which `estimate` would be wrong."""

    def estimate(self, tile: Tile) -> Estimate:
        sums = self._tile_sums(tile)
        count = sums[0, 0].copy()
        sums /= np.maximum(count, 1)
        central = shifted(shifted(sums, sums[1, 0]), sums[0, 1], axis=1)
        variance = central[2, 2] - central[1, 1] ** 2
        return Estimate(count, central[1, 1], variance, sums[2, 2] + sums[2, 0] * sums[0, 2])

    def _add(self, tile: Tile, products: Floats) -> None:
        if tile in self.products:
            self.products[tile] += products
        else:
            self.products[tile] = products

    def _tile_sums(self, tile: Tile) -> Floats:
        """(3, 3, rows, columns), over the traces that have both samples."""
        rows, columns = (np.arange(first, min(first + TILE, len(self.centre))) for first in tile)
        sums = np.zeros((3, 3, len(rows), len(columns)))
        if tile in self.products:
            sums[1:, 1:] = self.products[tile].transpose(0, 2, 1, 3)
            lengths = np.array(list(self.by_length))[:, None]
            down = np.stack([part[:, rows] for part in self.by_length.values()], axis=-1)
            across = np.stack([part[1:, columns] for part in self.by_length.values()], axis=1)
            sums[:, 0] = down @ (columns < lengths).astype(float)
            sums[0, 1:] = (rows < lengths).T.astype(float) @ across
        return sums


class CentredPairSums(PairSums):
    """About the true mean, known from an earlier pass, which needs only two products."""

    @property
    def centred_to(self) -> int:
        return len(self.centre)

    def multiply(self, tile: Tile, left: Floats, right: Floats) -> None:
        self._add(tile, np.stack([left[:, power].T @ right[:, power] for power in (0, 1)]))

    def check(self) -> None:
        if list(self.by_length) != [len(self.centre)]:
            raise InputError("means needs traces that all fill the window; leave it out")
        count, first, second = self.by_length[len(self.centre)]
        allowed = _MEAN_TOLERANCE * np.sqrt(second / count) + 4 * np.spacing(np.abs(self.centre))
        if (np.abs(first / count) > allowed).any():
            raise InputError("means must be those of exactly the traces that the test has seen")

    def estimate(self, tile: Tile) -> Estimate:
        count = self.by_length[len(self.centre)][0, 0]
        mean, square = self.products[tile] / count
        return Estimate(np.full(mean.shape, count), mean, square - mean**2, square)
