import json
import pickle

import numpy as np
import pytest
from scipy import stats

from fantomlab._analysis.detection.timing import compare_histograms
from fantomlab._core.errors import InputError
from fantomlab.analysis import TimingTest, timing_test


def coin_flips(count, seed=0):
    return np.random.default_rng(seed).integers(0, 2, count)


def host_timings(count, shift, seed=1):
    """A narrow body with the long tail that interrupts leave."""
    rng, classes = np.random.default_rng(seed), coin_flips(count)
    tail = (rng.random(count) < 0.02) * rng.exponential(20_000, count)
    return np.rint(rng.gamma(4, 5, count) + 1000 + shift * classes + tail), classes


def test_equal_timings_are_no_variation():
    result = timing_test(np.full(500, 1000), coin_flips(500), source="emulated")
    assert (result.verdict, result.constant, result.max_abs_t) == ("no-leak-found", True, 0)
    assert "no variation observed" in str(result)
    assert "emulated" in str(result)
    assert json.loads(json.dumps(result.to_json(), allow_nan=False))["cycles_constant"]


def test_noise_free_differences_leak():
    classes = coin_flips(9000)
    assert timing_test(1000 + 100 * classes, classes).verdict == "leak"
    classes = coin_flips(15_000)
    assert timing_test(1000 + classes * (4 * coin_flips(15_000, 1) - 2), classes).verdict == "leak"


def test_one_odd_count_is_a_leak_only_without_noise():
    timings, classes = np.full(20_000, 1000), np.arange(20_000) % 2
    timings[77] += 1
    assert timing_test(timings, classes, noise_free=True).verdict == "leak"
    assert timing_test(timings, classes).verdict == "inconclusive"


@pytest.mark.parametrize("count", [3, 1000])
def test_a_counter_that_is_never_reset_is_a_fault(count):
    result = timing_test(1000 * np.arange(1, count + 1), np.arange(count) >= count / 2)
    assert (result.verdict, result.counter_fault) == ("inconclusive", True)


def test_crops_find_a_shift_that_the_tail_hides():
    timings, classes = host_timings(40_000, shift=2)
    assert abs(stats.ttest_ind(timings[classes == 0], timings[classes == 1]).statistic) < 3
    result = timing_test(timings, classes)
    assert result.verdict == "leak"
    assert result.test.startswith("cropped")
    assert result.history[-1].tolist() == [40_000, result.max_abs_t]
    assert result.history[0, 1] < 5


@pytest.mark.parametrize(("count", "verdict"), [(40_000, "no-leak-found"), (9000, "inconclusive")])
def test_noise_alone_passes_once_there_is_enough(count, verdict):
    assert timing_test(*host_timings(count, shift=0)).verdict == verdict


def test_all_102_statistics_equal_scipy():
    timings, classes = host_timings(5000, shift=1)
    result = timing_test(timings, classes)
    both = [timings[classes == g] for g in (0, 1)]
    limits = [np.sort(timings)[int(5000 * (1 - 0.5 ** ((i + 1) / 10)))] for i in range(100)]
    samples = [[x[x < limit] for x in both] for limit in [np.inf, *limits]]
    samples.append([(x - x.mean()) ** 2 for x in both])
    expected = [stats.ttest_ind(*pair, equal_var=False).statistic for pair in samples]
    found = compare_histograms(result.values, result.histograms, 1e-5).t
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


def test_batches_and_merges_change_nothing():
    timings, classes = host_timings(3000, shift=3)
    streamed, merged = TimingTest(), TimingTest()
    for rows in np.array_split(np.arange(3000), 7):
        streamed.update(timings[rows], classes[rows])
        part = TimingTest()
        part.update(timings[rows], classes[rows])
        merged.merge(pickle.loads(pickle.dumps(part)))
    whole = timing_test(timings, classes)
    assert streamed.compute().to_json() == merged.compute().to_json() == whole.to_json()
    assert np.array_equal(streamed.compute().history, whole.history)


@pytest.mark.parametrize(
    ("timings", "classes", "message"),
    [
        ([5] * 100, [0] * 100, "class 0 has 100 timings and class 1 has 0"),
        ([], [], "class 0 has 0"),
        ([5, np.nan], [0, 1], "timing 1 is nan"),
        ([5, -3], [0, 1], "timing 1 is -3"),
        ([5, 5], [0], "2 timings but 1 classes"),
        ([5, 5], [0, 2], "classes must be 0 or 1"),
    ],
)
def test_bad_input_is_named(timings, classes, message):
    with pytest.raises(InputError, match=message):
        timing_test(timings, classes)


def test_a_winning_crop_gives_its_own_counts():
    rng = np.random.default_rng(0)
    classes = rng.integers(0, 2, 20_000)
    timings = rng.normal(1000, 5, 20_000) + 3 * classes + 1e4 * (rng.random(20_000) < 0.2)
    result = timing_test(timings, classes)
    assert (result.verdict, result.test.startswith("cropped")) == ("leak", True)
    first, second = result.to_json()["test_measurements"]
    kept = np.argsort(timings)[: first + second]
    assert np.bincount(classes[kept]).tolist() == [first, second]
    t = stats.ttest_ind(*(timings[kept][classes[kept] == c] for c in (0, 1)), equal_var=False)
    assert abs(t.statistic) == pytest.approx(result.max_abs_t)
    assert f"keeps {first + second:,} timings ({first:,} and {second:,})" in str(result)
