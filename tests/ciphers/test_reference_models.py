import json
import pickle

import numpy as np
import pytest

from fantomlab._core.errors import InputError
from fantomlab.ciphers import cipher_names, get_cipher
from fantomlab.masking import load_circuit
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
OTHERS = [
    dict(zip(("cipher", "key", "plaintext", "ciphertext"), line.split(), strict=True))
    for line in (
        f"aes256 {bytes(range(32)).hex()} {FIPS_197[1]['plaintext']} "
        "8ea2b7ca516745bfeafc49904b496089",
        "des 133457799bbcdff1 0123456789abcdef 85e813540f0ab405",
        "des 0101010101010101 8000000000000000 95f8a5e5dd31d900",
        "des 7ca110454a1a6e57 01a1d6d039776742 690f5b0d9a26939b",
        "present80 00000000000000000000 0000000000000000 5579c1387b228445",
        "present80 00000000000000000000 ffffffffffffffff a112ffc72f68417b",
        "present80 ffffffffffffffffffff 0000000000000000 e72c46c0f5945049",
        "present80 ffffffffffffffffffff ffffffffffffffff 3333dcd3213210d2",
    )
]


def random_blocks(count, seed=0, size=16):
    return np.random.default_rng(seed).integers(0, 256, (count, size), np.uint8)


def random_inputs(cipher, count):
    return random_blocks(count, 0, cipher.block_size), random_blocks(count, 1, cipher.key_size)


@pytest.mark.parametrize("vector", VECTORS["block"] + FIPS_197 + OTHERS, ids=lambda v: v["cipher"])
def test_known_answers(vector):
    cipher, key = get_cipher(vector["cipher"]), vector["key"]
    assert cipher.encrypt(vector["plaintext"], key).tobytes().hex() == vector["ciphertext"]
    assert cipher.decrypt(vector["ciphertext"], key).tobytes().hex() == vector["plaintext"]


@pytest.mark.parametrize(("name", "module"), [("aes256", "aes"), ("des", "des")])
def test_scared_gives_the_same_ciphertexts(name, module):
    peer, cipher = getattr(pytest.importorskip("scared"), module), get_cipher(name)
    blocks, keys = random_inputs(cipher, 200)
    assert np.array_equal(cipher.encrypt(blocks, keys), peer.encrypt(blocks, keys))


def test_scared_gives_the_same_values_inside_des():
    des, cipher = pytest.importorskip("scared").des, get_cipher("des")
    blocks, keys = random_inputs(cipher, 20)
    for stage, step in (("sbox_in", des.Steps.ADD_ROUND_KEY), ("sbox_out", des.Steps.SBOXES)):
        theirs = des.encrypt(blocks, keys, at_round=2, after_step=step)
        assert np.array_equal(cipher.intermediate(f"round3.{stage}", blocks, keys), theirs)


def test_present_equals_its_circuit():
    cipher = get_cipher("present80")
    blocks, keys = random_inputs(cipher, 50)
    expected = load_circuit("present80").encrypt(blocks, keys)
    assert np.array_equal(cipher.encrypt(blocks, keys), expected)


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
    cipher = get_cipher(name)
    values, keys = random_inputs(cipher, 9)
    for state in cipher.intermediate_names:
        if name == "des" and "sbox" in state:
            with pytest.raises(InputError, match="fixes no plaintext; choose round"):
                cipher.plaintexts_for(state, values, keys)
            continue
        plaintexts = cipher.plaintexts_for(state, values, keys)
        assert np.array_equal(cipher.intermediate(state, plaintexts, keys), values)


@pytest.mark.parametrize("name", cipher_names())
def test_arrays_broadcast_and_equal_single_blocks(name):
    cipher = get_cipher(name)
    blocks, keys = random_inputs(cipher, 8200)
    for row in (0, 8191, 8199):
        single = cipher.encrypt(blocks[row], keys[row])
        assert np.array_equal(cipher.encrypt(blocks, keys)[row], single)
        assert np.array_equal(cipher.encrypt(blocks, keys[row])[row], single)
        assert np.array_equal(cipher.encrypt(blocks[row], keys)[row], single)
    assert cipher.encrypt(blocks[:0], keys[0]).shape == (0, cipher.block_size)
    assert pickle.loads(pickle.dumps(cipher)) is cipher


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: get_cipher("rc6"), "unknown cipher 'rc6'.*fantomas"),
        (lambda c: c.encrypt(bytes(15), bytes(16)), "block must be 16 bytes"),
        (lambda c: c.encrypt(random_blocks(3), random_blocks(2)), r"\(3, 16\) and \(2, 16\)"),
        (lambda c: c.encrypt(bytes(16), bytes(16), bytes(16)), "takes no tweak"),
        (lambda c: c.intermediate("round13.out", bytes(16), bytes(16)), "to round12.out"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(get_cipher("fantomas"))
