"""Inputs under which a right key could be called wrong, or a wrong one sure."""

import numpy as np
import pytest

import fantomlab
from fantomlab import InputError
from fantomlab.analysis import hamming_weight
from fantomlab.ciphers import add_cipher, get_cipher

AES, PRESENT = get_cipher("aes128"), get_cipher("present80").sbox
KEY, IV = bytes(range(16, 32)), np.arange(16, dtype=np.uint8)
INPUTS = np.random.default_rng(0).integers(0, 256, (300, 16), np.uint8)
OUTPUTS = AES.encrypt(INPUTS, KEY)


def leaking(values, sigma=0.5):
    return hamming_weight(values)[0] + np.random.default_rng(1).normal(0, sigma, values.shape)


def aes_traces(stage, plaintexts=INPUTS, ciphertexts=OUTPUTS):
    traces = leaking(AES.intermediate(stage, INPUTS, KEY))
    blocks = {"plaintexts": plaintexts, "ciphertexts": ciphertexts}
    return fantomlab.from_arrays(traces, cipher="aes128", **blocks)


@pytest.mark.parametrize(
    ("round", "blocks", "words"),
    [
        ("last", {"plaintexts": INPUTS ^ IV}, f"plaintext is XORed with {IV.tobytes().hex()}"),
        ("last", {"plaintexts": INPUTS ^ np.roll(OUTPUTS, 1, axis=0)}, "CBC"),
        ("first", {"ciphertexts": OUTPUTS ^ IV}, "ciphertext is XORed"),
        ("first", {"ciphertexts": np.roll(OUTPUTS, 1, axis=0)}, "the trace before"),
        ("first", {"ciphertexts": np.roll(OUTPUTS, -1, axis=0)}, "the next trace"),
        ("first", {"ciphertexts": AES.decrypt(INPUTS, KEY)}, "exchanged"),
        ("first", {"ciphertexts": OUTPUTS[::-1]}, "does not give the recorded ciphertexts"),
    ],
)
def test_a_right_key_is_not_called_wrong_for_the_blocks_sake(round, blocks, words):
    stage = "round1.sbox_out" if round == "first" else "round10.sbox_in"
    result = fantomlab.cpa(aes_traces(stage, **blocks), round=round, search=1)
    assert (result.key, result.verified, result.doubtful) == (KEY, False, [])
    assert words in str(result).splitlines()[0]


def test_a_wrong_key_fits_no_mode():
    result = fantomlab.cpa(aes_traces("round5.sbox_out"), search=1)
    assert "is wrong" in str(result)
    assert len(result.doubtful) == 16


@pytest.mark.parametrize("attack", [fantomlab.cpa, fantomlab.collision])
def test_a_decryption_whose_inputs_are_called_plaintexts(attack, caplog):
    result = attack(aes_traces("round10.sbox_in", OUTPUTS, INPUTS), decrypt=True, search=1)
    assert (result.key, result.verified) == (KEY, True)
    assert "taken as ciphertexts" in caplog.text
    assert attack(aes_traces("round5.sbox_in"), decrypt=True, search=1).verified is False


def test_the_search_survives_damage_to_the_first_and_the_last_pair():
    traces, damaged = leaking(AES.intermediate("round1.sbox_out", INPUTS, KEY)), OUTPUTS.copy()
    traces[:, 0], damaged[[0, 255], 0] = traces[::-1, 0], ~damaged[[0, 255], 0]
    data = fantomlab.from_arrays(traces, plaintexts=INPUTS, ciphertexts=damaged, cipher="aes128")
    result = fantomlab.cpa(data)
    assert (result.key, result.verified) == (KEY, True)
    assert result.keys_tried > 1


@pytest.mark.parametrize("ciphertexts", [OUTPUTS, None])
def test_a_sure_key_that_is_not_the_recorded_one_is_pointed_out(ciphertexts):
    data = aes_traces("round1.sbox_out", ciphertexts=ciphertexts)
    assert "warning" not in str(fantomlab.cpa(data.with_(key=KEY)))
    assert "differs in 1 part (15)" in str(fantomlab.cpa(data.with_(key=KEY[:15] + b"\0")))


@pytest.mark.parametrize("own", [False, True])
def test_ghost_peaks_of_a_small_sbox_are_doubted(own):
    blocks = np.random.default_rng(2).integers(0, 256, (3000, 8), np.uint8)
    inputs = np.stack([blocks >> 4, blocks & 15], axis=2).reshape(-1, 16) ^ IV

    def attack(values):
        data = fantomlab.from_arrays(leaking(values), plaintexts=blocks, nibbles=inputs ^ IV)
        if own:
            return fantomlab.cpa(
                data, predict=lambda f, g: PRESENT[f["nibbles"] ^ g], guesses=16, model="weight"
            )
        return fantomlab.cpa(data, cipher="present80")

    right = attack(PRESENT[inputs])
    assert (right.best[:16] == IV).all()
    assert not set(right.doubtful) & set(range(16))
    for other in (inputs, inputs ^ PRESENT[inputs]):
        wrong = attack(other)
        assert (wrong.best[:16] != IV).all()
        assert set(wrong.doubtful) >= set(range(16))
        assert "another model" in str(wrong)


def test_noise_needs_no_number_of_traces():
    noise, leaks = (aes_traces(f"round{n}.sbox_out", ciphertexts=None) for n in (5, 1))
    curve = fantomlab.cpa(noise).rank_curve([100, 300])
    assert curve.traces_needed is None
    assert "no sure key" in str(curve)
    assert fantomlab.cpa(leaks).rank_curve([100, 300]).traces_needed == 100


class Broken:
    def __init__(self, where):
        self.where = where

    def fit(self, traces, labels):
        return 1 / (self.where != "fit")

    def predict_proba(self, traces):
        return 1 / 0


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("the model fails", lambda d: fantomlab.cpa(d, model=bin)),
        ("the model fails", lambda d: fantomlab.cpa(d, model=bin, predict=lambda f, g: f["x"] ^ g)),
        ("the model fails", lambda d: fantomlab.profile(d, model=bin)),
        ("the model must", lambda d: fantomlab.profile(d, model=lambda values: 1)),
        ("the model fails", lambda d: fantomlab.profile(d, model=bin, method=Broken("fit"))),
        ("the distinguisher fails", lambda d: fantomlab.cpa(d, distinguisher=lambda: 0)),
        ("fit fails with Zero", lambda d: fantomlab.profile(d, method=Broken("fit"))),
        ("predict_proba fails", lambda d: fantomlab.profile(d, method=Broken("predict"))),
        ("linear fails", lambda d: add_cipher("bad", sbox=PRESENT, rounds=1, linear=bin)),
        ("round_keys fails", lambda d: add_cipher("bad", sbox=PRESENT, rounds=1, round_keys=bin)),
        ("counts", lambda d: fantomlab.cpa(d).rank_curve([[1], [2, 3]])),
    ],
)
def test_a_users_function_that_fails_is_bad_input(words, call):
    with pytest.raises(InputError, match=words):
        call(aes_traces("round1.sbox_out").with_(key=KEY, x=INPUTS))


def test_complements_are_told_apart_by_polarity_and_not_by_more_traces():
    data = aes_traces("round1.sbox_in", ciphertexts=None)
    xor = {"predict": lambda fields, guess: fields["plaintexts"] ^ guess, "model": "weight"}
    assert "give polarity" in str(fantomlab.cpa(data, **xor))
    assert fantomlab.cpa(data, polarity=1, **xor).key == KEY
