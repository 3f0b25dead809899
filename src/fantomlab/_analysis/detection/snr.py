"""Signal-to-noise ratio and normalised inter-class variance."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fantomlab._analysis.checks import Window, check_mergeable
from fantomlab._analysis.sums.class_sums import CLASS_SUMS_MEMORY, MOST_CLASSES, ClassSums
from fantomlab._core import UNKNOWN_SOURCE, Array, Floats, InputError, Result, in_threads

_ROUNDING = 1e-13


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SnrResult(Result):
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

    _figure = "plot_snr"
    _json = "source labels traces"

    @property
    def noise_floor(self) -> Floats:
        """(variables,) the SNR that labels unrelated to the traces would give, on average."""
        return np.asarray((self.classes - 1) / np.maximum(self.traces - self.classes, 1))

    def _more_json(self) -> dict[str, Any]:
        """Each variable's peak."""
        peaks = [
            {
                "sample": self.start + peak,
                "snr": self.snr[variable, peak],
                "nicv": self.nicv[variable, peak],
                "classes": self.classes[variable],
                "noise_floor": self.noise_floor[variable],
            }
            for variable, peak in enumerate(self.nicv.argmax(axis=1))
        ]
        return {"variables": peaks}

    def __str__(self) -> str:
        lines = [
            f"SNR of {self.labels} in {self.traces:,} {self.source} traces",
            "  variable  sample       SNR       dB    NICV  noise floor",
        ]
        for variable, peak in enumerate(self.nicv.argmax(axis=1)):
            snr = self.snr[variable, peak]
            decibels = 10 * np.log10(snr) if snr else -np.inf
            lines.append(
                f"  {variable:8}  {self.start + peak:6}  {snr:8.3g}  {decibels:7.2f}  "
                f"{self.nicv[variable, peak]:6.3f}  {self.noise_floor[variable]:11.3g}"
            )
        return "\n".join(lines)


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
        return SnrResult(snr=snr, nicv=nicv, classes=classes, traces=sums.traces, start=sums.start)

    def _signal(self, variable: int) -> tuple[Floats, int]:
        """The sum of squares between classes at each sample, and the number of classes."""
        counts, segments = self._sums.counts(variable)
        occupied = np.count_nonzero(counts, axis=0)
        signal = self._sums.squares_between(variable)
        # With one trace in every class there is no noise to measure.
        signal[(occupied == counts.sum(axis=0))[segments]] = 0
        return signal, int(occupied[0])
