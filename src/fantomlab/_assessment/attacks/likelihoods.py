"""How likely a profile finds each guess, summed over the attacked traces."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fantomlab._analysis import RoundModel
from fantomlab._assessment.attacks.hypotheses import Predict, predicted
from fantomlab._assessment.attacks.learning import ROWS_PER_PASS
from fantomlab._assessment.attacks.profile_labels import FittedModel, OwnLabels, SboxLabels
from fantomlab._assessment.attacks.source import AttackedTraces, filled
from fantomlab._core import Array, Floats, InputError, plural, spans
from fantomlab._datasets import Batch

_SCORES_PER_PASS = 1 << 22


class _Totals:
    def __init__(self, parts: int, guesses: int) -> None:
        self.scores, self.traces = np.zeros((parts, guesses)), 0

    def merge(self, other: "_Totals") -> None:
        self.scores += other.scores
        self.traces += other.traces


@dataclass(frozen=True)
class Likelihoods:
    labels: SboxLabels | OwnLabels
    model: FittedModel
    samples: Array
    inputs: Callable[[Batch], Array]
    """Gives (n, S-boxes) known values, or for own labels (n, parts, guesses) predicted ones."""
    guesses: int

    def score(self, data: AttackedTraces) -> tuple[Floats, int]:
        """(parts, guesses) natural logarithms, and how many traces gave them."""
        new = partial(_Totals, self.labels.parts, self.guesses)
        feed = partial(self._feed, data.filler)
        if isinstance(self.model, RoundModel):
            # Each trace starts from the beliefs of those before it, so workers cannot share this.
            totals = new()
            for batch in data.batches("attack"):
                feed(totals, batch)
        else:
            totals = data.fold("attack", new, feed)
        return totals.scores, totals.traces

    def _feed(self, filler: Array, totals: _Totals, batch: Batch) -> None:
        totals.traces += len(batch)
        if isinstance(self.model, RoundModel):
            traces = filled(batch, self.samples, filler)
            totals.scores = self.model.propagate(traces, self.inputs(batch), totals.scores)
            return
        table = self.labels.table().T if isinstance(self.labels, SboxLabels) else None
        size = int(np.clip(_SCORES_PER_PASS // totals.scores.size, 1, ROWS_PER_PASS))
        for rows in map(batch.take, spans(len(batch), size)):
            logs = self.labels.posteriors(self.model, filled(rows, self.samples, filler))
            values = self.inputs(rows).swapaxes(0, 1)
            values = values if table is None else table[values]
            totals.scores += np.take_along_axis(logs, values, axis=2).sum(axis=1)


def predicted_labels(
    labels: OwnLabels, predict: Predict | None, guesses: int, head: Batch
) -> Callable[[Batch], Array]:
    """Gives (n, parts, guesses) labels."""
    if predict is None:
        raise InputError(
            "this profile is of your own labels, so say which label each guess gives: "
            "attack(traces, predict=lambda fields, guess: ...)"
        )
    hypothesis = predicted(predict, guesses, None, head)
    if hypothesis.parts != labels.parts:
        raise InputError(
            f"predict must return {plural(labels.parts, 'part')}, as the profiled labels "
            f"have, not {hypothesis.parts}"
        )

    def checked(batch: Batch) -> Array:
        found = hypothesis.inputs(batch)[:, :, 0]
        if len(bad := found[~np.isin(found, np.arange(labels.classes))]):
            raise InputError(
                f"predict must return labels like the profiled ones, whole and from 0 to "
                f"{labels.classes - 1}, not {bad[0]}"
            )
        return found.astype(np.uint8)

    return checked
