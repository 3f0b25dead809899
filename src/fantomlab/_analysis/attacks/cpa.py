"""Correlation power analysis (Brier, Clavier and Olivier) from per-class sums."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fantomlab._analysis.attacks.leakage_models import LeakageModel, hamming_weight
from fantomlab._analysis.checks import Window, check_array, check_mergeable
from fantomlab._analysis.sums.class_sums import CLASS_SUMS_MEMORY, ClassSums
from fantomlab._core import Array, Floats, InputError, check_type, check_whole, in_threads

_ROUNDING = 1e-12
_TIE = 1e-9
_NOISE_CHANCE = 0.01
_REFINEMENTS = 8
_SIGNIFICANT_DEVIATE = 3.5


class Correlations:
    """Pearson's correlation of any guess's predictions with any sample, on demand."""

    def __init__(self, sums: ClassSums, predictions: Floats, polarity: int) -> None:
        self.predictions = predictions - predictions.mean(axis=2, keepdims=True)
        """(predictions, guesses, values)"""
        self.polarity = polarity
        self.parts, _, self.width = sums.shape
        self.traces = sums.traces
        self.coverage = np.sqrt(sums.moments.counts / sums.traces)
        """Scales the correlation at a sample that few traces have to the noise of the others."""
        self._sums = sums
        self._recent: tuple[int, Floats] = -1, np.zeros(0)
        self._scales: dict[int, Floats] = {}
        squares = sums.squares()
        self._inverse_spread = 1 / np.sqrt(np.where(squares > 0, squares, np.inf))

    def of(self, part: int, predictions: Floats) -> Floats:
        """(..., values) predictions as (..., samples) correlations; 0 if either is constant."""
        deviations = self.deviations(part)
        flat = predictions.reshape(-1, predictions.shape[-1])[:, : len(deviations)]
        scales, segments = self.inverse_spreads(part, flat)
        if scales.shape[1] == 1:
            result = (flat * scales) @ deviations
        else:
            result = flat @ deviations * scales[:, segments]
        return np.asarray(result.reshape(*predictions.shape[:-1], -1))

    def deviations(self, part: int) -> Floats:
        """(values that occurred, samples) class sums of the standardised traces."""
        recent = self._recent  # read once, as another thread may replace it
        if recent[0] != part:
            standardised = self._sums.deviations(part)
            standardised *= self._inverse_spread
            self._recent = recent = part, standardised
        return recent[1]

    def each_part(self, function: Callable[[int], Floats]) -> Floats:
        """`function` of every part, stacked; on several threads if the sums are large."""
        work = self.parts * self._sums.shape[1] * self.width
        return np.stack(list(in_threads(function, range(self.parts), self._sums.threads, work)))

    def counts(self, part: int) -> tuple[Floats, Array]:
        """(values, segments) trace counts, and the segment of each sample."""
        return self._sums.counts(part)

    def inverse_spreads(self, part: int, predictions: Floats) -> tuple[Floats, Array]:
        """1 / sqrt(sum of squares) of predictions in each segment, and each sample's segment."""
        counts, segments = self._sums.counts(part)
        used = predictions[..., : len(counts)]
        raw = used**2 @ counts
        squares = raw - (used @ counts) ** 2 / counts.sum(axis=0)
        return 1 / np.sqrt(np.where(squares > _ROUNDING * raw, squares, np.inf)), segments

    def scales(self, part: int) -> Floats:
        """(predictions, guesses, segments) `inverse_spreads` of all predictions."""
        if part not in self._scales:
            self._scales[part] = self.inverse_spreads(part, self.predictions)[0]
        return self._scales[part]

    def strengths(self, part: int) -> Floats:
        """(predictions, guesses) the `peak` of each one's correlations."""
        scales = self.scales(part)
        if self._spectra is None or scales.shape[2] > 1:
            peaks = np.stack([self.peak(self.of(part, each)) for each in self.predictions])
        else:
            from fantomlab._analysis.sums.xor_kernel import extremes

            ends = extremes(self.deviations(part), self._spectra) * scales[..., 0]
            peaks = self._on_declared_side(*ends)
        return np.asarray(np.minimum(peaks, 1))

    @cached_property
    def _spectra(self) -> Floats | None:
        """The predictions' Walsh transforms, if each is a function of value XOR guess."""
        _, guesses, size = self.predictions.shape
        if guesses != size or size & (size - 1):
            return None
        first, every = self.predictions[:, 0], np.arange(size)
        gap = np.abs(self.predictions - first[:, every[:, None] ^ every]).max()
        if gap > _ROUNDING * np.abs(first).max():
            return None
        signs = 1 - 2 * (hamming_weight(every)[0] % 2)
        return np.ascontiguousarray(first @ signs[every[:, None] & every] / size)

    def peak(self, curves: Floats) -> Floats:
        """The peak along the last axis, on the declared side of zero."""
        if self.coverage.min() < 1:
            curves = curves * self.coverage
        return self._on_declared_side(curves.max(axis=-1), curves.min(axis=-1))

    def _on_declared_side(self, highest: Floats, lowest: Floats) -> Floats:
        sides = {1: highest, -1: -lowest, 0: np.maximum(highest, -lowest)}
        return np.asarray(np.maximum(sides[self.polarity], 0))


Distinguisher = Callable[[Correlations], Floats]
"""Gives (parts, guesses) scores; higher is likelier."""


def check_correlations(correlations: object) -> None:
    check_type("correlations", correlations, Correlations, "what a CPA gives its distinguisher")


def peak_correlation(correlations: Correlations) -> Floats:
    """A guess scores the sum, over its predictions, of each one's squared peak correlation."""
    check_correlations(correlations)
    return correlations.each_part(lambda part: (correlations.strengths(part) ** 2).sum(axis=0))


def shared_leakage(correlations: Correlations) -> Floats:
    """For bitsliced code, where all parts leak at the same samples.

    Starts from `peak_correlation`. Then the other parts' best guesses show where, how strongly
    and with what sign each prediction leaks, and a part is scored at just those samples. That is
    repeated until no guess changes.
    """
    scores = peak_correlation(correlations)
    parts, predictions = correlations.parts, correlations.predictions
    if parts < 2:
        return scores

    def curves_of(part: int) -> Floats:
        best = predictions[:, scores[part].argmax()]
        return np.asarray(correlations.of(part, best) * correlations.coverage)

    curves = np.stack([curves_of(part) for part in range(parts)])
    noise = _SIGNIFICANT_DEVIATE / np.sqrt(correlations.traces * (parts - 1))
    for _ in range(_REFINEMENTS):
        before = scores.argmax(axis=1)
        for part in range(parts):
            others = (curves.sum(axis=0) - curves[part]) / (parts - 1)
            weights = np.where(np.abs(others) > noise, others, 0)
            if not weights.any():
                continue
            filtered = correlations.deviations(part) @ weights.T
            scales = correlations.scales(part)[..., 0]
            matches = (predictions[..., : len(filtered)] @ filtered.T.copy()[..., None])[..., 0]
            scores[part] = (matches * scales).sum(axis=0)
            curves[part] = curves_of(part)
        if np.array_equal(before, scores.argmax(axis=1)):
            break
    return scores


@dataclass(frozen=True, kw_only=True, eq=False)
class Guesses:
    scores: Floats
    """(parts, guesses); higher is likelier."""
    correlations: Floats
    """(parts, samples) of each part's best guess, for the prediction that fits best there."""
    start: int
    """Column j of `correlations` is sample `start` + j."""
    traces: int

    @property
    def best(self) -> Array:
        """(parts,) the top guess of each part; of tied guesses, the lowest."""
        return np.asarray(top_guesses(self.scores).argmax(axis=1))

    @property
    def ties(self) -> dict[int, list[int]]:
        """For each part whose top score is shared, the guesses that share it."""
        return tied_guesses(self.scores)


def noise_correlation(traces: int, tries: int) -> float:
    """The |correlation| that the best of so many `tries` on Gaussian noise passes once in 100."""
    if traces <= 2:
        return 1.0
    return float(np.sqrt(1 - special.betaincinv(traces / 2 - 1, 0.5, _NOISE_CHANCE / tries)))


def tied_guesses(scores: Floats) -> dict[int, list[int]]:
    top = top_guesses(scores)
    return {p: np.flatnonzero(row).tolist() for p, row in enumerate(top) if row.sum() > 1}


def top_guesses(scores: Floats) -> Array:
    highest = scores.max(axis=1, keepdims=True)
    return np.asarray(scores >= highest - _TIE * np.abs(highest))


class CPA:
    """Ranks the guesses of each part of a key. It never sees the key.

    `intermediate[guess, value]` is what the device computes from a known value, if that guess is
    right. `model` turns it into predictions of leakage, and `distinguisher` turns their
    correlations into scores. `polarity` is 1 or -1 if samples are known to rise or fall with the
    prediction. The sums depend on none of the four, so each may be changed after the updates.

    >>> from fantomlab.analysis import sbox_output
    >>> cpa = CPA(sbox_output([0, 1, 3, 2]), polarity=1)
    >>> cpa.update([[2], [1], [0], [1]], [0, 1, 2, 3])
    >>> cpa.compute().best.tolist()
    [2]
    """

    def __init__(
        self,
        intermediate: ArrayLike,
        *,
        model: LeakageModel = hamming_weight,
        distinguisher: Distinguisher = peak_correlation,
        polarity: int = 0,
        window: Window | None = None,
        memory: int = CLASS_SUMS_MEMORY,
        threads: int | None = None,
    ) -> None:
        self.intermediate = check_array(intermediate, "intermediate")
        if self.intermediate.ndim != 2 or not self.intermediate.size:
            raise InputError(
                f"intermediate must be a (guesses, values) table, not {self.intermediate.shape}"
            )
        check_type("model", model, Callable, "a function")
        check_type("distinguisher", distinguisher, Callable, "a function")
        if polarity not in (-1, 0, 1):
            raise InputError(f"polarity must be 1, -1 or 0 for unknown, not {polarity!r}")
        self.model = model
        self.distinguisher = distinguisher
        self.polarity = polarity
        self._sums = ClassSums(window, memory, threads)

    def update(
        self, traces: ArrayLike, values: ArrayLike, lengths: ArrayLike | None = None
    ) -> None:
        """Add (n, samples) traces with the (n, parts) known values, such as plaintext bytes."""
        self._sums.update(traces, values, lengths, "values", self.intermediate.shape[1])

    def merge(self, other: "CPA") -> None:
        """Add the traces that `other` has seen."""
        check_mergeable(self, other, "intermediate")
        self._sums.merge(other._sums)

    def correlations(self, part: int) -> Floats:
        """(predictions, guesses, samples) Pearson correlations of one part."""
        view = self._view()
        check_whole("part", part, 0, view.parts - 1)
        return np.asarray(np.clip(view.of(part, view.predictions), -1, 1))

    def compute(self) -> Guesses:
        """The ranking so far."""
        view = self._view()
        scores = self.distinguisher(view)
        best = top_guesses(scores).argmax(axis=1)

        def curve(part: int) -> Floats:
            each = view.of(part, view.predictions[:, best[part]]) * view.coverage
            return np.asarray(each[np.abs(each).argmax(axis=0), np.arange(view.width)])

        return Guesses(
            scores=scores,
            correlations=np.clip(view.each_part(curve), -1, 1),
            start=self._sums.start,
            traces=view.traces,
        )

    def _view(self) -> Correlations:
        sums = self._sums
        sums.require_traces()
        if all(np.count_nonzero(sums.counts(p)[0][:, 0]) < 2 for p in range(sums.shape[0])):
            raise InputError(
                f"all {sums.traces:,} traces have the same plaintext or ciphertext; "
                "CPA needs one that varies"
            )
        predictions = np.asarray(self.model(self.intermediate), np.float64)
        if predictions.shape[-2:] != self.intermediate.shape or not np.isfinite(predictions).all():
            raise InputError(
                f"the model must give finite predictions of shape (..., guesses, values), "
                f"not {predictions.shape}"
            )
        return Correlations(sums, predictions.reshape(-1, *self.intermediate.shape), self.polarity)
