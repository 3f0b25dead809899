from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import fantomlab
from fantomlab import InputError
from fantomlab._datasets.batch import Batch
from fantomlab.analysis import Align, Crop, Filter, Integrate, RejectOutliers

SHIFTS = np.array([0, 7, -12, 30, 3, -25, 0, 18, -4, 9])


def numbered(traces, lengths=None):
    """Each trace's plaintext is its index."""
    index = np.arange(len(traces), dtype=np.uint8)
    lengths = np.full(len(traces), traces.shape[1]) if lengths is None else lengths
    return Batch(traces=traces, lengths=lengths, plaintexts=np.tile(index[:, None], 16))


def shifted():
    rng = np.random.default_rng(0)
    wave = rng.normal(1000, 50, 400)
    traces = np.stack([wave[50 - shift : 350 - shift] for shift in SHIFTS])
    return (traces + rng.normal(0, 3, traces.shape)).astype(np.int16)


@pytest.mark.parametrize("method", ["correlation", "difference"])
@pytest.mark.parametrize("window", [None, (100, 160)])
def test_alignment_undoes_known_shifts(method, window):
    traces, step = shifted(), Align(window, method=method)
    assert step.shifts(traces)[0].tolist() == SHIFTS.tolist()
    aligned = fantomlab.preprocess(numbered(traces), [step])
    assert aligned.traces.std(axis=0).max() < 7
    assert (aligned.traces[3, :270] == traces[3, 30:]).all()
    assert aligned.steps[0]["window"] is not None


@pytest.mark.parametrize("step", [Align((100, 160), min_correlation=0.9), RejectOutliers()])
def test_plaintexts_stay_with_their_traces_when_some_are_rejected(step, caplog):
    traces = (
        shifted() if isinstance(step, Align) else np.random.default_rng(0).normal(size=(10, 300))
    )
    traces[[2, 5]] = np.random.default_rng(1).normal(1000, 50, (2, 300))
    traces[:, 200] += np.arange(10, dtype=np.int16) * isinstance(step, RejectOutliers)
    kept = fantomlab.preprocess(numbered(traces), [step])
    indices = [0, 1, 3, 4, 6, 7, 8, 9]
    assert kept.plaintexts[:, 0].tolist() == indices
    late = SHIFTS[indices] * isinstance(step, Align)
    assert (kept.traces[:, 200] == traces[indices, 200 + late]).all()
    assert "rejected 2 of 10" in caplog.text


def test_rejecting_every_trace_is_an_error():
    stranger = np.random.default_rng(5).normal(size=300)
    step = Align((100, 160), min_correlation=0.9, reference=stranger)
    with pytest.raises(InputError, match="no traces remain"):
        fantomlab.cpa(numbered(shifted()), cipher="aes128", steps=[step])


def test_ordinary_traces_are_no_outliers():
    traces = np.random.default_rng(0).normal(size=(250, 100))
    assert len(fantomlab.preprocess(numbered(traces), [RejectOutliers()])) == 250


def test_filters_are_scipys_and_never_read_the_padding():
    traces = np.random.default_rng(0).normal(size=(3, 200))
    traces[1, 150:] = np.nan
    found = fantomlab.preprocess(
        numbered(traces, np.array([200, 150, 200])), [Filter("lowpass", 0.1)]
    )
    sections = signal.butter(4, 0.2, output="sos")
    np.testing.assert_allclose(found.traces[0], signal.sosfiltfilt(sections, traces[0]))
    np.testing.assert_allclose(found.traces[1, :150], signal.sosfiltfilt(sections, traces[1, :150]))
    own = fantomlab.preprocess(numbered(traces[:1]), [Filter("sos", sections)])
    np.testing.assert_allclose(own.traces[0], found.traces[0])


def test_cycles_are_summed_without_overflow():
    traces = np.random.default_rng(0).integers(30000, 32000, (2, 23), np.int16)
    found = fantomlab.preprocess(numbered(traces, np.array([23, 12])), [Crop(1, 23), Integrate(4)])
    assert (found.traces == traces[:, 1:21].reshape(2, 5, 4).sum(axis=2)).all()
    assert found.lengths.tolist() == [5, 2]


def test_steps_ignore_the_batch_size_and_the_labels(monkeypatch):
    steps = [Filter("highpass", 0.01), Align(), RejectOutliers(), Integrate(2.5)]
    whole = fantomlab.preprocess(numbered(shifted()), steps)
    monkeypatch.setattr("fantomlab._datasets.source._MOST_ROWS", 3)
    relabelled = replace(numbered(shifted()), plaintexts=None, groups=np.arange(10) % 2)
    assert (fantomlab.preprocess(relabelled, steps).traces == whole.traces).all()


def test_cpa_aligns_emulated_jitter_and_records_it(emulate):
    batch = emulate("aes128/bytewise", 200, 1, jitter=60)
    assert not fantomlab.cpa(batch, window=(0, 900), search=1).verified
    result = fantomlab.cpa(batch, window=(0, 900), align=True, search=1)
    assert result.verified
    assert [step["step"] for step in result.to_json()["steps"]] == ["Align"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Crop(5, 5), "start < stop"),
        (lambda: Crop(0, 301), "runs past"),
        (lambda: Filter("lowpass", 0.7), "cutoff"),
        (lambda: Filter("bandpass", 0.1), "cutoff"),
        (lambda: Integrate(0), "samples_per_cycle"),
        (lambda: Integrate(400), "no whole cycle"),
        (lambda: Align((250, 350)), "runs past"),
        (lambda: Align(method="dtw"), "method"),
        (lambda: "align", "steps"),
    ],
)
def test_bad_steps_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        fantomlab.preprocess(numbered(shifted()), [make()])
