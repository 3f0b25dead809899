"""The t-test of the centred product of chosen samples, for three shares and more."""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fantomlab._analysis.checks import Traces
from fantomlab._analysis.detection.evidence import Evidence, Limits, SingleTestResult, TwoClassTest
from fantomlab._analysis.detection.welch import Estimate, welch
from fantomlab._analysis.sums.moments import shifted
from fantomlab._core import Array, Floats, InputError, in_threads, spans

_LARGEST_TUPLE = 8
_VALUES_PER_TASK = 1 << 20
_ROWS_PER_PASS = 4096


@dataclass(frozen=True, kw_only=True, eq=False)
class TupleResult(SingleTestResult):
    tuples: Array
    """(tuples, size) sample indices."""
    t: Floats
    """(tuples,) group 0 minus group 1; 0 where a group has fewer than two traces."""
    dof: Floats
    counts: Array
    """(2, tuples) traces of each group that have all the samples."""


@dataclass(frozen=True)
class _MixedMoments:
    centre: Floats
    """(size, tuples)"""
    sums: Floats
    """(3, ..., 3, tuples): an axis for the power, 0 to 2, of each sample's deviation."""

    @property
    def counts(self) -> Floats:
        return self.moment(self.sums)

    def moment(self, sums: Floats, *places: int) -> Floats:
        """The entry of `sums` for the product of the samples at `places`."""
        return np.asarray(sums[tuple(places.count(i) for i in range(len(self.centre)))])

    def about(self, deltas: Floats) -> Floats:
        sums = self.sums
        for axis, delta in enumerate(deltas):
            sums = shifted(sums, delta, axis)
        return sums

    def merged(self, other: "_MixedMoments") -> "_MixedMoments":
        centre = np.where(self.counts >= other.counts, self.centre, other.centre)
        sums = self.about(centre - self.centre) + other.about(centre - other.centre)
        return _MixedMoments(centre, sums)

    def estimate(self) -> Estimate:
        every = range(len(self.centre))
        count = np.maximum(self.counts, 1)
        central = self.about(np.stack([self.moment(self.sums, i) / count for i in every])) / count
        mean, square = self.moment(central, *every), self.moment(central, *every, *every)
        # Estimating sample i's mean takes slopes[i] * d_i away from the product.
        slopes = [self.moment(central, *(j for j in every if j != i)) for i in every]
        linear = sum(
            slopes[i] * slopes[j] * self.moment(central, i, j) for i in every for j in every
        )
        mixed = sum(slopes[i] * self.moment(central, *every, i) for i in every)
        scale = self.moment(self.sums, *every, *every) / count + square + linear
        return Estimate(self.counts, mean, square - mean**2 + linear - 2 * mixed, scale)


class TupleTTest(TwoClassTest[list[_MixedMoments]]):
    """Welch's t-test on the product of (x_i - mean_i) over each of `tuples`, in one pass.

    `tuples` is (count, size) sample indices, with a size from 2 to 8; a sample may repeat. Means
    are each group's own, and the variance allows for their being estimated. Time and memory for
    a tuple grow as 3^size.
    """

    _settings = ("tuples", "limits")

    def __init__(
        self, tuples: ArrayLike, *, limits: Limits | None = None, threads: int | None = None
    ) -> None:
        try:
            chosen = np.array(tuples)
        except ValueError:
            raise InputError("tuples differ in size; use one TupleTTest for each size") from None
        shaped = chosen.ndim == 2 and len(chosen) and 2 <= chosen.shape[1] <= _LARGEST_TUPLE
        if not shaped or chosen.dtype.kind not in "iu" or chosen.min() < 0:
            raise InputError(
                f"tuples must be rows of 2 to {_LARGEST_TUPLE} sample indices, such as "
                f"[(3, 40, 77)], not {chosen.dtype} of shape {chosen.shape} or negative"
            )
        self.tuples = chosen.astype(np.int64)
        super().__init__((int(chosen.min()), int(chosen.max()) + 1), limits, threads)
        count, size = chosen.shape
        self._sums = [_MixedMoments(np.zeros((size, count)), np.zeros((3,) * size + (count,)))] * 2

    def _updated(self, batch: Traces, rows: list[Array]) -> list[_MixedMoments]:
        batch.require_finite()
        sums = list(self._sums)
        for group in (0, 1):
            for span in spans(len(rows[group]) if batch.width else 0, _ROWS_PER_PASS):
                sums[group] = sums[group].merged(self._moments(batch, rows[group][span]))
        return sums

    def _merged(self, other: Self) -> list[_MixedMoments]:
        return [ours.merged(theirs) for ours, theirs in zip(self._sums, other._sums, strict=True)]

    def compute(self) -> TupleResult:
        """The statistics so far."""
        self._tested_span()
        if self.tuples.max() >= self._summary.longest:
            raise InputError(
                f"tuples name sample {self.tuples.max()}, "
                f"but traces have {self._summary.longest} samples"
            )
        estimates = [moments.estimate() for moments in self._sums]
        if not all(np.isfinite(estimate.variance).all() for estimate in estimates):
            raise InputError("the products of these samples overflow; scale the traces down")
        result = welch(*estimates)
        evidence = Evidence(
            test="tuple",
            order=self.tuples.shape[1],
            tests=len(self.tuples),
            summary=self._summary,
            samples=self.tuples,
            t=result.t,
            score=result.score,
            covered=np.unique(self.tuples),
        )
        counts = np.stack([estimate.size for estimate in estimates]).astype(np.int64)
        return TupleResult(
            tuples=self.tuples, t=result.t, dof=result.dof, counts=counts, _evidence=evidence
        )

    def _moments(self, batch: Traces, rows: Array) -> _MixedMoments:
        count, size = self.tuples.shape
        lengths = batch.lengths[rows]

        def sum_tuples(span: slice) -> tuple[Floats, Floats]:
            places = self.tuples[span].T - batch.start
            present = places.max(axis=0)[:, None] < lengths
            columns = np.minimum(places, batch.width - 1)[..., None]
            values = np.where(present, batch.samples[rows, columns], 0).astype(np.float64)
            longest = values[..., lengths.argmax(), None]
            seen = np.maximum(present.sum(axis=1, keepdims=True), 1)
            centre = longest + ((values - longest) * present).sum(axis=2, keepdims=True) / seen
            factors = [np.stack([present, d, d * d], axis=1) for d in (values - centre) * present]
            left = reduce(_outer_product, factors[: size // 2])
            right = reduce(_outer_product, factors[size // 2 :])
            return centre[..., 0], (left @ right.transpose(0, 2, 1)).reshape(len(left), -1).T

        step = max(1, _VALUES_PER_TASK // (len(rows) * 3 ** (size - size // 2)))
        parts = in_threads(
            sum_tuples, spans(count, step), self.threads, count * len(rows) * 3**size
        )
        centre, sums = (np.concatenate(column, axis=1) for column in zip(*parts, strict=True))
        return _MixedMoments(centre, sums.reshape((3,) * size + (count,)))


def _outer_product(a: Floats, b: Floats) -> Floats:
    return (a[:, :, None] * b[:, None]).reshape(len(a), -1, a.shape[-1])
