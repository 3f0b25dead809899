"""The attack on emulated address traces."""

import numpy as np
import pytest

import fantomlab
from fantomlab import InputError
from fantomlab._analysis.keys.cache_keys import KeySieve, KeySpace, rows_of
from fantomlab.ciphers import get_cipher
from support.targets import blocks, write_target

KEY = bytes(range(100, 116))


def attack(variant, **options):
    return fantomlab.cache_attack(f"fantomas/{variant}", key=KEY, seed=1, **options)


@pytest.mark.parametrize("target", ["fantomas/table", "robin-star/compact"])
def test_exact_indices_give_the_key_from_either_round_of_one_encryption(target):
    result = fantomlab.cache_attack(target, key=KEY, search_bits=0)
    assert (result.key, result.first_round_bits, result.last_round_bits) == (KEY, 128, 128)


def test_lines_of_16_bytes_give_five_bits_of_each_index_and_both_rounds_the_key():
    result = attack("preload", line_bytes=16)  # its tables are aligned
    assert (result.first_round_bits, result.last_round_bits, result.key) == (80, 80, KEY)
    assert attack("table", line_bytes=16).key == KEY


@pytest.fixture
def aligned(tmp_path):
    """Attacks `table` with its tables on a line's boundary, so that the bits can be counted."""
    path = tmp_path / "aligned.c"
    path.write_text('#define TABLE_ALIGNMENT 64\n#include "../ciphers/fantomas/table.c"\n')
    return lambda **options: fantomlab.cache_attack(
        path, cipher="fantomas", key=KEY, seed=1, **options
    )


def test_lines_of_64_bytes_give_three_bits_of_each_index_and_leave_too_many_keys(aligned):
    result = aligned(line_bytes=64)
    assert (result.first_round_bits, result.last_round_bits, result.key) == (48, 48, None)
    assert 48 < result.key_bits <= 96
    assert "keys are left" in result.reason


@pytest.mark.parametrize(
    ("variant", "options", "bits"),
    [
        ("compact", {"line_bytes": 16}, 32),
        ("compact", {"line_bytes": 64}, 0),
        ("preload", {"line_bytes": 16, "observer": "layer"}, 0),
        ("ct", {}, 0),
    ],
)
def test_what_the_countermeasures_leave(variant, options, bits):
    result = attack(variant, **options)
    assert (result.key, result.last_round_bits) == (None, bits)


def test_enumeration_finishes_what_the_rounds_leave():
    unfinished = attack("compact", line_bytes=8, search_bits=7)
    assert (unfinished.key, unfinished.key_bits) == (None, 120)
    assert attack("compact", line_bytes=8, search_bits=8).key == KEY


def test_the_observer_that_preloading_blinds_does_learn_from_plain_tables(aligned):
    assert aligned(line_bytes=16, observer="layer", encryptions=12).last_round_bits == 80


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"first_share_only": True, "shared_key": False}, KEY),
        ({"first_share_only": True}, None),
        ({}, KEY),
    ],
)
def test_a_shared_key_forces_the_attacker_to_watch_every_share(options, key):
    result = attack("masked", **options)
    assert (result.key, result.key_bits) == (key, 128 if key else 0)


def test_the_search_lists_exactly_the_keys_that_fit_both_rounds():
    cipher, (plaintext, key) = get_cipher("fantomas"), blocks(2)
    ciphertext, sieve, values = cipher.encrypt(plaintext, key), KeySieve(cipher), np.arange(1 << 16)
    first, last = (
        rows_of(cipher.intermediate(f"round{number}.sbox_out", plaintext, key))[:, None]
        for number in (1, 12)
    )
    sieve.see_first_round((values ^ first) & 0xFFFC == 0, plaintext)
    assert KeySpace(sieve).size() == 1 << 16
    candidates = np.concatenate(list(KeySpace(sieve).candidates()))
    sieve.see_last_round((values ^ last) & 0x0001 == 0, ciphertext)
    backwards = cipher.plaintexts_for("round12.out", ciphertext, candidates)
    rows = rows_of(cipher.intermediate("round12.sbox_out", backwards, candidates))
    expected = candidates[((rows ^ last[:, 0]) & 1 == 0).all(axis=1)]

    space = KeySpace(sieve)
    found = np.concatenate(list(space.candidates()))
    assert sorted(map(bytes, found)) == sorted(map(bytes, expected))
    assert 1 < space.size() == len(expected) < 1 << 16
    assert key.tobytes() in map(bytes, found)


def test_the_command_and_the_figure(cli):
    outcome = cli("cache-attack", "fantomas/table", "--key", KEY.hex(), "--json")
    assert (outcome.status, outcome.json["key"]) == (0, KEY.hex())
    assert outcome.json["source"] == "emulated"
    assert [bar.get_width() for bar in attack("table").plot().patches] == [128] * 3


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("aes128/bytewise", {}, "the attack is on Fantomas and Robin"),
        ("fantomas/table", {"line_bytes": 48}, "power of two"),
        ("fantomas/table", {"shared_key": False}, "not masked"),
        ("fantomas/table", {"bench": "chipwhisperer"}, "unknown option 'bench'"),
        ("fantomas/table", {"board": "host"}, "board"),
    ],
)
def test_it_runs_on_emulated_ls_designs_only(target, options, message):
    with pytest.raises(InputError, match=message):
        fantomlab.cache_attack(target, **options)


def test_unknown_tables_are_refused_rather_than_called_safe(tmp_path):
    before = (
        "#define target_encrypt inner\n"
        '#include "../ciphers/fantomas/ct.c"\n'
        "#undef target_encrypt\n"
        "const volatile uint8_t other[256] = {1};"
    )
    path = write_target(tmp_path, "inner(out, in, key); (void)other[key[0]];", before=before)
    with pytest.raises(InputError, match="has secret addresses"):
        fantomlab.cache_attack(path, cipher="fantomas")
