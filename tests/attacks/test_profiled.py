import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import fantomlab
from fantomlab import InputError
from fantomlab.analysis import Templates, combine_shares, perceived_information


@pytest.fixture(scope="module")
def table_profiling(emulate):
    return emulate("fantomas/table", 8000, 0, many_keys=True)


@pytest.fixture(scope="module")
def propagation(table_profiling):
    return fantomlab.profile(table_profiling, method="propagation", window=(0, 300))


def test_templates_approach_the_true_posterior_and_merge():
    rng = np.random.default_rng(0)
    means, mixing = rng.normal(size=(4, 3)), np.eye(3) + rng.normal(size=(3, 3)) / 4
    labels = rng.integers(0, 4, 40_000)
    traces = 1e4 + means[labels] + rng.normal(size=(40_000, 3)) @ mixing
    whole, first, second = (Templates([np.arange(3)], classes=4) for _ in range(3))
    whole.update(traces, labels)
    first.update(traces[:99], labels[:99])
    second.update(traces[99:], labels[99:])
    first.merge(pickle.loads(pickle.dumps(second)))
    found = whole.compute().log_probabilities(traces[:50])[0]
    np.testing.assert_allclose(first.compute().log_probabilities(traces[:50])[0], found, atol=1e-6)
    true = [
        stats.multivariate_normal(1e4 + m, mixing.T @ mixing).logpdf(traces[:50]) for m in means
    ]
    np.testing.assert_allclose(np.exp(found), special.softmax(true, axis=0).T, atol=0.02)


def test_shares_combine_as_the_sum_over_all_sharings():
    shares = special.softmax(np.random.default_rng(0).normal(size=(3, 8)), axis=1)
    expected = np.zeros(8)
    for a, b, c in itertools.product(range(8), repeat=3):
        expected[a ^ b ^ c] += shares[0, a] * shares[1, b] * shares[2, c]
    np.testing.assert_allclose(np.exp(combine_shares(np.log(shares))), expected)


def test_perceived_information_of_a_right_a_blind_and_a_wrong_model():
    logs = np.log([[[0.8, 0.2]] * 5, [[0.5, 0.5]] * 5, [[0.2, 0.8]] * 5])
    bits, _ = perceived_information(logs, np.tile([[0], [0], [0], [0], [1]], 3))
    assert bits[:2] == pytest.approx([1 - stats.entropy([0.8, 0.2], base=2), 0])
    assert bits[2] < -0.9


def test_perceived_information_nears_the_mutual_information(planted):
    learnt = fantomlab.profile(planted(4000, many_keys=True), cipher="aes128")
    assert all(4 + i in points for i, points in enumerate(learnt.points))
    assert sum(map(len, learnt.points)) <= 16 + 2  # 0.16 are expected by chance
    grid, weights = np.linspace(-6, 14, 2001), np.arange(9)
    density = stats.binom.pmf(weights, 8, 0.5) @ stats.norm.pdf(grid, weights[:, None])
    mutual = (special.entr(density).sum() * 0.01 - stats.norm.entropy()) / np.log(2)
    assert learnt.perceived_information.mean() == pytest.approx(mutual, abs=0.03)
    assert pickle.loads(pickle.dumps(learnt)).attack(planted(40, 1), search=1).verified


def test_noise_gives_no_information_and_no_key(planted):
    learnt = fantomlab.profile(planted(2000, many_keys=True, sigma=1000), cipher="aes128")
    assert abs(learnt.perceived_information.mean()) < 0.02
    assert learnt.attack(planted(200, 1, sigma=1000), search=100).verified is False


def test_templates_need_a_fraction_of_the_traces_of_cpa(emulate, table_profiling):
    learnt = fantomlab.profile(table_profiling, window=(0, 300))
    batch = emulate("fantomas/table", 75, 1)
    result = learnt.attack(replace(batch, keys=None).take(slice(25)))
    assert (result.key, result.verified) == (batch.keys[0].tobytes(), True)
    assert not fantomlab.cpa(batch, window=(0, 300)).verified


def test_belief_propagation_needs_fewer_still(emulate, propagation):
    batch = emulate("fantomas/table", 12, 1)
    assert propagation.attack(batch, search=1).verified
    wrong = replace(batch, traces=batch.traces[::-1])
    assert propagation.attack(wrong, search=1).rank(batch.keys[0]).bits > 80


def test_another_gain_is_converted(emulate, propagation):
    result = propagation.attack(emulate("fantomas/table", 12, 1, gain=0.5), search=1)
    assert (result.verified, result.steps[0]["gain"]) == (True, pytest.approx(2))


def test_the_lbox_factor_sums_over_all_rows(propagation):
    rng, model = np.random.default_rng(0), propagation._fitted
    odds, fits = rng.normal(0, 2, (1, 16, 8)), rng.random((1, 24, 17))
    rows, lbox = np.arange(1 << 16), model.graph.cipher._lbox
    bits = rows[:, None] >> np.arange(16) & 1
    chances = np.exp(bits @ odds[0, :, 5])
    for kind, mask in enumerate((0x00FF, 0xFF00, 0xFFFF)):
        chances *= fits[0, 8 * kind + 5, bits.sum(axis=1)[lbox[rows & mask]]]
    expected = np.log(chances @ bits / (chances @ (1 - bits))) - odds[0, :, 5]
    np.testing.assert_allclose(model._lbox_messages(odds, fits)[0, :, 5], expected, atol=1e-9)


def test_known_shares_break_the_masking(emulate):
    profiling = emulate("fantomas/masked", 4000, 0, many_keys=True, model="value")
    learnt = fantomlab.profile(profiling, method="shares", window=(0, 600))
    assert learnt.perceived_information.mean() > 0.005
    assert learnt.attack(emulate("fantomas/masked", 3000, 1, model="value")).verified


def test_the_command(cli, planted, store, tmp_path):
    batch = planted(40, 1)
    paths = store(planted(1000, many_keys=True), "profiling"), store(batch)
    found = cli("profile", *paths, "--json", "--plot", tmp_path / "scores.png").json
    assert (found["key"], found["verified"]) == (batch.keys[0].tobytes().hex(), True)
    assert len(found["profile"]["perceived_information"]) == 16


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "shares"}, "masked target"),
        ({"method": "propagation"}, "LS-designs"),
        ({"method": "shares", "round": "last"}, "first round only"),
        ({"model": "value"}, "more traces"),
        ({"points": 0}, "points"),
    ],
)
def test_bad_options_are_refused(planted, options, message):
    with pytest.raises(InputError, match=message):
        fantomlab.profile(planted(20, many_keys=True), cipher="aes128", **options)


def test_unfit_traces_are_refused(planted, emulate, propagation):
    with pytest.raises(InputError, match="needs keys"):
        fantomlab.profile(replace(planted(100), keys=None), cipher="aes128")
    with pytest.raises(InputError, match="uses sample"):
        propagation.attack(planted(10))
    with pytest.raises(InputError, match="not of aes128"):
        propagation.attack(emulate("aes128/bytewise", 2, 0))
