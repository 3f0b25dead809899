"""Resampling to the target's clock, for a scope that samples on its own."""

import logging
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fantomlab._analysis.checks import widened
from fantomlab._analysis.signal.preprocessing import Step, Stepped, per_sample
from fantomlab._core import Array, Floats, InputError, check_real, check_whole
from fantomlab._datasets import spectrum_of

_TRIAL_TRACES, _TRIAL_LINES, _TRIAL_CYCLES = 8, 12, 2048
_SMOOTHINGS = (32.0, 128.0, 64.0, 16.0, 8.0, 4.0)
"""The first is taken where a single trace cannot tell them apart."""
_FEWEST_CYCLES = 16
_SHORTEST_PERIOD = 2.2
"""Any nearer to the Nyquist frequency, a clock cannot be told from its mirror image."""
_SEGMENT = 4096
_WEAKEST_FUNDAMENTAL = 0.03
"""Its power, as a share of its strongest harmonic's."""
_LEAST_STEADINESS = 0.9


@dataclass(frozen=True)
class Resample(Step):
    """Recover each trace's clock, and give `samples_per_cycle` samples at fixed phases of it.

    The clock is near `hz`, or has a `period` of about so many samples; by default it is the
    strongest steady line of the spectrum, or that line's fundamental. Each trace's clock may be off
    by the share `drift`. Its phase is averaged over `smoothing` cycles: by default, as many as make
    the first traces most alike. Samples between the recorded ones come from a cubic spline.
    `samples_per_cycle` defaults to the period, rounded up.
    """

    samples_per_cycle: int | None = None
    hz: float | None = field(default=None, kw_only=True)
    period: float | None = field(default=None, kw_only=True)
    drift: float = field(default=0.1, kw_only=True)
    smoothing: float | None = field(default=None, kw_only=True)
    cycles: int | None = field(default=None, kw_only=True)
    """The most that are kept of a trace; by default, as many as the first traces have."""
    _origin: float | None = field(default=None, kw_only=True, repr=False)
    """The clock's phase, in cycles, at which a cycle starts."""
    keeps_units = True

    def __post_init__(self) -> None:
        for name in ("samples_per_cycle", "cycles"):
            if getattr(self, name) is not None:
                check_whole(name, getattr(self, name), 1)
        if self.hz is not None:
            check_real("hz", self.hz, 0, np.inf, strict=True)
            if self.period is not None:
                raise InputError("give the clock either by hz or by its period in samples")
        if self.period is not None:
            check_real("the clock's period in samples", self.period, _SHORTEST_PERIOD, 1e9)
        check_real("drift", self.drift, 0, 0.3)
        if self.smoothing is not None:
            check_real("smoothing", self.smoothing, 2, 1e9)

    def at_rate(self, rate: float | None) -> Self:
        if self.hz is None:
            return self
        return replace(self, hz=None, period=1 / float(per_sample(self.hz, rate, "Resample")))

    def rate_after(self, rate: float | None) -> float | None:
        if rate is None or self.period is None or self.samples_per_cycle is None:
            return None
        return rate * self.samples_per_cycle / self.period

    def fit(self, traces: Array, lengths: Array) -> Self:
        period = self.at_rate(None).period
        period = period or _clock_period(_trial(traces, lengths, 8 * _SEGMENT), self.drift)
        if lengths.max() < _FEWEST_CYCLES * period:
            raise InputError(
                f"Resample takes {_FEWEST_CYCLES} clock cycles of {period:.4g} samples, and the "
                f"traces have {lengths.max()} samples; record longer ones, or correct the clock"
            )
        points = self.samples_per_cycle or int(np.ceil(period - 0.05))
        if points > 16 * period:
            raise InputError(
                f"samples_per_cycle is {points}, but a cycle has {period:.4g} recorded samples; "
                "ask for at most 16 times as many"
            )
        step = replace(self, samples_per_cycle=points, period=period)
        if self.smoothing is None:
            rows = _trial(traces, lengths, int(_TRIAL_CYCLES * period))
            trials = [replace(step, smoothing=smoothing) for smoothing in _SMOOTHINGS]
            step = max(trials, key=lambda trial: trial._agreement(rows))
        step, steadiness = step._measured(_trial(traces, lengths, traces.shape[1], len(traces)))
        if steadiness < _LEAST_STEADINESS:
            logging.getLogger(__name__).warning(
                "the clock near a period of %.4g samples is weak or unsteady, so Resample may "
                "miscount cycles; check it in the spectrum, and give its hz or period",
                period,
            )
        return step

    def _measured(self, rows: list[Array]) -> tuple[Self, float]:
        """With the mean period, the origin and the cycles of these traces, and their steadiness."""
        assert self.period is not None
        rows = [row for row in rows if len(row) >= 2 * self.period]
        starts, ends, steadiness = np.transpose(
            [(phase[0], phase[-1], steady) for phase, steady in map(self._phase, rows)]
        )
        # Half a cycle from where the traces begin, so that all of them count the same one first.
        origin = float(np.angle(np.exp(2j * np.pi * starts).sum()) / (2 * np.pi) + 0.5)
        most = int(np.ceil((ends - origin - np.ceil(starts - origin)).max()))
        period = float(sum(len(row) - 1 for row in rows) / (ends - starts).sum())
        period = max(period, _SHORTEST_PERIOD)
        step = replace(self, period=period, cycles=self.cycles or most, _origin=origin)
        return step, float(np.median(steadiness))

    def _phase(self, samples: Array) -> tuple[Floats, float]:
        assert self.period is not None
        assert self.smoothing is not None
        return _phase(samples, self.period, self.drift, self.smoothing)

    def _agreement(self, rows: list[Array]) -> float:
        """How alike these traces come out: less their mean square distance from each other."""
        lengths = np.array([len(row) for row in rows])
        table = np.array([widened(row, lengths.max()) for row in rows])
        out, reached, _ = self._measured(rows)[0].apply(table, lengths)
        present = np.arange(out.shape[1]) < np.minimum(reached[1:], reached[:-1])[:, None]
        return -float((np.diff(out, axis=0)[present] ** 2).sum() / max(present.sum(), 1))

    def apply(self, traces: Array, lengths: Array) -> Stepped:
        from scipy import ndimage

        if self._origin is None or not (self.period and self.cycles and self.samples_per_cycle):
            return self.fit(traces, lengths).apply(traces, lengths)
        grid = np.arange(self.cycles * self.samples_per_cycle) / self.samples_per_cycle
        out, reached = np.zeros((len(traces), len(grid))), np.zeros(len(traces), np.int64)
        for row in np.flatnonzero(lengths >= 2 * self.period):
            samples = traces[row, : lengths[row]].astype(np.float64)
            phase = self._phase(samples)[0] - self._origin
            phase -= np.ceil(phase[0])
            reached[row] = count = np.searchsorted(grid, phase[-1], side="right")
            times = np.interp(grid[:count], phase, np.arange(len(samples)))
            out[row, :count] = ndimage.map_coordinates(samples, times[None], mode="mirror")
        return Stepped(out, reached)


def _trial(traces: Array, lengths: Array, samples: int, count: int = _TRIAL_TRACES) -> list[Array]:
    """The start of some of the longest traces."""
    rows = np.argsort(-lengths.astype(np.int64), kind="stable")[:count]
    return [traces[row, : min(lengths[row], samples)] for row in rows if lengths[row]]


def _phase(samples: Array, period: float, drift: float, smoothing: float) -> tuple[Floats, float]:
    """The clock's phase at each sample, in cycles, and how steady its amplitude is, up to 1."""
    from scipy import fft

    count = len(samples)
    width = min(smoothing * period / 2, count / 4)
    size = fft.next_fast_len(count + int(6 * width), real=True)
    spectrum = fft.rfft(samples - samples.mean(dtype=np.float64), size)
    frequencies = fft.rfftfreq(size)
    near = np.flatnonzero(np.abs(frequencies * period - 1) <= drift + period / size)
    # The mean of the strong frequencies, since a clock that sweeps has no single peak.
    weights = np.abs(spectrum[near]) ** 4
    centre = frequencies[near] @ weights / weights.sum() if weights.any() else 1 / period
    band = np.exp(-2 * (np.pi * width * (frequencies - centre)) ** 2)
    clock = fft.ifft(spectrum * band, size)[:count]
    turns = np.angle(clock[1:] * clock[:-1].conj())
    phase = np.cumsum(np.append(np.angle(clock[0]), turns)) / (2 * np.pi)
    amplitude = np.abs(clock)
    steadiness = amplitude.mean() ** 2 / ((amplitude**2).mean() or 1)
    return np.maximum.accumulate(phase), float(steadiness)


def _clock_period(rows: list[Array], drift: float) -> float:
    """A loop, too, makes a line. But it starts and stops, whereas the clock is always there."""
    segment = max(min(int(np.median([len(row) for row in rows])) // 2, _SEGMENT), 8)
    lines = spectrum_of(rows, segment).all_lines()
    lines = [line for line in lines if _SHORTEST_PERIOD <= line["period"] <= segment / 8]
    if not lines:
        raise InputError(
            "Resample finds no clock line in the spectrum; give it, as in Resample(hz=7.37e6) or "
            "Resample(period=13.5), and record more than two samples a cycle"
        )
    steadiness = [
        np.median([_phase(row, line["period"], drift, 8.0)[1] for row in rows])
        for line in lines[:_TRIAL_LINES]
    ]
    enough = min(_LEAST_STEADINESS, max(steadiness) - 0.03)
    lines = [line for line, steady in zip(lines, steadiness, strict=False) if steady >= enough]
    return max(
        line["period"]
        for line in lines
        if line["power"] >= _WEAKEST_FUNDAMENTAL * lines[0]["power"]
        and min(abs(line["period"] / lines[0]["period"] / n - 1) for n in (1, 2, 3, 4)) < 0.03
    )
