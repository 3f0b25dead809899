"""analysis/avr_costs.py: the portable targets on a simulated ATmega644p, and its own checks."""

import runpy
from types import SimpleNamespace

import pytest

from support import ROOT, require_program

avr = SimpleNamespace(**runpy.run_path(str(ROOT / "analysis" / "avr_costs.py")))

# Copies its input, after whatever a test puts in.
TOY = """
#include <string.h>
#include "fantomlab.h"
void target_encrypt_masked(uint8_t out[SHARES][16], const uint8_t in[SHARES][16],
                           const uint8_t key[SHARES][16])
{
    (void)key;
    %s;
    memcpy(out, in, 16 * SHARES);
}
"""
COPIES = [avr.Vector(bytes(16), block, block) for block in (bytes(16), bytes(range(1, 17)))]


@pytest.fixture(autouse=True)
def _programs():
    for name in avr.PROGRAMS:
        require_program(name)


@pytest.fixture
def toy(tmp_path):
    def measure(statement, shares=1):
        path = tmp_path / "toy.c"
        path.write_text(TOY % statement, "utf-8")
        return avr.measure([str(path)], COPIES, shares)

    return measure


def test_the_vectors_pass_and_the_papers_ranking_holds():
    targets = "fantomas/masked", "robin/masked", "aes128/rp"
    costs = [avr.measure(avr.source_of(name), avr.vectors_of(name), 3) for name in targets]
    cycles = [cost.cycles for cost in costs]
    assert cycles == sorted(set(cycles))
    # Rounds or S-boxes, masks of each for a pair of shares, and pairs.
    assert [cost.draws for cost in costs] == [12 * 11 * 3, 16 * 12 * 3, 200 * 7 * 3]


def test_an_expanded_key_ends_in_the_last_round_key_of_fips_197():
    key = avr.vectors_of("aes128_expanded/khl-parallel")[0].key
    assert key[160:].hex() == "d014f9a8c9ee2589e13f0cc8b6630ca6"


def test_a_wrong_vector_is_caught():
    *others, (key, plaintext, right) = avr.vectors_of("robin/masked")
    wrong = right[:15] + bytes([right[15] ^ 1])
    with pytest.raises(avr.MeasurementError, match=f"is {right.hex()}, not {wrong.hex()}"):
        avr.measure(avr.source_of("robin/masked"), [*others, avr.Vector(key, plaintext, wrong)], 2)


def test_cycles_are_exact_across_the_timers_overflows(toy):
    first, second = (toy(f"__builtin_avr_delay_cycles({n})").cycles for n in (1000, 3_001_001))
    assert second - first == 3_000_001


def test_a_mask_costs_its_call_and_return_alone(toy):
    one, two = toy("random_word()"), toy("random_word(); random_word()")
    # By the instruction set manual, CALL and RET take four cycles each on this chip.
    assert (two.draws - one.draws, two.cycles - one.cycles) == (1, 8)


@pytest.mark.parametrize(
    ("statement", "shares", "message"),
    [
        ("random_word()", 2, "no fresh mask"),
        ("if (in[0][0]) __builtin_avr_delay_cycles(5)", 1, "depend on the vector"),
        ("static int n; if (n++ % 2) __builtin_avr_delay_cycles(5000)", 1, "different times"),
        ("volatile char big[4000]; big[0] = 0; (void)big", 1, "do not fit"),
        ('static const char table[4000] = {1}; __asm__("" :: "r"(table))', 1, "do not fit"),
        ("out[0][0] = 1 << 16", 1, "shift count >= width of type"),
    ],
)
def test_a_doubtful_target_gives_no_figure(toy, statement, shares, message):
    with pytest.raises(avr.MeasurementError, match=message):
        toy(statement, shares)


def test_a_call_too_long_for_the_timer_is_refused(toy):
    with pytest.raises(avr.MeasurementError, match="timer overflowed"):
        toy("static char done; if (!done++) __builtin_avr_delay_cycles(1L << 26)")
