"""Noise, the ADC, oversampling, jitter and drift."""

import numpy as np
import pytest
from scipy import stats

import fantomlab
from fantomlab._emulator.leakage.sensor import DRIFT_PERIOD
from support.targets import blocks, write_target


def simulate(count=2000, target="fantomas/table", **options):
    return fantomlab.simulate(target, blocks(count), bytes(16), **{"seed": 5} | options)


@pytest.fixture(scope="module")
def exact():
    return simulate(noise=0)


def test_noise_is_gaussian_white_and_of_the_stated_size(exact):
    noisy = simulate(noise=7, adc_bits=15)
    noise = noisy.traces * noisy.scale + noisy.offset - exact.traces
    assert abs(noise.mean()) < 0.02
    assert noise.std() == pytest.approx(7, rel=0.003)
    assert stats.kstest(noise.ravel()[:50_000] / 7, "norm").pvalue > 0.001
    assert abs(stats.kurtosis(noise.ravel())) < 0.02
    limit = 5 * 49 / np.sqrt(noise.size)
    for lag in range(1, 6):
        assert abs((noise[:, lag:] * noise[:, :-lag]).mean()) < limit
        assert abs((noise[lag:] * noise[:-lag]).mean()) < limit


def test_no_noise_gives_the_exact_sums_unscaled(exact):
    assert (exact.scale, exact.offset, exact.limits) == (1, 0, None)
    np.testing.assert_array_equal(simulate(noise=0, adc_bits=4, seed=6).traces, exact.traces)


@pytest.mark.parametrize("bits", [6, 8, 10, 12])
def test_the_adc_clips_only_with_too_much_gain(bits):
    fitting, loud = simulate(adc_bits=bits), simulate(adc_bits=bits, gain=8)
    assert fitting.limits == (0, 2**bits - 1)
    assert 0 < fitting.traces.min() < fitting.traces.max() < 2**bits - 1
    assert loud.traces.max() == 2**bits - 1


def test_samples_per_cycle_hold_the_level(exact):
    fine = simulate(noise=0, samples_per_cycle=4)
    np.testing.assert_array_equal(fine.traces, exact.traces.repeat(4, axis=1))
    np.testing.assert_array_equal(fine.lengths, 4 * fine.cycles)


def test_jitter_delays_each_trace_and_keeps_its_length(exact):
    shaky = simulate(noise=0, jitter=9)
    delays = (shaky.traces != 0).argmax(axis=1)
    assert set(delays) == set(range(10))
    assert set(shaky.lengths) == {exact.lengths[0] + 9}
    for trace, delay, clean in zip(shaky.traces[:20], delays, exact.traces, strict=False):
        np.testing.assert_array_equal(trace[delay : delay + len(clean)], clean)


def test_drift_moves_the_level_slowly(tmp_path):
    batch = simulate(DRIFT_PERIOD, write_target(tmp_path, "out[0] = 1;"), noise=1, drift=20)
    level = batch.traces.mean(axis=1) * batch.scale
    assert level[DRIFT_PERIOD // 4] - level[3 * DRIFT_PERIOD // 4] == pytest.approx(40, abs=2)


def test_weights_can_be_changed_or_dropped(exact):
    value = simulate(noise=0, model="value").traces
    with_alu = simulate(noise=0, model="value", weights={"alu": 3}).traces
    without_alu = simulate(noise=0, weights={"alu": 0}).traces
    assert (with_alu - value).any()
    np.testing.assert_array_equal(2 * (with_alu - value), 3 * (exact.traces - without_alu))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": -1}, "noise must be"),
        ({"noise": float("nan")}, "noise must be"),
        ({"model": "hd"}, "value, pipeline"),
        ({"weights": {"operand_c": 1}}, "did you mean operand_"),
        ({"weights": {"alu": 0.5}}, "whole number"),
        ({"model": "value", "weights": {"result": 0, "load": 0, "store": 0}}, "nothing could"),
        ({"nosie": 1}, "did you mean noise"),
        ({"wait_states": 2}, "stm32f4"),
        ({"data_cache": True, "board": "stm32f4"}, "wait_states"),
        ({"seed": -1}, "seed must be"),
        ({"bench": "chipwhisperer"}, "emulator only"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(fantomlab.InputError, match=message):
        simulate(2, **options)
