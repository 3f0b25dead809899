"""One class's sums of d_i^p d_j^q for p, q <= 2, with d = x - centre, in tiles."""

from functools import partial

import numpy as np

from fantomlab._analysis.checks import Traces
from fantomlab._analysis.detection.welch import Estimate
from fantomlab._analysis.sums.moments import shifted
from fantomlab._core import Array, Floats, InputError, in_threads, spans

Tile = tuple[int, int]
"""First row and first column, counted from the window's start."""

TILE = 256
_FLOATS_PER_PASS = 1 << 22
_INTEGERS_PER_PASS = 1 << 23
_MOST_ROWS_PER_PASS = 4096
_MEAN_TOLERANCE = 1e-9  # standard deviations


class PairSums:
    """About any centre; moving it to the mean afterwards needs four products for a pair."""

    def __init__(self, centre: Floats) -> None:
        self.centre = centre
        self.products: dict[Tile, Floats] = {}
        """Right only above the diagonal, where the first sample of a pair is the earlier."""
        self.by_length: dict[int, Floats] = {}
        """The (3, width) sums of d^0, d and d^2 over the traces of each length."""

    @property
    def centred_to(self) -> int:
        """How many samples have a centre."""
        return max(self.by_length, default=0)

    def add(self, batch: Traces, rows: Array, tiles: list[Tile], threads: int | None) -> None:
        """Add these rows of the batch, whose samples must all have a centre."""
        rows = rows[np.argsort(batch.lengths[rows], kind="stable")]
        if batch.integers:
            rows = self._add_integers(batch, rows, tiles, threads)
        self._add_floats(batch, rows, tiles)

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
        a, b = sums[1, 0], sums[0, 1]
        mean = sums[1, 1] - a * b
        # The mean of (d_i - a)^2 (d_j - b)^2, multiplied out.
        square = sums[2, 2] + a * (a * sums[0, 2] - 2 * sums[1, 2])
        square += b * (b * sums[2, 0] - 2 * sums[2, 1]) + a * b * (4 * mean + a * b)
        return Estimate(count, mean, square - mean**2, sums[2, 2] + sums[2, 0] * sums[0, 2])

    def _add_integers(
        self, batch: Traces, rows: Array, tiles: list[Tile], threads: int | None
    ) -> Array:
        """Gives the rows that are left: all from the first pass whose samples vary too much."""
        from fantomlab._analysis.sums.kernels import readable
        from fantomlab._analysis.sums.pair_kernels import AVAILABLE, DEPTH, GROUP, Strip

        if not AVAILABLE or not len(rows) or (self.centre != np.rint(self.centre)).any():
            return rows
        widths, height = self._strips(tiles, _INTEGERS_PER_PASS)
        if height > DEPTH:
            height -= height % DEPTH
        strips = {first: Strip(min(height, len(rows)), width) for first, width in widths.items()}
        tasks = [(tile, columns) for tile in tiles for columns in spans(widths[tile[1]], GROUP)]

        def fill(block: Array, runs: Array, first: int) -> Floats | None:
            at, lengths = batch.start + first, np.clip(batch.lengths[block] - first, 0, TILE)
            source = readable(batch.whole, block, at, at + int(lengths[-1]))
            return strips[first].fill(source, lengths, runs, self.centre[first : first + TILE])

        def multiply(task: tuple[Tile, slice]) -> None:
            (row, column), columns = task
            size = columns.stop if row == column else widths[row]
            found = strips[row].products(size, strips[column], columns)
            self.products[row, column][:, :size, :, columns] += found

        for span in spans(len(rows), height):
            block = rows[span]
            lengths, runs = np.unique(batch.lengths[block], return_inverse=True)
            work = len(block) * len(strips) * TILE
            filled = in_threads(partial(fill, block, runs), list(strips), threads, 4 * work)
            parts = [part for part in filled if part is not None]
            if len(parts) < len(strips):
                return rows[span.start :]
            for run, count in enumerate(np.bincount(runs)):
                totals = self._count(int(lengths[run]), count)
                for first, part in zip(strips, parts, strict=True):
                    totals[1:, first : first + TILE] += part[run]
            for row, column in set(tiles) - self.products.keys():
                self.products[row, column] = np.zeros((2, widths[row], 2, widths[column]))
            list(in_threads(multiply, tasks, threads, work * len(tasks)))
        return rows[:0]

    def _add_floats(self, batch: Traces, rows: Array, tiles: list[Tile]) -> None:
        from fantomlab._analysis.sums import kernels

        widths, height = self._strips(tiles, _FLOATS_PER_PASS)
        buffers = {
            first: np.empty((min(height, len(rows)), 2, width)) for first, width in widths.items()
        }
        for span in spans(len(rows), height):
            block = rows[span]
            lengths, firsts = np.unique(batch.lengths[block], return_index=True)
            for length, top, end in zip(lengths, firsts, [*firsts[1:], len(block)], strict=True):
                totals = self._count(int(length), end - top)
                for first, buffer in buffers.items():
                    columns = slice(first, first + TILE)
                    size, at = int(np.clip(length - first, 0, TILE)), batch.start + first
                    added = np.zeros(buffer.shape[1:])
                    kernels.deviations_and_squares(
                        *kernels.readable(batch.whole, block[top:end], at, at + size),
                        np.full(end - top, size),
                        self.centre[columns],
                        buffer[top:end],
                        added,
                    )
                    totals[1:, columns] += added
            for tile in tiles:
                with np.errstate(over="ignore", invalid="ignore"):
                    self.multiply(tile, *(buffers[first][: len(block)] for first in tile))

    def _strips(self, tiles: list[Tile], samples: int) -> tuple[dict[int, int], int]:
        """The tiles' sides, as widths by first sample, and the rows in a pass of `samples`."""
        firsts = sorted({first for tile in tiles for first in tile})
        height = min(max(samples // (len(firsts) * TILE), 1), _MOST_ROWS_PER_PASS)
        return {first: min(TILE, len(self.centre) - first) for first in firsts}, height

    def _count(self, length: int, count: int) -> Floats:
        """The sums of the traces of this length, with `count` more of them."""
        totals = self.by_length.setdefault(length, np.zeros((3, len(self.centre))))
        totals[0, :length] += count
        return totals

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

    def _add_integers(
        self, batch: Traces, rows: Array, tiles: list[Tile], threads: int | None
    ) -> Array:
        """The means are not whole."""
        return rows
