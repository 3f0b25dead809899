"""Correlation power analysis (Brier, Clavier and Olivier) from per-class sums."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fantomlab._analysis.attacks.correlations import ClassCorrelations, Correlations, strongest
from fantomlab._analysis.attacks.leakage_models import (
    LeakageModel,
    hamming_weight,
    modelled_leakage,
)
from fantomlab._analysis.checks import Window, check_array, check_mergeable
from fantomlab._analysis.sums.class_sums import CLASS_SUMS_MEMORY, ClassSums
from fantomlab._core import Array, Floats, InputError, as_array, check_type, check_whole, users_code

_TIE = 1e-9
_NOISE_CHANCE = 0.01
_REFINEMENTS = 8
_SIGNIFICANT_DEVIATE = 3.5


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
    parts = correlations.parts
    if parts < 2:
        return scores

    def curves_of(part: int) -> Floats:
        best = int(scores[part].argmax())
        each = list(correlations.curves(part, slice(best, best + 1)))
        return np.asarray(np.vstack(each) * correlations.coverage)

    curves = np.stack([curves_of(part) for part in range(parts)])
    noise = _SIGNIFICANT_DEVIATE / np.sqrt(correlations.traces * (parts - 1))
    for _ in range(_REFINEMENTS):
        before = scores.argmax(axis=1)
        for part in range(parts):
            others = (curves.sum(axis=0) - curves[part]) / (parts - 1)
            weights = np.where(np.abs(others) > noise, others, 0)
            if not weights.any():
                continue
            scores[part] = correlations.matches(part, weights)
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


def rank_guesses(view: Correlations, distinguisher: Distinguisher, start: int) -> Guesses:
    expected = "It is given `Correlations`, and must return (parts, guesses) scores"
    ours = getattr(distinguisher, "__module__", "").startswith("fantomlab.")
    with nullcontext() if ours else users_code("the distinguisher", expected):
        answer = distinguisher(view)
    scores = as_array(answer, "what the distinguisher returns")
    if scores.ndim != 2 or len(scores) != view.parts:
        raise InputError(
            f"the distinguisher must return scores of shape ({view.parts}, guesses), "
            f"not {scores.shape}"
        )
    best = top_guesses(scores).argmax(axis=1)

    def curve(part: int) -> Floats:
        return np.asarray(strongest(view.curves(part, slice(best[part], best[part] + 1)))[0])

    correlations = np.clip(view.each_part(curve) * view.coverage, -1, 1)
    return Guesses(scores=scores, correlations=correlations, start=start, traces=view.traces)


def view_of(accumulator: Any) -> Correlations:
    """Of a `CPA` or a `DirectCPA`."""
    view: Correlations = accumulator._view()
    return view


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
        return rank_guesses(self._view(), self.distinguisher, self._sums.start)

    def _view(self) -> ClassCorrelations:
        sums = self._sums
        sums.require_traces()
        if all(np.count_nonzero(sums.counts(p)[0][:, 0]) < 2 for p in range(sums.shape[0])):
            raise InputError(
                f"all {sums.traces:,} traces have the same plaintext or ciphertext; "
                "CPA needs one that varies"
            )
        predictions = modelled_leakage(self.model, self.intermediate).astype(np.float64)
        if predictions.shape[-2:] != self.intermediate.shape or not np.isfinite(predictions).all():
            raise InputError(
                f"the model must give finite predictions of shape (..., guesses, values), "
                f"not {predictions.shape}"
            )
        return ClassCorrelations(
            sums, predictions.reshape(-1, *self.intermediate.shape), self.polarity
        )
