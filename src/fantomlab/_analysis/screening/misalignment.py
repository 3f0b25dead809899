"""Finds traces that are shifted copies of one pattern, which smears a leak over many samples."""

from dataclasses import dataclass

import numpy as np

from fantomlab._analysis.screening.faint_shifts import faint_shifts
from fantomlab._core import Array, Floats, listing

COMPARED_TRACES = 48
_FEWEST_TRACES = 8
_SHORTEST, _LONGEST = 16, 4096
_PARTS, _SHORTEST_PART = 4, 64
_SHARE_SHIFTED = 0.1
_SHUFFLES, _DEVIATIONS = 16, 5
_FREEDOM_OF_A_SHAPE = 10
"""Curves of less freedom all look alike."""


@dataclass(frozen=True)
class _Shifts:
    rows: Array
    shifts: Array
    reference: int


def misalignment(traces: dict[int, Array], start: int = 0) -> str | None:
    """A warning, if these traces, by their numbers, are not aligned. They begin at `start`.

    The first few are compared with each other, and all are searched for a faint pattern.
    """
    if len(traces) < _FEWEST_TRACES:
        return None
    length = int(np.quantile([len(trace) for trace in traces.values()], 0.25, method="lower"))
    traces = {row: trace[:length] for row, trace in traces.items() if len(trace) >= length}
    rows = np.array(sorted(list(traces)[:COMPARED_TRACES]))
    for first, stop in _stretches(length):
        table = np.array([traces[row][first:stop] for row in rows], np.float64)
        if (found := _shifts(table, rows)) is not None:
            return (
                f"the traces are misaligned: in samples {start + first}:{start + stop}, "
                f"{len(found.rows)} of the {len(rows)} compared ({listing(found.rows, 4)}) match "
                f"trace {found.reference} only when shifted, by up to {abs(found.shifts).max()} "
                "samples; mend the trigger, or align them: tvla and the attacks take --align, "
                "and Python has preprocess(data, [Align()])"
            )
    if length >= _SHORTEST and (part := faint_shifts(np.array(list(traces.values())))):
        return (
            f"the traces are misaligned: in samples {start + part.start}:{start + part.stop} they "
            "share a faint pattern, each at a place of its own; mend the trigger, or give Align a "
            "reference with little noise"
        )
    return None


def _stretches(length: int) -> list[tuple[int, int]]:
    """The whole, and then some parts, since a delay may start within the trace."""
    whole = [(0, length)] if _SHORTEST <= length <= 2 * _LONGEST else []
    size = min(length // _PARTS, _LONGEST)
    starts = np.linspace(0, length - size, _PARTS).astype(int).tolist()
    return whole + ([(start, start + size) for start in starts] if size >= _SHORTEST_PART else [])


def _shifts(table: Floats, rows: Array) -> _Shifts | None:
    raw, table = table, _without_trend(table)
    energy, length = (table**2).sum(axis=1), table.shape[1]
    table, rows, energy = (array[energy > 0] for array in (table, rows, energy))
    if len(rows) < _FEWEST_TRACES:
        return None
    table /= np.sqrt(energy)[:, None]
    # The reference has a usual size, as no glitched trace has, and lies amid any slight jitter.
    usual = np.argsort(energy, kind="stable")[len(rows) // 4 : -(len(rows) // 4)]
    middle = usual[(table[usual] @ table.sum(axis=0)).argmax()]
    spectra = np.fft.rfft(table)
    correlations = np.fft.irfft(spectra * spectra[middle].conj(), length)
    others = np.arange(len(rows)) != middle
    lags, best = correlations.argmax(axis=1), correlations.max(axis=1)

    # Smooth noise, too, fits better after some shift. But it fits loosely, and varies in size.
    freedom, match = _freedom(spectra, length), np.median(best[others])
    low, high = np.quantile(np.log(energy), [0.25, 0.75])
    steady = high - low < 0.7 * np.sqrt(2 / freedom)
    luck = np.tanh((np.sqrt(2 * np.log(freedom)) + 1) / np.sqrt(freedom))
    if not (match > luck and freedom >= _FREEDOM_OF_A_SHAPE) and not (match > 0.6 and steady):
        return None

    # A pattern that repeats fits about as well a period later, and by chance a little better.
    places = (np.arange(length) + lags[:, None]) % length
    rest = (np.take_along_axis(table, places, axis=1) - table[middle])[others]
    chance = 4 * np.sqrt(2 / _freedom(np.fft.rfft(rest), length))
    gain = np.log((1 - correlations[:, 0] + 1e-9) / (1 - best + 1e-9))
    signed = (lags + length // 2) % length - length // 2
    # A scope that samples on its own clock is a sample off either way, which costs little.
    slight = (np.abs(signed) <= 2) & (correlations[:, 0] > best / 2)
    shifted = (gain > np.clip(chance, 0.1, 2.5)) & ~slight
    # A trace that is as like the mean of the others where it lies has no need of a shift.
    mean = table.sum(axis=0) - table
    shifted &= best * np.linalg.norm(mean, axis=1) > (table * mean).sum(axis=1)
    if shifted.sum() < max(_SHARE_SHIFTED * len(rows), 3) or not _beats_shuffling(raw):
        return None
    return _Shifts(rows[shifted], signed[shifted], int(rows[middle]))


def _beats_shuffling(table: Floats) -> bool:
    """Whether the traces match each other better than they do once each sample is shuffled.

    Spikes and loud stretches fit after some shift by luck. Shuffling keeps them, and it changes
    nothing in aligned traces with independent noise, whereas it destroys a shifted pattern.
    """
    random = np.random.default_rng(0)
    chance = [_likeness(random.permuted(table, axis=0)) for _ in range(_SHUFFLES)]
    return bool(_likeness(table) > np.mean(chance) + _DEVIATIONS * np.std(chance, ddof=1))


def _likeness(table: Floats) -> float:
    """The mean correlation of each trace with the next few, each at its best shift."""
    table = _without_trend(table)
    norms = np.linalg.norm(table, axis=1, keepdims=True)
    spectra = np.fft.rfft(table / np.where(norms > 0, norms, 1))
    products = [spectra * np.roll(spectra, step, axis=0).conj() for step in (1, 2, 3)]
    return float(np.fft.irfft(products, table.shape[1]).max(axis=2).mean())


def _without_trend(table: Floats) -> Floats:
    """Less each trace's nearest parabola: slow noise would otherwise choose the shift."""
    basis = np.linalg.qr(np.vander(np.linspace(-1, 1, table.shape[1]), 3))[0]
    table = table - table[:, :1]  # so that a flat trace gives exact zeros
    return np.asarray(table - table @ basis @ basis.T)


def _freedom(spectra: Array, length: int) -> float:
    """How many independent samples a trace with this mean spectrum is worth."""
    power = (np.abs(spectra) ** 2).mean(axis=0)
    return min(2 * power.sum() ** 2 / (power**2).sum(), length) if power.any() else length
