"""Elastic alignment takes delays out, and leaves the data's leakage as it is."""

import numpy as np
import pytest

import fantomlab
from fantomlab import InputError, from_arrays, preprocess, tvla
from fantomlab._analysis.signal import warping
from fantomlab._analysis.signal.warping_kernel import pair_samples
from fantomlab.analysis import Align, Crop, Warp
from support import public_data

KEY = b"H4ck3rm4n-l33t42"
IDLE = {
    "last sample": lambda before, count, random: np.full(count, before[-1]),
    "last cycle": lambda before, count, random: np.resize(before[-4:], count),
    "zeros": lambda before, count, random: np.zeros(count),
    "mean": lambda before, count, random: np.full(count, before.mean()),
    "quiet": lambda before, count, random: random.normal(before.mean(), 0.002, count),
    "noise": lambda before, count, random: random.normal(before.mean(), before.std(), count),
}


def delayed(traces, idle="last cycle", unit=4, padded=False, seed=0):
    """With 0 to 3 idle units after every 100 samples."""
    random, rows = np.random.default_rng(seed), []
    for trace in traces:
        pieces = np.split(trace, range(100, len(trace), 100))
        waits = [IDLE[idle](piece, unit * random.integers(4), random) for piece in pieces]
        rows.append(np.concatenate([p for pair in zip(pieces, waits, strict=True) for p in pair]))
    width = max(map(len, rows)) if padded else traces.shape[1]
    return np.array([np.pad(row[:width], (0, max(width - len(row), 0))) for row in rows])


@pytest.fixture(scope="module")
def measured():
    folder = public_data("stm32f3-tinyaes/premade")
    return np.load(folder / "traces.npy"), np.load(folder / "textins.npy")


def right_bytes(traces, plaintexts, step):
    data = from_arrays(traces, plaintexts=plaintexts, cipher="aes128")
    return (fantomlab.cpa(data, steps=[step], window=(1300, 2200)).best == list(KEY)).sum()


@pytest.mark.parametrize(
    ("idle", "unit", "padded"),
    [
        ("last sample", 4, False),
        ("last cycle", 4, True),
        ("zeros", 1, True),
        ("mean", 4, False),
        ("quiet", 1, False),
        ("noise", 4, True),
    ],
)
def test_the_key_of_measured_traces_with_idle_cycles(measured, idle, unit, padded):
    traces = delayed(measured[0], idle, unit, padded, seed=list(IDLE).index(idle))
    assert right_bytes(traces, measured[1], Warp()) == 16


def test_static_alignment_finds_none_of_that_key(measured):
    assert right_bytes(delayed(measured[0]), measured[1], Align()) == 0


def test_aligned_measured_traces_stay_as_they_are(measured):
    np.testing.assert_array_equal(
        preprocess(from_arrays(measured[0]), [Warp()]).traces, measured[0]
    )


def pair_costs(model, trace, cap):
    (mean, weight, toll), (sample, rarity) = model[:, :, None], trace
    return np.minimum(weight * (sample - mean) ** 2, cap) + toll - rarity


def least_cost(costs, penalty):
    """By trying every pair as the one before every other. The ends are free to differ."""
    best = np.full(np.add(costs.shape, 1), np.inf)
    best[0, 0] = 0
    for i, j in np.ndindex(costs.shape):
        best[i + 1, j + 1] = costs[i, j] + min(best[i, j], best[: i + 1, : j + 1].min() + penalty)
    return best


@pytest.mark.parametrize("seed", range(20))
def test_the_kernel_finds_the_cheapest_path(seed):
    random, size, penalty = np.random.default_rng(seed), 24, 1.5
    mean = random.normal(size=size)
    sample = np.insert(np.delete(mean, random.integers(2, 18, 2)), random.integers(2, 18, 2), 0.3)
    sample = np.resize(sample, size) + random.normal(0, 0.3, size)
    model = np.array([mean, np.full(size, 3), np.full(size, -1)], np.float32)
    trace = np.array([sample, sample**2 / 2], np.float32)
    partners = pair_samples(model, trace, 2 * size, 8192, penalty, 6.0)
    own, costs = np.flatnonzero(partners >= 0), pair_costs(model, trace, 6.0)
    gaps = np.diff(own, prepend=-1) * np.diff(partners[own], prepend=-1) != 1
    cost = costs[own, partners[own]].sum() + penalty * gaps.sum()
    cost += penalty * ((own[-1], partners[own[-1]]) != (size - 1, size - 1))
    best = least_cost(costs, penalty)
    assert cost == pytest.approx(min(best[-1, -1], best.min() + penalty), abs=1e-3)


def operation(count, samples=400, seed=0):
    """Traces of one pattern under noise of 1, and groups by coin."""
    random = np.random.default_rng(seed)
    pattern = 6 * random.normal(size=samples)
    return pattern + random.normal(size=(count, samples)), random.integers(0, 2, count)


def test_blocks_follow_a_drift_beyond_max_shift(monkeypatch):
    monkeypatch.setattr(warping, "_BLOCK", 256)
    traces = operation(12, 3000)[0]
    late = delayed(traces, "zeros", padded=True)
    moved = preprocess(from_arrays(late), [Warp(max_shift=60, reference=traces[0])]).traces
    assert (moved == traces).mean() > 0.99


def test_codes_lengths_and_batches():
    codes = np.rint(10 * delayed(operation(300)[0], "zeros")).astype(np.int16)
    lengths = np.r_[400, 250, np.full(298, 400)]
    codes[1, 250:] = 30_000
    moved = preprocess(from_arrays(codes, lengths=lengths), [Warp()])
    assert moved.traces.dtype == np.int16
    assert moved.traces.max() < 1000
    assert 220 < moved.lengths[1] < 280
    step = Warp().fit(codes[:256], lengths[:256])
    np.testing.assert_array_equal(step.apply(codes[280:], lengths[280:]).traces, moved.traces[280:])


def test_noise_is_not_bent_into_a_pattern_or_a_leak(caplog):
    random = np.random.default_rng(0)
    data = from_arrays(random.normal(size=(1000, 200)), groups=random.integers(0, 2, 1000))
    assert (preprocess(data, [Warp()]).traces == data.traces[:]).mean() > 0.99
    assert "hardly any pattern" in caplog.text
    assert tvla(data, steps=[Warp()]).verdict == "no-leak-found"


def test_delays_make_no_leak_and_hide_none():
    traces, groups = operation(1000)
    clean = from_arrays(delayed(traces, "zeros"), groups=groups)
    assert tvla(clean, steps=[Warp(reference=traces[0])]).verdict == "no-leak-found"
    # The first trace's own delays stay in, and the checks on traces object to those samples.
    result = tvla(clean, steps=[Warp()])
    assert (result.verdict, "reference= without delays" in str(result)) == ("inconclusive", True)
    traces[:, 350] += 0.6 * groups
    data = from_arrays(delayed(traces, "noise"), groups=groups)
    assert tvla(data).verdict == "inconclusive"
    result, ideal = tvla(data, steps=[Warp()]), tvla(from_arrays(traces, groups=groups))
    assert result.verdict == "leak"
    assert data.traces[0, result.sample] == traces[0, 350]
    assert np.abs(result.t).max() == pytest.approx(np.abs(ideal.t).max(), rel=0.05)
    assert "in the reference trace" in result.sample_numbers


@pytest.mark.parametrize("width", [1, 30])
def test_a_leak_that_fits_the_template_badly_is_kept(width):
    traces, groups = operation(600)
    traces[:, 250 : 250 + width] += 40 * groups[:, None]
    data = from_arrays(delayed(traces, "noise"), groups=groups)
    assert tvla(data, steps=[Warp()]).verdict == "leak"


@pytest.mark.parametrize("others", [False, True])
def test_a_delay_that_depends_on_the_group_does_not_pass(others):
    traces, groups = operation(1000)
    groups[0] = 0
    late = np.insert(traces, [250] * 4, traces[:, 246:250], axis=1)[:, :400]
    step, traces = Warp(reference=traces[0]), np.where(groups[:, None], late, traces)
    traces = delayed(traces, "zeros") if others else traces
    result = tvla(from_arrays(traces, groups=groups), steps=[step])
    assert result.verdict == "leak" or "the steps remove a leak" in result.reasons[0]


def test_a_short_first_trace_is_reported(caplog):
    data = from_arrays(operation(20)[0], lengths=[200] + [400] * 19)
    assert preprocess(data, [Crop(0, 400), Warp()]).samples == 200
    assert "give a longer one as reference=" in caplog.text


@pytest.mark.parametrize(
    "options",
    [{"max_shift": 0}, {"penalty": -1}, {"reference": np.ones(9)}, {"reference": np.eye(9)}],
)
def test_bad_settings(options):
    with pytest.raises(InputError, match=next(iter(options))):
        preprocess(from_arrays(operation(5)[0]), [Warp(**options)])


def test_leaving_out_the_misplaced_traces_gives_a_pass():
    random = np.random.default_rng(1)
    program = np.kron(random.normal(10, 4, 250), [0.1, 1, 0.5, 0.2])
    groups, traces = random.integers(0, 2, 1000), []
    for _ in groups:
        parts = [np.r_[p, np.tile(p[-4:], random.integers(4))] for p in np.split(program, 10)]
        traces.append(np.concatenate(parts)[:1000] + random.normal(0, 0.3, 1000))
    data = from_arrays(traces, groups=groups)
    result = tvla(data, steps=[Warp()], window=(0, 900))
    assert (result.verdict, "result.suspect_traces" in str(result)) == ("inconclusive", True)
    rest = data[np.delete(np.arange(len(data)), result.suspect_traces)]
    assert tvla(rest, steps=[Warp()], window=(0, 900)).verdict == "no-leak-found"
