"""`lab_secret` and `lab_public`, and the notes on randomness."""

import pytest

import fantomlab
from support import require_program

DRAW = "uint32_t k = random_word(), r = 1;"
NEVER = "random_word was never called"


def test_a_nonce_gets_a_note_and_is_a_leak_once_declared(case, build, tmp_path):
    subject = case("secret_nonce.c", **build)
    tracking = subject.track()
    assert tracking.verdict == "no-leak-found"
    branch, address = tracking.notes
    assert branch.startswith("randomness steers a branch in target_encrypt (")
    assert address.startswith("randomness steers an address")
    assert subject.place("square and multiply") in branch
    assert "lab_secret" in branch

    source = subject.path.read_text().replace(DRAW, f"{DRAW} lab_secret(&k, sizeof k);")
    (tmp_path / "declared.c").write_text(f'#include "fantomlab.h"\n{source}')
    declared = case(tmp_path / "declared.c", **build)
    tracking = declared.track()
    assert {use.line for use in tracking.branches} == {declared.line("square and multiply")}
    assert tracking.notes == ()


@pytest.mark.parametrize("toolchain", ["zig", "gcc"])
@pytest.mark.parametrize("qualifier", ["", "const"])
def test_only_the_declared_bytes_become_secret(written, toolchain, qualifier):
    body = f"""{qualifier} uint32_t k = random_word();
    sink = table[k & 255];
    lab_secret((const uint8_t *)&k + 1, 1);
    sink = table[k & 255] + table[k >> 16 & 255];
    sink = table[k >> 8 & 255]; // here"""
    subject = written(body, toolchain=toolchain)
    assert {use.line for use in subject.track().uses} == {subject.line()}


def test_what_is_declared_public_may_steer(written, build):
    body = """lab_public(out, 1);
    if (out[0] == 3) { sink = 1; sink = 2; sink = 3; }
    sink = table[out[0]];
    sink = table[out[1]]; // here"""
    subject = written(body, **build)
    tracking = subject.track()
    assert {use.line for use in tracking.uses} == {subject.line()}
    assert (tracking.gaps, tracking.notes) == ((), ())


def test_a_declaration_works_without_symbols(written, case):
    image = written("uint8_t k = random_word(); lab_secret(&k, 1); sink = table[k];").bench.image
    assert len(case(image.hex).track().addresses) == 1


def test_a_declaration_outside_the_memory_is_a_gap(written):
    (gap,) = written("lab_secret(0, 4);").track().gaps
    assert "outside the memory" in gap


def test_declarations_build_on_the_host(written):
    require_program("gcc")
    path = written("lab_secret(out, 4); lab_public(out, 2);").path
    result = fantomlab.timing(path, board="host", toolchain="gcc", measurements=100, seed=1)
    assert result.controls.doubts == ()


def test_the_tweak_is_not_taken_for_randomness(written):
    body = "out[8] = random_word(); if (tweak[0] & 1) { sink = 0; sink = table[tweak[1]]; }"
    assert written(body, tweak=4).track().notes == ()


@pytest.mark.parametrize(
    ("mask", "options", "noted"),
    [
        ("(state ^= state << 13, state ^= state >> 17, state ^= state << 5)", {}, True),
        ("state++", {"board": "stm32f4", "generator": "rng"}, True),
        ("random_word()", {}, False),
        ("random_word()", {"generator": "drbg"}, False),
        ("harness_rng()->data", {"board": "stm32f4", "generator": "rng-fast"}, False),
    ],
)
def test_masks_that_do_not_come_from_the_lab(written, mask, options, noted):
    body = f"static uint32_t state = 1; uint8_t m = {mask}; out[0][0] ^= m; out[1][0] ^= m;"
    subject = written(body, masked=True, **options)
    assert any(NEVER in note for note in subject.track().notes) == noted
    assert subject.check().doubts == ()


def test_an_unmasked_target_needs_no_randomness(written):
    assert written("").track().notes == ()
