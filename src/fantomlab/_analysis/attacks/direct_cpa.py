"""CPA without class sums, for predictions that depend on more than one known byte."""

import numpy as np

from fantomlab._analysis.attacks.cpa import Guesses, top_guesses
from fantomlab._analysis.checks import check_traces
from fantomlab._core import Array, Floats, InputError, spans

_ROWS_PER_PASS = 2048


class DirectCPA:
    """Takes one (guesses, values) table of predictions, and traces of equal length."""

    def __init__(self, predictions: Array, polarity: int) -> None:
        self._predictions = np.ascontiguousarray(predictions.T)
        self._polarity = polarity
        self._count = 0
        self._means: list[Floats] = []
        """Of the (parts * guesses) predictions, and of the samples."""
        self._sums: list[Floats] = []
        """Of squares of each about their means, and of their products."""

    def update(self, traces: Array, values: Array, lengths: None = None) -> None:
        check_traces(traces, lengths, None, self._count).require_finite()
        for rows in spans(len(traces), _ROWS_PER_PASS):
            predicted = self._predictions[values[rows]].reshape(len(values[rows]), -1)
            means = [x.mean(axis=0, dtype=np.float64) for x in (predicted, traces[rows])]
            h, x = predicted - means[0], traces[rows] - means[1]
            self._add(len(x), means, [np.einsum("ng,ng->g", h, h), (x**2).sum(axis=0), h.T @ x])

    def merge(self, other: "DirectCPA") -> None:
        if other._count:
            self._add(other._count, other._means, other._sums)

    def _add(self, count: int, means: list[Floats], sums: list[Floats]) -> None:
        if self._count:
            share = count / (self._count + count)
            h, x = gaps = [new - old for new, old in zip(means, self._means, strict=True)]
            moves = zip(self._sums, sums, (h**2, x**2, np.outer(h, x)), strict=True)
            sums = [old + new + self._count * share * move for old, new, move in moves]
            means = [old + share * gap for old, gap in zip(self._means, gaps, strict=True)]
        self._count, self._means, self._sums = self._count + count, means, sums

    def compute(self) -> Guesses:
        if self._count < 2 or not self._sums[0].any():
            raise InputError(
                f"all {self._count:,} traces have the same input; CPA needs it to vary"
            )
        h, x = (1 / np.sqrt(np.where(s > 0, s, np.inf)) for s in self._sums[:2])
        every = np.clip(self._sums[2] * h[:, None] * x, -1, 1)
        every = every.reshape(-1, self._predictions.shape[1], len(x))
        sided = self._polarity * every if self._polarity else np.abs(every)
        scores = np.maximum(sided.max(axis=2), 0) ** 2
        best = every[np.arange(len(every)), top_guesses(scores).argmax(axis=1)]
        return Guesses(scores=scores, correlations=best, start=0, traces=self._count)
