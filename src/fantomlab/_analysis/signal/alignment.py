"""Static alignment: each trace is shifted as a whole, to match a stretch of a reference trace."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fantomlab._analysis.checks import Window, check_array, check_window
from fantomlab._analysis.signal.preprocessing import Step, Stepped
from fantomlab._core import Array, Floats, InputError, check_choice, check_real, check_whole, spans

_TRIAL_TRACES = 24
_LONGEST_WINDOW = 4096
_MOST_TRIALS = 24
_NEARLY_AS_GOOD = 0.99
_SAMPLES_PER_PASS = 1 << 21


@dataclass(frozen=True)
class Align(Step):
    """Shift each trace by up to `max_shift`, to where it best matches `window` of the first trace.

    `method` is "correlation" or "difference" (the least sum of absolute differences). Without a
    window, stretches all along the trace are tried, and the earliest that lines up whole traces
    about as well as any is taken. `max_shift` defaults to a quarter of the trace. A trace whose
    match correlates less than `min_correlation` is dropped. Samples that a shift brings in from
    beyond a trace's ends are the reference's.
    """

    window: Window | None = None
    max_shift: int | None = field(default=None, kw_only=True)
    method: str = field(default="correlation", kw_only=True)
    min_correlation: float | None = field(default=None, kw_only=True)
    reference: Array | None = field(default=None, kw_only=True, repr=False, compare=False)
    """The trace to match, if not the first."""
    keeps_codes = True

    def __post_init__(self) -> None:
        check_window(self.window)
        check_choice("method", self.method, ("correlation", "difference"))
        if self.reference is not None:
            check_array(self.reference, "reference")
        if self.max_shift is not None:
            check_whole("max_shift", self.max_shift, 0)
        if self.min_correlation is not None:
            check_real("min_correlation", self.min_correlation, -1, 1)

    def fit(self, traces: Array, lengths: Array) -> Self:
        reference = np.array(traces[0, : lengths[0]] if self.reference is None else self.reference)
        if reference.ndim != 1 or not reference.size or not np.ptp(reference.astype(float)) > 0:
            raise InputError("the reference for alignment must be one trace that is not flat")
        reach = len(reference) // 4 if self.max_shift is None else self.max_shift
        fitted = replace(self, reference=reference, max_shift=reach)
        if self.window is None:
            return fitted._with_best_window(traces[:_TRIAL_TRACES], lengths[:_TRIAL_TRACES])
        start, stop = self.window
        if stop > len(reference) or np.ptp(reference[start:stop].astype(float)) == 0:
            raise InputError(
                f"the alignment window {start}:{stop} is flat or runs past the reference trace, "
                f"which has {len(reference)} samples; choose another"
            )
        return fitted

    def shifts(self, traces: Array, lengths: Array | None = None) -> tuple[Array, Floats]:
        """By how many samples each trace is late, and the correlation of its match."""
        lengths = np.full(len(traces), traces.shape[1]) if lengths is None else lengths
        if self.reference is None or self.window is None or self.max_shift is None:
            return self.fit(traces, lengths).shifts(traces, lengths)
        start, stop = self.window
        first = max(start - self.max_shift, 0)
        pattern = self.reference[start:stop].astype(np.float64)
        region = traces[:, first : stop + self.max_shift]
        if region.shape[1] < len(pattern):
            raise InputError(
                f"traces of {traces.shape[1]} samples end before window {start}:{stop}"
            )
        places = np.arange(region.shape[1] - len(pattern) + 1)
        shifts, quality = np.zeros(len(traces), np.int64), np.zeros(len(traces))
        for rows in spans(len(traces), max(_SAMPLES_PER_PASS // region.shape[1], 1)):
            present = first + np.arange(region.shape[1]) < lengths[rows, None]
            block = np.where(present, region[rows] - pattern.mean(), 0)
            correlations = sliding_correlation(block, pattern - pattern.mean())
            merit = correlations
            if self.method == "difference":
                from fantomlab._analysis.signal.alignment_kernel import sliding_difference

                centred = (pattern - pattern.mean()).astype(np.float32)
                merit = -sliding_difference(block.astype(np.float32), centred).astype(float)
            inside = present[:, len(pattern) - 1 :]
            # Of equal matches, as in a loop without noise, the nearest wins.
            nearest = np.argsort(np.abs(first + places - start), kind="stable")
            best = nearest[np.where(inside, merit.round(9), -np.inf)[:, nearest].argmax(axis=1)]
            shifts[rows] = first + best - start
            quality[rows] = correlations[np.arange(len(block)), best]
        return shifts, quality

    def apply(self, traces: Array, lengths: Array) -> Stepped:
        if self.reference is None or self.window is None or self.max_shift is None:
            return self.fit(traces, lengths).apply(traces, lengths)
        shifts, quality = self.shifts(traces, lengths)
        kept = np.arange(len(traces))
        if self.min_correlation is not None:
            kept = kept[quality >= self.min_correlation]
        width, lengths = traces.shape[1], lengths.astype(np.int64)
        moved = np.zeros((len(kept), width), traces.dtype)
        moved[:, : len(self.reference)] = self.reference[:width]
        for row, index in zip(moved, kept, strict=True):
            shift = shifts[index]
            source = traces[index, max(shift, 0) : min(lengths[index], width + shift)]
            row[max(-shift, 0) :][: len(source)] = source
        # A trace that fills the record was cut by the scope; a shorter one really ends.
        whole = (lengths == width) & (len(self.reference) >= width)
        return Stepped(
            moved, np.where(whole, width, np.clip(lengths - shifts, 0, width))[kept], kept
        )

    def _with_best_window(self, traces: Array, lengths: Array) -> Self:
        assert self.reference is not None
        total = len(self.reference)
        size = min(max(total // 6, 16), _LONGEST_WINDOW, total)
        starts = np.linspace(0, total - size, min(2 * total // size, _MOST_TRIALS)).astype(int)
        windows = [(start, start + size) for start in np.unique(starts).tolist()]
        trials = [replace(self, window=w) for w in windows if self.reference[slice(*w)].std() > 0]
        trials = trials or [replace(self, window=(0, total))]
        merits = np.array([trial._agreement(traces, lengths) for trial in trials])
        enough = merits.max() - (1 - _NEARLY_AS_GOOD) * (merits.max() - merits.min())
        return trials[int(np.argmax(merits >= enough))]

    def _agreement(self, traces: Array, lengths: Array) -> float:
        """The mean correlation of the shifted traces with the reference, where they overlap."""
        assert self.reference is not None
        shifts = replace(self, method="correlation").shifts(traces, lengths)[0]
        total = 0.0
        for trace, length, shift in zip(traces, lengths, shifts, strict=True):
            ours, theirs = trace[max(shift, 0) : length], self.reference[max(-shift, 0) :]
            if common := min(len(ours), len(theirs)):
                a, b = (x[:common] - x[:common].mean(dtype=np.float64) for x in (ours, theirs))
                total += a @ b / (np.sqrt((a @ a) * (b @ b)) or 1)
        return total / len(traces)


def sliding_correlation(block: Floats, pattern: Floats) -> Floats:
    """(traces, places) Pearson correlation of a centred pattern; 0 with a flat stretch."""
    from scipy import signal

    size = len(pattern)
    block = block - block.mean(axis=1, keepdims=True)
    products = signal.fftconvolve(block, pattern[None, ::-1], mode="valid", axes=1)
    running = np.pad(np.cumsum([block, block**2], axis=2), ((0, 0), (0, 0), (1, 0)))
    sums, squares = running[..., size:] - running[..., :-size]
    spread = squares - sums**2 / size
    spread = np.where(spread > 1e-12 * running[1, :, -1:], spread, np.inf)
    return np.asarray(np.clip(products / np.sqrt(spread * (pattern @ pattern)), -1, 1))
