"""Flaws that need two modes at once, one value of the tweak, or an earlier call."""

import pytest

import fantomlab
from support.targets import line_of

_SOURCE = """#define TARGET_BLOCK_SIZE 4
#define TARGET_KEY_SIZE 4
#define TARGET_TWEAK_SIZE {tweak}
#include "fantomlab.h"
#define WORD(bytes) (*(volatile uint32_t *)(bytes))
#define BRANCH __asm__ volatile("nop")
{statics}
void target_encrypt_masked(uint8_t out[SHARES][4], const uint8_t in[SHARES][4],
                           const uint8_t key[SHARES][4] TARGET_TWEAK_PARAMETER)
{{
    uint32_t k0 = WORD(key[0]), k1 = WORD(key[1]), m = random_word();
    {body}
    __asm__ volatile("" :: "r"(value_barrier(k0 ^ m) ^ k1)); /* planted */
    WORD(out[0]) = k0 ^ WORD(in[0]);
    WORD(out[1]) = k1 ^ WORD(in[1]);
}}
"""
ONLY_5A = "m &= value_barrier(value_barrier(tweak[0] == 0x5A) - 1);"
KEPT = "if (!calls++) { kept = m; BRANCH; }"
PASS = "no-leak-found"


@pytest.fixture
def target(tmp_path):
    def write(body, tweak=0):
        statics = "static volatile uint32_t calls, kept;" if "calls" in body else ""
        path = tmp_path / "own.c"
        path.write_text(_SOURCE.format(body=body, tweak=tweak, statics=statics))
        return path

    return write


def audit(path, **options):
    return fantomlab.audit(path, model="value", seed=1, progress=False, **options)


def assert_planted(result, path):
    assert result.verdict == "leak"
    assert line_of(path, "planted") in {leak.line for leak in result.leaks}


TWO_MODES = """uint32_t spare = random_word();
    if (tweak[0] == 3) {{ spare = {spare}; BRANCH; }}
    if (tweak[3] == 5) {{ m = value_barrier(spare); BRANCH; }}"""


def test_two_modes_that_leak_only_together(target):
    assert audit(target(TWO_MODES.format(spare="~spare"), 4), runs=4000).verdict == PASS
    path = target(TWO_MODES.format(spare=0), 4)
    assert_planted(audit(path, runs=4000), path)


def test_few_traces_do_not_cut_the_sweep_of_the_tweak(target):
    path = target(ONLY_5A, 1)
    result = fantomlab.assess(path, model="value", seed=1, traces=2000, progress=False)
    assert_planted(result, path)


def test_a_sweep_that_is_cut_says_so(target):
    assert "only 4 of the 256 values" in str(audit(target("", 1), runs=8000))


def test_one_tweak_that_unmasks_from_the_second_call(target):
    body = "m &= value_barrier(value_barrier(value_barrier(tweak[0] == 0x5A) & calls) - 1);"
    path = target(body + "calls = 1;", 1)
    assert_planted(audit(path), path)


DOUBTED = {
    "one mode keeps its mask": ("if (!calls++ || tweak[0] != 2) kept = m; m = kept;", "tweak 02"),
    "half of a mask stays": (KEPT + "m = (kept & 0xFFFF0000) | (m & 0xFFFF);", "some bits stay"),
    "one bit of it stays": (KEPT + "m = (kept & 0x100) | (m & ~0x100);", "some bits stay"),
    "a later output is masked": ("if (calls++ == 2) k0 ^= random_word();", "depends on the masks"),
    "the key is dropped": ("if (calls++) { k0 = k1 = 0; BRANCH; }", "in call 2 of a row"),
}


@pytest.mark.parametrize(("body", "words"), DOUBTED.values(), ids=DOUBTED)
def test_later_calls_fail_a_control(target, body, words):
    result = fantomlab.timing(target(body, int("tweak" in body)), measurements=200, progress=False)
    assert result.verdict == "inconclusive"
    assert words in str(result)


def test_a_kept_word_that_only_adds_to_a_fresh_mask_passes(target):
    path = target(KEPT + "m = value_barrier(random_word() ^ kept);")
    assert fantomlab.timing(path, measurements=200, progress=False).verdict == PASS


def test_a_mode_that_ignores_the_key_gets_a_note(target):
    result = audit(target("if (tweak[0] == 2) { k0 = k1 = 0; BRANCH; }", 1), runs=4000)
    assert result.verdict == PASS
    assert "with tweak 02, the output ignores the key" in result.notes


def test_a_pass_without_the_audit_says_so(target):
    options = {"model": "value", "seed": 1, "traces": 2000, "progress": False}
    assert "the audit is off" in str(fantomlab.assess(target(""), audit=False, **options))
