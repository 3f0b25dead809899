"""Scores for every guess, from as many passes over the traces as the memory needs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fantomlab._analysis import (
    CPA,
    DirectCPA,
    Distinguisher,
    Guesses,
    MutualInformation,
    bin_limits,
    centred_products,
    difference_of_means,
    differences,
    information_bins,
    information_samples,
    linear_regression,
    noise_correlation,
    peak_correlation,
    shared_leakage,
    strongest,
    view_of,
)
from fantomlab._assessment.attacks.ghosts import MOST_GUESSES, misfits
from fantomlab._assessment.attacks.hypotheses import Hypothesis
from fantomlab._assessment.attacks.source import AttackedTraces, columns, filled
from fantomlab._assessment.leakage.labels import SAMPLES_PER_PASS
from fantomlab._core import Array, Floats, spans
from fantomlab._datasets import Batch

_SUMS_BYTES = 256 << 20
_INPUT_BYTES = 32 << 20
_ROWS_PER_UPDATE = 8192
_CURVE_VALUES = 1 << 22
_SURE_DEVIATE = 2.5
_FITTED_VALUES = 1 << 20


@dataclass(frozen=True)
class Scored:
    """The outcome at the columns that were attacked together."""

    guesses: Guesses
    samples: Array
    """Of each column; the earlier of a pair."""
    pairs: Array | None
    differences: Floats | None
    """(parts, columns) of the best guesses."""
    information_noise: float | None
    columns: Array


@dataclass(frozen=True)
class Scorer:
    """Attacks columns: the window's samples, or the centred products of `pairs`."""

    hypothesis: Hypothesis
    distinguisher: Distinguisher | None
    """None stands for mutual information."""
    polarity: int
    threads: int | None
    tries: int
    """How many chances pure noise has to give one part a peak."""
    most_columns: int | None = None
    pairs: Array | None = None
    means: Floats | None = None

    def score(self, data: AttackedTraces) -> Scored:
        chosen, per_pass = self._columns(data), self._per_pass()
        pieces: list[Guesses] = []
        if len(chosen) > per_pass:
            # Scan piece by piece, to bound the memory, and attack the most promising together.
            curves = np.zeros((self.hypothesis.parts, len(chosen)))
            for span in spans(len(chosen), per_pass):
                pieces.append(self._fold(data, chosen[span]).compute())
                found = np.abs(pieces[-1].correlations)
                curves[:, span][:, : found.shape[1]] = found
            # By each part's own order, so that a strong part does not crowd a weak one out.
            promise = curves.argsort(axis=1).argsort(axis=1).max(axis=0)
            chosen = chosen[np.sort(np.argsort(-promise, kind="stable")[:per_pass])]
        sums = self._fold(data, chosen)
        guesses, gaps = sums.compute(), None
        if pieces and self.distinguisher is None and self.hypothesis.predictions == 1:
            guesses = replace(guesses, scores=np.max([each.scores for each in pieces], axis=0))
        if self.distinguisher is difference_of_means:
            view = view_of(sums)
            gaps = np.vstack(
                [differences(view, p, slice(best, best + 1)) for p, best in enumerate(guesses.best)]
            )
        pairs = None if self.pairs is None else self.pairs[chosen]
        noise = None if self.distinguisher else sums.noise(self.tries)
        return Scored(guesses, chosen if pairs is None else pairs[:, 0], pairs, gaps, noise, chosen)

    def noise(self, scored: Scored, traces: int) -> float:
        """What pure noise reaches, if only so many of the traces differ."""
        if scored.information_noise is None:
            return noise_correlation(traces, self.tries)
        return scored.information_noise * scored.guesses.traces / traces

    def settled(self, scored: Scored, head: Batch, traces: int) -> Array | None:
        """(parts,) whether the best guess leads beyond chance, and about as far as it could.

        Guesses of a small S-box predict so much alike that a right one never leads by much.
        None unless scores are single squared correlations.
        """
        if self.distinguisher is not peak_correlation or self.hypothesis.predictions > 1:
            return None
        two = np.argsort(-scored.guesses.scores, axis=1)[:, :2]
        best, second = np.take_along_axis(scored.guesses.scores, two, axis=1).T
        predicted = self.hypothesis.first_predictions(head, two).astype(np.float64)
        a, b = (predicted - predicted.mean(axis=0)).transpose(2, 0, 1)
        alike = (a * b).sum(axis=0) ** 2 / np.maximum((a * a).sum(0) * (b * b).sum(0), 1e-300)
        fisher = np.arctanh(np.sqrt(np.minimum([best, second], 1 - 1e-12)))
        deviate = (fisher[0] - fisher[1]) * np.sqrt(max(traces - 3, 0) / 2)
        return np.asarray((deviate > _SURE_DEVIATE) & (best - second > best * (1 - alike) / 2))

    def ghosts(self, scored: Scored, data: AttackedTraces) -> Array:
        """(parts,) whether the best of a few guesses misses most of the leak at its peak."""
        own, best = self.hypothesis, scored.guesses.best[:, None]
        linear = self.distinguisher in (peak_correlation, difference_of_means)
        if own.guesses > MOST_GUESSES or own.predictions > 1 or not linear:
            return np.zeros(own.parts, bool)
        peaks = scored.columns[np.abs(scored.guesses.correlations).argmax(axis=1)]
        chosen, places = np.unique(peaks, return_inverse=True)
        pieces = [
            (
                self._read(chosen, data.filler, rows)[:, places],
                own.first_predictions(rows, best)[..., 0],
                own.input_classes(rows),
            )
            for batch in data.batches("fit", stop=max(_FITTED_VALUES // own.parts, len(data.head)))
            for rows in map(batch.take, spans(len(batch), self._rows_per_update()))
        ]
        arrays = [np.vstack(each).astype(np.float64).T for each in zip(*pieces, strict=True)]
        return np.array(list(map(misfits, *arrays)))

    def curves(self, data: AttackedTraces, part: int) -> tuple[Array, Floats]:
        """Samples, and (guesses, samples) curves. Of a long window, each stretch's extreme."""
        scorer, chosen = replace(self, hypothesis=self.hypothesis.only(part)), self._columns(data)
        samples = chosen
        if self.pairs is not None:
            chosen = np.argsort(self.pairs[:, 0], kind="stable")
            samples = self.pairs[chosen, 0]
        per_pass, pieces, places = scorer._per_pass(), [], []
        step = -(-len(chosen) * self.hypothesis.guesses // _CURVE_VALUES)
        for span in spans(len(chosen), per_pass):
            piece = scorer._curves(scorer._fold(data, chosen[span]))
            piece = np.pad(piece, ((0, 0), (0, -piece.shape[1] % step)))
            pieces.append(strongest(piece[:, first::step] for first in range(step)))
            places.append(samples[span][::step][: pieces[-1].shape[1]])
        return np.concatenate(places), np.hstack(pieces)

    def _curves(self, sums: Any) -> Floats:
        if self.distinguisher is None:
            return np.asarray(sums.curves(0))
        view = view_of(sums)
        if self.distinguisher is difference_of_means:
            return differences(view, 0)
        return np.asarray(np.clip(strongest(view.curves(0)) * view.coverage, -1, 1))

    def _columns(self, data: AttackedTraces) -> Array:
        return np.arange(*data.window) if self.pairs is None else np.arange(len(self.pairs))

    def _per_pass(self) -> int:
        own = self.hypothesis
        if self.distinguisher is None:
            guesses, classes = own.guesses * own.predictions, 1
            if own.middles is not None:
                classes = int(np.clip(2 * own.middles.max() + 1, 2, 256))
            return information_samples(own.parts, self._table(), guesses=guesses, classes=classes)
        if own.table is None:
            rows = own.predictions * own.guesses * (1 if self._middles() is None else 3)
        else:
            rows = own.table.shape[1]
        most = self.most_columns or SAMPLES_PER_PASS
        return int(np.clip(_SUMS_BYTES // (8 * own.parts * rows), 1, most))

    def _table(self) -> Array | None:
        own = self.hypothesis
        return None if own.table is None or own.model is None else own.model(own.table)

    def _middles(self) -> Floats | None:
        plain = self.distinguisher in (peak_correlation, shared_leakage, linear_regression)
        return None if plain else self.hypothesis.middles

    def _fold(self, data: AttackedTraces, chosen: Array) -> Any:
        own = self.hypothesis
        new: Callable[..., Any]
        if self.distinguisher is None:
            limits = bin_limits(self._read(chosen, data.filler, data.head))
            bins = information_bins(data.count)
            new = partial(MutualInformation, limits, self._table(), bins=bins)
        elif own.table is None or own.model is None:
            new = partial(DirectCPA, self.distinguisher, self.polarity, self._middles())
        else:
            roles: dict[str, Any] = {"model": own.model, "distinguisher": self.distinguisher}
            new = partial(CPA, own.table, **roles, polarity=self.polarity)
        feed = partial(self._feed, chosen, data.filler)
        return data.fold("CPA", partial(new, threads=self.threads), feed)

    def _feed(self, chosen: Array, filler: Array, sums: Any, batch: Batch) -> None:
        own = self.hypothesis
        if isinstance(sums, CPA) and self.pairs is None:  # It takes traces of any length.
            traces, lengths = columns(batch, chosen)
            sums.update(traces, own.inputs(batch), lengths)
            return
        for rows in map(batch.take, spans(len(batch), self._rows_per_update())):
            inputs = own.inputs(rows)
            if self.distinguisher is None and own.table is None:
                inputs = inputs[:, :, 0]
            sums.update(self._read(chosen, filler, rows), inputs)

    def _rows_per_update(self) -> int:
        return int(np.clip(_INPUT_BYTES // self.hypothesis.row_bytes, 1, _ROWS_PER_UPDATE))

    def _read(self, chosen: Array, filler: Array, batch: Batch) -> Array:
        if self.pairs is None or self.means is None:
            return filled(batch, chosen, filler)
        samples = np.unique(self.pairs[chosen])
        places = np.searchsorted(samples, self.pairs[chosen])
        return centred_products(filled(batch, samples, filler), places, self.means[chosen])
