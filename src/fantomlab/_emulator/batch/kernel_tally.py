"""Counts set bits across the lanes, for a `Tally`."""

from fantomlab._core import Array
from fantomlab._emulator.batch.kernel_words import WordTable, find_row
from fantomlab._emulator.batch.simd import (
    WIDTH,
    any_set,
    as_int64,
    complement,
    count_bits,
    equal,
    helper,
    inlined,
    load,
    smallest,
    splat,
    store,
    total,
)
from fantomlab._emulator.lowering.microcode import (
    ACTIVE,
    FLIPS,
    OCCURRENCE,
    RECORDING,
    UNCOUNTED,
    Slot,
)

_EACH_BYTE, _EACH_NIBBLE, _LOW_NIBBLES = 0x01010101, 0x11111111, 0x0F0F0F0F
_FULL, _UNWANTED = -1, -2


@inlined
def _add_bits(counts: Array, row: int, first: int, work: Array, width: int) -> None:
    """Byte j of the word `first` + b gains the lanes of FLIPS in which bit 8j + b is set."""
    # A nibble holds the count of up to 15 vectors.
    zero = one = two = three = splat(0)
    for i in range(0, width, WIDTH):
        bits = load(work, FLIPS + i)
        zero = zero + (bits & _EACH_NIBBLE)
        one = one + (bits >> 1 & _EACH_NIBBLE)
        two = two + (bits >> 2 & _EACH_NIBBLE)
        three = three + (bits >> 3 & _EACH_NIBBLE)
    counts[row, first] += total(zero & _LOW_NIBBLES)
    counts[row, first + 1] += total(one & _LOW_NIBBLES)
    counts[row, first + 2] += total(two & _LOW_NIBBLES)
    counts[row, first + 3] += total(three & _LOW_NIBBLES)
    counts[row, first + 4] += total(zero >> 4 & _LOW_NIBBLES)
    counts[row, first + 5] += total(one >> 4 & _LOW_NIBBLES)
    counts[row, first + 6] += total(two >> 4 & _LOW_NIBBLES)
    counts[row, first + 7] += total(three >> 4 & _LOW_NIBBLES)


@inlined
def _add_words(counts: Array, row: int, work: Array, width: int) -> None:
    _add_bits(counts, row, 0, work, width)
    for i in range(0, width, WIDTH):  # now bit k says that the weight is above k
        store(work, FLIPS + i, complement(splat(-1) << count_bits(load(work, FLIPS + i))))
    _add_bits(counts, row, 8, work, width)


@inlined
def _add_one_word(counts: Array, row: int, word: int, times: int) -> None:
    weights = (1 << smallest(count_bits(splat(word)))) - 1
    for bit in range(8):
        counts[row, bit] += (word >> bit & _EACH_BYTE) * times
        counts[row, 8 + bit] += (weights >> bit & _EACH_BYTE) * times


@inlined
def _claim(
    slots: Array, table: WordTable, term: int, part: int, occurrence: int, lane: int, runs: int
) -> int:
    """The row that gains these runs; or `_FULL`, or `_UNWANTED`."""
    instruction, parts = slots[Slot.INSTRUCTION.value], slots[Slot.PARTS.value]
    if parts > 1 and (instruction + occurrence) % parts != slots[Slot.PART.value]:
        return _UNWANTED
    row = find_row(table, instruction, occurrence, term, part)
    if row == _FULL:
        return _FULL
    table.runs[row] += runs
    table.witness[row] = lane
    return row


@inlined
def tally_in_step(
    work: Array, slots: Array, table: WordTable, term: int, part: int, old: int, new: int, step: int
) -> bool:
    """`tally_words`, if all lanes are at one occurrence of the instruction."""
    width, jobs = slots[Slot.WIDTH.value], slots[Slot.JOBS.value]
    row = _claim(slots, table, term, part, as_int64(work[OCCURRENCE]), 0, jobs)
    if row < 0:
        return row != _FULL
    last = as_int64(work[old + jobs - 1] ^ work[new + (jobs - 1 & step)])
    unlike = splat(0)
    for i in range(0, width, WIDTH):
        flips = load(work, old + i) ^ load(work, new + (i & step))
        store(work, FLIPS + i, flips)
        unlike = unlike | flips ^ last
    if any_set(unlike):
        _add_words(table.counts, row, work, width)
        jobs -= width  # the lanes that pad a vector repeat the last job, and are taken off again
    _add_one_word(table.counts, row, last, jobs)
    return True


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
        row = _claim(slots, table, term, part, occurrence, lane, total(lanes))
        if row == _FULL:
            return False
        if row != _UNWANTED:
            _add_words(table.counts, row, work, width)
        if not any_set(left):
            break
    return True
