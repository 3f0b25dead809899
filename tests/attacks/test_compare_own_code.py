"""`compare` on a user's own code must not make it look stronger than it is."""

import numpy as np
import pytest

import fantomlab
from fantomlab._ciphers import registry
from fantomlab.ciphers import add_cipher

SBOX = np.random.default_rng(1).permutation(256)
TABLE = f"static const uint8_t sbox[256] = {{{', '.join(map(str, SBOX))}}};"


@pytest.fixture(autouse=True)
def _forget_ciphers(monkeypatch):
    monkeypatch.setattr(registry, "_ADDED", {})


def compared(tmp_path, name, source, key_size=4, round_keys=None, **options):
    """The row of a cipher of one round and four bytes."""
    add_cipher(name, sbox=SBOX, rounds=1, block_size=4, key_size=key_size, round_keys=round_keys)
    sizes = f"#define TARGET_BLOCK_SIZE 4\n#define TARGET_KEY_SIZE {key_size}\n"
    (tmp_path / "own.c").write_text(f"{sizes}#include <stdint.h>\n{TABLE}\n{source}")
    common = {"cipher": name, "noise": [1], "keys": 1, "seed": 1, "progress": False}
    return fantomlab.compare([tmp_path / "own.c"], **common, **options).rows[0]


def test_the_first_round_key_stands_for_a_longer_key(tmp_path):
    source = """void target_encrypt(uint8_t *out, const uint8_t *in, const uint8_t *key)
    {
        for (int i = 0; i < 4; i++)
            out[i] = sbox[in[i] ^ key[i]] ^ key[4 + i];
    }"""

    def halves(keys):
        return [keys[:, :4], keys[:, 4:]]

    row = compared(tmp_path, "long-key", source, 8, halves, traces=800, profiled=True)
    assert None not in (*row.to_key, *row.profiled)


@pytest.mark.parametrize(("before", "between"), [(0, 500), (900, 150)])
def test_two_shares_are_paired_in_a_long_round(tmp_path, before, between):
    source = f"""#include "fantomlab.h"
    #define IDLE(n) __asm volatile(".rept " #n "\\nnop\\n.endr" ::: "memory")
    static volatile uint8_t bus;
    static __attribute__((noinline)) void show(const volatile uint8_t *share)
    {{
        for (int i = 0; i < 4; i++)
            bus = share[i] & 1, bus = 0;
    }}
    void target_encrypt_masked(uint8_t out[2][4], const uint8_t in[2][4], const uint8_t key[2][4])
    {{
        IDLE({before});
        show(in[0]);
        show(sbox); /* so that no register keeps the share */
        IDLE({between});
        show(in[1]);
        show(sbox);
        IDLE(600);
        ROUND_MARK();
        IDLE(1);
        ROUND_MARK();
        IDLE(1);
        for (int i = 0; i < 4; i++) {{
            out[0][i] = sbox[in[0][i] ^ in[1][i] ^ key[0][i] ^ key[1][i]] ^ key[0][i];
            out[1][i] = key[1][i];
        }}
    }}"""
    row = compared(tmp_path, "far-shares", source, traces=800)
    assert row.samples > 1024
    assert row.first_order is None
    assert row.second_order is not None


def test_options_that_shape_the_traces_act():
    def compare(**options):
        return fantomlab.compare(
            ["aes128/bytewise"], traces=200, keys=1, seed=1, progress=False, **options
        )

    sampled_twice = compare(samples_per_cycle=2, model="value")
    assert sampled_twice.rows[0].to_key[0]
    assert "`value` model" in str(sampled_twice)
    assert compare(jitter=200).rows[0].to_key == (None,)
