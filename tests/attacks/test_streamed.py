"""The attacks of `compare` succeed where theory says that they should, and nowhere else."""

from dataclasses import replace

import numpy as np
import pytest

import fantomlab
from fantomlab._analysis import AttackPoint, key_rank
from fantomlab._assessment.attacks import race
from fantomlab._assessment.attacks.first_round import FirstRound
from fantomlab._assessment.attacks.share_weights import ShareWeights
from fantomlab._assessment.attacks.streamed import LeakingPairs, StreamedCpa, StreamedTemplates
from fantomlab._ciphers import get_cipher
from fantomlab._datasets import Batch

KEY = np.arange(16, dtype=np.uint8) * 29
AES = AttackPoint(get_cipher("aes128"))


def masked_traces(count, shares, groups, key=None, value=lambda state: state):
    """The weight of each byte of the XOR of each group of shares, with a little noise."""
    rng = np.random.default_rng(count)
    plaintexts, keys = rng.integers(0, 256, (2, count, shares, 16), np.uint8)
    if key is not None:
        keys[:, 0] ^= np.bitwise_xor.reduce(keys, axis=1) ^ key
    state = plaintexts ^ keys
    whole = np.bitwise_xor.reduce(state, axis=1)
    state[:, 0] ^= whole ^ value(whole)
    leaked = np.hstack([np.bitwise_xor.reduce(state[:, group], axis=1) for group in groups])
    weights = np.unpackbits(leaked[..., None], axis=2).sum(axis=2)
    return Batch(
        traces=np.rint(10 * weights + rng.normal(0, 3, weights.shape)).astype(np.int16),
        lengths=np.full(count, weights.shape[1]),
        plaintexts=np.bitwise_xor.reduce(plaintexts, axis=1),
        keys=np.bitwise_xor.reduce(keys, axis=1),
        plaintext_shares=plaintexts,
        key_shares=keys,
    )


def rank_bits(attack, batch, point=AES):
    public = Batch(
        traces=batch.traces[:, attack.samples],
        lengths=np.full(len(batch), len(attack.samples)),
        plaintexts=batch.plaintexts,
    )
    attack.update(public)
    return key_rank(attack.scores(), point.guesses(KEY)).bits


@pytest.mark.parametrize("cipher", ["aes128", "fantomas"])
@pytest.mark.parametrize(
    "groups",
    [[[0], [1]], [[0], [1], [2]], [[0], [1], [2], [3]], [[0, 2], [1]], [[0, 3], [1, 2]]],
    ids=str,
)
def test_shares_fall_to_as_many_traces_as_theory_says(cipher, groups):
    # A byte's weight holds an eighth of a bit's variance, so n traces put a key bit at
    # sqrt(n / 8^groups) standard deviations: 4.5 at the first count, and 0.7 at the second.
    point, shares = AttackPoint(get_cipher(cipher)), sum(map(len, groups))
    attack, unit = ShareWeights(point, masked_traces(2000, shares, groups)), 8 ** len(groups)
    assert rank_bits(attack, masked_traces(20 * unit, shares, groups, KEY), point) < 2
    attack.restart()
    assert rank_bits(attack, masked_traces(unit // 2, shares, groups, KEY), point) > 50


@pytest.mark.parametrize("groups", [[[0], [1]], [[0, 1], [1, 2]], [[]]], ids=str)
def test_shares_hold_while_one_of_them_stays_unseen(groups):
    attack = ShareWeights(AES, masked_traces(2000, 3, groups))
    assert rank_bits(attack, masked_traces(20_000, 3, groups, KEY)) > 100


def test_second_order_cpa_is_given_the_pairs_that_leak():
    def traces(count, key=None):
        return masked_traces(count, 2, [[0], [1]], key, lambda state: AES.cipher.sbox[state])

    known, attacked = traces(2000), traces(1500, KEY)
    samples, pairs = LeakingPairs(AES, known).best(3)
    assert {(byte, 16 + byte) for byte in range(16)} <= set(map(tuple, samples[pairs].tolist()))
    means = known.traces[:, samples].mean(axis=0)
    assert rank_bits(StreamedCpa(AES, samples, pairs, means), attacked) == 0
    assert rank_bits(StreamedCpa(AES, np.arange(32)), attacked) > 100
    unrelated = replace(attacked, traces=attacked.traces[::-1])
    assert rank_bits(StreamedCpa(AES, samples, pairs, means), unrelated) > 100


@pytest.fixture(scope="module")
def source():
    return FirstRound("fantomas/table", {}, 1)


def test_streaming_gives_the_scores_of_the_public_attacks(source):
    def measured(rows, samples=source.samples):
        return source.measured(next(source.read(source.schedule("random"), rows)), 4.5, samples)

    known = source.known(300)
    assert not (known.keys == measured(range(1)).keys).all(axis=1).any()
    learnt = fantomlab.profile(source.measured(known, 4.5, source.samples), points=5)
    whole = measured(range(300))
    for attack, expected in (
        (StreamedCpa(AttackPoint(source.cipher), source.samples), fantomlab.cpa(whole, search=1)),
        (StreamedTemplates(learnt), learnt.attack(whole, search=1)),
    ):
        for rows in (range(7), range(7, 300)):
            attack.update(measured(rows, attack.samples))
        np.testing.assert_allclose(attack.scores(), expected.scores, rtol=1e-6, atol=1e-9)


class Scripted:
    """Knows each key from a given number of traces on."""

    name, samples = "scripted", np.arange(1)

    def __init__(self, source, needs):
        self.known = {}
        for number, need in enumerate(needs, 1):
            calls = source.whole_calls(source.schedule("random", number))
            guesses = AttackPoint(source.cipher).guesses(calls.keys[0])
            self.known[calls.plaintexts[0].tobytes()] = guesses, need
        self.restart()

    def restart(self):
        self.plaintexts = []

    def update(self, batch):
        assert batch.keys is None
        self.plaintexts += list(batch.plaintexts)

    def scores(self):
        guesses, need = self.known[self.plaintexts[0].tobytes()]
        return np.eye(256)[guesses] * (1 if len(self.plaintexts) >= need else -1)


def needed(source, needs, promising=True):
    attacks = [Scripted(source, needs)]
    counts, unpromising = [10, 20, 40, 80, 160], [] if promising else attacks
    one = race.Race(noise=1, counts=counts, attacks=attacks, unpromising=unpromising)
    race.run_races(source, [one], len(needs))
    return one.needed


def test_each_key_gets_the_first_count_that_suffices(source):
    assert needed(source, [150, 999, 30, 1, 80]) == [160, None, 40, 10, 80]


def test_an_attack_without_a_leak_gets_more_keys_only_by_success(source):
    assert needed(source, [999, 1], promising=False) == [None]
    assert needed(source, [999, 1]) == [None, 10]
    assert needed(source, [20, 999, 20], promising=False) == [20, None, 20]


def test_costly_keys_end_early(source, monkeypatch):
    monkeypatch.setattr(race, "_TRACES_FOR_ALL_KEYS", 100)
    assert needed(source, [160] * 5) == [160] * 3
    assert needed(source, [20] * 7) == [20] * 5


def test_a_profile_breaks_masking_that_first_order_tests_pass(tmp_path):
    result = fantomlab.compare(
        ["fantomas/hardened"], traces=4000, keys=1, profiled=True, seed=1, progress=False
    )
    (row,) = fantomlab.load(result.save(tmp_path / "record")).rows
    assert row == result.rows[0]
    assert (row.first_order, row.key_order, row.profiled_by) == (None, 2, "shares")
    assert 250 < row.profiled[0] <= row.to_key[0]
    assert "shares, 1 key" in str(result)
    assert "key, profiled" in [text.get_text() for text in result.plot().get_legend().get_texts()]
