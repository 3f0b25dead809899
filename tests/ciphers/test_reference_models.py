import json
import pickle

import numpy as np
import pytest

from fantomlab._core.errors import InputError
from fantomlab.ciphers import cipher_names, get_cipher
from support import ROOT

VECTORS = json.loads((ROOT / "tests/vectors/ls-designs.json").read_text())
FIPS_197 = [
    {
        "cipher": "aes128",
        "key": "2b7e151628aed2a6abf7158809cf4f3c",
        "plaintext": "3243f6a8885a308d313198a2e0370734",
        "ciphertext": "3925841d02dc09fbdc118597196a0b32",
    },
    {
        "cipher": "aes128",
        "key": "000102030405060708090a0b0c0d0e0f",
        "plaintext": "00112233445566778899aabbccddeeff",
        "ciphertext": "69c4e0d86a7b0430d8cdb78070b4c55a",
    },
]


def random_blocks(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, 16), np.uint8)


@pytest.mark.parametrize("vector", VECTORS["block"] + FIPS_197, ids=lambda v: v["cipher"])
def test_known_answers(vector):
    cipher, key = get_cipher(vector["cipher"]), vector["key"]
    assert cipher.encrypt(vector["plaintext"], key).tobytes().hex() == vector["ciphertext"]
    assert cipher.decrypt(vector["ciphertext"], key).tobytes().hex() == vector["plaintext"]


def test_every_round_of_fantomas():
    vector = VECTORS["fantomas_rounds"]
    for number, states in enumerate(vector["rounds"], 1):
        for stage, expected in states.items():
            name = f"round{number}.{stage}"
            state = get_cipher("fantomas").intermediate(name, vector["plaintext"], vector["key"])
            assert state.tobytes().hex() == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("round1.sbox_in", "00102030405060708090a0b0c0d0e0f0"),
        ("round1.sbox_out", "63cab7040953d051cd60e0e7ba70e18c"),
        ("round1.shift_out", "6353e08c0960e104cd70b751bacad0e7"),
        ("round1.mix_out", "5f72641557f5bc92f7be3b291db9f91a"),
    ],
)
def test_first_round_of_aes(name, expected):
    state = get_cipher("aes128").intermediate(name, FIPS_197[1]["plaintext"], FIPS_197[1]["key"])
    assert state.tobytes().hex() == expected


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("fantomas", "1e755fe199fc892f"),
        ("robin", "008565d25bff7ace"),
        ("aes128", "637c777bf26b6fc5"),
    ],
)
def test_sbox_table_links_the_named_states(name, start):
    cipher, blocks, keys = get_cipher(name), random_blocks(50), random_blocks(50, 1)
    assert cipher.sbox[:8].tobytes().hex() == start
    before = cipher.to_sbox_values(cipher.intermediate("round3.sbox_in", blocks, keys))
    after = cipher.intermediate("round3.sbox_out", blocks, keys)
    assert np.array_equal(cipher.from_sbox_values(cipher.sbox[before]), after)


@pytest.mark.parametrize("name", cipher_names())
def test_plaintexts_for_reaches_every_intermediate(name):
    cipher, values, keys = get_cipher(name), random_blocks(9), random_blocks(9, 1)
    for state in cipher.intermediate_names:
        plaintexts = cipher.plaintexts_for(state, values, keys)
        assert np.array_equal(cipher.intermediate(state, plaintexts, keys), values)


@pytest.mark.parametrize("name", cipher_names())
def test_arrays_broadcast_and_equal_single_blocks(name):
    cipher, blocks, keys = get_cipher(name), random_blocks(8200), random_blocks(8200, 1)
    for row in (0, 8191, 8199):
        single = cipher.encrypt(blocks[row], keys[row])
        assert np.array_equal(cipher.encrypt(blocks, keys)[row], single)
        assert np.array_equal(cipher.encrypt(blocks, keys[row])[row], single)
        assert np.array_equal(cipher.encrypt(blocks[row], keys)[row], single)
    assert cipher.encrypt(blocks[:0], keys[0]).shape == (0, 16)
    assert pickle.loads(pickle.dumps(cipher)) is cipher


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: get_cipher("des"), "unknown cipher 'des'.*fantomas"),
        (lambda c: c.encrypt(bytes(15), bytes(16)), "block must be 16 bytes"),
        (lambda c: c.encrypt(random_blocks(3), random_blocks(2)), r"\(3, 16\) and \(2, 16\)"),
        (lambda c: c.encrypt(bytes(16), bytes(16), bytes(16)), "takes no tweak"),
        (lambda c: c.intermediate("round13.out", bytes(16), bytes(16)), "to round12.out"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(get_cipher("fantomas"))
