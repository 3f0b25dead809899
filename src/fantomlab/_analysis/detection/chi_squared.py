"""Pearson's chi-squared test at each sample: do the groups' histograms differ in any way?"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import special

from fantomlab._analysis.checks import Traces, Window, widened
from fantomlab._analysis.detection.evidence import (
    Evidence,
    Limits,
    SingleTestResult,
    TwoClassTest,
    extremes,
)
from fantomlab._analysis.detection.welch import chi_squared_log_p, normal_deviate
from fantomlab._core import Array, Floats, check_whole, in_threads, spans

_FEWEST_EXPECTED = 10
_COLUMNS_PER_TASK = 64
_ROWS_PER_TASK = 1 << 16
_FLOAT_PRECISION = 50  # bin numbers stay exact in a float64
_TINY = 1e-280


@dataclass(frozen=True, kw_only=True, eq=False)
class ChiSquaredResult(SingleTestResult):
    """Entry j of each array is sample `start` + j."""

    statistic: Floats
    dof: Array
    """0 where a sample is constant, or has too few traces off its commonest value."""
    minus_log10_p: Floats
    start: int


@dataclass(frozen=True)
class _Histograms:
    """Bins are 2^exponent wide and start at multiples of that, so any two grids nest."""

    low: Floats
    high: Floats
    counts: Array
    """(2, samples, bins)"""

    def grid(self) -> tuple[Array, Floats]:
        """Each sample's exponent and the number of its first bin: the finest grid that fits."""
        seen = self.low <= self.high
        low, high = np.where(seen, self.low, 0), np.where(seen, self.high, 0)
        bins = self.counts.shape[2]
        magnitude = np.maximum(np.maximum(-low, high), _TINY)
        exponent = np.maximum(
            np.frexp(magnitude)[1] - _FLOAT_PRECISION,
            np.frexp(np.maximum(high / bins - low / bins, _TINY / 2**60))[1] - 1,
        )
        while True:
            first = np.floor(np.ldexp(low, -exponent))
            crowded = np.floor(np.ldexp(high, -exponent)) - first >= bins
            if not crowded.any():
                return exponent, first
            exponent[crowded] += 1

    def covering(self, low: Floats, high: Floats) -> "_Histograms":
        """A copy whose bins also span `low` to `high`."""
        width, bins = max(len(self.low), len(low)), self.counts.shape[2]
        wider = _Histograms(
            np.minimum(widened(self.low, width, np.inf), widened(low, width, np.inf)),
            np.maximum(widened(self.high, width, -np.inf), widened(high, width, -np.inf)),
            np.zeros((2, width, bins), np.int64),
        )
        (old_exponent, old_first), (exponent, first) = self.grid(), wider.grid()
        known = len(self.low)
        wider.counts[:, :known] = self.counts
        moved = np.flatnonzero((old_exponent != exponent[:known]) | (old_first != first[:known]))
        shift = np.clip(exponent[moved] - old_exponent[moved], 0, 62)[:, None]
        numbers = (old_first[moved, None].astype(np.int64) + np.arange(bins)) >> shift
        places = np.clip(numbers - first[moved, None].astype(np.int64), 0, bins - 1)
        wider.counts[:, moved] = 0
        for group in (0, 1):
            np.add.at(wider.counts[group], (moved[:, None], places), self.counts[group, moved])
        return wider


class ChiSquared(TwoClassTest[_Histograms]):
    """Pearson's test on each sample's two histograms (Moradi, Richter, Schneider and Standaert,
    "Leakage Detection with the chi-squared Test").

    A sample gets at most `bins` bins, of the narrowest power-of-two width that spans its values,
    so integers in a narrow range get one each. Neighbouring bins are pooled, without regard to
    the groups, until the smaller group expects ten traces in each.
    """

    _settings = ("bins", "window", "limits")

    def __init__(
        self,
        *,
        bins: int = 128,
        window: Window | None = None,
        limits: Limits | None = None,
        threads: int | None = None,
    ) -> None:
        super().__init__(window, limits, threads)
        self.bins = check_whole("bins", bins, 2)
        self._sums = _Histograms(np.zeros(0), np.zeros(0), np.zeros((2, 0, bins), np.int64))

    def _updated(self, batch: Traces, rows: list[Array]) -> _Histograms:
        from fantomlab._analysis.sums import kernels

        batch.require_finite()
        histograms = self._sums.covering(*extremes(batch, self.threads))
        exponent, first = histograms.grid()
        inverse_widths = np.ldexp(1.0, -exponent)

        def count(group: int, block: Array, columns: slice) -> None:
            start, stop = batch.start + columns.start, batch.start + columns.stop
            kernels.count_in_bins(
                *kernels.readable(batch.whole, block, start, stop),
                np.clip(batch.lengths[block] - columns.start, 0, stop - start),
                inverse_widths[columns],
                first[columns],
                histograms.counts[group, columns],
            )

        tasks = spans(batch.width, _COLUMNS_PER_TASK)
        for group in (0, 1):
            for span in spans(len(rows[group]), _ROWS_PER_TASK):
                block = rows[group][span]
                work = len(block) * batch.width
                list(in_threads(partial(count, group, block), tasks, self.threads, work))
        return histograms

    def _merged(self, other: Self) -> _Histograms:
        ours = self._sums.covering(other._sums.low, other._sums.high)
        ours.counts[...] += other._sums.covering(ours.low, ours.high).counts
        return ours

    def compute(self) -> ChiSquaredResult:
        """The statistics so far."""
        start, stop = self._tested_span()
        observed = _pooled(self._sums.counts)
        sizes, totals = observed.sum(axis=2, keepdims=True), observed.sum(axis=0)
        expected = sizes * totals / np.maximum(sizes.sum(axis=0), 1)
        divisor = np.where(expected > 0, expected, 1)
        statistic = ((observed - expected) ** 2 / divisor).sum(axis=(0, 2))
        # The likelihood ratio errs on the other side of Pearson's statistic in sparse bins.
        likelihood = np.maximum(2 * special.xlogy(observed, observed / divisor).sum(axis=(0, 2)), 0)
        dof = np.maximum((totals > 0).sum(axis=1) - 1, 0)
        log_p = chi_squared_log_p(statistic, dof)
        samples = np.arange(start, stop)
        constant = self._sums.low == self._sums.high
        evidence = Evidence(
            test="chi-squared",
            order=None,
            tests=len(samples),
            summary=self._summary,
            samples=samples[:, None],
            t=normal_deviate(log_p),
            score=normal_deviate(chi_squared_log_p(likelihood, dof)),
            constant=samples[constant],
            undefined=samples[(dof == 0) & ~constant],
            covered=samples,
        )
        return ChiSquaredResult(
            statistic=statistic,
            dof=dof,
            minus_log10_p=-log_p / np.log(10),
            start=start,
            _evidence=evidence,
        )


def _pooled(counts: Array) -> Array:
    """Pool bins from the left until each is full enough; a thin last one joins its neighbour."""
    sizes = counts.sum(axis=2)
    with np.errstate(divide="ignore", invalid="ignore"):
        enough = _FEWEST_EXPECTED * sizes.sum(axis=0) / sizes.min(axis=0)
    pooled = np.zeros_like(counts)
    samples = np.arange(counts.shape[1])
    current = np.zeros(len(samples), np.int64)
    waiting = np.zeros_like(sizes)
    for column in np.moveaxis(counts, 2, 0):
        waiting += column
        full = waiting.sum(axis=0) >= enough
        pooled[:, samples[full], current[full]] = waiting[:, full]
        waiting[:, full] = 0
        current[full] += 1
    pooled[:, samples, np.maximum(current - 1, 0)] += waiting
    return pooled
