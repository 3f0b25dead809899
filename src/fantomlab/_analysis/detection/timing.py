"""Does running time depend on the class? After Reparaz, Balasch and Verbauwhede's dudect."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fantomlab._analysis.checks import check_labels, check_mergeable
from fantomlab._analysis.detection.welch import Estimate, critical_value, welch
from fantomlab._core import (
    UNKNOWN_SOURCE,
    Array,
    Axes,
    Floats,
    InputError,
    Result,
    Verdict,
    as_array,
    check_flag,
    check_real,
    check_type,
    is_real,
    render,
)
from fantomlab._options import DEFAULT_ALPHA

DUDECT_THRESHOLD = 10.0
_FEWEST_FOR_A_PASS = 10_000
_CROP_QUANTILES = 1 - 0.5 ** (np.arange(1, 101) / 10)
_TEST_NAMES = ["raw", *(f"cropped at {q:.1%}" for q in _CROP_QUANTILES), "second order"]
_FIRST_CHECKPOINT = 64
_CHECKPOINT_GROWTH = 1.25
_RISES_OF_A_COUNTER = 20
_COUNTER_FAULT = (
    Verdict.INCONCLUSIVE,
    "counter fault: each timing exceeds the one before, so the counter is not reset between "
    "runs, or the timings were sorted",
)


class HistogramComparison(NamedTuple):
    """Two histograms of timings, compared."""

    t: Floats
    """Raw, 100 crops and second order."""
    significant: Array
    """Which of them pass the corrected threshold."""
    sizes: Array
    """(2, tests) the timings of each class that each one kept."""
    one_class_constant: bool
    """One class always takes the same time, and the other does not always take that time."""
    exact_leak: bool
    """That is so, and too often for chance."""


def compare_histograms(values: Floats, counts: Array, level: float) -> HistogramComparison:
    """dudect's 102 tests and an exact one, which together raise a false alarm at `level`.

    `values` ascend, and `counts` is (2, values).
    """
    pooled = np.cumsum(counts.sum(axis=0))
    limits = np.searchsorted(pooled, np.floor(pooled[-1] * _CROP_QUANTILES), side="right")
    kept = np.concatenate([[len(values)], limits])  # values strictly below each limit
    a, b = (_estimates(values, row, kept) for row in counts)
    result = welch(a, b)
    level /= len(_TEST_NAMES) + 1
    threshold = critical_value(level, np.maximum(np.minimum(a.size, b.size) - 1, 1))
    significant = (np.abs(result.t) > threshold) & (np.abs(result.score) > critical_value(level))
    sizes = np.stack([a.size, b.size]).astype(np.int64)

    constant = [group for group in (0, 1) if np.count_nonzero(counts[group]) == 1]
    distinct = np.count_nonzero(counts.sum(axis=0))
    if not constant or distinct == 1:
        return HistogramComparison(result.t, significant, sizes, False, False)
    # The chance that shuffled labels give that class nothing but this value.
    size, total = counts[constant[0]].sum(), pooled[-1]
    alike = counts[:, counts[constant[0]].argmax()].sum()
    log_p = _log_choose(alike, size) - _log_choose(total, size) + math.log(2 * distinct)
    return HistogramComparison(result.t, significant, sizes, True, log_p < math.log(level))


def _estimates(values: Floats, counts: Array, kept: Array) -> Estimate:
    lowest = values[np.argmax(counts > 0)]
    d = values - lowest
    n, first, second = (np.concatenate([[0], np.cumsum(counts * d**p)])[kept] for p in range(3))
    mean, square = first / np.maximum(n, 1), second / np.maximum(n, 1)
    spread, fourth = (np.sum(counts * (d - mean[0]) ** p) / max(n[0], 1) for p in (2, 4))
    return Estimate(
        np.append(n, n[0]),
        np.append(mean + (lowest - values[0]), spread),
        np.append(square - mean**2, fourth - spread**2),
        np.append(square, fourth),
    )


def _name_test(comparison: HistogramComparison, index: int) -> str:
    """With its own counts if it is a crop, since it then rests on fewer timings than were taken."""
    name, (first, second) = f"the test '{_TEST_NAMES[index]}'", comparison.sizes[:, index]
    if first + second == comparison.sizes[:, 0].sum():
        return name
    return f"{name}, which keeps {first + second:,} timings ({first:,} and {second:,})"


def _log_choose(n: int, k: int) -> float:
    return float(special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1))


def _finite_sizes(t: Floats) -> Floats:
    """|t|, with 0 where it is infinite."""
    return np.where(np.isfinite(t), np.abs(t), 0)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TimingResult(Result):
    """Whether the timings of two classes differ."""

    verdict: Verdict
    """ "leak", "no-leak-found" or "inconclusive"."""
    reason: str
    """Why, in words."""
    constant: bool
    """Whether every timing was the same."""
    counter_fault: bool
    max_abs_t: float
    """The largest finite |t| of the 102 tests."""
    test: str
    """The test that gave it."""
    threshold: float
    values: Floats
    """Every timing that occurred, ascending."""
    histograms: Array
    """(2, values) how often, in each class."""
    history: Floats
    """(points, 2): a number of measurements, and `max_abs_t` at that moment."""
    source: str
    unit: str
    test_measurements: tuple[int, int] = (0, 0)
    """The timings of each class that `test` kept."""

    _figure = "plot_timings"
    _json = (
        "verdict reason source cycles_constant counter_fault max_abs_t test threshold "
        "measurements unit test_measurements"
    )

    @property
    def measurements(self) -> tuple[int, int]:
        return int(self.histograms[0].sum()), int(self.histograms[1].sum())

    def _more_json(self) -> dict[str, Any]:
        sizes = self.measurements
        means = [self.histograms[g] @ self.values / sizes[g] if sizes[g] else None for g in (0, 1)]
        return {"cycles_constant": self.constant, "means": means, "range": self.values[[0, -1]]}

    def __str__(self) -> str:
        first, second = self.measurements
        return f"{self.verdict}: {self.reason} ({first:,} and {second:,} {self.source} timings)"

    def plot_history(self, ax: Axes | None = None) -> Axes:
        """Draw the largest |t| against the number of measurements."""
        axes: Axes = render("plot_timing_history", self, ax)
        return axes


class TimingTest:
    """dudect's tests on timings of two classes: raw, 100 crops, and second order.

    It keeps exact histograms, so crop limits come from all timings and none is dropped.
    A leak needs |t| over `threshold`, or one class that is constant where the other is not.
    With `noise_free`, for cycle counts from an emulator, one differing count is then enough, and
    any significant t counts. `source` ("emulated", "measured") and `unit` label the result.
    """

    def __init__(
        self,
        *,
        noise_free: bool = False,
        threshold: float = DUDECT_THRESHOLD,
        alpha: float = DEFAULT_ALPHA,
        source: str = UNKNOWN_SOURCE,
        unit: str = "cycles",
    ) -> None:
        if not is_real(threshold) or not 0 < threshold < math.inf:
            raise InputError(f"threshold must be a positive number, not {threshold!r}")
        check_flag("noise_free", noise_free)
        check_type("source", source, str, "text")
        check_type("unit", unit, str, "text")
        self.noise_free = noise_free
        self.threshold = threshold
        self.alpha = check_real("alpha", alpha, 0, 1, strict=True)
        self.source = source
        self.unit = unit
        self._values: Floats = np.zeros(0)
        self._counts: Array = np.zeros((2, 0), np.int64)
        self._history: list[tuple[int, float]] = []
        self._checkpoint = _FIRST_CHECKPOINT
        self._last: Floats = np.zeros(0)
        self._steps = self._rises = 0

    def update(self, timings: ArrayLike, classes: ArrayLike) -> None:
        """Add (n,) timings, in the order measured, with their (n,) classes, 0 or 1."""
        times = check_timings(timings, int(self._counts.sum()))
        if as_array(classes, "classes").ndim == 1 and np.size(classes) != len(times):
            raise InputError(f"there are {len(times)} timings but {np.size(classes)} classes")
        labels = check_labels(classes, "classes", len(times), 2)
        sequence = np.concatenate([self._last, times])
        self._last = sequence[-1:].copy()
        self._steps += max(len(sequence) - 1, 0)
        self._rises += int((np.diff(sequence) > 0).sum())
        while len(times):
            room = self._checkpoint - int(self._counts.sum())
            values, places = np.unique(times[:room], return_inverse=True)
            counts = np.bincount(places + len(values) * labels[:room], minlength=2 * len(values))
            self._add(values, counts.reshape(2, -1))
            times, labels = times[room:], labels[room:]

    def merge(self, other: "TimingTest") -> None:
        """Add the timings that `other` has seen."""
        check_mergeable(self, other, "noise_free", "threshold", "alpha", "source", "unit")
        if not self._counts.size:
            self._history = list(other._history)
        self._steps += other._steps
        self._rises += other._rises
        self._add(other._values, other._counts)

    def compute(self) -> TimingResult:
        """The verdict so far."""
        sizes = self._counts.sum(axis=1)
        fault = self._counter_runs_on()
        if sizes.min() < 2 and not fault:
            raise InputError(
                f"class 0 has {sizes[0]} timings and class 1 has {sizes[1]}; "
                "the test needs at least 2 of each, and a useful one thousands"
            )
        comparison = compare_histograms(self._values, self._counts, self.alpha)
        strength = _finite_sizes(comparison.t)
        verdict, reason = _COUNTER_FAULT if fault else self._judge(comparison)
        total = int(sizes.sum())
        history = [point for point in self._history if point[0] < total]
        first, second = comparison.sizes[:, strength.argmax()].tolist()
        return TimingResult(
            verdict=verdict,
            reason=reason,
            constant=len(self._values) == 1,
            counter_fault=fault,
            max_abs_t=float(strength.max()),
            test=_TEST_NAMES[strength.argmax()],
            threshold=self.threshold,
            values=self._values,
            histograms=self._counts,
            history=np.array([*history, (total, strength.max())]),
            source=self.source,
            unit=self.unit,
            test_measurements=(first, second),
        )

    def _judge(self, comparison: HistogramComparison) -> tuple[Verdict, str]:
        if len(self._values) == 1:
            always = f"{self._values[0]:.10g} {self.unit}"
            return Verdict.NO_LEAK_FOUND, f"no variation observed: always {always}"
        if comparison.exact_leak or (comparison.one_class_constant and self.noise_free):
            return Verdict.LEAK, describe_classes(self._values, self._counts, self.unit)
        strength = np.where(comparison.significant, np.abs(comparison.t), 0)
        strongest = (
            f"|t| = {strength.max():.1f} in {_name_test(comparison, int(strength.argmax()))}"
        )
        if strength.max() > (0 if self.noise_free else self.threshold):
            return Verdict.LEAK, f"time depends on the class: {strongest}"
        if strength.any():
            return Verdict.INCONCLUSIVE, (
                f"{strongest}: beyond chance but under {self.threshold:g}; measure more"
            )
        if comparison.one_class_constant:
            classes = describe_classes(self._values, self._counts, self.unit)
            return Verdict.INCONCLUSIVE, f"{classes}, which may be chance; measure more"
        if self._counts.sum() < _FEWEST_FOR_A_PASS:
            needed = f"{_FEWEST_FOR_A_PASS:,} timings"
            return Verdict.INCONCLUSIVE, f"time varies, and a pass needs {needed}"
        sizes = _finite_sizes(comparison.t)
        largest = f"max |t| = {sizes.max():.1f} in {_name_test(comparison, int(sizes.argmax()))}"
        return Verdict.NO_LEAK_FOUND, f"time varies, but not with the class: {largest}"

    def _counter_runs_on(self) -> bool:
        if self._steps >= _RISES_OF_A_COUNTER:
            return self._rises >= 0.95 * self._steps  # a counter may wrap around
        multiples = self._values[:1] * np.arange(1, len(self._values) + 1)
        return 2 <= self._steps == self._rises and np.allclose(
            self._values, multiples, rtol=0.01, atol=0
        )

    def _add(self, values: Floats, counts: Array) -> None:
        union = np.union1d(self._values, values)
        merged = np.zeros((2, len(union)), np.int64)
        merged[:, np.searchsorted(union, self._values)] = self._counts
        merged[:, np.searchsorted(union, values)] += counts
        self._values, self._counts = union, merged
        total = int(merged.sum())
        if total >= self._checkpoint:
            # A campaign passes these checkpoints anew in each stretch, mostly at one value.
            t = compare_histograms(union, merged, self.alpha).t if len(union) > 1 else np.zeros(1)
            self._history.append((total, float(_finite_sizes(t).max())))
            while self._checkpoint <= total:
                self._checkpoint = int(self._checkpoint * _CHECKPOINT_GROWTH)


def describe_classes(values: Array, counts: Array, unit: str) -> str:
    """As "class 0 takes 100 cycles and class 1 takes 100 to 104 (mean 101.2)"."""

    def describe(row: Array, suffix: str) -> str:
        low, high = values[row > 0][[0, -1]]
        if low == high:
            return f"{low:.10g}{suffix}"
        return f"{low:.10g} to {high:.10g}{suffix} (mean {row @ values / row.sum():.6g})"

    first, second = describe(counts[0], f" {unit}"), describe(counts[1], "")
    return f"class 0 takes {first} and class 1 takes {second}"


def check_timings(timings: ArrayLike, seen: int = 0) -> Floats:
    times = as_array(timings, "timings")
    if times.ndim != 1 or times.dtype.kind not in "iuf":
        raise InputError(
            f"timings must be a list of numbers, not {times.dtype} of shape {times.shape}"
        )
    bad = np.flatnonzero(~np.isfinite(times) | (times < 0))
    if len(bad):
        raise InputError(
            f"timing {seen + bad[0]} is {times[bad[0]]}; timings must be finite and not negative"
        )
    return times.astype(np.float64)


def timing_test(timings: ArrayLike, classes: ArrayLike, **options: Any) -> TimingResult:
    """`TimingTest(**options)` on one array of timings.

    >>> timing_test([1000, 1100] * 50, [0, 1] * 50).verdict
    'leak'
    """
    test = TimingTest(**options)
    test.update(timings, classes)
    return test.compute()
