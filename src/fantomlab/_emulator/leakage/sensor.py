"""Turns exact leakage sums into what a scope would record: noise, drift, jitter, an ADC."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fantomlab._core import Array, spans
from fantomlab._emulator.batch.kernel_noise import NO_ADC, Adc, digitise_traces, seed_streams
from fantomlab._emulator.batch.quantiles import UNIT, normal_quantiles
from fantomlab._emulator.batch.simd_samples import DIGITISED
from fantomlab._emulator.leakage.calibration import Calibration

DRIFT_PERIOD = 20_000
"""In traces."""

_HEADROOM = 5
_LARGEST_CODE = 32_000
_SAMPLES_AT_ONCE = 1 << 17


@dataclass(frozen=True, kw_only=True)
class Sensor:
    """Noise and drift are in the leakage model's units, jitter in samples."""

    noise: float
    adc_bits: int
    gain: float
    samples_per_cycle: int
    jitter: int
    drift: float
    largest_sum: float
    smallest_sum: float = 0
    """At gain 1 the ADC spans these two, with room for noise and drift."""

    @property
    def limits(self) -> tuple[int, int] | None:
        return (0, (1 << self.adc_bits) - 1) if self.noise else None

    @property
    def copies(self) -> bool:
        """Whether `measure` needs memory beside that of the sums, up to as much again."""
        return self.samples_per_cycle > 1 or bool(self.jitter or (self.drift and not self.noise))

    @property
    def _swing(self) -> float:
        return self.largest_sum - self.smallest_sum

    @property
    def _margin(self) -> float:
        return _HEADROOM * self.noise + self.drift + self._swing / (1 << self.adc_bits) * 2

    @property
    def _span(self) -> float:
        return (self._swing + 2 * self._margin) / self.gain

    @property
    def scale(self) -> float:
        return self._span / ((1 << self.adc_bits) - 1) if self.noise else 1.0

    @property
    def offset(self) -> float:
        """At any gain, a sum of 0 is within the ADC's range."""
        below = self.smallest_sum / self._swing * (self._span - 2 * self._margin)
        return below - self._margin if self.noise else 0.0

    def measure(self, sums: Array, cycles: Array, seed: int, first: int) -> tuple[Array, Array]:
        """The traces, which may overwrite `sums`, and their lengths."""
        lengths = cycles * self.samples_per_cycle + self.jitter
        traces = sums.repeat(self.samples_per_cycle, 1) if self.samples_per_cycle > 1 else sums
        if self.jitter:
            delayed = np.zeros((len(traces), traces.shape[1] + self.jitter), np.int16)
            delays = _streams(seed, first, len(sums)) % np.uint64(self.jitter + 1)
            for row, trace, delay in zip(delayed, traces, delays.tolist(), strict=True):
                row[delay : delay + len(trace)] = trace
            traces = delayed
        if self.limits:
            digitise_traces(self.adc(seed, first, len(sums)), traces, lengths)
        elif self.drift:
            inside = np.arange(traces.shape[1]) < lengths[:, None]
            baseline = np.rint(self._baseline(first, len(sums))).astype(np.int16)
            np.add(traces, baseline[:, None], out=traces, where=inside)
        return traces, lengths

    def adc(self, seed: int, first: int, count: int) -> Adc:
        """For so many traces from number `first` on. Unless it `copies`, `measure` does no more."""
        if not self.limits:
            return NO_ADC
        count += -count % DIGITISED
        bases = (self._baseline(first, count) - self.offset) / self.scale + 0.5
        factors = 1 / self.scale, self.noise / self.scale / UNIT, self.limits[1]
        return Adc.of(_streams(seed, first, count), bases, factors, normal_quantiles())

    def _baseline(self, first: int, count: int) -> Array:
        if not self.drift:
            return np.zeros(count)
        phases = 2 * math.pi / DRIFT_PERIOD * np.arange(first, first + count)
        return np.asarray(self.drift * np.sin(phases))


class ShapedSensor:
    """A sensor behind a probe that weighs, delays and smears the terms, as a calibration says.

    `sensor` is in that calibration's units. Its samples a cycle and its sums are not used.
    """

    def __init__(self, probe: Calibration, sensor: Sensor) -> None:
        taps = probe.sign * np.outer(probe.phases, probe.response)
        full = 32 * sum(probe.weights.values())
        high, low = full * taps.clip(0).sum(1).max(), full * taps.clip(None, 0).sum(1).min()
        # Samples reach the sensor as int16, in steps that leave whole sums exact. A term may be
        # used up to four times in a cycle.
        room = 4 * max(high, -low) + sensor.drift
        self._probe, self._step = probe, 2.0 ** math.ceil(math.log2(room / _LARGEST_CODE))
        self._sensor = replace(
            sensor,
            noise=sensor.noise / self._step,
            drift=sensor.drift / self._step,
            samples_per_cycle=1,
            largest_sum=float(high) / self._step,
            smallest_sum=float(low) / self._step,
        )
        self.limits, self.scale = self._sensor.limits, self._sensor.scale * self._step
        self.offset = self._sensor.offset * self._step + probe.level

    def measure(
        self, sums: Sequence[Array], cycles: Array, seed: int, first: int
    ) -> tuple[Array, Array]:
        """From the sums of each of the probe's `groups`."""
        probe, (calls, longest) = self._probe, sums[0].shape
        traces = np.empty((calls, probe.axis.samples(longest)), np.int16)
        for rows in spans(calls, max(_SAMPLES_AT_ONCE // traces.shape[1], 1)):
            samples = probe.render([part[rows] for part in sums])
            samples *= np.float32(1 / self._step)
            traces[rows] = np.rint(samples, out=samples)
        return self._sensor.measure(traces, probe.axis.samples(cycles), seed, first)


def _streams(seed: int, first: int, count: int) -> Array:
    streams = np.arange(first, first + count, dtype=np.uint64)
    seed_streams(np.uint64(seed), streams)
    return streams
