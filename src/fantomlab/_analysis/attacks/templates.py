"""Gaussian templates with a pooled covariance, in the subspace of linear discriminant analysis.

After Chari, Rao and Rohatgi, "Template Attacks", and Choudary and Kuhn, "Efficient Template
Attacks". With a leakage model, the class means are a regression on its predictions, as in
Schindler, Lemke and Paar, "A Stochastic Model for Differential Side Channel Cryptanalysis".
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import NoneType

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fantomlab._analysis.attacks.leakage_models import LeakageModel, modelled_leakage
from fantomlab._analysis.checks import (
    check_array,
    check_labels,
    check_mergeable,
    check_traces,
    widened,
)
from fantomlab._analysis.sums.class_sums import MOST_CLASSES, ClassSums
from fantomlab._core import Array, Floats, InputError, as_array, check_type, check_whole, spans

_ROWS_PER_PASS = 4096
_RIDGE = 1e-6
FALSE_POINTS = 0.01
"""Expected number of samples, for each variable, that pass for points of interest by chance."""


def _fitted_means(
    sums: ClassSums, variable: int, classes: int, model: LeakageModel | None
) -> tuple[Floats, Floats, int]:
    """(classes, samples) class means and class sums about the mean, and the parameters fitted."""
    counts = widened(sums.counts(variable)[0][:, 0], classes)
    deviations = np.pad(sums.deviations(variable), [(0, classes - sums.shape[1]), (0, 0)])
    if model is None:
        means = deviations / np.maximum(counts, 1)[:, None]
        return means, deviations, int(np.count_nonzero(counts)) - 1
    found = modelled_leakage(model, np.arange(classes)[None]).astype(np.float64)
    if found.shape[-1:] != (classes,) or not np.isfinite(found).all():
        raise InputError(
            f"the model must give finite predictions for a row of {classes} values, of shape "
            f"(..., {classes}), not {found.shape}"
        )
    basis = found.reshape(-1, classes).T
    basis = basis - counts @ basis / counts.sum()
    solution, _, rank, _ = np.linalg.lstsq(basis.T * counts @ basis, basis.T @ deviations, 1e-10)
    return np.asarray(basis @ solution), deviations, int(rank)


class Relevance:
    """Each sample's SNR for each variable under a leakage model, less what noise alone gives."""

    def __init__(
        self, classes: int, model: LeakageModel | None, threads: int | None = None
    ) -> None:
        self.classes, self.model = classes, model
        self._sums = ClassSums(threads=threads)

    def update(self, traces: ArrayLike, labels: ArrayLike) -> None:
        self._sums.update(traces, labels, None, "labels", self.classes)

    def merge(self, other: "Relevance") -> None:
        self._sums.merge(other._sums)

    def compute(self, samples_tested: int) -> tuple[Floats, Array]:
        """(variables, samples) SNR, and whether each is beyond chance among so many samples."""
        sums = self._sums
        sums.require_traces()
        total = sums.squares()
        snr = np.zeros((sums.shape[0], sums.shape[2]))
        significant = np.zeros(snr.shape, bool)
        for variable in range(len(snr)):
            means, deviations, used = _fitted_means(sums, variable, self.classes, self.model)
            spare = sums.traces - used - 1
            if not used or spare < 2:
                values = np.count_nonzero(sums.counts(variable)[0][:, 0])
                raise InputError(
                    f"variable {variable} takes {values} values in "
                    f"{sums.traces:,} profiling traces; it must vary, and repeat. Give more "
                    "traces, random inputs or a simpler leakage model"
                )
            signal = np.einsum("cs,cs->s", means, deviations)
            noise = np.maximum(total - signal, _RIDGE * total)
            ratio = signal / used / np.where(noise > 0, noise / spare, np.inf)
            snr[variable] = np.maximum(ratio - 1, 0) * used / sums.traces
            chance = special.fdtrc(used, spare, np.maximum(ratio, 0))
            significant[variable] = chance < FALSE_POINTS / samples_tested
        return snr, significant


def points_of_interest(snr: Floats, significant: Array, most: int) -> list[Array]:
    """For each variable, its `most` best samples that are beyond chance; failing that, the best."""
    chosen = []
    for row, real in zip(snr, significant, strict=True):
        order = np.argsort(-row, kind="stable")
        chosen.append(np.sort(order[real[order]][:most] if real.any() else order[:1]))
    return chosen


@dataclass(frozen=True, eq=False)
class TemplateModel:
    """For each variable: its samples, their mean, a projection to unit noise, the class means."""

    points: list[Array]
    centres: list[Floats]
    projections: list[Floats]
    means: list[Floats]

    def log_probabilities(self, traces: ArrayLike) -> Floats:
        """(variables, traces, classes) natural logs of posteriors, for equally likely classes."""
        batch = check_traces(traces, None, None, 0)
        _require_points(batch.width, self.points)
        batch.require_finite()
        fits = []
        for points, centre, projection, means in zip(
            self.points, self.centres, self.projections, self.means, strict=True
        ):
            projected = (batch.whole[:, points] - centre) @ projection
            fits.append(projected @ means.T - (means**2).sum(axis=1) / 2)
        return np.asarray(special.log_softmax(fits, axis=2))


class Templates:
    """Learns how each of some variables, with values below `classes`, shows at its `points`.

    `points` holds the sample indices of each variable. Without a `model`, each value has a mean of
    its own. `dimensions` limits the discriminant subspace, from which directions that are no
    stronger than sampling noise are always left out.
    """

    def __init__(
        self,
        points: list[Array],
        *,
        classes: int = 256,
        model: LeakageModel | None = None,
        dimensions: int | None = None,
    ) -> None:
        check_type("points", points, Iterable, "a list of sample indices for each variable")
        check_type("model", model, (Callable, NoneType), "a function or None")
        rows = [as_array(row, "points") for row in points]
        self.points = [check_labels(row, "points", row.size, 1 << 40) for row in rows]
        if not self.points or not all(map(len, self.points)):
            raise InputError("points must hold at least one sample index for each variable")
        self.classes = check_whole("classes", classes, 2, MOST_CLASSES)
        self.model = model
        self.dimensions = None if dimensions is None else check_whole("dimensions", dimensions, 1)
        self._sums = [ClassSums() for _ in self.points]
        self._scatters = [Scatter() for _ in self.points]

    @property
    def traces(self) -> int:
        return self._sums[0].traces

    def update(self, traces: ArrayLike, labels: ArrayLike) -> None:
        """Add (n, samples) profiling traces with their (n, variables) values."""
        batch = check_traces(traces, None, None, self.traces)
        values = check_labels(labels, "labels", len(batch), self.classes, ndim=2)
        if values.shape[1] != len(self.points):
            raise InputError(f"labels need {len(self.points)} columns, not {values.shape[1]}")
        if not len(batch):
            return
        _require_points(batch.width, self.points)
        batch.require_finite()
        for variable, points in enumerate(self.points):
            samples = batch.whole.take(points, axis=1)
            self._sums[variable].update(samples, values[:, variable], None, "labels", self.classes)
            self._scatters[variable].update(samples)

    def merge(self, other: "Templates") -> None:
        """Add the traces that `other` has seen."""
        check_mergeable(self, other, "classes")
        if [p.tolist() for p in self.points] != [p.tolist() for p in other.points]:
            raise InputError("cannot merge templates that differ in points")
        for variable in range(len(self.points)):
            self._sums[variable].merge(other._sums[variable])
            self._scatters[variable].merge(other._scatters[variable])

    def compute(self) -> TemplateModel:
        """The templates so far."""
        projections, means = zip(*map(self._fit, range(len(self.points))), strict=True)
        centres = [scatter.mean for scatter in self._scatters]
        return TemplateModel(self.points, centres, list(projections), list(means))

    def _fit(self, variable: int) -> tuple[Floats, Floats]:
        sums, total = self._sums[variable], self._scatters[variable].products
        sums.require_traces()
        means, deviations, used = _fitted_means(sums, 0, self.classes, self.model)
        spare = sums.traces - used - len(total) - 2
        if spare < 1:
            raise InputError(
                f"{sums.traces:,} profiling traces are too few for {len(total)} points and "
                f"{used} parameters; give more traces, fewer points or a simpler leakage model"
            )
        between = means.T @ deviations
        # Dividing by `spare` makes the inverse unbiased, so few traces do not breed confidence.
        whiten = whitening((total - between) / spare, np.diag(total) / sums.traces)
        strengths, directions = np.linalg.eigh(whiten.T @ between @ whiten)
        chance = (np.sqrt(used) + np.sqrt(len(total))) ** 2  # Marchenko and Pastur's edge
        kept = min(max(np.count_nonzero(strengths > chance), 1), self.dimensions or len(total))
        projection = whiten @ directions[:, -kept:]
        return projection, means @ projection


class Scatter:
    """The mean of some columns, and their sums of products about it."""

    def __init__(self) -> None:
        self.count = 0
        self.mean: Floats = np.zeros(1)
        self.products: Floats = np.zeros((1, 1))

    def update(self, rows: Array) -> None:
        for span in spans(len(rows), _ROWS_PER_PASS):
            part = Scatter()
            part.count, part.mean = len(rows[span]), rows[span].mean(axis=0, dtype=np.float64)
            centred = rows[span] - part.mean
            part.products = centred.T @ centred
            self.merge(part)

    def merge(self, other: "Scatter") -> None:
        if other.count:
            gap, share = other.mean - self.mean, other.count / (self.count + other.count)
            self.products = self.products + other.products + np.outer(gap, gap) * self.count * share
            self.mean, self.count = self.mean + gap * share, self.count + other.count


def whitening(covariance: Floats, variances: Floats) -> Floats:
    """W with W' C W = 1. A little of each sample's variance is added, for noise-free traces."""
    scale = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
    strengths, directions = np.linalg.eigh(covariance * scale * scale[:, None])
    return np.asarray(scale[:, None] * directions / np.sqrt(np.maximum(strengths, 0) + _RIDGE))


def _require_points(width: int, points: list[Array]) -> None:
    if (last := max(int(p.max()) for p in points)) >= width:
        raise InputError(f"the templates use sample {last}, but these traces have only {width}")


def combine_shares(log_probabilities: ArrayLike) -> Floats:
    """(shares, ..., classes) log posteriors of Boolean shares as (..., classes) of their XOR."""
    from scipy import linalg

    shares = np.exp(
        check_array(log_probabilities, "log_probabilities").astype(np.float64, copy=False)
    )
    classes = shares.shape[-1]
    if shares.ndim < 2 or classes & (classes - 1):
        raise InputError(f"expected (shares, ..., 2^k classes) logs, not shape {shares.shape}")
    walsh = linalg.hadamard(classes, np.float64)
    combined = np.prod(shares @ walsh, axis=0) @ walsh / classes
    return np.asarray(np.log(np.maximum(combined, np.finfo(float).eps)))


def perceived_information(log_probabilities: ArrayLike, labels: ArrayLike) -> tuple[Floats, Floats]:
    """Bits that one trace tells a model about each uniform variable, and the standard error.

    Give (variables, traces, classes) log posteriors of traces that the model has not seen, and
    their (traces, variables) values. A model that misleads scores below zero. From Renauld,
    Standaert, Veyrat-Charvillon, Kamel and Flandre, "A Formal Study of Power Variability Issues
    and Side-Channel Attacks for Nanoscale Devices".
    """
    logs = check_array(log_probabilities, "log_probabilities").astype(np.float64, copy=False)
    labels = check_array(labels, "labels")
    if logs.ndim != 3 or logs.shape[1] < 2 or labels.size != logs.shape[0] * logs.shape[1]:
        raise InputError(
            f"expected (variables, 2 or more traces, classes) logs and (traces, variables) labels, "
            f"not {logs.shape} and {labels.shape}"
        )
    values = check_labels(labels, "labels", logs.shape[1], logs.shape[2], ndim=2)
    right = np.take_along_axis(logs, values.T[..., None], axis=2)[..., 0]
    bits = np.log2(logs.shape[2]) + right / np.log(2)
    return bits.mean(axis=1), bits.std(axis=1, ddof=1) / np.sqrt(logs.shape[1])
