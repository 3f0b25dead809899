import json

import numpy as np
import pytest
from scipy import stats

from fantomlab._core.errors import InputError
from fantomlab.analysis import (
    ChiSquared,
    PairTTest,
    TTest,
    TupleTTest,
    decide,
    detectable_effect,
    traces_needed,
)


def run(test, traces, groups, lengths=None):
    test.update(traces, groups, lengths)
    return test.compute()


def noise(count, samples, seed=0):
    return np.random.default_rng(seed).normal(size=(count, samples)), np.arange(count) % 2


def test_the_threshold_counts_samples_orders_pairs_looks_and_other_tests():
    data = noise(400, 30)
    results = [run(TTest(3), *data), run(PairTTest((0, 30)), *data)]
    decision = decide(results, alpha=1e-3, looks=5, other_tests=2)
    assert decision.tests == 90 + 435
    assert decision.threshold == pytest.approx(stats.t.isf(1e-3 / (525 * 5 * 3) / 2, 199))
    assert decide(results, rule="classic").threshold == 4.5
    json.dumps(decision.to_json(), allow_nan=False)


def test_a_pass_states_what_it_would_have_found():
    result = run(TTest(), *noise(20_000, 50))
    decision = decide(result)
    assert decision.verdict == "no-leak-found"
    expected = 2 * (decision.threshold + 1.645) / 20_000**0.5
    assert decision.detectable_effect == pytest.approx(expected, rel=1e-3)
    assert decide(result, effect=0.1).verdict == "no-leak-found"
    short = decide(result, effect=0.04)
    assert short.verdict == "inconclusive"
    assert f"{traces_needed(0.04, tests=50):,}" in short.reasons[0]
    assert decide(result, doubts=["a control failed"]).reasons == ["a control failed"]


def test_a_handful_of_traces_never_passes():
    decision = decide(run(TTest(), *noise(12, 50)))
    assert decision.verdict == "inconclusive"
    assert "too few" in decision.reasons[-1]


@pytest.mark.parametrize(("first", "second"), [(3, 3997), (30, 3970), (50, 50)])
def test_a_pass_must_cover_an_effect_of_one_unless_another_is_declared(first, second):
    traces, groups = noise(first + second, 50)[0], np.arange(first + second) >= first
    result = run(TTest(), traces, groups)
    weak = decide(result)
    assert (weak.verdict, weak.detectable_effect > 1) == ("inconclusive", True)
    assert f"{first:,} and {second:,} traces" in weak.reasons[0]
    needed = traces_needed(1, tests=50)
    assert f"needs {needed} in equal groups" in weak.reasons[0]
    assert decide(result, effect=2 * weak.detectable_effect).verdict == "no-leak-found"
    assert decide(run(TTest(), *noise(needed, 50))).verdict == "no-leak-found"
    assert decide(run(TTest(), *noise(needed - 2, 50))).verdict == "inconclusive"


def test_few_traces_still_show_a_large_leak():
    traces, groups = noise(100, 50)
    traces[groups == 0, 7] += 5
    decision = decide(run(TTest(), traces, groups))
    assert (decision.verdict, decision.warnings) == ("leak", [])


def test_constant_samples_are_normal_without_noise_and_stuck_with_it():
    traces, groups = noise(1000, 5)
    traces[:, 2] = 0.1
    results = [run(test, traces, groups) for test in (TTest(4), PairTTest((0, 5)), ChiSquared())]
    clean = decide(results)
    assert (clean.verdict, clean.constant, clean.untested) == ("no-leak-found", [2], [])
    measured = decide(results, expect_noise=True)
    assert (measured.verdict, measured.untested) == ("inconclusive", [2])


def test_one_clipped_value_leaves_its_sample_untested_but_padding_does_not():
    traces, groups = noise(1000, 5)
    lengths = np.where(np.arange(1000) % 4 < 2, 4, 5)
    traces[lengths == 4, 4] = 9
    assert decide(run(TTest(limits=(-9, 9)), traces, groups, lengths)).verdict == "no-leak-found"
    traces[500, 3] = -9
    decision = decide(run(TTest(limits=(-9, 9), window=(1, 5)), traces, groups, lengths))
    assert (decision.verdict, decision.untested) == ("inconclusive", [3])


def test_a_constant_class_has_no_higher_moments():
    traces, groups = np.zeros((2000, 2), np.int16), np.arange(2000) % 2
    traces[1, 1] = 1
    result = run(TTest(4), traces, groups)
    assert result.undefined[:, 1].tolist() == [False, False, True, True]
    decision = decide(result)
    assert (decision.verdict, decision.untested) == ("no-leak-found", [1])


def test_a_small_class_that_is_constant_by_chance_is_no_leak():
    rng = np.random.default_rng(0)
    traces, groups = rng.random((10_000, 200)) < 0.05, np.arange(10_000) >= 40
    result = run(TTest(), traces, groups)
    assert decide(result, rule="classic").max_abs_t > 20
    assert decide(result).verdict == "inconclusive"


@pytest.mark.parametrize("count", [200, 5000])
def test_a_glitch_of_any_size_is_no_leak(count):
    traces, groups = noise(count, 500)
    traces[0] = np.geomspace(1, 10 * count**0.5, 500)
    decision = decide(run(TTest(4), traces, groups))
    assert decision.max_abs_t > 10
    assert decision.verdict == "inconclusive"
    assert "outliers" in decision.reasons[0]


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_shares_summed_in_one_sample_leak_at_their_number(order):
    rng = np.random.default_rng(order)
    groups = rng.integers(0, 2, 40_000)
    shares = rng.integers(0, 2, (40_000, order))
    shares[:, 0] ^= (shares.sum(axis=1) + groups) % 2
    traces = shares.sum(axis=1, keepdims=True) + rng.normal(0, 0.2, (40_000, 1))
    assert min(leak.order for leak in decide(run(TTest(4), traces, groups)).leaks) == order


def test_three_shares_in_three_samples_need_their_tuple():
    rng = np.random.default_rng(0)
    groups, traces = rng.integers(0, 2, 4000), rng.integers(0, 2, (4000, 4))
    traces[:, 2] = traces[:, 0] ^ traces[:, 1] ^ groups
    assert decide(run(PairTTest((0, 4)), traces, groups)).verdict == "no-leak-found"
    leaks = decide(run(TupleTTest([(0, 1, 2), (0, 1, 3), (3, 3, 3)]), traces, groups)).leaks
    assert [(leak.order, leak.samples) for leak in leaks] == [(3, (0, 1, 2))]


@pytest.mark.parametrize(
    ("sample", "shift", "verdict"),
    [(1, 1, "leak"), (1, -1, "no-leak-found"), (2, 1, "no-leak-found")],
)
def test_two_sets_must_agree_in_place_and_sign(sample, shift, verdict):
    (first, groups), (second, _) = noise(1000, 4), noise(1000, 4, seed=1)
    first[groups == 0, 1] += 1
    second[groups == 0, sample] += shift
    sets = [run(TTest(), traces, groups) for traces in (first, second)]
    assert decide(sets[0], rule="two-set", second_set=sets[1]).verdict == verdict


def test_the_planner_matches_the_formula_and_its_inverse():
    assert traces_needed(level=3) == pytest.approx(91_900, rel=1e-3)
    assert traces_needed(level=4) == pytest.approx(1_470_000, rel=1e-3)
    assert traces_needed(0.04, alpha=0.05) == pytest.approx(32_500, rel=1e-3)
    assert detectable_effect(10_000, rule="classic") == pytest.approx(0.123, abs=5e-4)
    needed = traces_needed(0.3, tests=5000, looks=4)
    effects = [detectable_effect(n, tests=5000, looks=4) for n in (needed, needed - 2)]
    assert effects[0] <= 0.3 < effects[1]


@pytest.mark.parametrize("count", [200, 2000])
def test_the_stated_effect_is_found_at_the_stated_power(count):
    traces, groups = noise(count, 4000)
    traces[groups == 0] += detectable_effect(count, tests=4000, power=0.8)
    assert len(decide(run(TTest(), traces, groups)).leaks) / 4000 == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: decide([]), "at least one result"),
        (lambda r: decide(TTest()), "not TTest"),
        (lambda r: decide(r, alpha=0), "alpha must be a number between 0 and 1"),
        (lambda r: decide(r, looks=0), "looks must be"),
        (lambda r: decide(r, rule="strict"), "rule must be one of"),
        (lambda r: decide(r, rule="two-set"), "needs it"),
        (lambda r: decide([r, run(TTest(), *noise(50, 3))]), "same traces"),
        (lambda r: traces_needed(), "either an effect or a level"),
        (lambda r: traces_needed(-1), "effect must be"),
        (lambda r: traces_needed(level=2), "3 or 4"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(run(TTest(), *noise(100, 3)))
