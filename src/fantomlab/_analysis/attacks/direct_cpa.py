"""CPA on predictions that are given trace by trace, where no small table holds them all."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fantomlab._analysis.attacks.correlations import EVERY, Correlations, whitening
from fantomlab._analysis.attacks.cpa import Distinguisher, Guesses, rank_guesses
from fantomlab._analysis.checks import check_traces
from fantomlab._core import Array, Floats, InputError, in_threads, spans

_COLUMNS_PER_TASK = 256


class Grouped:
    """One part's (n, columns) predictions, with equal rows held once.

    Most predictions follow from one byte of the input, so that few rows differ. Summing the
    traces of each such row first then saves nearly all the multiplications.
    """

    def __init__(self, rows: Array) -> None:
        rows = np.ascontiguousarray(rows)
        whole = rows.view(np.dtype((np.void, rows[0].nbytes)))[:, 0]
        _, firsts, classes, sizes = np.unique(whole, True, True, True)
        self.rows, self.sizes, self._members = rows, np.ones(len(rows)), None
        if 2 * len(firsts) <= len(rows):
            from scipy import sparse

            ones = np.ones(len(rows), np.float32)
            self._members = sparse.csr_array((ones, (classes, np.arange(len(rows)))))
            self.rows, self.sizes = rows[firsts], sizes.astype(np.float64)

    def mean(self) -> Floats:
        # About one row, so that a constant comes out exactly.
        first = self.rows[0].astype(np.float64)
        return np.asarray(first + self.sizes @ (self.rows - first) / self.sizes.sum())

    def sums(self, traces: Array) -> Array:
        """(rows, samples) of the traces that each row stands for."""
        return traces if self._members is None else np.asarray(self._members @ traces)


class _Sums(NamedTuple):
    """Means, and sums of products about them. A feature is a prediction or a set's indicator."""

    traces: int
    feature_means: Floats
    """(parts, features, guesses)"""
    sample_means: Floats
    grams: Floats
    """(parts, guesses, predictions, predictions)"""
    squares: Floats
    products: Floats
    """(parts, features, guesses, samples)"""


class DirectCPA:
    """Takes traces of equal length, and (n, parts, predictions, guesses) predictions.

    With `middles`, one for each part, it also sums the traces whose prediction lies above and
    below that, for a difference of means.
    """

    def __init__(
        self,
        distinguisher: Distinguisher,
        polarity: int,
        middles: Floats | None = None,
        threads: int | None = None,
    ) -> None:
        self._distinguisher, self._polarity = distinguisher, polarity
        self._middles, self._threads = middles, threads
        self._sums: _Sums | None = None

    def update(self, traces: Array, predicted: Array) -> None:
        earlier = self._sums
        check_traces(traces, None, None, earlier.traces if earlier else 0).require_finite()
        count, parts, predictions, guesses = predicted.shape
        groups = [self._features(predicted[:, part], part) for part in range(parts)]
        means = np.array([group.mean() for group in groups])
        grams = []
        for group, mean in zip(groups, means, strict=True):
            size = predictions * guesses
            centred = (group.rows[:, :size] - mean[:size]) * np.sqrt(group.sizes)[:, None]
            stacked = centred.reshape(-1, predictions, guesses)
            grams.append(np.einsum("npg,nqg->gpq", stacked, stacked))
        width = traces.shape[1]
        shape = parts, means.shape[1] // guesses, guesses
        # The products are added in place, as they take nearly all the memory.
        products = earlier.products if earlier else np.zeros((*shape, width))
        sample_means, squares = np.zeros(width), np.zeros(width)

        def add(columns: slice) -> None:
            block = np.subtract(traces[:, columns], traces[0, columns], dtype=np.float64, order="C")
            block -= (offset := block.mean(axis=0))
            sample_means[columns] = traces[0, columns] + offset
            squares[columns] = np.einsum("ns,ns->s", block, block)
            for total, group, mean in zip(products, groups, means, strict=True):
                found = (group.rows - mean).T @ group.sums(block)
                total[..., columns] += found.reshape(*shape[1:], -1)

        list(in_threads(add, spans(width, _COLUMNS_PER_TASK), self._threads, parts * traces.size))
        self._join(
            _Sums(count, means.reshape(shape), sample_means, np.array(grams), squares, products)
        )

    def merge(self, other: "DirectCPA") -> None:
        if theirs := other._sums:
            products = theirs.products + (self._sums.products if self._sums else 0)
            self._join(theirs._replace(products=products))

    def compute(self) -> Guesses:
        return rank_guesses(self._view(), self._distinguisher, 0)

    def _features(self, predicted: Array, part: int) -> Grouped:
        group = Grouped(predicted.reshape(len(predicted), -1))
        if self._middles is not None:
            rows, middle = group.rows, self._middles[part]
            group.rows = np.hstack([rows, rows > middle, rows < middle])
        return group

    def _join(self, new: _Sums) -> None:
        """Chan's update. The products of `new` hold the earlier ones already."""
        if (old := self._sums) is None:
            self._sums = new
            return
        share = new.traces / (old.traces + new.traces)
        h, x = new.feature_means - old.feature_means, new.sample_means - old.sample_means
        weight, own = old.traces * share, h[:, : new.grams.shape[-1]]
        for total, gaps in zip(new.products, h, strict=True):
            total += gaps[..., None] * (weight * x)
        self._sums = _Sums(
            old.traces + new.traces,
            old.feature_means + share * h,
            old.sample_means + share * x,
            old.grams + new.grams + weight * np.einsum("kpg,kqg->kgpq", own, own),
            old.squares + new.squares + weight * x**2,
            new.products,
        )

    def _view(self) -> Correlations:
        if (sums := self._sums) is None or sums.traces < 2:
            raise InputError(f"CPA needs at least 2 traces, not {sums.traces if sums else 0}")
        if not sums.grams.any():
            raise InputError(
                f"each guess predicts the same for all {sums.traces:,} traces; "
                "CPA needs inputs that vary, and a prediction that depends on them"
            )
        return _DirectCorrelations(sums, self._polarity)


class _DirectCorrelations(Correlations):
    def __init__(self, sums: _Sums, polarity: int) -> None:
        self._sums, self.polarity, self.traces = sums, polarity, sums.traces
        self.parts, _, _, self.width = sums.products.shape
        self.coverage, self.spread = np.ones(self.width), np.sqrt(sums.squares / sums.traces)
        self._predictions = sums.grams.shape[-1]
        self._inverse_spread = _inverse_root(sums.squares)
        self._scales = _inverse_root(np.einsum("kgpp->kpg", sums.grams))

    def curves(self, part: int, guesses: slice = EVERY) -> Iterator[Floats]:
        for products, scales in zip(self._sums.products[part], self._scales[part], strict=False):
            yield products[guesses] * scales[guesses, None] * self._inverse_spread

    def matches(self, part: int, weights: Floats) -> Floats:
        products = self._sums.products[part, : self._predictions]
        each = np.einsum("pgs,ps->pg", products, weights * self._inverse_spread)
        return np.asarray((each * self._scales[part]).sum(axis=0))

    def set_sums(self, part: int, guesses: slice = EVERY) -> Iterator[tuple[Floats, Floats]]:
        for high in range(self._predictions, 2 * self._predictions):
            sets = part, slice(high, None, self._predictions), guesses
            sizes = np.rint(self._sums.feature_means[sets] * self.traces)
            yield self._sums.products[sets] * self._inverse_spread, sizes[..., None]

    def explained(self, part: int) -> Floats:
        products = self._sums.products[part, : self._predictions].swapaxes(0, 1)
        along = whitening(self._sums.grams[part]) @ products
        return np.asarray(np.einsum("gps,gps->gs", along, along) * self._inverse_spread**2)


def _inverse_root(squares: Floats) -> Floats:
    return np.asarray(1 / np.sqrt(np.where(squares > 0, squares, np.inf)))


def correlation_evidence(products: Array, groups: list[Grouped]) -> Floats:
    """(parts + 1, columns) as `class_evidence`, from each part's best correlation with a column."""
    centred = products.astype(np.float32)
    centred -= centred.mean(axis=0)
    centred *= _inverse_root(np.einsum("ns,ns->s", centred, centred, dtype=np.float64))
    evidence = []
    for group in groups:
        rows = group.rows - group.mean()
        rows *= _inverse_root(group.sizes @ rows**2)
        peaks = np.abs(rows.T.astype(np.float32) @ group.sums(centred)).max(axis=0)
        evidence.append(peaks * np.sqrt(len(centred)))
    # On noise, the best of k normal deviates lies near this, give or take its inverse.
    typical = np.sqrt(2 * np.log(2 * groups[0].rows.shape[1]))
    excess = (np.array(evidence) - typical) * typical
    return np.vstack([excess, excess.sum(axis=0) / np.sqrt(len(groups))])
