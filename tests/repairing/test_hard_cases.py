"""Code that is unusual, and that a repair must neither break nor leave leaking."""

import numpy as np
import pytest
from repairing.test_listings import CALL, outputs, rewritten
from repairing.test_repair import QUICK, repair_words

import fantomlab
from fantomlab._firmware import Flow, load_listing, split
from support.gadgets import function
from support.targets import need_toolchain

INLINED = """
static inline __attribute__((always_inline)) unsigned opened(volatile unsigned *a)
{
    return a[0] ^ a[1];
}
void gadget(volatile unsigned *out, volatile unsigned *a)
{
    out[0] = a[0];
    out[1] = a[1];
    __asm__ volatile("" : : "r"(opened(a)));
}
"""


def write_source(folder, body, after=""):
    source = folder / "source.S"
    source.write_text(function(body, after))
    return source


def test_a_file_of_only_tables_is_not_taken_for_code(tmp_path):
    table = tmp_path / "table.S"
    table.write_text(f".global table\ntable: .byte {', '.join(map(str, range(256)))}\n")
    body = "ldrb r1, [r1]; ldr r2, =table; ldrb r1, [r2, r1]; str r1, [r0]; bx lr"
    source, build = write_source(tmp_path, body), {"sources": [str(table)]}
    found = outputs(rewritten(tmp_path, source, 1, **build))
    np.testing.assert_array_equal(found, outputs(source, **build))


@pytest.mark.parametrize(
    ("body", "after"),
    [
        ("adr lr, 1f + 1; b helper; .p2align 2; 1: str r3, [r0]; b .", "helper: bx lr"),
        ("ldr r2, =1f + 1; mov lr, r2; b helper; 1: str r3, [r0]; b .", "helper: bx lr"),
        ("push {r0, r1}; ldr r0, =elsewhere; str r0, [sp, #4]; pop {r0, pc}", ""),
    ],
    ids=["adr", "a literal", "a jump by pop"],
)
def test_a_return_that_goes_elsewhere_keeps_what_is_needed_there(tmp_path, body, after):
    listing = load_listing(str(write_source(tmp_path, body, after)), **CALL)
    assert Flow(listing).blocks[0].live >> 3 & 1


def test_a_table_branch_with_its_table_elsewhere_is_refused(tmp_path):
    body = "adr r2, table; tbb [r2, r1]; 1: nop; 2: bx lr"
    source = write_source(tmp_path, body, ".p2align 2; table: .byte 0, (2b - 1b) / 2")
    with pytest.raises(fantomlab.InputError, match="computes an address within code"):
        load_listing(str(source), **CALL)


def test_an_address_just_before_a_table_moves_with_the_table(tmp_path):
    body = "ldr r2, =table - 4; ldr r1, [r2, #4]!; str r1, [r0]; bx lr"
    after = ".ltorg; idle: movs r0, #1; bx lr; .p2align 2; .global table; table: .word 0x11223344"
    source = write_source(tmp_path, body, after)
    np.testing.assert_array_equal(outputs(rewritten(tmp_path, source, 1)), outputs(source))


def test_a_move_of_two_words_to_or_from_the_fpu_is_split(tmp_path):
    body = "vldm r1, {s0, s1}; vmov r2, r3, d0; cmp r0, #0; it ne; vmovne s4, s5, r2, r3"
    result = repair_words(tmp_path, f"{body}; vstm r0, {{s4, s5}}; bx lr", hard_float=True)
    assert result.verdict == "no-leak-found", result


def test_split_transfers_keep_a_jump_last_and_their_offsets_in_range(tmp_path):
    body = "ldmdb r0!, {r1, r2, pc}; vldr d0, [r0, #1020]; vldr d0, [r0, #1016]"
    source = write_source(tmp_path, body)
    jump, far, near = load_listing(str(source), **CALL, hard_float=True).lines
    pieces = split(jump, 1, "m4") or []
    assert not any(piece.line.instruction.loads_pc for piece in pieces[:-1])
    assert split(far, 1, "m4") is None
    assert split(near, 1, "m4")


def test_shares_in_dead_registers_are_kept_from_the_generator(tmp_path):
    need_toolchain("gcc")
    body = "push {r0, r4-r6, lr}; mov r4, r1; ldm r1, {r0, r1}; mov r2, r0; mov r3, r1"
    body += "; bl random_word; ldm r4, {r2, r3}; eors r2, r0; eors r3, r0"
    body += "; ldr r0, [sp]; stm r0!, {r2, r3}; pop {r0, r4-r6, pc}"
    result = repair_words(tmp_path, body, model="strict", toolchain="gcc")
    assert "xoshiro" in str(result.before)
    assert result.verdict == "no-leak-found", result


@pytest.mark.parametrize(
    ("allowed", "toolchain", "verdict"),
    [("gadget", "zig", "leak"), ("opened", "gcc", "no-leak-found")],
)
def test_an_allowance_covers_the_same_inlined_code_as_before(tmp_path, allowed, toolchain, verdict):
    need_toolchain(toolchain)
    source = tmp_path / "source.c"
    source.write_text(INLINED)
    options = QUICK | {"call": "gadget", "arg": ["out:out:4:xor2", "a:secret:4:xor2"]}
    allow = [{"function": allowed, "reason": "released"}]
    result = fantomlab.repair(
        source, out=tmp_path / "out.S", allow=allow, toolchain=toolchain, **options
    )
    assert result.verdict == verdict, result
    assert {leak.function for leak in result.leaks} <= {"opened"}
    again = fantomlab.audit(tmp_path / "out.S", allow=allow, toolchain=toolchain, **options)
    assert again.verdict == verdict


@pytest.mark.parametrize("toolchain", ["zig", "gcc"])
def test_an_address_just_before_a_local_table_is_refused(tmp_path, toolchain):
    need_toolchain(toolchain)
    after = ".ltorg; idle: movs r0, #1; bx lr; .p2align 2; table: .word 5"
    source = write_source(tmp_path, "ldr r2, =table - 4; bx lr", after)
    with pytest.raises(fantomlab.InputError, match="make table global"):
        load_listing(str(source), **CALL, toolchain=toolchain)
