"""The noise and the sums in the lanes, against NumPy twins."""

import numba
import numpy as np
import pytest
from scipy.special import ndtri

from fantomlab._emulator import Sensor
from fantomlab._emulator.batch import quantiles, simd_samples
from fantomlab._emulator.batch.kernel_noise import Adc, digitise_traces
from fantomlab._emulator.batch.quantiles import normal_quantiles, quantile_polynomials
from fantomlab._emulator.batch.simd_samples import DIGITISED, digitise
from fantomlab._emulator.leakage.sensor import DRIFT_PERIOD
from fantomlab._emulator.splitmix import LOW_64, STEP, mix

QUANTILES = np.rint(4096 * ndtri((np.arange(1 << 16) + 0.5) / (1 << 16))).astype(np.float32)


def random_bits(stream, count):
    states = np.uint64(stream) + np.arange(1, count // 4 + 2, dtype=np.uint64) * np.uint64(STEP)
    return mix(states).view("<u2")[:count]


def test_every_quantile_is_that_of_the_table():
    bits, codes = random_bits(1, 1 << 20), np.zeros((1, 1 << 20), np.int16)
    assert len(np.unique(bits)) == len(QUANTILES)
    # No base leaves room for both tails in 15 bits.
    for base in (0, 20_000):
        adc = Adc.of(np.ones(1, np.uint64), np.array([base]), (0, 1, 32_767), normal_quantiles())
        digitise_traces(adc, codes, np.array([len(bits)]))
        np.testing.assert_array_equal(codes[0], (QUANTILES[bits] + base).clip(0, 32_767))


@pytest.mark.parametrize(
    ("noise", "adc_bits", "gain", "drift"),
    [(4.5, 10, 1, 0), (0.01, 15, 1, 30), (300, 15, 3, 0), (1e6, 4, 100, 1)],
)
def test_the_sensor_rounds_as_its_twin(noise, adc_bits, gain, drift):
    shape = {"samples_per_cycle": 1, "jitter": 0, "largest_sum": 900}
    sensor = Sensor(noise=noise, adc_bits=adc_bits, gain=gain, drift=drift, **shape)
    lengths, seed, first = np.array([0, 1, 3, 63, 64, 65, 1023, 1024, 1025, 3001]), LOW_64 - 2, 4321
    sums = np.random.default_rng(0).integers(-50, 1000, (len(lengths), 3001)).astype(np.int16)
    sums[:, 40:42] = -32_768, 32_767
    traces, _ = sensor.measure(sums.copy(), lengths, seed, first)
    for number, (trace, exact, length) in enumerate(zip(traces, sums, lengths, strict=True), first):
        stream = mix(mix(seed + STEP & LOW_64) + number * STEP & LOW_64)
        baseline = drift * np.sin(2 * np.pi / DRIFT_PERIOD * number)
        level = exact[:length] * np.float32(1 / sensor.scale)
        level += QUANTILES[random_bits(stream, length)] * np.float32(noise / sensor.scale / 4096)
        level += np.float32((baseline - sensor.offset) / sensor.scale + 0.5)
        np.testing.assert_array_equal(trace[:length], level.clip(*sensor.limits).astype(np.int16))
        np.testing.assert_array_equal(trace[length:], exact[length:])


def test_noise_is_the_same_if_no_polynomial_fits(monkeypatch):
    monkeypatch.setattr(quantiles, "_TRIES", 0)
    monkeypatch.setattr(simd_samples, "quantile_polynomials", quantile_polynomials.__wrapped__)
    assert simd_samples.quantile_polynomials() is None
    bits, codes = random_bits(1, DIGITISED).copy(), np.zeros(DIGITISED, np.int16)
    adc = Adc.of(np.ones(1, np.uint64), np.array([0]), (0, 1, 32_767), normal_quantiles())
    base = np.float32(16_000)
    numba.njit(lambda codes, bits, adc: digitise(codes, 0, bits, 0, base, adc))(codes, bits, adc)
    np.testing.assert_array_equal(codes, QUANTILES[bits] + base)
