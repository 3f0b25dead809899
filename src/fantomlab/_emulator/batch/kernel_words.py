"""Collects the batch engine's old and new words, for an `Observation`.

No emulated value is an index here. A cycle is clamped before it is looked up, an occurrence is
hashed and masked, and a row is taken only if there is room for it.
"""

from typing import NamedTuple

import numpy as np

from fantomlab._core import Array
from fantomlab._emulator.batch.simd import (
    WIDTH,
    any_set,
    as_index,
    as_int64,
    complement,
    helper,
    inlined,
    load,
    minimum,
    smallest,
    splat,
    store,
)
from fantomlab._emulator.lowering.microcode import ACTIVE, ALIVE, CLOCK, OCCURRENCE, RECORDING, Slot
from fantomlab._emulator.observation import ROW, Selection, count_below
from fantomlab._isa import Term

_SPREAD = 0x9E3779B1


class WordTable(NamedTuple):
    """All tiles of a run fill one table, each its own columns."""

    terms: Array
    """For each `Term`, whether it is chosen."""
    chosen_below: Array
    """For each cycle, how many chosen ones come before it. Empty if all are chosen."""
    reached: Array
    """(instructions, lanes), flat: how often each lane of this tile has reached each."""
    keys: Array
    """(capacity, 4): the fields of `ROW`."""
    buckets: Array
    """One more than the last row with each hash, and in `chain` than the one before it."""
    chain: Array
    used: Array
    old: Array
    new: Array
    cycle: Array
    """One more than the cycle, so that pages which are never written cost no memory."""
    # Those of one class of a `Tally`:
    counts: Array = np.empty((0, 0), np.uint32)
    runs: Array = np.empty(0, np.uint8)
    witness: Array = np.empty(0, np.uint8)

    @classmethod
    def empty(cls, selection: Selection, capacity: int, calls: int) -> "WordTable":
        chosen_below = np.empty(0, np.int32)
        if selection.cycles is not None:
            chosen_below = count_below(selection.cycles, selection.cycles.max(initial=0) + 1)
        return cls(
            terms=np.array([term in selection.terms for term in Term]),
            chosen_below=chosen_below,
            reached=np.empty(0, np.uint32),
            keys=np.empty((capacity, ROW.itemsize // 4), np.int32),
            buckets=np.zeros(1 << capacity.bit_length(), np.int32),
            chain=np.empty(capacity, np.int32),
            used=np.zeros(1, np.int64),
            old=np.zeros((capacity, calls), np.uint32),
            new=np.zeros((capacity, calls), np.uint32),
            cycle=np.zeros((capacity, calls), np.int32),
        )


@helper
def _any_chosen(chosen_below: Array, low: int, high: int) -> bool:
    last = len(chosen_below) - 1
    return last < 0 or bool(chosen_below[min(high + 1, last)] > chosen_below[min(low, last)])


@helper
def begin_instruction(work: Array, slots: Array, reached: Array) -> bool:
    """Returns whether all lanes have reached it equally often."""
    width = slots[Slot.WIDTH.value]
    counts, unlike = slots[Slot.INSTRUCTION.value] * width, splat(0)
    for i in range(0, width, WIDTH):
        store(work, OCCURRENCE + i, load(reached, counts + i))
        unlike = unlike | load(reached, counts + i) ^ as_int64(reached[counts])
    return not any_set(unlike)


@helper
def end_cycle(work: Array, slots: Array, reached: Array, chosen_below: Array) -> bool:
    """Returns whether some lane may now be in a chosen cycle."""
    width = slots[Slot.WIDTH.value]
    counts = slots[Slot.INSTRUCTION.value] * width
    earliest, not_latest = splat(-1), splat(-1)
    for i in range(0, width, WIDTH):
        present = load(work, ACTIVE + i) & load(work, RECORDING + i)
        clock = load(work, CLOCK + i) - present
        store(work, CLOCK + i, clock)
        count = load(reached, counts + i) & complement(present)
        store(reached, counts + i, count | load(work, OCCURRENCE + i) + 1 & present)
        earliest = minimum(earliest, clock | complement(load(work, ALIVE + i)))
        not_latest = minimum(not_latest, complement(clock))
    return _any_chosen(chosen_below, smallest(earliest), smallest(not_latest) ^ 0xFFFFFFFF)


@inlined
def find_row(table: WordTable, instruction: int, occurrence: int, term: int, part: int) -> int:
    """Find or add it. -1 if the table is full."""
    keys = table.keys
    # A loop's passes get neighbouring buckets, which is kind to the CPU's cache.
    site = ((instruction * 32 + term) * 32 + part) * _SPREAD >> 16
    bucket = site + occurrence & len(table.buckets) - 1
    row: int = table.buckets[bucket] - 1
    while row >= 0:
        same_execution = keys[row, 0] == instruction and keys[row, 1] == occurrence
        if same_execution and keys[row, 2] == term and keys[row, 3] == part:
            return row
        row = table.chain[row] - 1
    row = as_int64(table.used[0])
    if row == len(keys):
        return -1
    keys[row, 0], keys[row, 1], keys[row, 2], keys[row, 3] = instruction, occurrence, term, part
    table.chain[row] = table.buckets[bucket]
    table.buckets[bucket] = table.used[0] = row + 1
    return row


@helper
def note_words(
    work: Array, slots: Array, table: WordTable, term: int, part: int, old: int, new: int, step: int
) -> bool:
    """Note the rows `old` and `new` of the lanes in a chosen cycle. False if the table is full."""
    first, jobs = slots[Slot.FIRST_JOB.value], slots[Slot.JOBS.value]
    lane = 0
    while lane < jobs:
        # Neighbours are mostly in step, and then share the test and the search.
        start, cycle, occurrence = (
            lane,
            as_int64(work[CLOCK + lane]),
            as_int64(work[OCCURRENCE + lane]),
        )
        present = work[ACTIVE + lane] & work[RECORDING + lane]
        lane += 1
        while lane < jobs:
            differs = (
                work[as_index(CLOCK + lane)] ^ cycle
                | work[as_index(OCCURRENCE + lane)] ^ occurrence
            )
            if differs | work[as_index(ACTIVE + lane)] & work[as_index(RECORDING + lane)] ^ present:
                break
            lane += 1
        if not present or not _any_chosen(table.chosen_below, cycle, cycle):
            continue
        row = find_row(table, slots[Slot.INSTRUCTION.value], occurrence, term, part)
        if row < 0:
            return False
        for each in range(start, lane):
            table.old[row, as_index(first + each)] = work[as_index(old + each)]
            table.new[row, as_index(first + each)] = work[as_index(new + (each & step))]
            table.cycle[row, as_index(first + each)] = cycle + 1
    return True
