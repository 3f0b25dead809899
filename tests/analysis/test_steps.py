"""Spectra, filters, resampling, PCA and functions as steps, beside SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy import interpolate, signal

import fantomlab
from fantomlab import InputError, from_arrays, preprocess
from fantomlab._analysis import sample_numbers
from fantomlab._analysis.signal import components
from fantomlab.analysis import PCA, Crop, Filter, Integrate, Resample
from support import public_data

RATE = 1e8
NOISE = np.random.default_rng(0).normal(size=(6, 4000))


def tone(hz):
    return np.sin(2 * np.pi * hz * np.arange(4000) / RATE)


def after(step, traces=NOISE, **facts):
    return preprocess(from_arrays(traces, **facts), [step])


@pytest.mark.parametrize("segment", [256, 333])
def test_the_spectrum_is_welchs_in_the_sources_units(segment):
    codes = np.rint(100 * NOISE).astype(np.int16)
    spectrum = from_arrays(codes, sample_rate=RATE, scale=0.01, units="V").spectrum(segment=segment)
    frequencies, power = signal.welch(codes / 100, RATE, nperseg=segment)
    np.testing.assert_allclose(spectrum.frequencies, frequencies)
    np.testing.assert_allclose(spectrum.power, power.mean(axis=0))
    assert spectrum.lines == []


def test_the_spectrogram_is_scipys():
    result = from_arrays(NOISE, sample_rate=RATE).spectrogram(segment=128, traces=2)
    _, times, power = signal.spectrogram(NOISE[:2], RATE, "hann", 128, 64)
    np.testing.assert_allclose(result.times, times)
    np.testing.assert_allclose(result.power, power.mean(axis=0))
    assert result.plot().get_ylabel() == "frequency (MHz)"


def test_lines_are_named_strongest_first_and_padding_is_left_out():
    traces = NOISE + tone(21e6) + 3 * tone(7.37e6)
    traces[0, 3000:] = 1e6 * tone(40e6)[3000:]
    spectrum = from_arrays(traces, sample_rate=RATE, lengths=[3000] + [4000] * 5).spectrum()
    assert [line["frequency"] for line in spectrum.lines] == pytest.approx([7.37e6, 21e6], rel=1e-3)
    assert "MHz" in str(spectrum)
    assert spectrum.plot().get_xlabel() == "frequency (MHz)"


@pytest.mark.parametrize(
    ("kind", "hz"),
    [("lowpass", 1e7), ("highpass", 1e6), ("bandpass", (2e6, 9e6)), ("bandstop", (2e6, 9e6))],
)
def test_filters_in_hertz_are_scipys(kind, hz):
    right = signal.sosfiltfilt(signal.butter(4, hz, kind, fs=RATE, output="sos"), NOISE)
    np.testing.assert_allclose(
        after(Filter(kind, hz=hz), sample_rate=RATE).traces, right, atol=1e-9
    )


def test_a_notch_takes_out_its_tone_alone():
    traces = np.array([tone(5e6) + tone(12e6)])
    filtered = after(Filter("notch", hz=12e6), traces, sample_rate=RATE).traces
    np.testing.assert_allclose(
        filtered, signal.filtfilt(*signal.iirnotch(12e6, 30, RATE), traces), atol=1e-9
    )
    np.testing.assert_allclose(filtered[0, 800:-800], tone(5e6)[800:-800], atol=0.01)


def test_a_notch_that_cannot_settle_is_reported(caplog):
    after(Filter("notch", hz=5e6), sample_rate=RATE)
    assert not caplog.text
    after(Filter("notch", hz=50), sample_rate=RATE)
    assert "samples to settle" in caplog.text


def test_hertz_follow_the_rate_that_earlier_steps_leave():
    data = from_arrays(NOISE, sample_rate=RATE)
    result = preprocess(data, [Integrate(4), Filter("lowpass", hz=5e6)])
    assert result.info.sample_rate == RATE / 4
    np.testing.assert_allclose(
        result.traces, preprocess(data, [Integrate(4), Filter("lowpass", 0.2)]).traces
    )


def on_a_wandering_clock(count=40, cycles=300, period=9.3):
    """Traces with one pulse a cycle, and the heights of the pulses."""
    random = np.random.default_rng(1)
    heights, time = 4 + random.normal(0, 0.5, (count, cycles + 30)), np.arange(int(cycles * period))
    speeds = random.uniform(0.97, 1.03, (count, 1)) / period
    phase = time * speeds + 0.3 * np.sin(time / random.uniform(250, 400, (count, 1)))
    traces = np.take_along_axis(heights, phase.astype(int), 1) * np.sin(np.pi * phase) ** 4
    return traces + random.normal(0, 0.02, traces.shape), heights


@pytest.mark.parametrize("step", [Resample(8), Resample(8, hz=1.05e7), Resample(8, period=9)])
def test_resampling_puts_each_cycle_in_one_place(step):
    traces, heights = on_a_wandering_clock()
    result = after(step, traces, sample_rate=RATE)
    assert result.info.sample_rate == pytest.approx(8 * RATE / 9.3, rel=0.01)
    peaks = result.traces[:, : 8 * 280].reshape(len(traces), -1, 8).max(axis=2)[:, 10:]
    fits = [np.corrcoef(peaks.ravel(), heights[:, n : n + 270].ravel())[0, 1] for n in (10, 11)]
    assert max(fits) > 0.98


def test_resampling_a_steady_clock_is_spline_interpolation():
    time = np.arange(4000)
    trace = np.cos(2 * np.pi * time / 12.5) + 0.5 * np.cos(2 * np.pi * time / 150)
    result = after(Resample(5, period=12), trace[None]).traces[0]
    spline = interpolate.CubicSpline(time, trace)
    grid = 2.5 * np.arange(200, 1400)
    errors = [np.abs(spline(grid + at) - result[200:1400]).max() for at in np.arange(0, 13, 0.01)]
    assert min(errors) < 0.01


def test_resampling_recovers_the_key_of_measured_traces_on_a_scopes_own_clock():
    folder, random = public_data("stm32f3-tinyaes/premade"), np.random.default_rng(0)
    fine = signal.resample_poly(np.load(folder / "traces.npy")[:, :2400], 8, 1, axis=1)
    times = np.arange(6000) * 3 * random.uniform(0.99, 1.01, (len(fine), 1))
    traces = [np.interp(at, np.arange(len(row)), row) for at, row in zip(times, fine, strict=True)]
    data = from_arrays(traces, plaintexts=np.load(folder / "textins.npy"), cipher="aes128")
    key = list(b"H4ck3rm4n-l33t42")
    assert (fantomlab.cpa(data, window=(3300, 5400)).best == key).sum() < 4
    assert fantomlab.cpa(data, steps=[Resample(4)], window=(1200, 2100)).best.tolist() == key


@pytest.mark.parametrize("exact_samples", [2048, 10])
def test_pca_is_scikit_learns(exact_samples, monkeypatch):
    decomposition = pytest.importorskip("sklearn.decomposition")
    monkeypatch.setattr(components, "_EXACT_SAMPLES", exact_samples)
    random = np.random.default_rng(0)
    traces = random.normal(size=(700, 3)) * [5, 3, 2] @ random.normal(size=(3, 80))
    traces += random.normal(100, 1, traces.shape)
    result, peer = after(PCA(3), traces), decomposition.PCA(3, svd_solver="full").fit(traces)
    right = peer.transform(traces)
    np.testing.assert_allclose(
        result.traces * np.sign(result.traces[0] * right[0]), right, atol=0.02
    )
    explained = result.info.steps[0]["explained"]
    assert explained == pytest.approx(peer.explained_variance_ratio_.sum(), abs=1e-4)


def test_given_axes_are_used_and_checked():
    result = after(PCA(2, mean=np.ones(4000), axes=np.eye(2, 4000)))
    np.testing.assert_allclose(result.traces, NOISE[:, :2] - 1)
    with pytest.raises(InputError, match=r"axes must have shape \(2, samples\)"):
        PCA(2, mean=np.ones(5), axes=np.eye(5))


def test_a_function_sees_no_padding_and_cannot_change_the_source():
    def centred(traces):
        traces -= traces.mean(axis=1, keepdims=True)
        return traces[:, ::2]

    traces = NOISE.copy()
    result = after(centred, traces, lengths=[4000] * 5 + [1000])
    assert result.lengths.tolist() == [2000] * 5 + [500]
    np.testing.assert_allclose(
        result.traces[5, :500], signal.detrend(NOISE[5, :1000], type="c")[::2]
    )
    np.testing.assert_array_equal(traces, NOISE)


def test_a_function_that_mixes_traces_is_reported(caplog):
    after(np.abs)
    assert not caplog.text
    after(lambda traces: traces - traces.mean(axis=0))
    assert "depends on the others in its batch" in caplog.text


@pytest.mark.parametrize(
    ("step", "rate", "message"),
    [
        (Filter("lowpass", hz=1e6), None, "needs the sample rate"),
        (Resample(hz=1e6), None, "needs the sample rate"),
        (Filter("notch", hz=5e7), RATE, "Nyquist"),
        (Filter("bandpass", hz=(1e6, 6e7)), RATE, "Nyquist"),
        (Resample(hz=6e7), RATE, "Nyquist"),
        (Filter("bandpass", hz=1e6), RATE, "no bandpass filter has hz"),
        (Resample(), None, "no clock line"),
        (Resample(period=1000), None, "16 clock cycles"),
        (PCA(6), None, "more than 6 traces"),
        (lambda traces: traces.mean(axis=1), None, r"shape \(6, samples\).*of shape \(6,\)"),
        (np.transpose, None, r"shape \(6, samples\)"),
        (np.fft.rfft, None, "real numbers.*complex"),
        (lambda traces: None, None, "not None"),
        (lambda traces: np.where(traces > 3, np.nan, traces), None, "gave nan at sample"),
        (lambda traces: traces[:, :0], None, "no samples"),
        (lambda traces, more: traces, None, "must take a"),
        (PCA, None, r"write PCA\(...\)"),
        ("lowpass", None, "list of steps and functions"),
    ],
)
def test_misuse_names_its_cause(step, rate, message):
    with pytest.raises(InputError, match=message):
        after(step, sample_rate=rate)


def test_hertz_as_a_cutoff_point_to_hz():
    with pytest.raises(InputError, match=r"write Filter\('lowpass', hz="):
        Filter("lowpass", 5e6)


def test_sample_numbers_lead_back_to_the_recording():
    ramp = from_arrays(np.arange(4000.0)[None])
    result = preprocess(ramp, [Crop(100, 3000), Integrate(4, phase=1), Crop(10, 50)])
    assert result.traces[0, 7] == sum(range(4 * 7 + 141, 4 * 7 + 145))
    assert sample_numbers(result.info.steps).endswith("sum of 4 recorded samples from 4 * s + 141")
    assert sample_numbers(after(Filter("lowpass", 0.1)).info.steps) is None


@pytest.mark.parametrize("step", [PCA(2), Resample(), np.diff])
def test_sample_numbers_that_do_not_lead_back_say_so(step):
    steps = after(step, NOISE + 5 * tone(1e7)).info.steps
    assert "not those of the recorded traces" in sample_numbers(steps)
