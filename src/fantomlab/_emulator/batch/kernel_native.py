"""The interpreter's side of compiled segments: it profiles for them, calls them, and tallies."""

from typing import Any

from numba.core import types
from numba.extending import intrinsic

from fantomlab._core import Array
from fantomlab._emulator.batch.kernel_tally import tally_flips, tally_words
from fantomlab._emulator.batch.kernel_words import WordTable, begin_instruction
from fantomlab._emulator.batch.simd import (
    WIDTH,
    any_set,
    as_int64,
    equal,
    helper,
    load,
    splat,
    store,
)
from fantomlab._emulator.lowering.microcode import (
    IMMEDIATE,
    OCCURRENCE,
    SEGMENT_FLIP_ROWS,
    STRIDE,
    ZERO,
    Op,
    Seen,
    Slot,
)
from fantomlab._emulator.native.lanes import SEGMENT
from fantomlab._isa import Term


def _call_segment(
    _context: Any, address: Any, work: Any, slots: Any, flash: Any, initial: Any, filled: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = zip(signature.args[1:], arguments[1:], strict=True)
        pointers = [context.make_array(kind)(context, builder, each).data for kind, each in arrays]
        return builder.call(builder.inttoptr(arguments[0], SEGMENT.as_pointer()), pointers)

    return types.int64(types.int64, work, slots, flash, initial, filled), emit


call_segment: Any = intrinsic(_call_segment)
"""call_segment(address, and the arrays of `SEGMENT`)"""


@helper
def varies(work: Array, width: int, row: int) -> bool:
    different = splat(0)
    for i in range(0, width, WIDTH):
        different = different | load(work, row + i) ^ as_int64(work[row])
    return bool(any_set(different))


@helper
def look_at(work: Array, slots: Array, op: int, a: int, b: int, extra: int) -> int:
    """What is `Seen` of a micro-operation before it runs."""
    width, seen = slots[Slot.WIDTH.value], Seen.RAN.value
    if op == Op.NARROW:
        zero = nonzero = splat(0)
        for i in range(0, width, WIDTH):
            zero, nonzero = zero | equal(load(work, a + i), 0), nonzero | load(work, a + i)
        seen |= Seen.A_ZERO.value * any_set(zero) | Seen.A_SET.value * any_set(nonzero)
        return as_int64(seen)
    if op == Op.LATCH and extra == Term.RAM_BUS:
        return as_int64(seen | 1 << slots[Slot.WHERE.value])
    if (op < Op.COPY or op == Op.LOAD or op == Op.STORE) and varies(work, width, a):
        seen |= Seen.A_VARIES.value
    computes = op <= Op.COPY or (op == Op.LATCH and extra == Term.REGISTER)
    if computes and b != IMMEDIATE and varies(work, width, b):
        seen |= Seen.B_VARIES.value
    return seen


@helper
def tally_segment(
    work: Array, slots: Array, table: WordTable, uses: Array, at: int, in_step: bool
) -> tuple[bool, bool]:
    """Count the flips that a segment has left, by its `uses` from `at`.

    Slot.INSTRUCTION and `in_step` must be as before the segment. Returns whether the table had
    room, and what `begin_instruction` last did.
    """
    width, flips, counted = slots[Slot.WIDTH.value], as_int64(SEGMENT_FLIP_ROWS), False
    while uses[at, 0] != Op.JUMP:
        op, first, part = uses[at, 0], uses[at, 1], uses[at, 2]
        instruction = slots[Slot.INSTRUCTION.value]
        at += 1
        if op == Op.WEIGH:
            if in_step:
                occurrence = as_int64(work[OCCURRENCE])
                fits = tally_flips(work, slots, table, instruction, occurrence, first, part, flips)
            else:
                zero, whole_row = as_int64(ZERO), as_int64(-1)
                fits = tally_words(work, slots, table, first, part, zero, flips, whole_row)
            if not fits:
                return False, in_step
            flips += STRIDE
        elif op == Op.BEGIN:
            slots[Slot.INSTRUCTION.value], counted = first, False
            in_step = begin_instruction(work, slots, table.reached)
        elif not counted:
            counted = True
            for i in range(0, width, WIDTH):
                store(table.reached, instruction * width + i, load(work, OCCURRENCE + i) + 1)
    return True, in_step
