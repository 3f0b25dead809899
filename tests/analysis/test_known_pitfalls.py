"""Small inputs on which other tools have failed."""

import _thread
import signal
import threading
import time

import numpy as np
import pytest
from scipy import stats

from fantomlab._analysis.detection.welch import chi_squared_log_p, minus_log10_p
from fantomlab._core.errors import InputError
from fantomlab.analysis import (
    CPA,
    SNR,
    ChiSquared,
    PairTTest,
    TTest,
    decide,
    hamming_weight,
    sbox_output,
)
from fantomlab.ciphers import get_cipher

SBOX = sbox_output(get_cipher("aes128").sbox)


def run(test, traces, groups, lengths=None):
    test.update(traces, groups, lengths)
    return test.compute()


def noise(per_group, samples, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(2 * per_group, samples)), rng.permutation(2 * per_group) % 2


@pytest.mark.parametrize(("offset", "dtype"), [(2048, np.int16), (10_000, np.float32)])
def test_a_small_leak_under_a_large_offset(offset, dtype):
    traces, groups = noise(10_000, 20, seed=1)
    traces = offset + 2 * traces
    traces[groups == 0, 7] += 0.2
    traces = (np.rint(traces) if dtype is np.int16 else traces).astype(dtype)
    result = run(TTest(), traces, groups)
    both = [traces[groups == g].astype(np.float64) - offset for g in (0, 1)]
    expected = stats.ttest_ind(*both, equal_var=False).statistic
    np.testing.assert_allclose(result.t[0], expected, rtol=1e-9, atol=1e-9)
    assert [leak.samples for leak in decide(result).leaks] == [(7,)]


@pytest.mark.parametrize(
    ("extra", "message"),
    [([1], "100 traces and group 1 has 1;"), ([], "100 traces and group 1 has 0;"), ([2], "is 2")],
)
def test_tiny_groups_and_strange_labels_are_refused(extra, message):
    groups = [0] * 100 + extra
    with pytest.raises(InputError, match=message):
        run(TTest(), noise(60, 3)[0][: len(groups)], groups)


@pytest.mark.parametrize(("code", "limits"), [(1023, (0, 1023)), (32767, None)])
def test_a_stuck_column_is_untested_and_hides_no_leak(code, limits):
    traces, groups = noise(500, 3)
    traces = (500 + 10 * traces).astype(np.int16)
    traces[:, 1] = code
    quiet = decide(run(TTest(limits=limits), traces, groups))
    assert (quiet.verdict, quiet.untested) == ("inconclusive", [1])
    traces[groups == 0, 2] += 10
    leaky = decide(run(TTest(limits=limits), traces, groups))
    assert (leaky.verdict, leaky.sample, leaky.untested) == ("leak", 2, [1])


def test_constant_groups_that_differ_are_a_certain_leak():
    traces, groups = noise(100, 3)
    traces[:, 1] = 0.1 + 0.2 * groups
    result = run(TTest(4), traces, groups)
    assert result.t[:, 1].tolist() == [-np.inf, 0, 0, 0]
    decision = decide(result)
    assert (decision.verdict, decision.certain) == ("leak", [1])
    assert 0 < decision.max_abs_t < decision.threshold


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_non_finite_sample_is_refused(value):
    traces, groups = noise(50, 9)
    traces[17, 4] = value
    with pytest.raises(InputError, match="trace 17, sample 4"):
        TTest().update(traces, groups)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_batch_size_changes_no_bit_for_small_integers(order):
    traces, groups = noise(200, 6)
    traces = (2048 + 3 * traces).astype(np.int16)
    found = []
    for size in (1, 100, 400):
        test = TTest(order)
        for start in range(0, 400, size):
            test.update(traces[start : start + size], groups[start : start + size])
        found.append(test.compute().t.tolist())
    assert found[0] == found[1] == found[2]


def test_two_shares_leak_only_as_a_pair():
    rng = np.random.default_rng(0)
    groups = np.arange(2000) % 2
    mask, secret = rng.integers(0, 2, (2, 2000))
    traces = np.stack([mask, mask ^ secret * groups], axis=1).astype(np.int16)
    assert decide(run(TTest(2), traces, groups)).verdict == "no-leak-found"
    pair = decide(run(PairTTest((0, 2)), traces, groups))
    assert (pair.verdict, pair.leaks[0].samples) == ("leak", (0, 1))
    assert pair.max_abs_t == pytest.approx(1000**0.5, abs=3)  # t has a deviation of 1


def test_chi_squared_sees_what_the_means_hide():
    traces, groups = np.array([0] * 50 + [2] * 50 + [1] * 100)[:, None], [0] * 100 + [1] * 100
    assert run(TTest(), traces, groups).t[0, 0] == 0
    result = run(ChiSquared(), traces, groups)
    assert (result.statistic[0], result.dof[0]) == (200, 2)
    assert result.minus_log10_p[0] == pytest.approx(43.43, abs=0.005)
    assert decide(result).verdict == "leak"


def test_tiny_p_values_do_not_underflow():
    assert minus_log10_p(50) == pytest.approx(544.67, abs=0.005)
    assert minus_log10_p(50, 1e9) == pytest.approx(minus_log10_p(50), abs=0.001)
    assert minus_log10_p(1e200**0.5, 4) == pytest.approx(400 - np.log10(6))  # p is 6 / t^4
    assert chi_squared_log_p(np.array(4000.0), np.array(2)) == pytest.approx(-2000)


@pytest.mark.parametrize("per_group", [200, 5000])
def test_fair_bits_raise_no_alarm_at_any_order(per_group):
    rng = np.random.default_rng(0)
    traces = rng.integers(0, 2, (2 * per_group, 5000), np.uint8)
    groups = rng.integers(0, 2, 2 * per_group)
    test = TTest(4)
    assert decide(run(test, traces, groups)).verdict == "no-leak-found"
    assert np.abs(test.compute(textbook=True).t[2]).max() > 6


def test_long_traces_pass_where_a_bare_threshold_often_fails():
    rng = np.random.default_rng(0)
    results = [
        run(TTest(), rng.integers(0, 256, (400, 24_400), np.uint8), np.arange(400) % 2)
        for _ in range(40)
    ]
    assert {decide(result).verdict for result in results} == {"no-leak-found"}
    assert 2 <= sum(decide(result, rule="classic").verdict == "leak" for result in results) <= 16


def test_an_offset_on_every_sample_points_to_the_setup():
    traces, groups = noise(2000, 200)
    local = traces + 0.2 * groups[:, None] * (np.arange(200) < 100)
    assert not decide(run(TTest(), local, groups)).setup_offset
    decision = decide(run(TTest(), traces + 0.2 * groups[:, None], groups))
    assert decision.setup_offset
    assert "fault of the set-up" in str(decision)


def test_snr_weights_classes_by_frequency():
    result = run(SNR(), [[-1], [1]] * 4 + [[9], [11]], [[0]] * 8 + [[1]] * 2)
    assert result.snr[0, 0] == pytest.approx(16)
    assert result.nicv[0, 0] == pytest.approx(16 / 17)
    assert "12.04" in str(result)


@pytest.mark.parametrize("new", [lambda: TTest(4), lambda: PairTTest((0, 2000)), ChiSquared, SNR])
def test_ctrl_c_is_heard_at_once(new, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's & ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    endless = np.broadcast_to(np.arange(2000, dtype=np.int16), (3_000_000, 2000))
    groups = np.arange(len(endless)) % 2
    new().update(endless[:9], groups[:9])  # compiles
    pressed = []
    timer = threading.Timer(
        0.3, lambda: (pressed.append(time.monotonic()), _thread.interrupt_main())
    )
    test = new()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        test.update(endless, groups)
    assert time.monotonic() - pressed[0] < 1


def test_unequal_lengths_are_a_timing_leak():
    traces, groups = noise(400, 101)
    decision = decide(run(TTest(), traces, groups, 100 + groups))
    assert (decision.verdict, decision.timing_leak, decision.untested) == ("leak", True, [100])
    assert "class 0 takes 100 samples and class 1 takes 101" in decision.reasons[0]
    assert decide(run(TTest(window=(0, 50)), traces, groups, 100 + groups)).timing_leak
    unrelated = 100 + np.arange(800) % 2
    assert decide(run(TTest(), traces, groups, unrelated)).verdict == "no-leak-found"


@pytest.mark.parametrize("kind", ["digits", "half fixed"])
def test_skewed_plaintexts_give_exact_correlations(kind):
    rng = np.random.default_rng(0)
    values = rng.integers(48, 58, 400) if kind == "digits" else rng.integers(0, 256, 400)
    values[: 200 * (kind == "half fixed")] = 7
    predictions = hamming_weight(SBOX)[0][:, values]
    traces = np.stack([predictions[0x2B], predictions[0x2B] + rng.normal(size=400)], axis=1)
    attack = CPA(SBOX)
    assert run(attack, traces, values).best.tolist() == [0x2B]
    found = attack.correlations(0)[0]
    np.testing.assert_allclose(found, np.corrcoef(predictions, traces.T)[:256, 256:], atol=1e-9)
    assert np.abs(found).max() <= 1


def test_a_constant_plaintext_is_refused():
    with pytest.raises(InputError, match="same plaintext"):
        run(CPA(SBOX), noise(50, 4)[0], np.full((100, 16), 9))


@pytest.mark.parametrize(
    ("polarity", "best", "ties"), [(0, 0x2B, {0: [0x2B, 0xD4]}), (1, 0x2B, {}), (-1, 0xD4, {})]
)
def test_complementary_guesses_tie_unless_the_polarity_is_declared(polarity, best, ties):
    values = np.random.default_rng(0).integers(0, 256, 500)
    attack = CPA(sbox_output(np.arange(256)), polarity=polarity)
    guesses = run(attack, hamming_weight(values ^ 0x2B).T, values)
    assert (guesses.best.tolist(), guesses.ties) == ([best], ties)
