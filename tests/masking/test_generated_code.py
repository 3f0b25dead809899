import numpy as np
import pytest

import fantomlab
from fantomlab import InputError
from fantomlab._emulator.leakage.model import LEAKAGE_MODELS
from fantomlab._firmware.build.load import load_target
from fantomlab.ciphers import get_cipher
from fantomlab.masking import circuit, emit_assembly, emit_c, load_circuit, repeat
from support.generated import ONE_RUN, QUIET, STRICT, assorted, check_encrypts, passes, write
from support.targets import need_toolchain


@pytest.mark.parametrize(
    "options", [{}, {"shares": 3, "core": "m3"}, {"shares": 8}, {"toolchain": "gcc"}], ids=str
)
def test_hardened_encrypts(options):
    need_toolchain(options.get("toolchain"))
    batch = check_encrypts("fantomas/hardened", load_circuit("fantomas"), **options)
    expected = get_cipher("fantomas").encrypt(batch.plaintexts, batch.keys)
    assert np.array_equal(batch.ciphertexts, expected)
    assert "shares" in options or batch.cycles[0] <= 12_000  # even with the generator


def test_hardened_needs_thumb_2():
    with pytest.raises(InputError, match="m0"):
        load_target("fantomas/hardened", board="stm32f0")


def test_one_c_file_serves_every_share_count(tmp_path):
    source = emit_c("fantomas")
    assert source.count("    multiply(") == 4 + 3  # the round and the 5-bit S-box appear once
    path = write(tmp_path, "fantomas.c", source)
    load_target(path, strict=True)
    check_encrypts(path, load_circuit("fantomas"), shares=3)
    assert fantomlab.assess(path, model="value", traces=4000, **ONE_RUN).verdict == "no-leak-found"


@pytest.mark.parametrize(("bits", "byte_order"), [(16, "big"), (64, "little")])
def test_c_computes_the_circuit(tmp_path, bits, byte_order):
    cipher = assorted(bits, byte_order)
    check_encrypts(write(tmp_path, "own.c", emit_c(cipher, shares=3)), cipher)


@pytest.mark.parametrize(("bits", "byte_order"), [(8, "little"), (16, "big"), (64, "big")])
def test_assembly_computes_the_circuit_and_does_not_leak(tmp_path, bits, byte_order):
    cipher = assorted(bits, byte_order)
    path = write(tmp_path, "own.S", emit_assembly(cipher))
    check_encrypts(path, cipher)
    assert passes(path, 5000)


def test_assembly_reaches_beyond_a_frame_of_4_kb(tmp_path):
    @circuit(bits=32, words={"block": 4, "key": 4})
    def cipher(block, key):
        many = [block[count % 4].rotate_left(count % 31) ^ count for count in range(300)]
        x = repeat(lambda x: [x[-1] ^ (x[0] & key[0]), *x[:-1]], many, 2)
        return [x[0], x[1], x[150], x[299]]

    source = emit_assembly(cipher, shares=4)
    assert "r11, sp, #4096" in source
    check_encrypts(write(tmp_path, "own.S", source), cipher)


def test_assembly_refuses_what_it_cannot_keep_apart():
    with pytest.raises(InputError, match="one bus word"):
        emit_assembly(circuit(bits=16)(lambda block: ~block))
    with pytest.raises(InputError, match="a cipher takes block"):
        emit_c(circuit(bits=8)(lambda a: ~a))


def test_hardened_has_no_first_order_leak():
    result = fantomlab.assess("fantomas/hardened", traces=6000, **QUIET)
    assert result.verdict == "no-leak-found"
    assert [control.passed for control in result.controls] == [True, True]


@pytest.mark.parametrize(("shares", "leaks"), [(2, True), (3, False)])
def test_pairs_leak_only_with_two_shares(shares, leaks):
    window = {2: [500, 800], 3: [1050, 1350]}[shares]  # the first S-box
    result = fantomlab.assess(
        "fantomas/hardened", shares=shares, pairs=True, window=window, traces=3000, **STRICT
    )
    assert result.runs[0].leaks == leaks


def assess_without(folder, lines, dropped):
    kept = ["" if index in dropped else line for index, line in enumerate(lines)]
    path = write(folder, "flawed.S", "\n".join(kept) + "\n")
    return fantomlab.assess(path, cipher="fantomas", traces=2000, **ONE_RUN)


def test_without_clearing_the_transitions_leak(tmp_path):
    lines = emit_assembly("fantomas").splitlines()
    clears = {index for index, line in enumerate(lines) if "/* clear " in line}
    result = assess_without(tmp_path, lines, clears)
    assert result.verdict == "leak"
    assert len(result.leaks) > 5
    for leak in result.leaks:
        assert leak.file.endswith("flawed.S")
        assert leak.source.split()[0] in leak.instruction
        assert set(leak.terms) <= LEAKAGE_MODELS["pipeline"].keys() - LEAKAGE_MODELS["value"].keys()


def test_one_missing_clear_is_traced_to_the_next_line(tmp_path):
    lines = emit_assembly("fantomas").splitlines()
    # Two shares of one word come out of the ALU in turn.
    index = next(i for i, line in enumerate(lines) if "clear ALU, logic result */" in line)
    (leak,) = assess_without(tmp_path, lines, {index}).leaks
    assert leak.line == index + 2
    assert lines[index + 1].split()[0] in leak.instruction
    assert leak.terms == ["alu"]
