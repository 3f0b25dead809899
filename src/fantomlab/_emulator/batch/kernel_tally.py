"""Counts set bits across the lanes, for a `Tally`."""

from fantomlab._core import Array
from fantomlab._emulator.batch.kernel_words import WordTable, find_row
from fantomlab._emulator.batch.simd import (
    WIDTH,
    any_set,
    as_int64,
    equal,
    helper,
    inlined,
    load,
    splat,
    store,
    total,
)
from fantomlab._emulator.batch.simd_tally import add_cells
from fantomlab._emulator.lowering.microcode import (
    ACTIVE,
    FLIPS,
    LANES,
    OCCURRENCE,
    RECORDING,
    UNCOUNTED,
    Slot,
)

_FULL, _UNWANTED = -1, -2
_NEXT_ROW = UNCOUNTED + LANES
"""A word of that row's padding."""


@inlined
def _count(work: Array, slots: Array, counts: Array, row: int, flips: int) -> None:
    """The lanes that pad the jobs to a vector must all be alike."""
    width = slots[Slot.WIDTH.value]
    for i in range(width, LANES, WIDTH):
        store(work, flips + i, splat(as_int64(work[flips + width - 1])))
    add_cells(counts, row, work, flips, slots[Slot.JOBS.value])


@inlined
def _claim(
    work: Array,
    slots: Array,
    table: WordTable,
    instruction: int,
    occurrence: int,
    term: int,
    part: int,
) -> int:
    """The row of this use; or `_FULL`, or `_UNWANTED`."""
    parts = slots[Slot.PARTS.value]
    if parts > 1 and (instruction + occurrence) % parts != slots[Slot.PART.value]:
        return _UNWANTED
    # Rows are numbered as they first came, and mostly come in that order again.
    row, keys = as_int64(work[_NEXT_ROW]), table.keys
    if not (
        row < table.used[0]
        and keys[row, 0] == instruction
        and keys[row, 1] == occurrence
        and keys[row, 2] == term
        and keys[row, 3] == part
    ):
        row = find_row(table, instruction, occurrence, term, part)
    work[_NEXT_ROW] = row + 1
    return row


@inlined
def tally_flips(
    work: Array,
    slots: Array,
    table: WordTable,
    instruction: int,
    occurrence: int,
    term: int,
    part: int,
    flips: int,
) -> bool:
    """Count the bits of the row `flips`, which it may change. False if the table is full.

    All lanes must be recording, and at this one occurrence of the instruction.
    """
    row = _claim(work, slots, table, instruction, occurrence, term, part)
    if row < 0:
        return row != _FULL
    table.runs[row], table.witness[row] = slots[Slot.JOBS.value], 0
    _count(work, slots, table.counts, row, flips)
    return True


@inlined
def tally_in_step(
    work: Array, slots: Array, table: WordTable, term: int, part: int, old: int, new: int, step: int
) -> bool:
    """`tally_words`, if all lanes are at one occurrence of the instruction."""
    for i in range(0, slots[Slot.WIDTH.value], WIDTH):
        store(work, FLIPS + i, load(work, old + i) ^ load(work, new + (i & step)))
    instruction, occurrence = slots[Slot.INSTRUCTION.value], as_int64(work[OCCURRENCE])
    return tally_flips(work, slots, table, instruction, occurrence, term, part, FLIPS)


@helper
def tally_words(
    work: Array, slots: Array, table: WordTable, term: int, part: int, old: int, new: int, step: int
) -> bool:
    """Count the bits in which the rows `old` and `new` differ. False if the table is full."""
    width = slots[Slot.WIDTH.value]
    for i in range(0, width, WIDTH):
        store(work, UNCOUNTED + i, load(work, ACTIVE + i) & load(work, RECORDING + i))
    for lane in range(slots[Slot.JOBS.value], width):
        work[UNCOUNTED + lane] = 0
    for lane in range(width):
        if not work[UNCOUNTED + lane]:
            continue
        occurrence = as_int64(work[OCCURRENCE + lane])
        left = lanes = splat(0)
        for i in range(0, width, WIDTH):
            uncounted = load(work, UNCOUNTED + i)
            chosen = uncounted & equal(load(work, OCCURRENCE + i), occurrence)
            store(work, FLIPS + i, (load(work, old + i) ^ load(work, new + (i & step))) & chosen)
            store(work, UNCOUNTED + i, uncounted ^ chosen)
            left, lanes = left | uncounted ^ chosen, lanes - chosen
        row = _claim(work, slots, table, slots[Slot.INSTRUCTION.value], occurrence, term, part)
        if row == _FULL:
            return False
        if row != _UNWANTED:
            table.runs[row] += total(lanes)
            table.witness[row] = lane
            _count(work, slots, table.counts, row, FLIPS)
        if not any_set(left):
            break
    return True
