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
_HARMFUL_GROWTH = 1.5
_TAIL_SQUARED = 12**2
"""Sound noise with long tails has a value 12 deviations out, which tells among few traces."""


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


def second_level(groups: list[dict[int, Array]]) -> tuple[Array, float] | None:
    """If a group's traces lie on two levels that are far apart: those on the rarer, and the gap.

    Dropouts and changes of gain can be too common for fences that are set by quartiles.
    """
    for kept in groups:
        length = min(map(len, kept.values()), default=0)
        if min(len(kept), length) < _FEWEST_FOR_LEVELS:
            continue
        table = np.array(
            [trace[:length][:: 1 + length // _LEVEL_SAMPLES] for trace in kept.values()]
        )
        levels = table.mean(axis=1, dtype=np.float64)
        order, margin = np.argsort(levels), len(levels) // 8
        cut = margin + 1 + int(np.diff(levels[order])[margin:-margin].argmax())
        lower, upper = order[:cut], order[cut:]
        gap = levels[upper[0]] - levels[lower[-1]]
        noise = [np.median(table[side].std(axis=0, dtype=np.float64)) for side in (lower, upper)]
        if gap > _LEVELS_APART * max(noise) > 0:
            return np.sort(np.array(list(kept))[min(lower, upper, key=len)]), float(gap)
    return None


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
) -> Floats:
    """(samples,) the factor by which outliers raise the variance of a mean; 0 where harmless."""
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
    return np.where(growth > _HARMFUL_GROWTH + _TAIL_SQUARED / traces, growth, 0)
