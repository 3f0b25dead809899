"""Gierlichs, Batina, Tuyls and Preneel's "Mutual Information Analysis", from histograms."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fantomlab._analysis.attacks.cpa import Guesses, top_guesses
from fantomlab._analysis.checks import (
    check_array,
    check_labels,
    check_mergeable,
    check_traces,
    require_whole,
)
from fantomlab._core import Array, Floats, InputError, check_threads, check_whole, in_threads, spans

_BINS = 8
_MOST_BINS = 128
_MOST_CLASSES = 256
_MOST_VALUES_COUNTED = 1024
_MOST_TRACES = (1 << 31) - 1
_MEMORY = 4 << 30
_BYTES_PER_PASS = 128 << 20
_LABELS_PER_PASS = 1 << 23
_ROWS_PER_PASS = 8192
_TAIL = 0.02
_NOISE_CHANCE = 0.01
_NOISE_TABLES = 2000


def bin_limits(traces: Array) -> Floats:
    """(2, samples) limits that hold most of some typical traces, so a glitch stretches no bin."""
    values = np.asarray(traces, np.float64)
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL], axis=0)
    return np.where(low < high, [low, high], [values.min(axis=0), values.max(axis=0)])


def information_bins(traces: int) -> int:
    """With few traces, fine bins hold little but noise."""
    return int(np.clip(round(0.7 * traces ** (1 / 3)), 3, _BINS))


def information_samples(
    parts: int, predictions: Array | None, *, guesses: int = 256, classes: int = 9
) -> int:
    """How many samples one `MutualInformation` should take, for its counts to stay small."""
    rows = guesses * classes
    if predictions is not None:
        values = predictions.shape[-1]
        rows = predictions.size // values * len(np.unique(predictions))
        rows = values if values <= _MOST_VALUES_COUNTED else rows
    return max(_BYTES_PER_PASS // (4 * _BINS * parts * rows) // 16 * 16, 16)


class MutualInformation:
    """Ranks guesses by the mutual information of their predictions and a sample, in bits.

    Unlike correlation, it sees any dependence: one that is not monotonic, or only in the variance.
    A prediction just names a class, so it must not give each value a class of its own.

    `limits` is (low, high), each a number or one for each sample. That range is cut into `bins`
    equal bins (at most 128), and the outer two also take what lies beyond. `predictions` is a
    (guesses, values) table, or a stack of them whose peaks are added. The counts take 4 bytes for
    each part, value, sample and bin, and more than 4 GiB is refused. Without a table, or with over
    1,024 values, they take that for each guess and class in place of each value.

    >>> attack = MutualInformation((0, 2), [[0, 0, 1, 1], [0, 1, 1, 0]], bins=2)
    >>> attack.update([[0], [2], [2], [0]], [0, 1, 2, 3])
    >>> attack.compute().scores.tolist()
    [[0.0, 1.0]]
    """

    def __init__(
        self,
        limits: ArrayLike,
        predictions: ArrayLike | None = None,
        *,
        bins: int = _BINS,
        threads: int | None = None,
    ) -> None:
        self.limits = check_array(limits, "limits").astype(np.float64)
        if (
            self.limits.ndim > 2
            or len(self.limits) != 2
            or not np.isfinite(self.limits).all()
            or (self.limits[0] > self.limits[1]).any()
        ):
            raise InputError(
                "limits must be (low, high) with low <= high, each a finite number or one for "
                f"each sample; these have shape {self.limits.shape}"
            )
        self.bins = check_whole("bins", bins, 2, _MOST_BINS)
        self.threads = check_threads(threads)
        self.predictions = None if predictions is None else _classes_of(predictions)
        """(predictions, guesses, values) classes."""
        self.traces = 0
        self._shape = (0, 0, 0, 0)
        """Parts, predictions, guesses and samples."""
        self._counts = np.zeros((0, 0, 0, 0), np.int32)
        """(tiles, variables, classes, TILE). A variable is a part, or one guess about a part."""
        self._half_updated = False

    @property
    def _by_value(self) -> bool:
        """Whether traces are counted once by their known value, and not for every guess."""
        return self.predictions is not None and self.predictions.shape[2] <= _MOST_VALUES_COUNTED

    def update(self, traces: ArrayLike, values: ArrayLike) -> None:
        """Add (n, samples) traces with the (n, parts) known values, such as plaintext bytes.

        Without a table, `values` holds (n, parts, guesses) predictions, whole and from 0 to 255.
        """
        require_whole(self._half_updated, "statistic")
        batch, table = check_traces(traces, None, None, self.traces), self.predictions
        if table is None:
            known = _check_predicted(values, len(batch))
            stack, classes = (1, known.shape[2]), int(known.max(initial=0)) + 1
        else:
            known = check_labels(values, "values", len(batch), table.shape[2], ndim=2)
            stack = table.shape[0], table.shape[1]
            classes = table.shape[2] if self._by_value else int(table.max()) + 1
        if not len(batch):
            return
        batch.require_finite()
        self._grow((known.shape[1], *stack, batch.width), classes, len(batch))
        variables = self._counts.shape[1]
        self._half_updated = True
        for rows in spans(len(batch), min(max(_LABELS_PER_PASS // variables, 1), _ROWS_PER_PASS)):
            if table is None:
                labels = known[rows].reshape(-1, variables).T
            elif self._by_value:
                labels = known[rows].T.astype(np.uint16)
            else:
                labels = table[:, :, known[rows].T].transpose(2, 0, 1, 3).reshape(variables, -1)
            self._count(batch.whole[rows], np.ascontiguousarray(labels))
        self.traces, self._half_updated = self.traces + len(batch), False

    def merge(self, other: "MutualInformation") -> None:
        """Add the traces that `other` has seen."""
        check_mergeable(self, other, "bins", "limits", "predictions")
        require_whole(self._half_updated or other._half_updated, "statistic")
        if other.traces:
            classes = other._counts.shape[2]
            self._grow(other._shape, classes, other.traces)
            self._counts[:, :, :classes] += other._counts
            self.traces += other.traces

    def curves(self, part: int) -> Floats:
        """(guesses, samples) bits of one part; of several predictions, the most at each sample."""
        self._require_traces()
        return np.asarray(self._bits(check_whole("part", part, 0, self._shape[0] - 1)).max(axis=0))

    def compute(self) -> Guesses:
        """The ranking so far. Its `correlations` hold the bits of each part's best guess."""
        self._require_traces()

        def rank(part: int) -> tuple[Floats, Floats]:
            bits = self._bits(part)
            scores = bits.max(axis=2).sum(axis=0)
            return scores, bits[:, top_guesses(scores[None]).argmax()].max(axis=0)

        found = in_threads(rank, range(self._shape[0]), self.threads, 256 * self._counts.size)
        scores, curves = map(np.stack, zip(*found, strict=True))
        return Guesses(scores=scores, correlations=curves, start=0, traces=self.traces)

    def noise(self, tries: int) -> float:
        """The bits that the best of so many `tries` on pure noise passes about once in 100.

        The chi-squared law fails with few traces. So tables are drawn at random with these class
        sizes and evenly filled bins, and a gamma law of their mean and variance gives the tail.
        """
        self._require_traces()
        sizes = max((self._class_sizes(part)[0] for part in range(self._shape[0])), key=_entropy)
        even, rng = np.full(self.bins, 1 / self.bins), np.random.default_rng(0)
        tables = rng.multinomial(sizes, even, (_NOISE_TABLES, len(sizes)))
        bits = _entropy(sizes) + _entropy(tables.sum(axis=1))
        bits -= _entropy(tables.reshape(len(tables), -1))
        if not bits.var() > 1e-12 * bits.mean() ** 2 > 0:
            return float(max(bits.max(), 0))
        scale = bits.var() / bits.mean()
        return float(scale * special.gammainccinv(bits.mean() / scale, _NOISE_CHANCE / tries))

    def _require_traces(self) -> None:
        require_whole(self._half_updated, "statistic")
        if self.traces < 2:
            raise InputError(f"this statistic needs at least 2 traces, not {self.traces}")
        if np.count_nonzero(self._sizes(), axis=1).max() < 2:
            raise InputError(
                f"all {self.traces:,} traces have the same input or prediction; "
                "mutual information needs one that varies"
            )

    def _grow(self, shape: tuple[int, int, int, int], classes: int, more: int) -> None:
        from fantomlab._analysis.attacks.information_kernels import TILE

        parts, predictions, guesses, samples = shape
        if self.traces and shape != self._shape:
            raise InputError(
                f"these traces have {samples} samples, {parts} parts and {guesses} guesses; "
                f"earlier ones had {self._shape[3]}, {self._shape[0]} and {self._shape[2]}"
            )
        if not samples or self.limits.shape[1:] not in ((), (samples,)):
            raise InputError(
                f"traces of {samples} samples do not fit limits of shape {self.limits.shape}"
            )
        check_whole("the number of traces", self.traces + more, 1, _MOST_TRACES)
        if classes <= self._counts.shape[2]:
            return
        variables = parts if self._by_value else parts * predictions * guesses
        size = (-(-samples // (TILE // self.bins)), variables, classes, TILE)
        if 4 * np.prod(size, dtype=float) > _MEMORY:
            raise InputError(
                f"counts for {variables:,} variables, {classes} classes, {samples:,} samples and "
                f"{self.bins} bins exceed {_MEMORY >> 30} GiB; give fewer samples at a time"
            )
        counts = np.empty(size, np.int32)  # unlike zeros(), this asks for huge pages
        counts.fill(0)
        if self.traces:
            counts[:, :, : self._counts.shape[2]] = self._counts
        self._counts, self._shape = counts, shape

    def _count(self, traces: Array, labels: Array) -> None:
        from fantomlab._analysis.attacks.information_kernels import TILE, count_tile, sort_by_class

        low, high = (np.full(traces.shape[1], limit) for limit in self.limits)
        scale = self.bins / np.where(high > low, high - low, np.inf)
        order, starts = sort_by_class(labels, self._counts.shape[2])
        tiles = spans(traces.shape[1], TILE // self.bins)

        def count(tile: int) -> None:
            own = tiles[tile]
            samples = np.ascontiguousarray(traces[:, own], np.float64)
            count_tile(samples, low[own], scale[own], self.bins, order, starts, self._counts[tile])

        list(in_threads(count, range(len(tiles)), self.threads, labels.size * traces.shape[1]))

    def _sizes(self, variables: slice = slice(None)) -> Array:
        """(variables, classes) trace counts."""
        return np.asarray(self._counts[0, variables, :, : self.bins].sum(axis=2, dtype=np.int64))

    def _variables(self, part: int) -> slice:
        each = self._counts.shape[1] // self._shape[0]
        return slice(part * each, (part + 1) * each)

    def _class_sizes(self, part: int) -> Array:
        """(predictions * guesses, classes) trace counts."""
        sizes = self._sizes(self._variables(part))
        if self.predictions is None or not self._by_value:
            return sizes
        table = self.predictions.reshape(-1, sizes.shape[1])
        classes = int(table.max()) + 1
        cells = table + classes * np.arange(len(table))[:, None]
        sums = np.bincount(cells.ravel(), np.tile(sizes[0], len(table)), classes * len(table))
        return sums.reshape(-1, classes).astype(np.int64)

    def _bits(self, part: int) -> Floats:
        """(predictions, guesses, samples): H(class) + H(bin) - H(class, bin)."""
        from fantomlab._analysis.attacks import information_kernels as kernels

        _, predictions, guesses, samples = self._shape
        counts, sizes = self._counts[:, self._variables(part)], self._class_sizes(part)
        known, bins = _n_log_n(), self.bins
        sums: Callable[[Array], Floats]
        if self.predictions is not None and self._by_value:
            seen = np.flatnonzero(self._sizes(self._variables(part))[0]).astype(np.uint16)
            table = np.ascontiguousarray(self.predictions[..., seen]).reshape(len(sizes), -1)
            order, starts = kernels.sort_by_class(table, sizes.shape[1])
            values = seen[order]

            def sums(tile: Array) -> Floats:
                return kernels.regrouped_sums(tile[0], values, starts, sizes, known, bins)
        else:

            def sums(tile: Array) -> Floats:
                return kernels.joint_sums(tile, sizes, known, bins)

        bits = np.hstack([sums(tile) for tile in counts])[:, :samples]
        totals = counts[:, 0].sum(axis=1, dtype=np.int32)[:, : kernels.TILE // bins * bins]
        bits /= self.traces
        bits += _entropy(totals.reshape(-1, bins)[:samples]) - np.log2(self.traces)
        bits += _entropy(sizes)[:, None]
        return np.asarray(np.maximum(bits, 0, out=bits).reshape(predictions, guesses, samples))


@cache
def _n_log_n() -> Floats:
    counts = np.arange(1 << 17)
    return np.asarray(counts * np.log2(np.maximum(counts, 1)))


def _entropy(counts: Array) -> Floats:
    """In bits, along the last axis."""
    shares = counts / counts.sum(axis=-1, keepdims=True)
    return np.asarray(special.entr(shares).sum(axis=-1) / np.log(2))


def _classes_of(predictions: ArrayLike) -> Array:
    table = check_array(predictions, "predictions")
    if table.ndim < 2 or not table.size or not np.isfinite(table).all():
        raise InputError(
            f"predictions must be a finite (guesses, values) table, not of shape {table.shape}"
        )
    levels = np.unique(table)
    if len(levels) > _MOST_CLASSES:
        raise InputError(
            f"mutual information takes at most {_MOST_CLASSES} different predictions, not "
            f"{len(levels):,}; round them, or predict a weight"
        )
    classes = np.searchsorted(levels, table).astype(np.uint8).reshape(-1, *table.shape[-2:])
    if len(levels) >= table.shape[-1] and np.diff(np.sort(classes, axis=2), axis=2).all():
        raise InputError(
            "every guess predicts something else for each value, so all would have the same "
            "mutual information; predict a weight, or only some of the bits"
        )
    return np.asarray(classes)


def _check_predicted(values: ArrayLike, count: int) -> Array:
    predicted = check_array(values, "predictions")
    if predicted.ndim != 3 or len(predicted) != count or 0 in predicted.shape[1:]:
        raise InputError(
            f"without a table, give predictions of shape ({count}, parts, guesses), "
            f"not {predicted.shape}"
        )
    with np.errstate(invalid="ignore"):
        classes = predicted.astype(np.uint8, copy=False)
    if classes is not predicted and len(bad := predicted[classes != predicted]):
        raise InputError(
            "mutual information needs predictions that are whole numbers from 0 to "
            f"{_MOST_CLASSES - 1}, not {bad[0]}; round or shift them"
        )
    return classes
