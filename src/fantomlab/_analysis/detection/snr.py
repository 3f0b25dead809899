"""Signal-to-noise ratio and normalised inter-class variance."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fantomlab._analysis.checks import Window, check_mergeable
from fantomlab._analysis.sums.class_sums import CLASS_SUMS_MEMORY, MOST_CLASSES, ClassSums
from fantomlab._analysis.sums.moments import Moments
from fantomlab._core import UNKNOWN_SOURCE, Array, Floats, InputError, Modelled, in_threads
from fantomlab._options import DEFAULT_ALPHA

_ROUNDING = 1e-13


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SnrResult(Modelled):
    """Column j of each array is sample `start` + j."""

    snr: Floats
    """(variables, samples). Infinite where the class fixes the sample; 0 at a constant sample."""
    nicv: Floats
    """(variables, samples) signal over total variance, from 0 to 1."""
    classes: Array
    """(variables,) how many classes occurred."""
    traces: int
    start: int
    source: str = UNKNOWN_SOURCE
    labels: str = "the labels"
    warnings: list[str] = field(default_factory=list)
    sample_numbers: str | None = None
    """How sample numbers relate to those of the recorded traces, if they differ."""
    _peak_freedom: Array
    """(variables, 2) degrees of freedom between and within the classes, at each one's peak."""
    _peak_signal: Floats
    """(variables,) the squares between the classes, over the freedom within, at each peak."""
    _step: float = 0.0
    """The distance between the converter's codes."""
    _target: str | None = None

    _figure = "plot_snr"
    _json = "source labels traces warnings sample_numbers"

    @property
    def noise_floor(self) -> Floats:
        """(variables,) the SNR that labels unrelated to the traces would give, on average."""
        return np.asarray((self.classes - 1) / np.maximum(self.traces - self.classes, 1))

    @property
    def threshold(self) -> Floats:
        """(variables,) the SNR that a peak must pass. Gaussian noise takes any variable past it,
        at any sample, with the default false-alarm rate.

        Infinite where the peak would not pass with as much noise as rounding to codes makes: in
        small classes, codes are equal by chance.
        """
        between, within = np.maximum(self._peak_freedom, 1).T
        unexplained = special.betaincinv(within / 2, between / 2, DEFAULT_ALPHA / self.snr.size)
        threshold = 1 / unexplained - 1
        tied = self._peak_signal <= threshold * self._step**2 / 12
        return np.where(tied & (self.snr.max(axis=1) > threshold), np.inf, threshold)

    @property
    def significant(self) -> Array:
        """(variables,) whether the peak passes `threshold`."""
        return np.asarray(self.snr.max(axis=1) > self.threshold)

    def _more_json(self) -> dict[str, Any]:
        """Each variable's peak."""
        threshold, significant = self.threshold, self.significant
        peaks = [
            {
                "sample": self.start + peak,
                "snr": self.snr[variable, peak],
                "nicv": self.nicv[variable, peak],
                "classes": self.classes[variable],
                "noise_floor": self.noise_floor[variable],
                "threshold": threshold[variable],
                "significant": significant[variable],
            }
            for variable, peak in enumerate(self.nicv.argmax(axis=1))
        ]
        return {"variables": peaks}

    def __str__(self) -> str:
        lines = [
            f"SNR of {self.labels} in {self.traces:,} {self.source} traces",
            "  variable  sample       SNR       dB    NICV  noise floor  threshold",
        ]
        threshold, significant = self.threshold, self.significant
        for variable, peak in enumerate(self.nicv.argmax(axis=1)):
            snr = self.snr[variable, peak]
            decibels = 10 * np.log10(snr) if snr else -np.inf
            lines.append(
                f"  {variable:8}  {self.start + peak:6}  {snr:8.3g}  {decibels:7.2f}  "
                f"{self.nicv[variable, peak]:6.3f}  {self.noise_floor[variable]:11.3g}  "
                f"{threshold[variable]:9.3g}{' *' if significant[variable] else ''}"
            )
        if significant.any():
            lines.append("  * passes the threshold; pure noise could give the other peaks")
        else:
            lines.append("  no peak passes the threshold: pure noise could give them all")
        if self.sample_numbers:
            lines.append(f"  note: {self.sample_numbers}")
        return "\n".join(lines + [f"  warning: {warning}" for warning in self.warnings])


def side_by_side(parts: list[SnrResult]) -> SnrResult:
    """The results of consecutive windows as one."""
    best = np.argmax([part.nicv.max(axis=1) for part in parts], axis=0)
    return replace(
        parts[0],
        snr=np.hstack([part.snr for part in parts]),
        nicv=np.hstack([part.nicv for part in parts]),
        _peak_freedom=np.array([parts[part]._peak_freedom[v] for v, part in enumerate(best)]),
        _peak_signal=np.array([parts[part]._peak_signal[v] for v, part in enumerate(best)]),
    )


class SNR:
    """Variance of the class means over the mean variance within a class, at each sample.

    Classes are weighted by their frequency, and variances are those of the population. Labels
    run from 0 to 65,535; the sums take 8 bytes for each variable, class and sample, and more than
    `memory` bytes are refused.

    >>> snr = SNR()
    >>> snr.update([[-1], [1]] * 4 + [[9], [11]], [0] * 8 + [1] * 2)
    >>> float(snr.compute().snr[0, 0].round(9))
    16.0
    """

    def __init__(
        self,
        *,
        window: Window | None = None,
        memory: int = CLASS_SUMS_MEMORY,
        threads: int | None = None,
    ) -> None:
        self._sums = ClassSums(window, memory, threads)

    @property
    def moments(self) -> Moments:
        return self._sums.moments

    def update(
        self, traces: ArrayLike, labels: ArrayLike, lengths: ArrayLike | None = None
    ) -> None:
        """Add (n, samples) traces with their (n, variables) or (n,) labels."""
        self._sums.update(traces, labels, lengths, "labels", MOST_CLASSES)

    def merge(self, other: "SNR") -> None:
        """Add the traces that `other` has seen."""
        check_mergeable(self, other)
        self._sums.merge(other._sums)

    def compute(self) -> SnrResult:
        """The statistics so far."""
        sums = self._sums
        sums.require_traces()
        total = sums.squares()
        outcomes = in_threads(
            self._signal, range(sums.shape[0]), sums.threads, math.prod(sums.shape)
        )
        signal, classes = map(np.array, zip(*outcomes, strict=True))
        if (classes == sums.traces).any() or classes.max() < 2:
            raise InputError(
                f"{sums.traces:,} traces fall in {classes.max():,} classes; SNR needs at least two "
                "classes, and several traces in a class"
            )
        nicv = np.minimum(signal / np.where(total > 0, total, np.inf), 1)
        nicv[nicv > 1 - _ROUNDING] = 1
        with np.errstate(divide="ignore"):
            snr = nicv / (1 - nicv)
        freedom = np.array([*map(self._freedom, range(len(nicv)), nicv.argmax(axis=1))])
        peaks = signal[np.arange(len(nicv)), nicv.argmax(axis=1)]
        return SnrResult(
            snr=snr,
            nicv=nicv,
            classes=classes,
            traces=sums.traces,
            start=sums.start,
            _peak_freedom=freedom,
            _peak_signal=peaks / np.maximum(freedom[:, 1], 1),
            _step=float(sums.moments.integers),
        )

    def _freedom(self, variable: int, sample: int) -> tuple[int, int]:
        """Fewer traces may reach a late sample."""
        counts, segments = self._sums.counts(variable)
        present = counts[:, segments[sample]]
        classes = int(np.count_nonzero(present))
        return classes - 1, int(present.sum()) - classes

    def _signal(self, variable: int) -> tuple[Floats, int]:
        """The sum of squares between classes at each sample, and the number of classes."""
        counts, segments = self._sums.counts(variable)
        occupied = np.count_nonzero(counts, axis=0)
        signal = self._sums.squares_between(variable)
        # With one trace in every class there is no noise to measure.
        signal[(occupied == counts.sum(axis=0))[segments]] = 0
        return signal, int(occupied[0])
