"""SNR and CPA say what pure noise would reach, and what in the traces misleads them."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import fantomlab
from fantomlab._assessment.leakage import labels
from fantomlab.analysis import SNR, Align
from fantomlab.datasets import import_traces
from support import public_data


def with_traces(batch, traces):
    return replace(batch, traces=traces, lengths=np.full(len(traces), traces.shape[1]))


def line_heights(result):
    ax = result.plot(Figure().add_subplot())
    flat = [line.get_ydata()[0] for line in ax.lines if len(line.get_ydata()) == 2]
    return [height for height in flat if height < ax.get_ylim()[1]]


def test_no_peak_of_noise_passes_the_threshold(planted):
    batch = with_traces(planted(100), np.random.default_rng(0).normal(size=(100, 5000)))
    result = fantomlab.snr(batch, cipher="aes128")
    assert (result.snr.max(axis=1) > 2 * result.noise_floor).all()
    between, within = result.classes - 1, 100 - result.classes
    expected = stats.f.isf(1e-5 / (16 * 5000), between, within) * between / within
    np.testing.assert_allclose(result.threshold, expected, rtol=1e-4)
    assert not any(peak["significant"] for peak in result.to_json()["variables"])
    assert ("no peak passes" in str(result), result.warnings) == (True, [])
    assert result.threshold.max() in line_heights(result)


def test_real_peaks_pass_it_in_any_number_of_passes(planted, monkeypatch):
    whole = fantomlab.snr(planted(300), cipher="aes128", weights=True)
    assert (whole.significant.all(), whole.warnings) == (True, [])
    monkeypatch.setattr(labels, "SAMPLES_PER_PASS", 10)
    assert str(fantomlab.snr(planted(300), cipher="aes128", weights=True)) == str(whole)


def test_a_sample_that_few_traces_reach_has_its_own_threshold():
    rng, statistic = np.random.default_rng(0), SNR()
    lengths = np.where(np.arange(2000) < 12, 20, 10)
    statistic.update(rng.normal(size=(2000, 20)), rng.integers(0, 8, 2000), lengths)
    result = statistic.compute()
    assert (result.snr.max() > 1, result.significant.any()) == (True, False)


def test_a_peak_from_one_trace_names_it(planted):
    batch = planted(300)
    batch.traces[123, 22] = 900
    result = fantomlab.snr(batch, cipher="aes128", window=(2, 40))
    assert 20 in result.snr.argmax(axis=1)
    assert "sample 22 may come from outliers alone: drop trace 123" in result.warnings[0]


def test_a_fixed_class_makes_no_outliers_of_the_others(planted):
    batch = planted(600, sigma=0)
    groups = np.random.default_rng(0).random(600) < 0.3
    batch.traces[~groups], batch.plaintexts[~groups] = batch.traces[0], batch.plaintexts[0]
    batch.traces[:] += np.random.default_rng(1).normal(0, 0.02, (600, 44))
    result = fantomlab.snr(replace(batch, groups=groups), cipher="aes128", weights=True)
    assert (result.significant.all(), result.warnings) == (True, [])


def test_the_aligned_jitter_set_names_its_odd_trace(tmp_path):
    data = import_traces(next(public_data("cw-project-jitter").glob("*.cwp")), tmp_path / "data")
    assert "misaligned" in fantomlab.snr(data, weights=True).warnings[0]
    aligned = fantomlab.preprocess(data, [Align()])
    odd = np.abs(aligned.traces[:, 65] - np.median(aligned.traces[:, 65])).argmax()
    warning = fantomlab.snr(aligned, weights=True).warnings[0]
    assert f"sample 65 may come from outliers alone: drop trace {odd}," in warning


@pytest.mark.parametrize("count", [3, 10, 20])
def test_cpa_with_too_few_traces_doubts_its_key(planted, count):
    result = fantomlab.cpa(replace(planted(count), ciphertexts=None), cipher="aes128")
    t = stats.t.isf(0.01 / (256 * 44) / 2, count - 2)
    assert result.noise_peak == pytest.approx(t / np.sqrt(t**2 + count - 2))
    assert len(result.to_json()["doubtful"]) >= 12
    assert "the key is doubtful" in str(result)
    assert result.noise_peak in line_heights(result)


def test_cpa_with_enough_does_not(planted):
    result = fantomlab.cpa(replace(planted(200), ciphertexts=None), cipher="aes128")
    assert (result.doubtful, result.warnings, "doubtful" in str(result)) == ([], [], False)


def test_a_failed_cpa_points_to_misalignment(emulate):
    for jitter in (0, 30):
        batch = emulate("fantomas/table", 20, 0, jitter=jitter)
        assert ("misaligned" in str(fantomlab.cpa(batch, search=1))) == bool(jitter)
