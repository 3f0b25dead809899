"""The second-order t-test of every pair of samples in a window, as matrix products."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fantomlab._analysis.checks import Traces, Window, check_array, require_whole
from fantomlab._analysis.detection.evidence import (
    Evidence,
    Limits,
    SingleTestResult,
    TwoClassTest,
)
from fantomlab._analysis.detection.welch import welch
from fantomlab._analysis.sums.moments import fill_centre
from fantomlab._analysis.sums.pair_sums import TILE, CentredPairSums, PairSums, Tile
from fantomlab._core import Array, Floats, InputError, check_whole, in_threads, spans

DEFAULT_MEMORY = 512 << 20
_BYTES_PER_TILE = 2 * (2 * TILE) ** 2 * 8
_STRONGEST_KEPT = 100_000


@dataclass(frozen=True, kw_only=True, eq=False)
class PairResult(SingleTestResult):
    """t of the centred product of two samples, group 0 minus group 1.

    `decide` sees the 100,000 strongest pairs.
    """

    start: int
    width: int
    _tiles: dict[Tile, Floats] = field(repr=False)

    @property
    def pairs(self) -> int:
        """How many pairs were tested."""
        return self._evidence.tests

    @cached_property
    def t(self) -> Floats:
        """(width, width), symmetric; index i is sample `start` + i. 0 for a pair not tested."""
        matrix = np.zeros((self.width, self.width))
        for (row, column), tile in self._tiles.items():
            matrix[row : row + TILE, column : column + TILE] += tile
            matrix[column : column + TILE, row : row + TILE] += tile.T
        return matrix

    def strongest_per_sample(self) -> Floats:
        """(width,) the largest |t| among the pairs that hold each sample."""
        peaks = np.zeros(self.width)
        for corner, tile in self._tiles.items():
            for first, axis in zip(corner, (1, 0), strict=True):
                part = peaks[first : first + TILE]
                np.maximum(part, np.abs(tile).max(axis=axis), out=part)
        return peaks


class PairTTest(TwoClassTest[list[PairSums]]):
    """Welch's t-test on (x_i - mean_i)(x_j - mean_j) for all i < j in `window`, in one pass.

    Means are each group's own, over all its traces that have both samples. `max_distance` keeps
    only pairs with j - i at most that. The sums take about 32 bytes x width^2, in tiles of 256 x
    256 pairs. A test that needs more than `memory` bytes is refused: `split` cuts it into parts
    that fit, each of which must see all traces.

    Where the traces can be read twice, give `means`: the (2, width) means that a `TTest` found in
    the same window of the same traces. That halves memory, and the time of float traces. The
    traces must be of equal length.

    Integer traces of up to about 12 bits are multiplied exactly, and fastest, on x86 with AVX2.
    Other products use the threads of NumPy's BLAS; `threads` governs the rest. Batches of 1,000
    traces or more are fastest.
    """

    _settings = ("window", "max_distance", "means", "limits", "tiles")
    apart: Array | None = None
    """A mask of samples. Of the pairs among them, the strongest are kept beside the others'."""

    def __init__(
        self,
        window: Window,
        *,
        max_distance: int | None = None,
        means: ArrayLike | None = None,
        limits: Limits | None = None,
        memory: int = DEFAULT_MEMORY,
        threads: int | None = None,
    ) -> None:
        super().__init__(window, limits, threads)
        if self.window is None:
            raise InputError("a test of pairs needs a window: (start, stop)")
        self._start, self._width = self.window[0], self.window[1] - self.window[0]
        if self._width < 2:
            raise InputError(f"a test of pairs needs a window of 2 samples or more, not {window}")
        if max_distance is not None:
            check_whole("max_distance", max_distance, 1)
        self.max_distance = max_distance
        self._distance = max_distance or self._width
        self.tiles = [
            (row, column)
            for row in range(0, self._width, TILE)
            for column in range(row, min(row + TILE + self._distance, self._width), TILE)
        ]
        self.means = None if means is None else check_array(means, "means").astype(np.float64)
        if self.means is not None and self.means.shape != (2, self._width):
            raise InputError(f"means must have shape (2, {self._width}), not {self.means.shape}")
        self._tile_bytes = _BYTES_PER_TILE // (1 if means is None else 2)
        needed = len(self.tiles) * self._tile_bytes
        if needed > check_whole("memory", memory, _BYTES_PER_TILE):
            raise InputError(
                f"the pairs of {self._width:,} samples need {needed >> 20:,} MiB, more than the "
                f"{memory >> 20:,} allowed; narrow the window, set max_distance, raise memory, "
                "or use PairTTest.split"
            )
        self._sums = [
            PairSums(np.zeros(self._width))
            if self.means is None
            else CentredPairSums(self.means[g])
            for g in (0, 1)
        ]
        self._half_updated = False

    @classmethod
    def split(
        cls, window: Window, *, memory: int = DEFAULT_MEMORY, **options: Any
    ) -> list["PairTTest"]:
        """Tests that share the window's pairs, each within `memory`. They are empty until used."""
        whole = cls(window, memory=1 << 62, **options)
        most = check_whole("memory", memory, _BYTES_PER_TILE) // whole._tile_bytes
        parts = []
        for span in spans(len(whole.tiles), most):
            parts.append(cls(window, memory=1 << 62, **options))
            parts[-1].tiles = whole.tiles[span]
        return parts

    def _updated(self, batch: Traces, rows: list[Array]) -> list[PairSums]:
        require_whole(self._half_updated, "test of pairs")
        batch.require_finite()
        self._half_updated = True
        for group, sums in enumerate(self._sums):
            sums.centre = fill_centre(sums.centre, sums.centred_to, batch, rows[group])
            sums.add(batch, rows[group], self.tiles, self.threads)
        self._half_updated = False
        return self._sums

    def _merged(self, other: Self) -> list[PairSums]:
        require_whole(self._half_updated or other._half_updated, "test of pairs")
        self._half_updated = True
        for ours, theirs in zip(self._sums, other._sums, strict=True):
            ours.absorb(theirs)
        self._half_updated = False
        return self._sums

    def compute(self) -> PairResult:
        """The statistics so far."""
        require_whole(self._half_updated, "test of pairs")
        start, stop = self._tested_span()
        width = stop - start
        for sums in self._sums:
            sums.check()
        tiles = [tile for tile in self.tiles if tile[1] < width]

        def test_tile(tile: Tile) -> tuple[Floats, Floats, Array]:
            with np.errstate(over="ignore", invalid="ignore"):
                estimates = [sums.estimate(tile) for sums in self._sums]
            if not all(np.isfinite(estimate.variance).all() for estimate in estimates):
                raise InputError("the samples overflow when raised to power 4; scale them down")
            result = welch(*estimates)
            rows, columns = (np.arange(first, min(first + TILE, width)) for first in tile)
            distance = columns - rows[:, None]
            wanted = (distance > 0) & (distance <= self._distance)
            inside = np.s_[: len(rows), : len(columns)]
            return np.where(wanted, result.t[inside], 0), result.score[inside], wanted

        results, lists, tests = {}, (_Strongest(), _Strongest()), 0
        apart = np.zeros(width, bool) if self.apart is None else self.apart[start:stop]
        covered = np.zeros(width, bool)
        outcomes = in_threads(test_tile, tiles, self.threads, len(tiles) * _BYTES_PER_TILE)
        for tile, (t, score, wanted) in zip(tiles, outcomes, strict=True):
            results[tile] = t
            tests += int(wanted.sum())
            among = np.outer(*(apart[first : first + TILE] for first in tile))
            for kept, own in zip(lists, (~among, among), strict=True):
                where = np.nonzero(wanted & own & (np.abs(t) >= kept.floor))
                kept.add(np.transpose(where) + tile + start, t[where], score[where])
            for first in tile:
                covered[first : first + TILE] = True
        samples, t, score = map(np.concatenate, zip(*(x.strongest() for x in lists), strict=True))
        evidence = Evidence(
            test="pair",
            order=2,
            tests=tests,
            summary=self._summary,
            samples=samples,
            t=t,
            score=score,
            covered=start + np.flatnonzero(covered),
        )
        return PairResult(start=start, width=width, _tiles=results, _evidence=evidence)


class _Strongest:
    """Keeps the points of largest |t| while tiles go by."""

    def __init__(self) -> None:
        self.floor = 0.0
        self._parts: list[tuple[Array, ...]] = [(np.zeros((0, 2), np.int64), *np.zeros((2, 0)))]

    def add(self, samples: Array, t: Floats, score: Floats) -> None:
        self._parts.append((samples, t, score))
        if sum(len(part[1]) for part in self._parts) > 2 * _STRONGEST_KEPT:
            self.floor = float(np.abs(self.strongest()[1]).min())

    def strongest(self) -> tuple[Array, ...]:
        columns = [np.concatenate(column) for column in zip(*self._parts, strict=True)]
        keep = np.argsort(-np.abs(columns[1]), kind="stable")[:_STRONGEST_KEPT]
        self._parts = [tuple(column[keep] for column in columns)]
        return self._parts[0]
