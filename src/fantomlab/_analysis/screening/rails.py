"""Finds where samples are clipped, when nobody has said what the converter's limits are."""

import numpy as np
from scipy import special

from fantomlab._analysis.screening.subset import SortedSamples, typical
from fantomlab._core import Array, Floats

_CHANCE = 1e-7
_FEWEST_TRACES = 16
_FEWEST_TIES, _UNTIED_NEIGHBOURS = 4, 32
_CODES_OF_A_WIDE_SAMPLE = 8
_CODES_OF_NOISE = 1.5
_SQUEEZED = 0.1
_FEWEST_QUIET = 3
_COMBED_SAMPLES, _COMBED_TRACES, _MOST_PITCHES = 8, 512, 256


def find_rails(
    samples: SortedSamples,
    extremes: tuple[Floats, Floats],
    sound: tuple[Floats, Floats],
    *,
    any_level: bool,
) -> tuple[Array, list[float]]:
    """Which samples are clipped, and at what values.

    `extremes` are each sample's, over all traces. What lies outside `sound` is an outlier: a few
    traces of zeros are no rail. With `any_level`, a sample may have a rail of its own, within the
    range of the others, as it has once each sample is scaled.
    """
    low, high = extremes
    clipped, rails = np.zeros(len(low), bool), []
    span = np.minimum(high, sound[1]) - np.maximum(low, sound[0])
    for sign, reach, fence in ((-1, low, sound[0]), (1, high, sound[1])):
        end = samples.quantile(sign > 0)
        usable = (samples.counts >= _FEWEST_TRACES) & (sign * end <= sign * fence)
        if not usable.any():
            continue
        outermost = (sign * end[usable]).max()
        # Noise of less than a code also piles up, but spans few codes and sits at any level.
        wide = span > _CODES_OF_A_WIDE_SAMPLE * samples.step
        coarse = np.where(samples.quantile(0.1) == samples.quantile(0.9), 1, 2)
        cut_off = (span > (coarse + 0.5) * samples.step) & (reach == end)
        placed = np.where(sign * end == outermost, wide | cut_off, wide & any_level)
        piled = usable & placed & _piled(samples, end, sign)
        found = piled | (usable & _squeezed(samples, sign, outermost, reach))
        if found.any():
            rail = float((sign * end[found]).max())
            rails.append(sign * rail)
            clipped |= found | ((sign * reach == rail) & (rail == outermost))
    return clipped, rails


def _piled(samples: SortedSamples, end: Floats, sign: int) -> Array:
    """Noise thins out towards its extreme, whereas a rail holds all that lay beyond it."""
    values, last = samples.values, samples.counts - 1

    def inward(steps: Array) -> Floats:
        return samples.at(last - steps if sign > 0 else steps)

    pile = np.count_nonzero(values == end.astype(values.dtype)[:, None], axis=1)
    beside = np.count_nonzero(values == inward(pile).astype(values.dtype)[:, None], axis=1)
    beside[pile > last] = 0
    outnumbers = special.bdtr(beside, pile + beside, 0.5) < _CHANCE
    # Where no other two values are equal, a few ties are enough.
    near = np.stack([inward(pile + step) for step in range(_UNTIED_NEIGHBOURS)])
    untied = (np.diff(near, axis=0) != 0).all(axis=0) & (pile + _UNTIED_NEIGHBOURS <= last)
    return np.asarray(outnumbers | (untied & (pile >= _FEWEST_TIES)))


def _squeezed(samples: SortedSamples, sign: int, outermost: float, reach: Floats) -> Array:
    """Samples at the edge of the range that have lost the noise which the others have."""
    spread = samples.quantile(0.9) - samples.quantile(0.1)
    noise, middle = typical(spread, 0.25), samples.quantile(0.5)
    if noise <= _CODES_OF_NOISE * samples.step:
        return np.zeros(len(spread), bool)
    at_edge = outermost - sign * middle <= _SQUEEZED * noise
    padding = (samples.quantile(0) == 0) & (samples.quantile(1) == 0) & (reach == 0)
    squeezed = at_edge & (spread <= _SQUEEZED * noise) & ~padding
    if not squeezed.any():
        return np.asarray(squeezed)
    # An idle device also lies at the edge and is quiet. But then the others' spread is data, and
    # their own noise is as small: some are as quiet within the range, or they have sharp levels.
    varies = samples.quantile(0) < samples.quantile(1)
    within = (middle > typical(middle, 0) + noise) & (middle < typical(middle, 1) - noise)
    quiet = np.sort(spread[within & varies])
    floor = quiet[_FEWEST_QUIET - 1] if len(quiet) >= _FEWEST_QUIET else np.inf
    own = typical(spread[squeezed])
    if own > 0 and _has_levels(samples, np.flatnonzero(spread >= noise), noise, own):
        floor = min(floor, own)
    return np.asarray(squeezed & ~(varies & (2 * np.maximum(spread, samples.step) >= floor)))


def _has_levels(samples: SortedSamples, loud: Array, spread: float, sharpness: float) -> bool:
    """Whether some `loud` samples lie on evenly spaced levels, each as narrow as `sharpness`.

    Both widths are from the first decile to the last. The converter's codes do not count.
    """
    highest = min(1 / sharpness, 0.4 / samples.step, _MOST_PITCHES / 4 / spread)
    pitches = np.arange(2 / spread, highest, 1 / 4 / spread)
    blurred = np.exp(-3 * (pitches * sharpness) ** 2)  # what Gaussian noise leaves of a comb
    for sample in loud[:: -(-len(loud) // _COMBED_SAMPLES)]:
        values = samples.values[sample, : samples.counts[sample]].astype(np.float64)
        values = values[:: -(-len(values) // _COMBED_TRACES)]
        comb = np.abs(np.exp(2j * np.pi * np.outer(pitches, values)).mean(axis=1))
        if (comb > np.maximum(blurred / 2, np.sqrt(-np.log(_CHANCE) / len(values)))).any():
            return True
    return False
