"""Welch's t-test at each sample, of orders 1 to 4."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fantomlab._analysis.checks import Traces, Window
from fantomlab._analysis.detection.evidence import Evidence, Limits, TraceSummary, TwoClassTest
from fantomlab._analysis.detection.welch import Estimate, minus_log10_p, welch
from fantomlab._analysis.sums.moments import Moments
from fantomlab._core import Array, Floats, RenamedAttributes, check_flag, check_whole
from fantomlab._options import HIGHEST_ORDER


@dataclass(frozen=True, kw_only=True, eq=False)
class TTestResult(RenamedAttributes):
    """Column j of each array is sample `start` + j. Lists of samples are absolute."""

    t: Floats
    """(order, samples), group 0 minus group 1. Never NaN: infinite at `certain` samples, and 0 at
    `constant` ones, where `undefined`, and where a group has fewer than two traces."""
    dof: Floats
    """(order, samples) Welch-Satterthwaite degrees of freedom."""
    counts: Array
    """(2, samples) traces of each group that have the sample."""
    means: Floats
    """(2, samples)"""
    start: int
    constant: Array
    """Samples with one value in all traces of both groups."""
    undefined: Array
    """(order, samples) mask: a constant group has no standardised moments above order 2."""
    _score: Floats = field(repr=False)
    _stuck: Array = field(repr=False)
    _summary: TraceSummary = field(repr=False)

    @property
    def certain(self) -> Array:
        """Samples at which the tested quantity is constant in each group, yet differs."""
        return self.start + np.flatnonzero(np.isinf(self.t).any(axis=0))

    @property
    def untested(self) -> Array:
        """Samples that are clipped, or that fewer than two traces of a group have."""
        sparse = self.start + np.flatnonzero(self.counts.min(axis=0) < 2)
        return np.union1d(np.union1d(self._summary.clipped, self._stuck), sparse)

    @property
    def minus_log10_p(self) -> Floats:
        """(order, samples) with Student's tails, not corrected for the number of tests."""
        return minus_log10_p(self.t, self.dof)

    def evidence(self) -> list[Evidence]:
        """The form that `decide` reads."""
        samples = self.start + np.arange(self.t.shape[1])
        return [
            Evidence(
                test="t-test",
                order=row + 1,
                tests=len(samples),
                summary=self._summary,
                samples=samples[:, None],
                t=self.t[row],
                score=self._score[row],
                constant=self.constant,
                undefined=np.setdiff1d(samples[self.undefined[row]], self.constant),
                stuck=self._stuck,
                covered=samples,
            )
            for row in range(len(self.t))
        ]


class TTest(TwoClassTest[list[Moments]]):
    """Welch's t-tests of orders 1 to `order` at each sample, in one pass.

    Order 1 compares means, order 2 variances, and higher orders standardised moments (Schneider
    and Moradi, "Leakage Assessment Methodology"). Traces may be of any integer or float type.

    `window` is (start, stop). A sample at which any trace touches `limits`, the converter's
    lowest and highest code, is untested. `threads` defaults to all cores and never alters a result.
    An interrupted `update` adds nothing.

    >>> test = TTest()
    >>> test.update([[1, 5], [3, 5], [6, 5], [8, 5]], [0, 0, 1, 1])
    >>> test.compute().t.round(2).tolist()
    [[-3.54, 0.0]]
    """

    _settings = ("order", "window", "limits")

    def __init__(
        self,
        order: int = 1,
        *,
        window: Window | None = None,
        limits: Limits | None = None,
        threads: int | None = None,
    ) -> None:
        super().__init__(window, limits, threads)
        self.order = check_whole("order", order, 1, HIGHEST_ORDER)
        self._sums = [Moments.empty(self.order)] * 2
        self._type_limits: set[int] = set()

    @property
    def moments(self) -> list[Moments]:
        return self._sums

    def _updated(self, batch: Traces, rows: list[Array]) -> list[Moments]:
        sums = [self._sums[g].updated(batch, rows[g], self.threads) for g in (0, 1)]
        if batch.whole.dtype.kind in "iu":
            kind = np.iinfo(batch.whole.dtype)
            self._type_limits |= {kind.min, kind.max} - {0}
        return sums

    def _add_sums(self, powers: Array, clipped: Array, seen: TraceSummary) -> None:
        samples = (self.window[0] if self.window else 0) + np.arange(len(clipped))
        sums = list(map(Moments.of_exact_sums, seen.counts(samples), powers))
        if any(self.traces):
            sums = list(map(Moments.merged, self._sums, sums))
        summary = self._summary.merged(replace(seen, clipped=samples[clipped]))
        self._type_limits |= {np.iinfo(np.int16).min, np.iinfo(np.int16).max}
        self._sums, self._summary = sums, summary

    def _merged(self, other: Self) -> list[Moments]:
        self._type_limits |= other._type_limits
        return [ours.merged(theirs) for ours, theirs in zip(self._sums, other._sums, strict=True)]

    def compute(self, *, textbook: bool = False) -> TTestResult:
        """The statistics so far.

        `textbook` uses Schneider and Moradi's variances as published, for comparison with other
        tools. They omit Bessel's correction, and above order 2 the error of the estimated mean
        and scale, which raises false alarms on discrete samples.
        """
        check_flag("textbook", textbook)
        start, stop = self._tested_span()
        first, second = (moments.widened(stop - start) for moments in self._sums)
        return compare(first, second, start, self._summary, self._type_limits, textbook)


def compare(
    first: Moments,
    second: Moments,
    start: int,
    summary: TraceSummary,
    type_limits: Iterable[int],
    textbook: bool = False,
) -> TTestResult:
    """Of the two groups' moments, which begin at sample `start`."""
    orders = len(first.sums) // 2
    central = [first.central(), second.central()]
    gap = (first.centre - second.centre) + (first.offset - second.offset)
    counts = np.stack([first.counts, second.counts]).astype(np.int64)
    enough = counts.min(axis=0) >= 2
    flat = [moments[2] <= 0 for moments in central]
    undefined = np.zeros((orders, len(gap)), bool)
    undefined[2:] = (flat[0] | flat[1]) & enough

    rows = []
    for order in range(1, orders + 1):
        usable = np.where(undefined[order - 1], 0, counts)
        a, b = (_estimate(central[g], usable[g], order, textbook) for g in (0, 1))
        row = welch(a._replace(mean=gap) if order == 1 else a, b, bessel=not textbook)
        if order > 2:
            wary = welch(*map(_wary_of_outliers, (a, b), central, (order, order)))
            row = row._replace(score=np.minimum(np.abs(wary.t), np.abs(wary.score)))
        rows.append(row)
    constant = flat[0] & flat[1] & (gap == 0) & enough
    stuck = constant & np.isin(first.centre, list(type_limits))
    return TTestResult(
        t=np.stack([row.t for row in rows]),
        dof=np.stack([row.dof for row in rows]),
        counts=counts,
        means=np.stack([first.centre + first.offset, second.centre + second.offset]),
        start=start,
        constant=start + np.flatnonzero(constant),
        undefined=undefined,
        _score=np.stack([row.score for row in rows]),
        _stuck=start + np.flatnonzero(stuck),
        _summary=summary,
    )


def _wary_of_outliers(estimate: Estimate, central: Floats, k: int) -> Estimate:
    """An outlier of the right size cancels out of the variance of a standardised moment.

    It cannot hide from moment 2k, so half of that moment's excess over a Gaussian's is a floor.
    """
    gaussian = math.prod(range(1, 2 * k, 2))
    excess = central[2 * k] / np.where(central[2] > 0, central[2], 1) ** k - gaussian
    return estimate._replace(variance=np.maximum(estimate.variance, excess / 2))


def _estimate(central: Floats, count: Array, k: int, textbook: bool) -> Estimate:
    if k == 1:
        zero = np.zeros_like(central[2])
        return Estimate(count, zero, central[2], zero)
    if k == 2:
        return Estimate(count, central[2], central[4] - central[2] ** 2, central[4])
    deviation = np.sqrt(np.where(central[2] > 0, central[2], 1))
    m = central / deviation ** np.arange(len(central))[:, None]
    variance = m[2 * k] - m[k] ** 2
    if textbook:
        return Estimate(count, m[k], variance, m[2 * k])
    # Var(z^k - a z - b (z^2 - 1)): what estimating the mean and the scale adds or takes away.
    a, b = k * m[k - 1], k / 2 * m[k]
    squares = a**2 + b**2 * (m[4] - 1)
    products = a * b * m[3] - a * m[k + 1] - b * (m[k + 2] - m[k])
    return Estimate(count, m[k], variance + squares + 2 * products, m[2 * k] + squares)
