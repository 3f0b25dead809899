"""Finds samples whose variance comes from a few wild traces, and so drowns a leak."""

from dataclasses import dataclass

import numpy as np

from fantomlab._analysis.screening.subset import SortedSamples, typical
from fantomlab._analysis.sums.moments import Moments
from fantomlab._core import Array, Floats

_FEWEST_TRACES = 8
_FENCE = 4
"""Interquartile ranges outside the quartiles, and more if these come from few traces."""
_FEWEST_FOR_LEVELS, _LEVEL_SAMPLES, _LEVELS_APART = 16, 256, 4
_FEWEST_FOR_BURSTS, _BURST, _TRACES_FOR_ONE_DEVIATION = 24, 6, 200
_THIRD, _NINE_TENTHS = 0.86, 3.29
"""The widths of the middle third and nine tenths of Gaussian noise, in standard deviations."""
_HARMFUL_GROWTH = 1.5
_TAIL_SQUARED = 12**2
"""Sound noise with long tails has a value 12 deviations out, which tells among few traces."""
_HIGHER_TAIL = 9**4 / 3
"""The same for higher orders, at 9 deviations: there even a sound tail does real harm."""


@dataclass(frozen=True)
class Fences:
    """Sound traces lie between `low` and `high` at each of `samples`."""

    samples: Array
    low: Floats
    high: Floats

    def at(self, samples: Array) -> "Fences":
        kept = np.isin(self.samples, samples)
        return Fences(self.samples[kept], self.low[kept], self.high[kept])

    def crossed_by(self, traces: Array, lengths: Array) -> Array:
        """(traces,) whether each one is an outlier."""
        reached = self.samples < traces.shape[1]
        values = traces[:, self.samples[reached]]
        outside = (values < self.low[reached]) | (values > self.high[reached])
        return np.asarray((outside & (self.samples[reached] < lengths[:, None])).any(axis=1))


class Level(Fences):
    """The mean of a sound trace over `samples` lies between the one `low` and the one `high`."""

    def crossed_by(self, traces: Array, lengths: Array) -> Array:
        samples = self.samples[self.samples < traces.shape[1]]
        present = samples < lengths[:, None]
        counts = present.sum(axis=1)
        sums = traces[:, samples].sum(axis=1, dtype=np.float64, where=present)
        return np.asarray((sums < self.low * counts) | (sums > self.high * counts))


def second_level(groups: list[dict[int, Array]]) -> tuple[Level, float] | None:
    """If a group's traces lie on two levels that are far apart: the commoner one, and the gap.

    Dropouts and changes of gain can be too common for fences that are set by quartiles.
    """
    for kept in groups:
        length = min(map(len, kept.values()), default=0)
        if min(len(kept), length) < _FEWEST_FOR_LEVELS:
            continue
        samples = np.arange(0, length, 1 + length // _LEVEL_SAMPLES)
        table = np.array([trace[samples] for trace in kept.values()])
        levels = table.mean(axis=1, dtype=np.float64)
        order, margin = np.argsort(levels), len(levels) // 8
        cut = margin + 1 + int(np.diff(levels[order])[margin:-margin].argmax())
        lower, upper = order[:cut], order[cut:]
        gap = levels[upper[0]] - levels[lower[-1]]
        noise = [np.median(table[side].std(axis=0, dtype=np.float64)) for side in (lower, upper)]
        if gap > _LEVELS_APART * max(noise) > 0:
            middle, far = levels[upper[:1]] - gap / 2, np.array([np.finfo(np.float32).max], float)
            bounds = (middle, far) if len(lower) <= len(upper) else (-far, middle)
            return Level(samples, *bounds), float(gap)
    return None


def common_burst(
    groups: list[SortedSamples], pooled: SortedSamples, traces: Array, start: int
) -> list[tuple[float, Fences]]:
    """The sample, if any, that a burst widens most, with the factor. It may hit half the traces.

    Such a sample spreads far wider than its densest third, and than that of nearly any other
    sample. That does harm while the `traces` are too few to find a leak of the size of the noise.
    """
    factors = []
    for samples in groups:
        if (judged := samples.counts >= _FEWEST_FOR_BURSTS).any():
            noise = _densest_third(samples)[1] / _THIRD
            spread = (samples.quantile(0.95) - samples.quantile(0.05)) / _NINE_TENTHS
            # Skewed noise, such as that of squares, is wider than its densest third everywhere.
            usual = max(typical(noise[judged], 0.9), typical(spread[judged]), pooled.step)
            noise = np.maximum(noise, usual)
            factors.append(np.where(judged & (noise > 0), spread / np.where(noise, noise, 1), 0))
    if not factors:
        return []
    factor = np.min(factors, axis=0)
    factor[factor <= np.maximum(_BURST, np.sqrt(traces / _TRACES_FOR_ONE_DEVIATION))] = 0
    if not factor[worst := factor.argmax(keepdims=True)]:
        return []
    low, width = (each[worst] for each in _densest_third(pooled))
    margin = 2 * _FENCE * np.maximum(width, pooled.step)
    return [(float(factor[worst[0]]), Fences(start + worst, low - margin, low + width + margin))]


def _densest_third(samples: SortedSamples) -> tuple[Floats, Floats]:
    """Where it begins and how wide it is; NaN where under a third of the traces have the sample."""
    values, size = samples.values, max(samples.values.shape[1] // 3, 1)
    widths = values[:, size:] - values[:, :-size]
    if samples.counts.min() < values.shape[1]:
        widths[np.isnan(widths)] = np.inf
    first = widths.argmin(axis=1)
    return samples.at(first), samples.at(first + size) - samples.at(first)


def offset_share(groups: list[dict[int, Array]]) -> float:
    """How much of a typical sample's variance within a group is common to the whole trace."""
    shares = [0.0]
    for kept in groups:
        traces = [trace for trace in kept.values() if len(trace) >= _FEWEST_FOR_LEVELS]
        if len(traces) < _FEWEST_FOR_LEVELS:
            continue
        length = min(map(len, traces))
        table = np.array(
            [trace[: length : 1 + length // _LEVEL_SAMPLES] for trace in traces], float
        )
        table = table[:, np.isfinite(table).all(axis=0)]  # only the window is known to be finite
        table = table[:, (table != table[0]).any(axis=0)]
        if table.shape[1] >= _FEWEST_FOR_LEVELS:
            rest = table - table.mean(axis=1, keepdims=True)
            shares.append(1 - float(np.median(rest.var(axis=0) / table.var(axis=0))))
    return max(shares)


def sound_range(groups: list[SortedSamples], step: float) -> tuple[Floats, Floats]:
    """The lowest and highest value of each sample that is usual in either group.

    Each group is judged by itself, or a small one that leaks strongly would count as outliers.
    """
    lows, highs = [], []
    for samples in groups:
        first, third = samples.quantile(0.25), samples.quantile(0.75)
        spread = third - first
        usual = typical(spread[spread > 0])
        spread = np.maximum(spread, np.maximum(step, np.where(spread > 0, usual / 2, usual)))
        margin = spread * _FENCE * (1 + 8 / np.sqrt(np.maximum(samples.counts, 1)))
        known = (samples.counts >= _FEWEST_TRACES) & (spread > 0)
        lows.append(np.where(known, first - margin, -np.inf))
        highs.append(np.where(known, third + margin, np.inf))
    return np.min(lows, axis=0), np.max(highs, axis=0)


def variance_growth(
    groups: list[SortedSamples],
    moments: list[Moments],
    extremes: tuple[Floats, Floats],
    sound: tuple[Floats, Floats],
    orders: Array,
) -> Floats:
    """(samples,) the factor by which outliers raise the variance of a mean; 0 where harmless.

    At each sample it is the mean of the values, or of their centred power `orders`.
    """
    low, high = sound
    wild = np.flatnonzero((extremes[0] < low) | (extremes[1] > high))
    growth, found, expected = np.zeros(len(low)), np.zeros(len(wild)), np.zeros(len(wild))
    for samples, sums in zip(groups, moments, strict=True):
        values, size = samples.values[wild].astype(np.float64), np.maximum(sums.counts[wild], 1)
        inside = (values >= low[wild, None]) & (values <= high[wild, None])
        expected += np.var(values, axis=1, where=inside) / size
        found += sums.central()[2, wild] / size
    growth[wild] = found / np.maximum(expected, 1e-9 * found + np.finfo(float).tiny)
    traces = np.maximum(sum(sums.counts for sums in moments), 1)
    growth[growth <= _HARMFUL_GROWTH + _TAIL_SQUARED / traces] = 0
    for order in np.unique(orders[wild][orders[wild] > 1]).tolist():
        own = wild[orders[wild] == order]
        higher = _higher_growth(groups, moments, extremes, sound, own, 2 * order)
        harmful = higher > _HARMFUL_GROWTH + _HIGHER_TAIL / traces[own]
        growth[own] = np.maximum(growth[own], np.where(harmful, higher, 0))
    return growth


def _higher_growth(
    groups: list[SortedSamples],
    moments: list[Moments],
    extremes: tuple[Floats, Floats],
    sound: tuple[Floats, Floats],
    wild: Array,
    power: int,
) -> Floats:
    """(wild,) the factor by which outliers raise the central moment of this power."""
    low, high = sound[0][wild, None], sound[1][wild, None]
    unit = high - low  # or a high power could overflow
    ends = np.stack([extremes[0][wild], extremes[1][wild]], axis=1)
    found, expected, alone = np.zeros(len(wild)), np.zeros(len(wild)), np.full(len(wild), np.inf)
    for samples, sums in zip(groups, moments, strict=True):
        values, size = samples.values[wild].astype(np.float64), np.maximum(sums.counts[wild], 1)
        inside = (values >= low) & (values <= high)
        centre = np.mean(values, axis=1, where=inside, keepdims=True)
        powers = np.minimum(np.abs(values - centre) / unit, 1e9) ** power
        expected += np.mean(powers, axis=1, where=inside) / size
        if power < len(sums.sums):
            found += sums.central()[power, wild] / unit[:, 0] ** power / size
        else:
            found += np.nanmean(powers, axis=1) / size
        farthest = np.minimum(np.abs(ends - centre) / unit, 1e9).max(axis=1)
        alone = np.minimum(alone, farthest**power / size**2)
    # A tuple's sums lack this power, and the kept traces may lack the glitch. The extremes have it.
    found = np.maximum(found, expected + alone)
    return np.asarray(found / np.maximum(expected, 1e-9 * found + np.finfo(float).tiny))
