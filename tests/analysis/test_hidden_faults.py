"""Faults that a simpler check would miss, and sound traces that it would doubt."""

import numpy as np
import pytest
from scipy import signal

import fantomlab
from fantomlab import tvla
from fantomlab._datasets.batch import Batch
from fantomlab.analysis import SNR, Crop, Filter, Integrate
from support import public_data

PASS = "no-leak-found"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def imported(traces, groups=None, **fields):
    lengths = np.full(len(traces), traces.shape[1])
    groups = None if groups is None else np.asarray(groups, np.uint8)
    return Batch(traces=traces, lengths=lengths, groups=groups, source="imported", **fields)


def noise(rng, count=4000, samples=50):
    return rng.normal(size=(count, samples)), rng.integers(0, 2, count)


def assert_doubted(result, words):
    assert result.verdict == "inconclusive"
    assert words in " ".join(result.reasons)


def test_coarse_traces_that_repeat_more_than_by_chance(rng):
    traces = rng.binomial(8, 0.5, (2000, 10)).astype(np.uint8)
    assert_doubted(tvla(imported(traces.repeat(2, 0), np.arange(4000) % 2)), "duplicates")


@pytest.mark.parametrize("samples", [4, 6, 10])
def test_coarse_traces_that_repeat_by_chance(rng, samples):
    traces, groups = noise(rng, samples=samples)
    shared = np.rint(50 + 0.5 * traces + 2 * rng.normal(size=(4000, 1))).astype(np.int8)
    assert tvla(imported(shared, groups)).verdict == PASS


def test_copies_of_traces_that_are_mostly_quiet(rng):
    traces, groups = noise(rng, 400, 1000)
    traces *= np.where(np.arange(1000) // 200 == 2, 10, 0.2)
    traces = np.rint(traces + 40).astype(np.int8)
    assert_doubted(tvla(imported(np.tile(traces, (10, 1)), np.tile(groups, 10))), "duplicates")


@pytest.mark.parametrize("window", [(0, 8), (20, 21)])
def test_copies_are_found_in_any_window(rng, window):
    traces, groups = noise(rng, 400)
    data = imported(np.tile(np.rint(50 * traces).astype(np.int16), (10, 1)), np.tile(groups, 10))
    assert_doubted(tvla(data, window=window), "duplicates in 3,600")


def test_one_stale_trace_for_a_whole_group_is_no_leak(rng):
    traces, groups = noise(rng, 400)
    traces[groups == 0] = traces[0]
    data = imported(np.rint(10 * traces).astype(np.int16), groups)
    assert_doubted(tvla(data), "duplicates")
    assert tvla(data, noise_free=True).verdict == "leak"


@pytest.mark.parametrize("row", [77, 78, 3999])
@pytest.mark.parametrize(
    "options",
    [
        {"order": 2},
        {"pairs": True},
        {"tuples": [(7, 31)]},
        {"tuples": [(7, 31)], "window": (40, 50)},
    ],
)
def test_a_glitch_that_harms_only_a_higher_order(rng, options, row):
    traces, groups = noise(rng)
    assert tvla(imported(traces, groups), **options).verdict == PASS
    masks = rng.integers(0, 2, 4000)
    traces[:, 7] += 2 * masks
    traces[:, 31] += 2 * (masks ^ groups)
    traces[:, 20] *= 1 + groups / 4
    traces[row] += 40
    result = tvla(imported(traces, groups), **options)
    assert (result.verdict != PASS, result.suspect_traces) == (True, [row])


@pytest.mark.parametrize("limits", [None, (-512, 511)])
@pytest.mark.parametrize("step", [Integrate(2), Filter("lowpass", 0.2)])
def test_preprocessing_does_not_erase_clipping(rng, step, limits):
    traces, groups = noise(rng)
    traces[:, 20] += 28 + groups
    data = imported(np.minimum(np.rint(20 * traces), 511).astype(np.int16), groups, limits=limits)
    assert_doubted(tvla(fantomlab.preprocess(data, [step])), "clipping in 1 sample (20)")
    assert fantomlab.preprocess(data, [Crop(21, 50), step]).doubts == ()


@pytest.mark.parametrize("offsets", [200 * (np.arange(4000) % 3), np.linspace(0, 300, 4000)])
def test_an_offset_of_whole_traces_that_drowns_a_leak(rng, offsets):
    traces, groups = noise(rng)
    traces[:, 20] += 1.9 * groups
    traces += offsets[:, None]
    assert_doubted(tvla(imported(traces, groups)), "offset of whole traces")
    assert tvla(imported(traces - traces.mean(1, keepdims=True), groups)).verdict == "leak"


@pytest.mark.parametrize("window", [None, (10, 40)])
def test_every_trace_on_a_second_level_is_named(rng, window):
    traces, groups = noise(rng)
    halved = rng.random(4000) < 0.3
    result = tvla(imported((traces + 1000) / (1 + halved[:, None]), groups), window=window)
    assert_doubted(result, f"these {halved.sum():,}")
    assert result.suspect_traces == np.flatnonzero(halved).tolist()


@pytest.mark.parametrize("kind", ["spikes", "loud stretch", "weights on a clock", "idle start"])
def test_uneven_noise_is_no_fault(rng, kind):
    for _ in range(3):
        traces, groups = noise(rng, 1000, 500 if kind in ("spikes", "loud stretch") else 50)
        if kind == "spikes":
            traces = np.rint(0.15 * traces).astype(np.int8)
        elif kind == "loud stretch":
            traces[:, 250:270] *= 10
        elif kind == "weights on a clock":
            traces[:, 3::10] += 10 * rng.binomial(8, 0.5, (1000, 5))
        else:
            traces[:, 5:] += 10 * rng.binomial(32, 0.5, (1000, 45))
        result = tvla(imported(traces, groups))
        assert not any(w in " ".join(result.reasons) for w in ("aligned", "clipping", "duplicates"))


@pytest.mark.parametrize("window", [(2000, 2300), (1975, 2975)])
def test_the_jitter_of_a_scope_on_its_own_clock_is_let_through(window):
    traces = np.load(next(public_data("opentitan-kmac-fvsr").glob("*traces.npy")))[:50]
    assert tvla(imported(traces, np.arange(50) % 2), window=window).warnings == []


def delayed(rng, pattern, samples, count=2000):
    """With a leak of one deviation, and up to 40 samples late."""
    traces, groups = noise(rng, count, samples + 40)
    traces += pattern
    traces[:, 45] += groups
    places = rng.integers(0, 41, (count, 1)) + np.arange(samples)
    return imported(np.take_along_axis(traces, places, axis=1), groups)


@pytest.mark.parametrize(("size", "samples"), [(1, 50), (1.5, 50), (0.4, 500)])
def test_a_shifted_pattern_that_barely_shows_in_one_trace(rng, size, samples):
    assert_doubted(tvla(delayed(rng, size * rng.normal(size=samples + 40), samples)), "aligned")


@pytest.mark.parametrize(("width", "height", "samples"), [(3, 5, 500), (1, 6, 200), (10, 2, 2000)])
def test_a_lone_pulse_that_moves(rng, width, height, samples):
    pulse = np.zeros(samples + 40)
    pulse[150 : 150 + width] = height
    assert_doubted(tvla(delayed(rng, pulse, samples)), "aligned")


@pytest.mark.parametrize("kind", ["skewed", "shots", "interference", "data"])
def test_noise_with_a_shape_is_no_moving_pattern(rng, kind):
    traces, groups = noise(rng, 2000, 200)
    if kind == "skewed":
        traces = signal.lfilter([0.4], [1, -0.9], traces) ** 2
    elif kind == "shots":
        traces += signal.lfilter([4.0, 4.0, 4.0], 1, rng.random(traces.shape) < 0.01)
    elif kind == "interference":
        traces += 3 * rng.normal(size=200) + 2 * ((np.arange(200) / 13 + rng.random((2000, 1))) % 1)
    else:
        traces += (rng.random((2000, 1)) < 0.2) * rng.normal(size=200)
    assert "aligned" not in str(tvla(imported(traces, groups)))


@pytest.mark.parametrize(("share", "samples"), [(0.3, 2000), (0.45, 50)])
@pytest.mark.parametrize("steady", [True, False])
def test_a_burst_in_many_traces_is_named(rng, share, samples, steady):
    traces, groups = noise(rng, 2000, samples)
    traces[:, 21] += 1.9 * groups
    hit = np.flatnonzero(rng.random(2000) < share)
    traces[hit, 19:24] += 500 if steady else rng.uniform(30, 500, (len(hit), 1))
    result = tvla(imported(traces, groups))
    assert_doubted(result, "outliers")
    assert result.suspect_traces == hit.tolist()


def test_squares_are_no_burst(rng):
    traces, groups = noise(rng, 1200)
    assert tvla(imported(traces**2, groups)).verdict == PASS


def test_a_mask_that_shows_clearly_is_no_burst(rng):
    traces, groups = noise(rng)
    traces[:, 7] += 8 * rng.integers(0, 2, 4000)
    assert tvla(imported(traces, groups)).verdict == PASS


def test_idle_cycles_of_a_quiet_emulation_are_no_rail(rng):
    plaintexts = rng.integers(0, 256, (600, 16))
    batch = fantomlab.simulate("fantomas/table", plaintexts, bytes(16), seed=0, noise=0.25)
    assert tvla(imported(batch.traces, rng.integers(0, 2, 600))).verdict == PASS


@pytest.mark.parametrize("scale", [np.int8(1), 1 / 1024])
def test_codes_that_tie_by_chance_get_no_star(rng, scale):
    codes = np.rint(noise(rng, 60, 2000)[0]).astype(np.int8)
    plaintexts = rng.integers(0, 256, (60, 16), np.uint8)
    result = fantomlab.snr(imported(codes * scale, plaintexts=plaintexts), intermediate="plaintext")
    assert np.isinf(result.snr).any()
    assert not result.significant.any()
    bare = SNR()
    bare.update(codes, plaintexts)
    assert not bare.compute().significant.any()


def test_cpa_counts_repeated_traces_once(rng):
    traces, plaintexts = noise(rng, 100, 100)[0], rng.integers(0, 256, (100, 16), np.uint8)
    data = imported(np.tile(traces, (10, 1)), plaintexts=np.tile(plaintexts, (10, 1)))
    result = fantomlab.cpa(data, cipher="aes128")
    assert len(result.doubtful) >= 15
    assert "duplicates in 900 traces" in result.warnings[0]
