"""The output depends on each secret, and not on the masks."""

import pytest

import fantomlab
from fantomlab import InputError
from support import require_program


def test_a_function_that_was_optimised_away(case, build):
    plaintext, key = case("optimised_to_nothing.c", **build).check().doubts
    assert "ignores the plaintext and is always zero" in plaintext
    assert "--unused key" in key


def test_a_function_that_returns_an_error_at_once(written):
    body = "if (tweak[0] != 1) { out[0] = 0xFF; return; } out[1] = in[0] ^ key[0];"
    signer = written(body, copy=False, tweak=1)
    assert "ignores the key with this tweak," in signer.check(tweak=b"\2").doubts[1]
    assert signer.check(tweak=b"\1").doubts == ()


def test_only_the_secret_that_is_named_may_be_unused(written):
    subject = written("out[0] = in[0];", copy=False)
    (doubt,) = subject.check(unused="plaintext").doubts
    assert "ignores the key" in doubt
    waived = subject.check(unused=["key"])
    assert waived.doubts == ()
    assert waived.notes == ("the output ignores the key, as `unused` allows",)


def test_a_comparison_depends_on_both_sides(written):
    body = "uint8_t d = 0; for (int i = 0; i < 16; i++) d |= in[i] ^ key[i]; out[0] = d == 0;"
    assert written(body, copy=False).check().doubts == ()


def test_a_share_that_is_never_written(case, build):
    broken = case("masked_second_share_unwritten.c", **build)
    (doubt,) = broken.check().doubts
    assert "depends on the masks (those that split the inputs)" in doubt
    assert broken.check(randomised=True).doubts == ()
    assert case("control_clean.c", **build).check().doubts == ()


def test_a_mask_that_one_call_in_256_leaves_on(written):
    body = "uint8_t mask = random_word(); out[0][0] ^= mask; out[1][0] ^= mask ? mask : 1;"
    (doubt,) = written(body, masked=True).check().doubts
    assert "those from random_word" in doubt


def test_an_unmasked_target_may_draw_a_nonce_but_must_still_use_its_key(written):
    assert written("out[8] = random_word();").check().doubts == ()
    (doubt,) = written("out[0] = in[0] + random_word();", copy=False).check().doubts
    assert "ignores the key" in doubt


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("aes_sbox/hardened", {}),
        ("present80/masked", {"shares": 3}),
        ("fantomas-star/masked-ct", {"generator": "drbg"}),
        ("fantomas/hardened", {"board": "stm32f4", "generator": "rng-polled"}),
        ("fantomas/masked-ct", {"board": "stm32f4", "generator": "rng"}),
    ],
)
def test_shipped_targets_raise_no_doubt(case, name, options):
    subject = case(name, **options)
    checks, tracking = subject.check(), subject.track()
    assert (checks.doubts, checks.notes, tracking.gaps, tracking.notes) == ((), (), (), ())
    assert tracking.runs == 1


@pytest.mark.parametrize(
    ("name", "flags", "status", "text"),
    [
        ("optimised_to_nothing.c", [], 4, "the output ignores the key"),
        ("optimised_to_nothing.c", ["--unused", "key", "--unused", "plaintext"], 0, "allows"),
        ("masked_second_share_unwritten.c", [], 4, "the output depends on the masks"),
        ("masked_second_share_unwritten.c", ["--randomised"], 0, "no-leak-found"),
        ("static_mask_drawn_once.c", ["--randomised"], 4, "drawn once and reused"),
        ("password_memcmp.c", [], 3, "1 secret branch"),
        ("key32_size_not_declared.c", [], 2, "#define TARGET_KEY_SIZE 32"),
        ("control_clean.c", ["--unused", "tweak"], 2, "unused must be one of plaintext, key"),
    ],
)
def test_the_command(cli, case, name, flags, status, text):
    outcome = cli("timing", case(name).path, *flags, "--measurements", 100, "--seed", 1, "--quiet")
    assert outcome.status == status
    assert text in outcome.out + outcome.err


def test_a_leak_outweighs_a_failed_control_which_becomes_a_note(written):
    result = fantomlab.timing(written("out[0] = table[in[0]];", copy=False).path, measurements=32)
    (note,) = result.to_json()["notes"]
    assert (result.verdict, result.cycles_constant) == ("leak", True)
    assert "ignores the key" in note
    assert note in str(result)


def test_waivers_are_checked(tmp_path):
    with pytest.raises(InputError, match="unused must be the name of an argument"):
        fantomlab.timing("fantomas/ct", unused=3)
    with pytest.raises(InputError, match="randomised does not apply to a file"):
        fantomlab.timing(tmp_path / "times.csv", randomised=True)


def test_the_host_is_controlled_too(case):
    require_program("gcc")
    path = case("optimised_to_nothing.c").path
    result = fantomlab.timing(path, board="host", toolchain="gcc", measurements=100, seed=1)
    assert "the output ignores the key" in str(result)
    assert result.verdict != "no-leak-found"


def test_a_secret_of_zero_that_hangs_the_target_is_named(written):
    subject = written("for (uint32_t k = WORD(key); !(k & 1); k >>= 1) sink = 0;", max_cycles=9999)
    checks = subject.check()
    assert checks.doubts == ()
    assert "some extreme secrets fail: own.c: endless loop?" in checks.notes[0]
