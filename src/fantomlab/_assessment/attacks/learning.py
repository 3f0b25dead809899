"""The ways to learn a profile: choose samples, fit, and measure on traces that were held out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fantomlab._analysis import (
    MOST_TRAINING_BYTES,
    Estimator,
    Examples,
    LeakageModel,
    Relevance,
    RoundProfile,
    Templates,
    classes_by_value,
    fit_estimators,
    perceived_information,
    points_of_interest,
    round_points,
    training_type,
)
from fantomlab._assessment.attacks.profile_labels import FittedModel, OwnLabels, SboxLabels
from fantomlab._assessment.attacks.source import AttackedTraces, filled
from fantomlab._assessment.run.cluster import connected, run_in_order
from fantomlab._ciphers import LsDesign
from fantomlab._core import Array, Floats, InputError, progress_bar, spans
from fantomlab._datasets import Batch

ROWS_PER_PASS = 256
_MOST_HELD_OUT = 1000
_TRACES_PER_POINT = 10
_MOST_POINTS = 256
_SAMPLES_PER_PASS = 4096
_TRACES_TO_FIND_A_ROUND = 8192


class Learnt(NamedTuple):
    points: list[Array]
    """Each variable's samples. The model is given all that any variable has, in rising order."""
    fitted: FittedModel
    traces: int
    bits: Floats
    errors: Floats


@dataclass(frozen=True)
class Learner:
    data: AttackedTraces
    labels: SboxLabels | OwnLabels
    secret: Callable[[Batch], Array]
    """Gives (n, parts) values, about which the information is measured."""
    profiled: Callable[[Batch], Array]
    """Gives (n, variables) values that are learnt: the same, or their shares."""
    points: int | None

    @property
    def _held(self) -> int:
        return min(self.data.count // 5, _MOST_HELD_OUT)

    @property
    def _most(self) -> int:
        affordable = min((self.data.count - self._held) // _TRACES_PER_POINT, _MOST_POINTS)
        return affordable if self.points is None else int(self.points)

    def templates(self, model: LeakageModel | None) -> Learnt:
        chosen = self._by_snr(model)
        new = partial(Templates, _places(chosen), classes=self.labels.classes, model=model)
        return self._by_sums(chosen, new)

    def propagation(self, cipher: LsDesign) -> Learnt:
        data, window, traces, inputs = self.data, np.arange(*self.data.window), [], []
        for batch in data.batches("SNR", self._held, self._held + _TRACES_TO_FIND_A_ROUND):
            traces.append(filled(batch, window, data.filler))
            inputs.append(self.secret(batch))
        samples = window[round_points(cipher, np.vstack(traces), np.vstack(inputs), self._most)]
        return self._by_sums([samples], partial(RoundProfile, cipher, np.arange(len(samples))))

    def estimators(
        self, estimator: Estimator, model: LeakageModel | None, multilabel: bool
    ) -> Learnt:
        """Masked values have no SNR, so the estimator gets every sample unless told otherwise."""
        data, classes = self.data, classes_by_value(model, self.labels.classes, multilabel)
        chosen = [np.arange(*data.window)] if self.points is None else self._by_snr(model)
        samples = np.unique(np.concatenate(chosen))
        if self.points is None or multilabel:
            chosen = [samples] * self.labels.parts
        count = data.count - self._held
        size = count * len(samples) * training_type(data.head.traces.dtype).itemsize
        if size > MOST_TRAINING_BYTES:
            raise InputError(
                f"fit takes all its traces at once, and {count:,} of {len(samples):,} samples are "
                f"{size >> 20:,} MiB, past the limit of {MOST_TRAINING_BYTES >> 20:,}; "
                "give a window, points, a step such as PCA, or fewer traces"
            )
        examples = data.fold("profiling", Examples, self._feed(samples), self._held).compute()
        fitted = fit_estimators(
            estimator, examples, _places(chosen), classes, multilabel, self._run
        )
        information = self._information(fitted, samples, data.load("validation", self._held))
        return Learnt(chosen, fitted, len(examples[0]), *information)

    def _run(self, fits: Iterator[Callable[[], Any]], count: int) -> list[Any]:
        """Never on threads: an estimator may use its own, or a global random state."""
        workers, fitted = self.data.workers, []
        with progress_bar(workers.progress, "fitting", count, unit="estimators") as bar:

            def collect(results: Iterator[Any]) -> None:
                for result in results:
                    fitted.append(result)
                    bar.update()

            if workers.cluster is None:
                collect(fit() for fit in fits)
            else:
                with connected(workers.cluster) as client:
                    collect(run_in_order(client, fits))
        return fitted

    def _by_sums(self, chosen: list[Array], new: Callable[[], Any]) -> Learnt:
        """Sums can take the held-out traces afterwards, at no cost."""
        samples = np.unique(np.concatenate(chosen))
        sums = self.data.fold("profiling", new, self._feed(samples), self._held)
        unseen = self.data.load("validation", self._held)
        information = self._information(sums.compute(), samples, unseen)
        self._feed(samples)(sums, unseen)
        return Learnt(chosen, sums.compute(), sums.traces, *information)

    def _by_snr(self, model: LeakageModel | None) -> list[Array]:
        data, window, pieces = self.data, np.arange(*self.data.window), []
        new = partial(Relevance, self.labels.classes, model, data.workers.threads)
        for span in spans(len(window), _SAMPLES_PER_PASS):
            sums = data.fold("SNR", new, self._feed(window[span]), self._held)
            pieces.append(sums.compute(len(window)))
        snr, significant = (np.hstack(arrays) for arrays in zip(*pieces, strict=True))
        return [window[own] for own in points_of_interest(snr, significant, self._most)]

    def _feed(self, samples: Array) -> Callable[[Any, Batch], None]:
        return partial(_feed, self.profiled, samples, self.data.filler)

    def _information(
        self, fitted: FittedModel, samples: Array, unseen: Batch
    ) -> tuple[Floats, Floats]:
        traces = filled(unseen, samples, self.data.filler)
        logs = [
            self.labels.posteriors(fitted, traces[rows])
            for rows in spans(len(traces), ROWS_PER_PASS)
        ]
        return perceived_information(np.concatenate(logs, axis=1), self.secret(unseen))


def _places(chosen: list[Array]) -> list[Array]:
    samples = np.unique(np.concatenate(chosen))
    return [np.searchsorted(samples, own) for own in chosen]


def _feed(
    values: Callable[[Batch], Array], samples: Array, filler: Array, sums: Any, batch: Batch
) -> None:
    sums.update(filled(batch, samples, filler), values(batch))
