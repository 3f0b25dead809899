"""Finds a shifted pattern that is too faint to show in one trace, by learning it from many."""

import numpy as np

from fantomlab._core import Array, Floats

_FEWEST_TRACES = 96
_SAMPLES_USED = 1 << 17
_WIDTHS = (96, 512)
_STARTS, _ROUNDS = 3, 6
_DEVIATIONS, _LEAST_GAIN = 5, 0.2
_BLURRED = 0.5
"""Shifts leave the mean trace less than this share of the pattern's energy."""


def faint_shifts(table: Array) -> slice | None:
    """The samples in which these traces share a pattern, each trace at a place of its own."""
    if len(table) < _FEWEST_TRACES:
        return None
    from scipy import ndimage

    variance = table.var(axis=0, dtype=np.float64)
    for width in sorted({min(width, len(variance)) for width in _WIDTHS}):
        # A pattern that moves raises the variance where it lies.
        middle = int(ndimage.gaussian_filter1d(variance, width / 8).argmax())
        first = min(max(middle - width // 2, 0), len(variance) - width)
        part = table[: _SAMPLES_USED // width, first : first + width].astype(np.float64)
        if _has_moving_pattern(part):
            return slice(first, first + width)
    return None


def _has_moving_pattern(table: Floats) -> bool:
    """Learns a pattern from half of the traces, and tries it on the others.

    Some noise fits it too. But noise fits as well upside down, unless it is skewed, and then it
    fits as well once each trace is spliced to another where the pattern lies.
    """
    table = table - table.mean(axis=1, keepdims=True)
    mean = table.mean(axis=0)
    rest = table - mean
    energy = (rest**2).sum(axis=1)
    if mean @ mean >= _BLURRED * np.median(energy):
        return False
    usual = energy <= 4 * np.median(energy)
    rest = (rest[usual] / np.sqrt(np.median(energy))).astype(np.float32)
    pattern, tried = _learn(rest[::2]), rest[1::2]
    if mean @ mean >= _BLURRED * np.median(energy) * (pattern @ pattern):
        return False  # the traces are aligned, and what moves is interference
    spread = rest.var(axis=0)
    excess = np.cumsum(np.maximum(spread - np.quantile(spread, 0.25), 0) ** 2)
    seam = np.clip(np.searchsorted(excess, excess[-1] / 2), len(mean) // 4, 3 * len(mean) // 4)
    spliced = np.hstack([tried[:, :seam], np.roll(tried[:, seam:], 1, axis=0)])
    matches = _matches(_spectra(np.stack([tried, spliced]), len(pattern)), pattern)
    # A pattern that some traces have, always at one place, is data.
    matches[..., np.bincount(matches[0].argmax(axis=1)).argmax()] = 0
    own = matches[0].max(axis=1)
    gains = own + matches[0].min(axis=1), own - matches[1].max(axis=1)
    least = max(_DEVIATIONS / np.sqrt(len(own)), _LEAST_GAIN)
    return all(gain.mean() > least * gain.std() for gain in gains)


def _learn(table: Array) -> Array:
    """The mean of the traces, each where it fits that mean best. It is twice as long as they."""
    from scipy import fft

    length = fft.next_fast_len(2 * table.shape[1], real=True)
    spectra, padded = _spectra(table, length), np.pad(table, ((0, 0), (0, length - table.shape[1])))
    turned = np.lib.stride_tricks.sliding_window_view(np.hstack([padded, padded]), length, axis=1)

    def improved(pattern: Array) -> Array:
        lags = _matches(spectra, pattern).argmax(axis=1)
        return np.asarray(turned[np.arange(len(table)), lags].mean(axis=0))

    pattern = max((improved(improved(trace)) for trace in padded[:_STARTS]), key=lambda p: p @ p)
    for _ in range(_ROUNDS):
        pattern = improved(pattern)
    return pattern


def _spectra(table: Array, length: int) -> Array:
    from scipy import fft

    return np.asarray(fft.rfft(table, length))


def _matches(spectra: Array, pattern: Array) -> Array:
    """(traces, lags) the product of each trace with the pattern."""
    from scipy import fft

    return np.asarray(fft.irfft(spectra * fft.rfft(pattern).conj(), len(pattern)))
