import json

import numpy as np
import pytest

from fantomlab._masking.graph.slices import from_slices, recut, to_slices
from fantomlab.ciphers import get_cipher
from fantomlab.masking import circuit, load_circuit, prove
from support import ROOT

PRIMITIVES = json.loads((ROOT / "tests/vectors/primitives.json").read_text())["primitives"]

# From the Tornado article: products, their width, and refreshes in the register model.
WORD_SLICED = {
    "ascon_p12": (60, 64, 0),
    "clyde128": (48, 32, 6),
    "gimli": (288, 32, 120),
    "xoodoo": (144, 32, 0),
    "gift128": (160, 32, 0),
    "pyjamask128": (56, 32, 0),
    "ace": (384, 32, 384),
}
BITSLICED = {
    "photon256": 3072,
    "skinny128_256": 6144,
    "spongent160": 12800,
    "subterranean_blank8": 2056,
}
# Rounds, and the widths of a round's products: for the state, then for the key.
PACKED = {
    "aes_sbox": (1, [32] * 16),
    "aes128": (10, [32] * 16 + [8] * 16),
    "aes128_expanded": (10, [32] * 16),
    "present80": (31, [16, 16, 32, 1, 1, 2]),
    "present80_expanded": (31, [16, 16, 32]),
}
PRESENT_S_BOX = [int(digit, 16) for digit in "c56b90ad3ef84712"]


def rows(vectors, field):
    joined = bytes.fromhex("".join(vector.get(field, "") for vector in vectors))
    return np.frombuffer(joined, np.uint8).reshape(len(vectors), -1) if joined else b""


def check_vectors(given, name):
    vectors = PRIMITIVES[name]["vectors"]
    if name == "aes_sbox":
        vectors = [
            {field: vector[field][start : start + 32] for field in ("input", "output")}
            for vector in vectors
            for start in range(0, len(vector["input"]), 32)
        ]
    outputs = given.encrypt(*(rows(vectors, field) for field in ("input", "key", "tweak")))
    assert np.array_equal(outputs, rows(vectors, "output"))


def product_widths(name):
    return [gate.output.bits for gate in load_circuit(name)._gates if gate.is_product]


def random_blocks(seed):
    return np.random.default_rng(seed).integers(0, 256, (64, 16), np.uint8)


@pytest.mark.parametrize("name", PRIMITIVES)
def test_vectors(name):
    check_vectors(load_circuit(name), name)


@pytest.mark.parametrize("name", ["aes128", "robin"])
def test_agrees_with_the_reference_model(name):
    blocks, keys = random_blocks(1), random_blocks(2)
    expected = get_cipher(name).encrypt(blocks, keys)
    assert np.array_equal(load_circuit(name).encrypt(blocks, keys), expected)


def test_aes_on_expanded_keys():
    aes, blocks, keys = get_cipher("aes128"), random_blocks(1), random_blocks(2)
    expanded = aes._schedule(keys, b"").reshape(176, -1).T
    outputs = load_circuit("aes128_expanded").encrypt(blocks, expanded)
    assert np.array_equal(outputs, aes.encrypt(blocks, keys))


def test_present_on_expanded_keys():
    for vector in PRIMITIVES["present80"]["vectors"]:
        key, expanded = int(vector["key"], 16), b""
        for counter in range(1, 33):
            expanded += (key >> 16).to_bytes(8)
            key = (key << 61 | key >> 19) % (1 << 80)
            key = (PRESENT_S_BOX[key >> 76] << 76 | key % (1 << 76)) ^ counter << 15
        output = load_circuit("present80_expanded").encrypt(
            bytes.fromhex(vector["input"]), expanded
        )
        assert output.tobytes().hex() == vector["output"]


def test_subterranean_ignores_the_padding_bits():
    blank = load_circuit("subterranean_blank8")
    assert np.array_equal(blank.encrypt(bytes(32) + b"\xfe"), blank.encrypt(bytes(33)))


@pytest.mark.parametrize("name", WORD_SLICED)
def test_the_articles_verdicts_in_the_register_model(name):
    products, width, refreshes = WORD_SLICED[name]
    assert product_widths(name) == [width] * products
    assert load_circuit(name).count()["refresh"] == 0
    proof = prove(name)
    assert proof.secure == (refreshes == 0)
    # The article's count for Gimli is an upper bound; the others are minimal.
    assert 0 < proof.refreshes <= refreshes if name == "gimli" else proof.refreshes == refreshes
    if refreshes:
        assert prove(proof.repaired).secure
        check_vectors(proof.repaired, name)


@pytest.mark.parametrize("name", [*WORD_SLICED, *BITSLICED])
def test_all_are_secure_in_the_bit_model(name):
    assert prove(name, model="bit").secure


@pytest.mark.parametrize("name", BITSLICED)
def test_no_product_is_spent_on_padding(name):
    assert sum(product_widths(name)) == BITSLICED[name]


@pytest.mark.parametrize("name", PACKED)
def test_paired_ands_need_no_refresh(name):
    rounds, widths = PACKED[name]
    assert sorted(product_widths(name)) == sorted(widths * rounds)
    assert prove(name).secure


def test_robin_needs_no_refresh():
    assert prove("robin").secure


@pytest.mark.parametrize(
    ("words", "bits", "count"), [(1, 64, 4), (2, 32, 4), (8, 16, 8), (8, 2, 4)]
)
def test_slicing_is_a_transposition(words, bits, count):
    @circuit(bits=1, words={"x": words * bits})
    def sliced(x):
        slices = to_slices(recut(x, bits), count)
        return recut(slices + from_slices(slices, bits), 1)

    units = np.eye(words * bits, dtype=int)
    expected = np.hstack([*(units[:, bit::count] for bit in range(count)), units])
    assert np.array_equal(sliced.evaluate(units), expected)
