"""Key rank and enumeration, against a list of all keys."""

import functools
import math

import numpy as np
import pytest

import fantomlab
from fantomlab import InputError
from fantomlab._analysis.attacks.attack_points import AttackPoint
from fantomlab._assessment.attacks import search
from fantomlab.analysis import enumerate_keys, key_rank
from fantomlab.ciphers import cipher_names, get_cipher


def random_scores(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(1 + seed % 5, 9)) * 10.0 ** rng.integers(-3, 4)
    return rng.integers(0, 3, scores.shape).astype(float) if seed % 3 == 0 else scores


@pytest.mark.parametrize("seed", range(15))
def test_the_bounds_hold_the_true_rank_tightly(seed):
    scores = random_scores(seed)
    totals = functools.reduce(np.add.outer, scores)
    for truth in np.random.default_rng(seed).integers(0, 9, (10, len(scores))):
        rank, own = key_rank(scores, truth), totals[tuple(truth)]
        best, worst = (totals > own).sum() + 1, (totals >= own).sum()
        assert 0.98 * best - 1 <= rank.lower <= best
        assert worst <= rank.upper <= 1.02 * worst + 1


def test_equal_scores_span_all_keys_and_are_flagged():
    rank = key_rank(np.ones((16, 256)), np.arange(16))
    assert (rank.lower, rank.upper, rank.tied) == (1, 2**128, True)
    assert str(rank) == "rank 1 to 2^128.0 (ties)"
    keys = np.vstack(list(enumerate_keys(np.ones((16, 256)), 5000)))
    assert len(np.unique(keys, axis=0)) == 5000


def test_a_full_rank_agrees_with_scalib():
    peer = pytest.importorskip("scalib.postprocessing")
    scores = np.random.default_rng(0).normal(size=(16, 256))
    scores[:, 0] += 2
    low, _, high = peer.rank_nbin(scores.max() - scores, [0] * 16, 1024)
    rank = key_rank(scores, [0] * 16)
    assert low <= rank.upper
    assert rank.lower <= high
    assert math.log2(rank.upper / rank.lower) < 0.5


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("budget", [1, 700, 10**6])
def test_keys_come_once_each_in_order_of_score(seed, budget):
    scores = random_scores(seed)
    keys = np.vstack(list(enumerate_keys(scores, budget)))
    expected = -np.sort(-functools.reduce(np.add.outer, scores).ravel())[:budget]
    found = scores[np.arange(len(scores)), keys].sum(axis=1)
    np.testing.assert_allclose(found, expected, atol=1e-8 * np.abs(scores).max())
    assert len(np.unique(keys, axis=0)) == len(expected)


@pytest.mark.parametrize("compiled_from", [0, 1 << 20])
def test_the_search_ends_at_the_rank_of_the_key(planted, monkeypatch, compiled_from):
    monkeypatch.setattr(search, "_KEYS_WORTH_COMPILING", compiled_from)
    batch = planted(300)
    batch.traces[:, [6, 11]] = np.random.default_rng(1).normal(size=(300, 2))
    result = fantomlab.cpa(batch, cipher="aes128", search=1 << 18)
    rank = result.rank(batch.keys[0])
    assert (result.key, result.verified) == (batch.keys[0].tobytes(), True)
    assert 100 < rank.lower <= result.keys_tried <= rank.upper
    short = fantomlab.cpa(batch, cipher="aes128", search=result.keys_tried - 1)
    assert (short.verified, short.keys_tried) == (False, result.keys_tried - 1)


@pytest.mark.parametrize(
    "name", ["aes128", *(n for n in cipher_names() if "fantomas" in n), "robin"]
)
@pytest.mark.parametrize("round", ["first", "last"])
def test_the_right_guesses_predict_the_model_and_give_the_key_back(name, round):
    cipher = get_cipher(name)
    point = AttackPoint(cipher, round)
    plaintexts, keys = np.random.default_rng(0).integers(0, 256, (2, 20, 16), np.uint8)
    state = "round1.sbox_out" if round == "first" else f"round{cipher.rounds}.sbox_in"
    known = plaintexts if round == "first" else cipher.encrypt(plaintexts, keys)
    predicted = point.table()[point.guesses(keys), point.values(known)]
    assert (predicted == cipher.to_sbox_values(cipher.intermediate(state, plaintexts, keys))).all()
    assert (point.keys(point.guesses(keys)) == keys).all()


def test_impossible_guesses_come_last():
    scores = np.array([[0, -1, -np.inf, -np.inf], [0, -2, -np.inf, -np.inf]])
    totals = scores[0][:, None] + scores[1]
    for truth in np.ndindex(4, 4):
        rank = key_rank(scores, truth)
        expected = 1 + (totals > totals[truth]).sum(), (totals >= totals[truth]).sum()
        assert (rank.lower, rank.upper) == expected
    order = np.vstack(list(enumerate_keys(scores, 16)))
    assert totals[tuple(order.T)].tolist() == sorted(totals.ravel(), reverse=True)
    assert len(np.unique(order, axis=0)) == 16


@pytest.mark.parametrize(
    ("scores", "truth", "message"),
    [
        ([[1, 2, 3], [1, 2, np.nan]], [0, 0], "part 1, guess 2 is nan; scores must be finite"),
        ([[1, np.inf]], [0], "part 0, guess 1 is inf"),
        ([[1, 2], [-np.inf, -np.inf]], [0, 0], "every guess of part 1"),
        ([1, 2], [0], "parts"),
        ([[1, 2]], [2], "truth"),
    ],
)
def test_bad_scores_are_refused(scores, truth, message):
    with pytest.raises(InputError, match=message):
        key_rank(scores, truth)
