"""Code that is lifted, stretched and written out again does what it did."""

from dataclasses import replace

import numpy as np
import pytest

import fantomlab
from fantomlab._firmware import Flow, Statement, computing, keep_in_reach, load_listing, write
from support.gadgets import function
from support.targets import blocks, need_toolchain

CALL = {"call": "gadget", "arg": ["out:out:16", "a:secret:16"]}
FIRST = """
#include <stdint.h>
#include <string.h>
static uint32_t count = 7, history[8];
static const char *const names[] = {"ab", "cde", "fgh" + 1};
static __attribute__((noinline)) uint32_t step(uint32_t x) { return x * 3 + count++; }
uint32_t other(uint32_t), (*volatile chosen)(uint32_t) = step, shared;
__attribute__((weak)) uint32_t hook(void) { return 1; }
extern void missing(void) __attribute__((weak));

void gadget(uint32_t out[4], const uint8_t a[16])
{
    uint32_t x = hook() + (missing != 0);
    for (int i = 0; i < 16; i++) {
        switch (a[i] % 9) {
        case 0: x += 0x12345678; break;
        case 1: x ^= x >> 7; break;
        case 2: x = chosen(x); break;
        case 3: x = other(x); break;
        case 4: x += names[a[i] % 3][1]; break;
        case 5: x = x > 0x80000000u ? x - shared : ~x; break;
        case 7: x += (uint64_t)x * x >> 20; break;
        }
        history[i % 8] ^= x;
    }
    memcpy(out, history + a[0] % 4, 12 + a[1] % 5);
}
"""
SECOND = """
#include <stdint.h>
extern uint32_t shared;
static uint32_t count = 100;
static __attribute__((noinline)) uint32_t step(uint32_t x) { return x ^ count--; }
uint32_t other(uint32_t x) { return shared += step(x); }
uint32_t hook(void) { return 2; }
"""
NARROW = """
    push {r4, lr}; ldr r2, [r1]; movs r3, #3
1:  ldr r4, =0xdeadbeef; adds r2, r4; bcc 2f; adr r4, table; ldrb r4, [r4, r3]; eors r2, r4
2:  lsls r4, r2, #1; bmi 3f; b 4f
3:  rev r2, r2
4:  stm r0!, {r2}; subs r3, #1; bpl 1b; pop {r4, pc}
    .p2align 2; table: .byte 9, 8, 7, 6; .ltorg
"""
WIDE = """
    ldm r1, {r1-r3}; and r12, r1, #3; tbb [pc, r12]
0:  .byte (1f - 0b) / 2, (2f - 0b) / 2, (3f - 0b) / 2, (4f - 0b) / 2
1:  ands r1, #4; cbz r1, 2f; cmp r2, r3; itet hi; ldrhi r2, =0x11223344; addls r2, #1; rorhi r3, #3
2:  ldrd r1, r12, pair; add r2, r1; eor r3, r12
3:  ldrsh r1, half; add r3, r1
4:  strd r2, r3, [r0]; bx lr
    .p2align 3; pair: .word 5, 6; .short 0; half: .short -9; .ltorg
"""


def outputs(target, **options):
    return fantomlab.simulate(target, {"a": blocks(100)}, **CALL, **options).fields["outs"]


def rewritten(folder, target, nops=0, **options):
    """With so many NOPs before each line."""
    listing = load_listing(str(target), **CALL, **options)
    for section in listing.sections:
        section.items = [
            each
            for item in section.items
            for each in (*(nop(item) for _ in range(nops) if isinstance(item, Statement)), item)
        ]
    keep_in_reach(listing)
    (folder / "rewritten.S").write_text(write(listing))
    return folder / "rewritten.S"


def nop(line):
    added = computing("nop")
    return replace(added, source=line.source, instruction=replace(added.instruction, size=2))


@pytest.mark.parametrize(
    ("toolchain", "other", "board", "opt"),
    [
        ("zig", "gcc", "stm32f3", "2"),
        ("gcc", "zig", "stm32f0", "s"),
        ("gcc", "zig", "stm32f3", "0"),
    ],
)
def test_a_project_in_c_becomes_one_file_for_either_toolchain(
    tmp_path, toolchain, other, board, opt
):
    need_toolchain("gcc")
    first, second = tmp_path / "first.c", tmp_path / "second.c"
    first.write_text(FIRST)
    second.write_text(SECOND)
    build = {"sources": [str(second)], "board": board, "opt": opt, "toolchain": toolchain}
    path = rewritten(tmp_path, first, 8, **build)
    found = outputs(path, board=board, toolchain=other if board != "stm32f0" else toolchain)
    np.testing.assert_array_equal(found, outputs(first, **build))
    assert "/* second.c:6  uint32_t other(uint32_t x)" in path.read_text()


@pytest.mark.parametrize(
    ("text", "board", "nops", "toolchain"),
    [
        (NARROW, "stm32f0", 40, "gcc"),
        (NARROW, "stm32f0", 300, "zig"),
        (NARROW, "stm32f3", 300, "gcc"),
        (WIDE, "stm32f3", 40, "gcc"),
        (WIDE, "stm32f3", 300, "zig"),
    ],
    ids=["M0, near", "M0, far", "M4", "wide, near", "wide, far"],
)
def test_branches_tables_and_literals_stay_within_reach(tmp_path, text, board, nops, toolchain):
    need_toolchain(toolchain)
    source = tmp_path / "source.S"
    source.write_text(function(text))
    path = rewritten(tmp_path, source, nops, board=board)
    expected = outputs(source, board=board)
    np.testing.assert_array_equal(outputs(path, board=board, toolchain=toolchain), expected)
    assert len(np.unique(expected, axis=0)) == len(expected)


@pytest.mark.parametrize(
    "text", ["add pc, r1", "adr r2, 1f; add r2, r1; bx r2; .p2align 2; 1: nop"]
)
def test_a_computed_jump_is_refused(tmp_path, text):
    source = tmp_path / "source.S"
    source.write_text(function(f"{text}; bx lr"))
    with pytest.raises(fantomlab.InputError, match=r"source.S:7.*computes an address within code"):
        load_listing(str(source), **CALL)


@pytest.mark.parametrize(
    ("text", "live"),
    [
        ("nop; 1: bx lr", "0 1 4 5 6 7 8 9 10 11 14"),
        # The helper leaves r3 and r12 alone, and takes r2.
        ("push {r4-r11, lr}; 1: bl helper; adds r0, r3; mov r1, r12; pop {r4-r11, pc}", "2 3 12"),
        ("push {r4-r11, lr}; 1: bl random_word; mov r1, r5; pop {r4-r11, pc}", "5"),
        ("push {r4-r11, lr}; 1: bl unknown; pop {r4-r11, pc}", "0 1 2 3"),
        ("push {r4-r11, lr}; 1: it eq; moveq r0, r2; mov r1, r0; pop {r4-r11, pc}", "0 2"),
        ("nop; 1: bx r2", "0 1 2 3 4 5 6 7 8 9 10 11 12 14"),
    ],
)
def test_what_is_live(tmp_path, text, live):
    source = tmp_path / "source.S"
    source.write_text(
        function(text.replace("1:", "here:"), ".type helper, %function; helper: movs r0, r2; bx lr")
    )
    first = Flow(load_listing(str(source), **CALL)).blocks[0]
    found = [number for number in (*range(13), 14) if first.live >> number & 1]
    assert found == [int(number) for number in live.split()]
