"""Any classifier in place of templates. Only `fit` and `predict_proba` are asked of it.

Dividing a classifier's posterior by the share of that class in its training set gives a
likelihood, up to a factor that is the same for all guesses.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Protocol

import numpy as np
from scipy import special

from fantomlab._analysis.attacks.leakage_models import LeakageModel, modelled_leakage
from fantomlab._core import Array, Floats, InputError, users_code

MOST_TRAINING_BYTES = 1 << 30
_DOUBT = 1e-3
"""The chance that a trace says nothing. So no single one rules a guess out."""


class Estimator(Protocol):
    def fit(self, traces: Any, labels: Any, /) -> Any: ...

    def predict_proba(self, traces: Any, /) -> Any: ...


def check_estimator(method: Any) -> Estimator:
    """A copy of it, so that the user's own object is never changed."""
    if isinstance(method, type):
        raise InputError(f"method is a class; give an object of it, as in {method.__name__}()")
    lacks = [name for name in ("fit", "predict_proba") if not callable(getattr(method, name, 0))]
    if lacks:
        raise InputError(
            "method must be 'templates', 'shares', 'propagation', or an object with fit and "
            f"predict_proba; {type(method).__name__} has no {' and no '.join(lacks)}"
        )
    try:
        own: Estimator = copy.deepcopy(method)
    except (TypeError, copy.Error) as error:
        raise InputError(
            f"each fit needs its own copy of method, and copy.deepcopy fails: {error}; "
            "build what cannot be copied inside fit"
        ) from None
    return own


def training_type(samples: np.dtype[Any]) -> np.dtype[Any]:
    """float32 where it holds the samples exactly, else float64."""
    return np.result_type(samples, np.float32)


def classes_by_value(model: LeakageModel | None, values: int, multilabel: bool) -> Array:
    """(predictions, values) the class that the estimators are to tell for each value."""
    every = np.arange(values)
    table = every if model is None else modelled_leakage(model, every[None])
    highest = 1 if multilabel else max(values - 1, 255)
    if table.shape[-1:] != (values,) or not np.isin(table, np.arange(highest + 1)).all():
        raise InputError(
            f"{'multilabel' if multilabel else 'an estimator'} needs a model that gives each of "
            f"the {values} values whole numbers from 0 to {highest}, as 'bits' does"
        )
    return table.reshape(-1, values).astype(np.int64)


class Examples:
    """The one accumulator that keeps its traces, since `fit` takes them all at once."""

    def __init__(self) -> None:
        self._batches: list[tuple[Array, Array]] = []

    def update(self, traces: Array, labels: Array) -> None:
        self._batches.append((traces.astype(training_type(traces.dtype)), labels))

    def merge(self, other: "Examples") -> None:
        self._batches += other._batches

    def compute(self) -> tuple[Array, Array]:
        """(n, samples) traces and (n, variables) values."""
        if len(self._batches) > 1:
            traces, labels = map(np.vstack, zip(*self._batches, strict=True))
            self._batches = [(traces, labels)]
        return self._batches[0]


@dataclass(frozen=True, eq=False)
class EstimatorModel:
    """A fitted estimator for each variable and prediction, or one for all of them."""

    estimators: list[Any]
    points: list[Array]
    """The samples of each variable."""
    classes: Array
    """(predictions, values)"""
    counts: Array
    """(variables, predictions, classes) training traces."""
    multilabel: bool

    def log_probabilities(self, traces: Array) -> Floats:
        """(variables, traces, values) natural logs of posteriors, for equally likely values."""
        traces = traces.astype(training_type(traces.dtype), copy=False)
        variables, predictions, width = self.counts.shape
        members = self.classes[:, None] == np.arange(width)[:, None]
        sizes, members = members.sum(axis=2), members.reshape(predictions * width, -1) * 1.0
        answers, logs = self._chances(traces), np.empty((variables, len(traces), members.shape[1]))
        for counts, out in zip(self.counts, logs, strict=True):
            seen = counts > 0
            chances = np.stack(list(islice(answers, predictions)), axis=1) * seen
            chances /= np.maximum(chances.sum(axis=2, keepdims=True), np.finfo(float).tiny)
            ratios = chances * (counts.sum(axis=1, keepdims=True) / np.maximum(counts, 1))
            own = np.log((1 - _DOUBT) * ratios + _DOUBT)
            # A class that training lacked scores as an average wrong one: for and against no guess.
            average = (own * (sizes * seen)).sum(axis=2) / (sizes * seen).sum(axis=1)
            own = np.where(seen, own, average[..., None])
            out[:] = special.log_softmax(own.reshape(len(traces), -1) @ members, axis=1)
        return logs

    def _chances(self, traces: Array) -> Iterator[Floats]:
        """(traces, classes) for each variable and prediction."""
        counts = self.counts.reshape(-1, self.counts.shape[2])
        if self.multilabel:
            answer = _ask(self.estimators[0], traces[:, self.points[0]])
            if answer.shape == (len(counts), len(traces), 2):  # as forests and neighbours give it
                answer = answer[..., 1].T
            if answer.shape != (len(traces), len(counts)) or answer.max() > 1:
                raise InputError(
                    f"with multilabel, predict_proba must give the chance that each bit is 1, "
                    f"in shape {len(traces), len(counts)}; it gave shape {answer.shape}"
                )
            yield from np.stack([1 - answer.T, answer.T], axis=2)
            return
        for index, (estimator, count) in enumerate(zip(self.estimators, counts, strict=True)):
            answer = _ask(estimator, traces[:, self.points[index // len(self.classes)]])
            columns = _columns(estimator, answer.shape, len(traces), count)
            chances = np.zeros((len(traces), len(count)))
            chances[:, columns] = answer[:, : len(columns)]
            yield chances


def _ask(estimator: Estimator, traces: Array) -> Floats:
    with users_code("predict_proba", f"It is given {traces.dtype} traces of shape {traces.shape}"):
        answer = estimator.predict_proba(traces)
    try:
        chances = np.asarray(answer, np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"predict_proba must give one array of probabilities, not this {type(answer).__name__}"
        ) from None
    if len(bad := chances[~(np.isfinite(chances) & (chances >= 0))]):
        found = None if answer is None else bad[0]
        raise InputError(f"predict_proba must give probabilities from 0 to 1, and gave {found}")
    return chances


def _columns(estimator: Estimator, shape: tuple[int, ...], rows: int, counts: Array) -> Array:
    """The class of each column of an answer."""
    seen = np.flatnonzero(counts)
    if len(shape) == 2 and shape[0] == rows:
        named = np.asarray(getattr(estimator, "classes_", ()))
        if named.shape == shape[1:] and set(seen) <= set(named) <= set(range(len(counts))):
            return named.astype(np.int64)
        if shape[1] == len(seen):
            return seen
        if shape[1] > seen[-1]:
            return np.arange(min(shape[1], len(counts)))
    raise InputError(
        f"predict_proba must give shape {rows, len(seen)}: a column for each class that fit was "
        f"given, in rising order, or else column c for class c; it gave shape {shape}"
    )


def fit_estimators(
    estimator: Estimator,
    examples: tuple[Array, Array],
    points: list[Array],
    classes: Array,
    multilabel: bool,
    run: Callable[[Iterator[Callable[[], Any]], int], list[Any]],
) -> EstimatorModel:
    """`run` carries out so many fits, and gives their results in order."""
    traces, values = examples
    width = int(classes.max()) + 1
    counts = np.array([[np.bincount(c[v], minlength=width) for c in classes] for v in values.T])
    if len(constant := np.argwhere(np.count_nonzero(counts, axis=2) < 2)):
        raise InputError(
            f"variable {constant[0, 0]} has one class in all {len(traces):,} training traces; "
            "it must vary, so give random inputs or other labels"
        )
    fits: Iterator[Callable[[], Any]]
    if multilabel:
        bits = classes.T.astype(np.uint8)[values].reshape(len(values), -1)
        fits, count = iter([partial(_fit, estimator, traces, bits)]), 1
    else:
        fits = (
            partial(_fit, estimator, traces.take(own, axis=1), row[variable])
            for own, variable in zip(points, values.T, strict=True)
            for row in classes
        )
        count = len(points) * len(classes)
    return EstimatorModel(run(fits, count), points, classes, counts, multilabel)


def _fit(estimator: Estimator, traces: Array, labels: Array) -> Estimator:
    own = copy.deepcopy(estimator)
    given = f"It is given {traces.dtype} traces of shape {traces.shape}, and {labels.shape} labels"
    with users_code("fit", given):
        own.fit(traces, labels)
    return own
