"""What a distinguisher is given: correlations, and the sums behind them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial, reduce

import numpy as np

from fantomlab._analysis.attacks.leakage_models import hamming_weight
from fantomlab._analysis.sums.class_sums import ClassSums
from fantomlab._core import Array, Floats, in_threads

EVERY = slice(None)
_ROUNDING = 1e-12


class Correlations(ABC):
    """Pearson's correlation of any guess's predictions with any sample, on demand."""

    parts: int
    width: int
    traces: int
    polarity: int
    coverage: Floats
    """Scales the correlation at a sample that few traces have to the noise of the others."""
    spread: Floats
    """(samples,) standard deviations."""

    @abstractmethod
    def curves(self, part: int, guesses: slice = EVERY) -> Iterator[Floats]:
        """For each prediction, (guesses, samples) correlations."""

    @abstractmethod
    def matches(self, part: int, weights: Floats) -> Floats:
        """(guesses,) the sum of the correlations, times (predictions, samples) weights."""

    @abstractmethod
    def set_sums(self, part: int, guesses: slice = EVERY) -> Iterator[tuple[Floats, Floats]]:
        """For each prediction, (2, guesses, samples) sums of the standardised traces for which it
        is high and low, divided by sqrt(traces), and the sizes of those sets."""

    @abstractmethod
    def explained(self, part: int) -> Floats:
        """(guesses, samples) R^2 of the regression on all predictions."""

    def strengths(self, part: int) -> Floats:
        """(predictions, guesses) the `peak` of each one's correlations."""
        return np.asarray(np.minimum([self.peak(each) for each in self.curves(part)], 1))

    def each_part(self, function: Callable[[int], Floats]) -> Floats:
        """`function` of every part, stacked."""
        return np.stack([function(part) for part in range(self.parts)])

    def peak(self, curves: Floats) -> Floats:
        """The peak along the last axis, on the declared side of zero."""
        if self.coverage.min() < 1:
            curves = curves * self.coverage
        return self._on_declared_side(curves.max(axis=-1), curves.min(axis=-1))

    def _on_declared_side(self, highest: Floats, lowest: Floats) -> Floats:
        sides = {1: highest, -1: -lowest, 0: np.maximum(highest, -lowest)}
        return np.asarray(np.maximum(sides[self.polarity], 0))


class ClassCorrelations(Correlations):
    """From the sums of the traces of each known value."""

    def __init__(self, sums: ClassSums, predictions: Floats, polarity: int) -> None:
        self.predictions = predictions - predictions.mean(axis=2, keepdims=True)
        """(predictions, guesses, values)"""
        self.polarity = polarity
        self.parts, _, self.width = sums.shape
        self.traces = sums.traces
        self.coverage = np.sqrt(sums.moments.counts / sums.traces)
        self._sums = sums
        self._recent: tuple[int, Floats] = -1, np.zeros(0)
        self._scales: dict[int, Floats] = {}
        self._counts: dict[int, tuple[Floats, Array]] = {}
        squares = sums.squares()
        self.spread = np.sqrt(squares / np.maximum(sums.moments.counts, 1))
        self._inverse_spread = 1 / np.sqrt(np.where(squares > 0, squares, np.inf))

    def curves(self, part: int, guesses: slice = EVERY) -> Iterator[Floats]:
        predictions, scales = self.predictions[:, guesses], self.scales(part)[:, guesses]
        if predictions.shape[1] == 1:  # one pass over the sums serves all predictions
            return (row[None] for row in self._scaled(part, predictions[:, 0], scales[:, 0]))
        return map(partial(self._scaled, part), predictions, scales)

    def matches(self, part: int, weights: Floats) -> Floats:
        counts, _ = self.counts(part)
        if counts.shape[1] == 1:
            (sums, mean), scaled = self._sums.about_centre(part), (weights * self._inverse_spread).T
            filtered = sums @ scaled - counts * (mean @ scaled)
        else:
            filtered = self.deviations(part) @ weights.T
        each = (self.predictions[..., : len(filtered)] @ filtered.T.copy()[..., None])[..., 0]
        return np.asarray((each * self.scales(part)[..., 0]).sum(axis=0))

    def set_sums(self, part: int, guesses: slice = EVERY) -> Iterator[tuple[Floats, Floats]]:
        counts, segments = self.counts(part)
        margin = 1e-9 * np.abs(self.predictions).max()
        for prediction in self.predictions[:, guesses, : len(counts)]:
            sets = np.array([prediction > margin, prediction < -margin], np.float64)
            sizes = (sets @ counts)[..., segments if counts.shape[1] > 1 else EVERY]
            yield sets @ self.deviations(part), sizes

    def explained(self, part: int) -> Floats:
        counts, segments = self.counts(part)
        deviations = self.deviations(part)
        predictions = self.predictions[..., : len(counts)].swapaxes(0, 1)
        explained = np.zeros((len(predictions), self.width))
        for segment in np.unique(segments):
            weights, columns = counts[:, segment], segments == segment
            centred = predictions - (predictions @ weights / weights.sum())[..., None]
            orthonormal = whitening(centred * weights @ centred.swapaxes(1, 2)) @ centred
            block = deviations[:, columns]
            explained[:, columns] = sum((each @ block) ** 2 for each in orthonormal.swapaxes(0, 1))
        return explained

    def of(self, part: int, predictions: Floats) -> Floats:
        """(..., values) predictions as (..., samples) correlations; 0 if either is constant."""
        flat = predictions.reshape(-1, predictions.shape[-1])
        result = self._scaled(part, flat, self.inverse_spreads(part, flat)[0])
        return result.reshape(*predictions.shape[:-1], -1)

    def _scaled(self, part: int, predictions: Floats, scales: Floats) -> Floats:
        """The correlations of (n, values) predictions, given their `inverse_spreads`."""
        counts, segments = self.counts(part)
        used = predictions[:, : len(counts)]
        if counts.shape[1] > 1:
            return np.asarray(used @ self.deviations(part) * scales[:, segments])
        # Once the predictions have a mean of 0 over the traces, the sums need not.
        centred = used - used @ counts / counts.sum()
        result: Floats = (centred * scales) @ self._sums.about_centre(part)[0]
        result *= self._inverse_spread
        return result

    def deviations(self, part: int) -> Floats:
        """(values that occurred, samples) class sums of the standardised traces."""
        recent = self._recent  # read once, as another thread may replace it
        if recent[0] != part:
            standardised = self._sums.deviations(part)
            standardised *= self._inverse_spread
            self._recent = recent = part, standardised
        return recent[1]

    def each_part(self, function: Callable[[int], Floats]) -> Floats:
        """On several threads, if the sums are large."""
        work = self.parts * self._sums.shape[1] * self.width
        return np.stack(list(in_threads(function, range(self.parts), self._sums.threads, work)))

    def counts(self, part: int) -> tuple[Floats, Array]:
        """(values, segments) trace counts, and the segment of each sample."""
        if (found := self._counts.get(part)) is None:
            found = self._sums.counts(part)
            if found[0].shape[1] == 1:  # those of ragged traces may be as large as the sums
                self._counts[part] = found
        return found

    def inverse_spreads(self, part: int, predictions: Floats) -> tuple[Floats, Array]:
        """1 / sqrt(sum of squares) of predictions in each segment, and each sample's segment."""
        counts, segments = self.counts(part)
        return _inverse_spreads(predictions, counts), segments

    def scales(self, part: int) -> Floats:
        """(predictions, guesses, segments) `inverse_spreads` of all predictions."""
        if self.counts(part)[0].shape[1] == 1:
            return self._scales_of_parts[..., part, None]
        if part not in self._scales:
            self._scales[part] = self.inverse_spreads(part, self.predictions)[0]
        return self._scales[part]

    @cached_property
    def _scales_of_parts(self) -> Floats:
        """If all traces have one length, one product serves all parts."""
        counts = np.hstack([self.counts(part)[0] for part in range(self.parts)])
        return _inverse_spreads(self.predictions, counts)

    def strengths(self, part: int) -> Floats:
        scales = self.scales(part)
        if self._spectra is None or scales.shape[2] > 1:
            return super().strengths(part)
        from fantomlab._analysis.sums.xor_kernel import extremes

        (sums, mean), counts = self._sums.about_centre(part), self.counts(part)[0][:, 0].copy()
        ends = extremes(sums, counts, mean, self._inverse_spread, self._spectra) * scales[..., 0]
        return np.asarray(np.minimum(self._on_declared_side(*ends), 1))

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


def _inverse_spreads(predictions: Floats, counts: Floats) -> Floats:
    """Of (..., values) predictions, weighted by each column of `counts`."""
    used = predictions[..., : len(counts)]
    raw = used**2 @ counts
    squares = raw - (used @ counts) ** 2 / counts.sum(axis=0)
    return np.asarray(1 / np.sqrt(np.where(squares > _ROUNDING * raw, squares, np.inf)))


def whitening(grams: Floats) -> Floats:
    """(guesses, k, k) maps that make predictions with these sums of products orthonormal."""
    strengths, directions = np.linalg.eigh(grams)
    strengths = np.where(strengths > 1e-9 * max(strengths.max(), 1e-9), strengths, np.inf)
    return np.asarray(directions.swapaxes(1, 2) / np.sqrt(strengths)[..., None])


def strongest(curves: Iterable[Floats]) -> Floats:
    """At each place, the value that lies farthest from zero; the first of those that tie."""

    def stronger(kept: Floats, new: Floats) -> Floats:
        # Few distinct samples give real ties, and rounding must not choose their sign.
        return np.where(np.abs(new) > np.abs(kept) * (1 + _ROUNDING), new, kept)

    return reduce(stronger, curves)
