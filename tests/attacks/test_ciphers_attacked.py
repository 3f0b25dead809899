"""Whole keys of each cipher, from either end and in either direction."""

import runpy

import numpy as np
import pytest

import fantomlab
from fantomlab import InputError
from fantomlab.analysis import hamming_weight
from fantomlab.ciphers import get_cipher
from support import ROOT

CIPHERS = ["aes128", "aes256", "des", "present80"]


def run(name, count=400):
    """A cipher, its key and blocks, and a function that gives its intermediate values."""
    cipher, rng = get_cipher(name), np.random.default_rng(0)
    key = rng.integers(0, 256, cipher.key_size, np.uint8)
    if name == "des":
        key ^= 1 ^ hamming_weight(key)[0].astype(np.uint8) % 2  # odd parity
    plaintexts = rng.integers(0, 256, (count, cipher.block_size), np.uint8)
    blocks = {"plaintexts": plaintexts, "ciphertexts": cipher.encrypt(plaintexts, key)}

    def value(number, stage):
        state = cipher.intermediate(f"round{number}.{stage}", plaintexts, key)
        return cipher.to_sbox_values(state) if name == "present80" else state

    return cipher, key.tobytes(), blocks, value


def leaking(values, name, sigma=0.3, **fields):
    weights = hamming_weight(np.hstack(values))[0]
    traces = weights + np.random.default_rng(1).normal(0, sigma, weights.shape)
    return fantomlab.from_arrays(traces, cipher=name, **fields)


@pytest.mark.parametrize("decrypt", [False, True])
@pytest.mark.parametrize("round", ["first", "last"])
@pytest.mark.parametrize("name", CIPHERS)
def test_the_whole_key_with_one_side_known_and_with_both(name, round, decrypt):
    cipher, key, blocks, value = run(name)
    known, rounds, stage = "plaintexts", (1, 2), "sbox_out"
    if (round == "last") != decrypt:
        known, rounds = "ciphertexts", (cipher.rounds, cipher.rounds - 1)
        stage = "sbox_out" if name == "des" else "sbox_in"
    values = [value(number, stage) for number in rounds]
    for fields, verified in (({known: blocks[known]}, None), (blocks, True)):
        result = fantomlab.cpa(leaking(values, name, **fields), round=round, decrypt=decrypt)
        assert (result.key, result.verified, result.doubtful) == (key, verified, [])
        assert result.rank(key).upper == 1


@pytest.mark.parametrize("name", ["aes256", "des", "present80"])
def test_a_second_round_that_is_not_in_the_traces_is_doubtful(name):
    _, _, blocks, value = run(name)
    result = fantomlab.cpa(leaking([value(1, "sbox_out")], name, plaintexts=blocks["plaintexts"]))
    half = len(result.scores) // 2
    assert min(result.doubtful) >= half
    assert len(result.doubtful) > half / 2


@pytest.mark.parametrize(
    "distinguisher", ["correlation", "difference", "regression", "information"]
)
@pytest.mark.parametrize("round", ["first", "last"])
def test_the_distance_model_under_every_distinguisher(round, distinguisher):
    _, key, blocks, value = run("aes128", 300)
    change = value(1, "sbox_in") ^ value(1, "sbox_out")
    if round == "last":
        change = value(10, "sbox_in") ^ blocks["ciphertexts"]
    data, options = leaking([change], "aes128", **blocks), {"round": round, "search": 1}
    assert fantomlab.cpa(data, model="distance", distinguisher=distinguisher, **options).key == key
    assert not fantomlab.cpa(data, **options).verified


def test_the_distance_model_on_a_des_register():
    cipher, key, blocks, _ = run("des", 2000)
    halves = [
        cipher.intermediate(f"round{n}.out", blocks["plaintexts"], key)[:, 4:] for n in (0, 1)
    ]
    flips = hamming_weight(halves[0] ^ halves[1])[0].sum(axis=1, keepdims=True)
    data = fantomlab.from_arrays(flips, cipher="des", **blocks)
    assert fantomlab.cpa(data, model="distance", search=1).key == key


def test_the_distance_model_at_the_second_order():
    _, key, blocks, value = run("aes128", 1500)
    masks = np.random.default_rng(2).integers(0, 256, (1500, 16), np.uint8)
    change = value(10, "sbox_in") ^ blocks["ciphertexts"]
    data = leaking([(change ^ masks)[:, :1], masks[:, :1]], "aes128", 0.1, **blocks)
    result = fantomlab.cpa(data, round="last", model="distance", order=2, search=1)
    assert result.table(key)[0]["rank"] == 1


@pytest.mark.parametrize("outputs", [{}, {"ciphertexts": np.zeros((400, 16), np.uint8)}])
def test_a_decryptions_input_may_be_stored_as_its_plaintext(outputs):
    _, key, blocks, value = run("aes256")
    values = [value(14, "sbox_in"), value(13, "sbox_in")]
    data = leaking(values, "aes256", plaintexts=blocks["ciphertexts"], **outputs)
    result = fantomlab.cpa(data, decrypt=True)
    assert (result.key, result.verified) == (key, None)


def test_outputs_under_an_iv_verify_no_key_and_the_text_says_why():
    _, _, blocks, value = run("aes128")
    blocks["plaintexts"] = blocks["plaintexts"] ^ 7
    data = leaking([value(10, "sbox_in")], "aes128", **blocks)
    result = fantomlab.cpa(data, decrypt=True, search=1)
    assert (result.verified, "as by an IV" in str(result)) == (False, True)


def test_the_emulated_bootloader_gives_its_key_and_iv_away():
    script = runpy.run_path(str(ROOT / "analysis" / "aes256_bootloader.py"))
    key, iv = bytes(range(100, 132)), bytes(range(7, 247, 15))
    assert [each.key for each in script["attack"](script["capture"](key, iv, 500))] == [key, iv]


@pytest.mark.parametrize("name", ["aes128", "aes256"])
def test_aes128_is_not_taken_for_aes256(name):
    _, key, blocks, value = run(name)
    values = [value(1, "sbox_out"), value(2, "sbox_out")]
    result = fantomlab.cpa(leaking(values, "aes256", plaintexts=blocks["plaintexts"]))
    assert (f"aes128 under {key[:16].hex()}" in str(result)) == (name == "aes128")


def test_des_needs_more_than_one_input_byte():
    _, _, blocks, value = run("des")
    with pytest.raises(InputError, match="1 of the 8 bytes"):
        fantomlab.cpa(leaking([value(1, "sbox_out")], "des", plaintexts=blocks["plaintexts"][:, 0]))


@pytest.mark.parametrize("name", ["aes256", "des", "present80"])
def test_the_command_takes_each_cipher(cli, tmp_path, name):
    _, key, blocks, value = run(name)
    leaking([value(1, "sbox_out"), value(2, "sbox_out")], None, **blocks).save(tmp_path / "data")
    found = cli("cpa", tmp_path / "data", "--cipher", name, "--traces", 300, "--json").json
    assert (found["key"], found["verified"], found["traces"]) == (key.hex(), True, 300)


def test_the_command_takes_a_cipher_from_a_file(cli, tmp_path):
    sbox = np.random.default_rng(0).permutation(256).astype(np.uint8)
    (tmp_path / "my.py").write_text(
        "from fantomlab.ciphers import add_cipher\n"
        f"add_cipher('from-a-file', sbox={sbox.tolist()}, rounds=2, block_size=2)"
    )
    plaintexts = np.random.default_rng(1).integers(0, 256, (200, 2), np.uint8)
    leaking([sbox[plaintexts ^ [0xAB, 0x12]]], None, plaintexts=plaintexts).save(tmp_path / "data")
    found = cli("cpa", tmp_path / "data", "--cipher", tmp_path / "my.py", "--json").json
    assert (found["key"], found["cipher"]) == ("ab12", "from-a-file")
    assert cli("cpa", tmp_path / "data", "--cipher", tmp_path / "other.py").status == 2
