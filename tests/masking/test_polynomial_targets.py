import itertools
import re
import tomllib

import numpy as np
import pytest

import fantomlab
from fantomlab import FantomlabError
from fantomlab._catalogue.references import get_reference
from fantomlab._firmware.build.load import load_target
from fantomlab._masking.polynomial.ciphers import present80
from fantomlab._masking.polynomial.ciphers.present80 import original_crv
from fantomlab._masking.polynomial.field import MULTIPLICATIONS
from fantomlab._masking.polynomial.source import Frame, masked_source
from fantomlab._masking.polynomial.targets import _targets, polynomial_targets
from fantomlab.masking import emit_sbox
from support import ROOT
from support.targets import blocks, need_toolchain
from support.variants import EVERYTHING

ONE_RUN = {
    **{"model": "value", "inputs": "fixed-vs-random-key", "attack": False},
    **{"noise": 0, "looks": 1, "seed": 1, "progress": False},
}
TABLE_3 = tomllib.loads((ROOT / "analysis/rivals.toml").read_text("utf-8"))["goudarzi-rivain"]
# FIPS 197, appendix C.1, and the PRESENT paper: key, plaintext, ciphertext.
PUBLISHED = {
    "aes128": (
        "000102030405060708090a0b0c0d0e0f",
        "00112233445566778899aabbccddeeff",
        "69c4e0d86a7b0430d8cdb78070b4c55a",
    ),
    "present80": ("00" * 10, "ff" * 8, "a112ffc72f68417b"),
}
SAMPLE = [
    *(("aes128/rp", 2), ("aes128/khl", 3), ("aes128/khl-parallel", 2)),
    *(("present80/fg", 2), ("present80/crv-parallel", 2)),
    *(("fantomas/crv-parallel", 3), ("fantomas/decomposition", 2)),
]


def permutation(bits):
    return np.random.default_rng(bits).permutation(1 << bits)


def write(folder, source):
    (folder / "own.c").write_text(source)
    return folder / "own.c"


def check_encrypts(name, **options):
    cipher = name.partition("/")[0]
    reference, random = get_reference(cipher), np.random.default_rng(0)
    plaintexts, keys = (
        random.integers(0, 256, (8, size), np.uint8)
        for size in (reference.block_size, reference.key_size)
    )
    if vector := PUBLISHED.get(cipher):
        keys[0], plaintexts[0] = (list(bytes.fromhex(text)) for text in vector[:2])
    batch = fantomlab.simulate(name, plaintexts, keys, **options)
    assert np.array_equal(batch.ciphertexts, reference.encrypt(plaintexts, keys))
    assert not vector or batch.ciphertexts[0].tobytes().hex() == vector[2]
    assert len(set(batch.cycles)) == 1


def test_names_fit_the_image():
    assert max(map(len, polynomial_targets())) <= 31


@pytest.mark.parametrize(
    ("name", "shares"),
    list(itertools.product(polynomial_targets(), (2, 3, 4))) if EVERYTHING else SAMPLE,
)
def test_targets_encrypt(name, shares):
    check_encrypts(name, shares=shares)


@pytest.mark.parametrize("name", polynomial_targets() if EVERYTHING else ["aes128/khl-parallel"])
def test_no_warnings(name):
    assert load_target(name, strict=True).signature.masked


@pytest.mark.parametrize(
    "name",
    [name for name in TABLE_3 if name in polynomial_targets()]
    if EVERYTHING
    else ["aes128_expanded/rp-ht-parallel", "present80_expanded/fg-parallel"],
)
def test_expanded_keys_cost_no_more_than_published(name):
    check_encrypts(name)
    assert fantomlab.cost(name).cycles_without_random < np.polyval(TABLE_3[name], 2)


@pytest.mark.parametrize(
    ("bits", "multiplication", "parallel"),
    list(itertools.product(range(4, 9), MULTIPLICATIONS, (False, True)))
    if EVERYTHING
    else [
        *((4, "binary", True), (5, "karatsuba", False)),
        *((6, "explog", True), (7, "halftable", True)),
    ],
)
def test_own_sbox_on_every_input(tmp_path, bits, multiplication, parallel):
    table = permutation(bits)
    path = write(tmp_path, emit_sbox(table, multiplication=multiplication, parallel=parallel))
    # Each input comes 256 times, under other masks, so nearly every product is met.
    inputs = np.arange(1 << 16).astype(np.uint8).reshape(256, 256).T.reshape(-1, 16)
    keys = blocks(len(inputs))
    batch = fantomlab.simulate(path, inputs ^ keys, keys, noise=0)
    expected = table[inputs % len(table)] | (table[inputs >> 4] << 4 if bits == 4 else 0)
    assert np.array_equal(batch.ciphertexts, expected)
    assert len(set(batch.cycles)) == 1


@pytest.mark.parametrize(
    "name", polynomial_targets() if EVERYTHING else ["aes128/khl-parallel", "present80/fg-parallel"]
)
def test_no_value_leaks_at_first_order(name):
    result = fantomlab.assess(name, traces=1000, **ONE_RUN)
    assert result.verdict == "no-leak-found"
    assert [control.passed for control in result.controls] == [True, True]


BUILDS = [{"toolchain": "gcc"}]
if EVERYTHING:
    BUILDS = [{"toolchain": name, "opt": opt} for name in ("zig", "gcc") for opt in "0123s"]
    BUILDS += [{"board": "stm32f0"}, {"board": "stm32f4", "generator": "rng-fast"}]


@pytest.mark.parametrize("build", BUILDS, ids=str)
def test_compilers_keep_the_masking(tmp_path, build):
    need_toolchain(build.get("toolchain"))
    path = write(tmp_path, emit_sbox(permutation(5), multiplication="binary"))
    assert fantomlab.assess(path, traces=3000, **ONE_RUN, **build).verdict == "no-leak-found"


def test_without_its_refresh_x_times_its_square_leaks(tmp_path):
    source = masked_source("CRV", original_crv(), Frame("sbox"), multiplication=None, parallel=True)
    path = write(tmp_path, source)
    assert fantomlab.assess(path, traces=3000, **ONE_RUN).verdict == "no-leak-found"
    copy = r"FOR_EACH_SHARE \1[i] = \2[i];"
    path = write(tmp_path, re.sub(r"    refresh\((\w+), (\w+)\);", copy, source, count=1))
    assert fantomlab.assess(path, traces=3000, **ONE_RUN).verdict == "leak"


@pytest.mark.parametrize(("shares", "leaks"), [(2, True), (3, False)])
def test_pairs_leak_only_with_two_shares(tmp_path, shares, leaks):
    path = write(tmp_path, emit_sbox(permutation(4)))
    trace = fantomlab.explain(path, bytes(16), bytes(16), shares=shares)
    window = [0, len(trace) // 4]  # the first word's S-boxes
    result = fantomlab.assess(
        path, shares=shares, pairs=True, window=window, traces=4000, **ONE_RUN
    )
    assert result.runs[0].leaks == leaks


def test_a_cipher_file_without_targets_is_named(monkeypatch):
    monkeypatch.delattr(present80, "TARGETS")
    with pytest.raises(FantomlabError, match=r"present80\.py defines no TARGETS"):
        _targets.__wrapped__()
