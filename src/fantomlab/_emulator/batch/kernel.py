"""The batch engine's interpreter: each micro-operation runs across all lanes at once.

Lanes that branch differently are masked off and wait. The group deepest in calls, and then
lowest in the code, goes first, so that the groups meet again where their paths join.
"""

from fantomlab._core import Array
from fantomlab._emulator.batch.kernel_memory import (
    Memory,
    find_entry,
    load_words,
    store_words,
    word_for_ram_bus,
)
from fantomlab._emulator.batch.kernel_native import call_segment, look_at, tally_segment, varies
from fantomlab._emulator.batch.kernel_tally import tally_in_step, tally_words
from fantomlab._emulator.batch.kernel_trace import Sink, emit_partial, emit_shared, finish, flush
from fantomlab._emulator.batch.kernel_words import (
    WordTable,
    begin_instruction,
    end_cycle,
    note_words,
)
from fantomlab._emulator.batch.simd import (
    WIDTH,
    any_set,
    as_index,
    as_int64,
    below,
    complement,
    divide,
    equal,
    helper,
    inlined,
    kernel,
    leading_zeros,
    load,
    minimum,
    multiply_high,
    prefetch,
    reverse_bits,
    rotate,
    shift_signed,
    smallest,
    splat,
    store,
    weigh,
)
from fantomlab._emulator.faults import Fault
from fantomlab._emulator.lowering.microcode import (
    ACTIVE,
    ALIVE,
    BUFFERED_CYCLES,
    CALL_DEPTH,
    CONSTANT,
    ELAPSED,
    FINISHED,
    FLAG_C,
    FLAG_N,
    FLAG_V,
    FLAG_Z,
    IMMEDIATE,
    NEXT_PC,
    RECORDING,
    SAMPLE,
    SEGMENT_CYCLES,
    Op,
    Seen,
    Slot,
    Status,
)
from fantomlab._emulator.native.compiler import Segments
from fantomlab._emulator.native.hot_code import TileProfile
from fantomlab._isa import Term

_APART, _ALL_RECORD, _NONE_RECORDS = range(3)
"""Unless they are apart, all lanes are active."""
_JUMPS_BETWEEN_LIMIT_CHECKS = 256
_PREFETCH_DISTANCE = 48
"""Unrolled code, such as Keccak's, lowers to megabytes."""


@inlined
def _compute(work: Array, width: int, op: int, target: int, a: int, b: int, step: int) -> None:
    """`step` is 0 if b is a single, broadcast vector, and all ones if it is a row."""
    if op == Op.AND:
        for i in range(0, width, WIDTH):
            store(work, target + i, load(work, a + i) & load(work, b + (i & step)))
    elif op == Op.OR:
        for i in range(0, width, WIDTH):
            store(work, target + i, load(work, a + i) | load(work, b + (i & step)))
    elif op == Op.XOR:
        for i in range(0, width, WIDTH):
            store(work, target + i, load(work, a + i) ^ load(work, b + (i & step)))
    elif op == Op.ADD:
        for i in range(0, width, WIDTH):
            store(work, target + i, load(work, a + i) + load(work, b + (i & step)))
    elif op == Op.SUB:
        for i in range(0, width, WIDTH):
            store(work, target + i, load(work, a + i) - load(work, b + (i & step)))
    elif op == Op.SHIFT_LEFT:
        for i in range(0, width, WIDTH):
            store(work, target + i, load(work, a + i) << load(work, b + (i & step)))
    elif op == Op.SHIFT_RIGHT:
        for i in range(0, width, WIDTH):
            store(work, target + i, load(work, a + i) >> load(work, b + (i & step)))
    elif op == Op.SHIFT_SIGNED:
        for i in range(0, width, WIDTH):
            store(work, target + i, shift_signed(load(work, a + i), load(work, b + (i & step))))
    elif op == Op.ROTATE:
        for i in range(0, width, WIDTH):
            store(work, target + i, rotate(load(work, a + i), load(work, b + (i & step))))
    elif op == Op.EQUAL:
        for i in range(0, width, WIDTH):
            store(work, target + i, equal(load(work, a + i), load(work, b + (i & step))))
    elif op == Op.BELOW:
        for i in range(0, width, WIDTH):
            store(work, target + i, below(load(work, a + i), load(work, b + (i & step))))
    elif op == Op.MULTIPLY:
        for i in range(0, width, WIDTH):
            store(work, target + i, load(work, a + i) * load(work, b + (i & step)))
    elif op == Op.MULTIPLY_HIGH:
        for i in range(0, width, WIDTH):
            store(work, target + i, multiply_high(load(work, a + i), load(work, b + (i & step))))
    elif op == Op.DIVIDE:
        for i in range(0, width, WIDTH):
            store(work, target + i, divide(load(work, a + i), load(work, b + (i & step))))
    elif op == Op.LEADING_ZEROS:
        for i in range(0, width, WIDTH):
            store(work, target + i, leading_zeros(load(work, a + i)))
    else:
        for i in range(0, width, WIDTH):
            store(work, target + i, reverse_bits(load(work, a + i)))


@helper
def _add_flags(work: Array, width: int, total: int, a: int, b: int, step: int) -> None:
    for i in range(0, width, WIDTH):
        x, y, result = load(work, a + i), load(work, b + (i & step)), load(work, total + i)
        active = load(work, ACTIVE + i)
        idle = complement(active)
        carry, overflow = x & y | (x | y) & complement(result), (x ^ result) & (y ^ result)
        store(work, FLAG_N + i, load(work, FLAG_N + i) & idle | result & active)
        store(work, FLAG_Z + i, load(work, FLAG_Z + i) & idle | result & active)
        store(work, FLAG_C + i, load(work, FLAG_C + i) & idle | carry & active)
        store(work, FLAG_V + i, load(work, FLAG_V + i) & idle | overflow & active)


@helper
def _any_active(work: Array, width: int, row: int) -> bool:
    found = splat(0)
    for i in range(0, width, WIDTH):
        found = found | load(work, row + i) & load(work, ACTIVE + i)
    return bool(any_set(found))


@helper
def _pace(work: Array, width: int) -> int:
    asleep = recording = not_recording = splat(0)
    for i in range(0, width, WIDTH):
        asleep = asleep | complement(load(work, ACTIVE + i))
        recording = recording | load(work, RECORDING + i)
        not_recording = not_recording | complement(load(work, RECORDING + i))
    if any_set(asleep) or (any_set(recording) and any_set(not_recording)):
        return as_int64(_APART)
    return as_int64(_ALL_RECORD if any_set(recording) else _NONE_RECORDS)


@helper
def _join(work: Array, width: int, address: int) -> bool:
    """Wake the lanes that wait at `address`. Returns whether others still wait."""
    waiting = splat(0)
    for i in range(0, width, WIDTH):
        alive = load(work, ALIVE + i)
        active = load(work, ACTIVE + i) | equal(load(work, NEXT_PC + i), address) & alive
        store(work, ACTIVE + i, active)
        waiting = waiting | alive ^ active
    return bool(any_set(waiting))


@helper
def _next_address(work: Array, width: int) -> int:
    """Put every lane to sleep and choose where to continue; -1 when all have finished."""
    deepest, lowest, anyone = splat(-1), splat(-1), splat(0)
    for i in range(0, width, WIDTH):
        alive = load(work, ALIVE + i)
        anyone = anyone | alive
        deepest = minimum(deepest, complement(load(work, CALL_DEPTH + i) & alive))
        store(work, ACTIVE + i, splat(0))
    depth = ~smallest(deepest)
    for i in range(0, width, WIDTH):
        chosen = load(work, ALIVE + i) & equal(load(work, CALL_DEPTH + i), depth)
        lowest = minimum(lowest, load(work, NEXT_PC + i) | complement(chosen))
    return int(smallest(lowest)) if any_set(anyone) else -1


@helper
def _over_limit(work: Array, width: int, remaining: int) -> bool:
    over = splat(0)
    for i in range(0, width, WIDTH):
        over = over | below(remaining, load(work, ELAPSED + i))
    return remaining < 0 or bool(any_set(over))


@kernel
def execute(
    code: Array,
    entries: Array,
    weights: Array,
    work: Array,
    slots: Array,
    memory: Memory,
    sink: Sink,
    path: Array,
    table: WordTable,
    segments: Segments,
    profile: TileProfile,
) -> int:
    """Run every lane from its NEXT_PC until it finishes. Returns a `Status` or a `Fault`.

    `entries` gives, for each halfword of code, where its instruction starts in `code`, or -1.
    `path` receives, for each recorded cycle of lane 0, twice its instruction's number, plus one
    if that was skipped, and perhaps `ON_RAM_BUS`. `table` receives the words of its terms, or
    their counts, while OBSERVING. Where all lanes are together, `segments` run in place of their
    micro-operations, or else `profile` is filled.
    """
    width, remaining = slots[Slot.WIDTH.value], slots[Slot.MAX_CYCLES.value]
    position = jumps = 0  # `code` starts with a jump
    pace, others_wait = as_int64(_APART), False
    in_step = follows_on = False
    observing = watching = slots[Slot.OBSERVING.value] != 0
    while True:
        at = as_index(position)
        together = pace != _APART and not slots[Slot.EVENT.value]
        if together and position < len(segments.functions) and segments.functions[at]:
            if slots[Slot.BUFFERED.value] >= BUFFERED_CYCLES - SEGMENT_CYCLES:
                flush(work, slots, sink)
            buffered, instruction = slots[Slot.BUFFERED.value], slots[Slot.INSTRUCTION.value]
            position = call_segment(
                segments.functions[at], work, slots, memory.flash, memory.initial_ram, memory.filled
            )
            if position < 0:
                slots[Slot.DETAIL.value] = at
                return Status.REFUSED.value
            remaining -= slots[Slot.BUFFERED.value] - buffered
            if pace == _NONE_RECORDS:
                slots[Slot.BUFFERED.value] = buffered
                in_step = observing and begin_instruction(work, slots, table.reached)
            elif observing:
                slots[Slot.INSTRUCTION.value], first = instruction, segments.first_use[at]
                fits, in_step = tally_segment(work, slots, table, segments.uses, first, in_step)
                if not fits:
                    return Status.TABLE_FULL.value
            continue

        op, target, a = code[at, 0], code[at, 1], code[at, 2]
        b, immediate, extra = code[at, 3], code[at, 4], code[at, 5]
        position += 1
        profiled = together and len(profile.seen) > 0
        if profiled:
            profile.seen[at] |= look_at(work, slots, op, a, b, extra)
            profile.seen[at] |= 0 if follows_on else Seen.ENTERED.value
            profile.runs[at] += 1
        follows_on = profiled and op != Op.JUMP
        prefetch(code, (position + _PREFETCH_DISTANCE) * code.shape[1])
        # Without a branch, which the CPU would often guess wrong.
        store(work, CONSTANT, splat(immediate))
        step = -as_int64(b != IMMEDIATE)
        b = b & step | CONSTANT & ~step

        if extra == Term.RAM_BUS and op == Op.LATCH:
            if not (weights[extra] or observing or len(path)):
                continue
            b = word_for_ram_bus(work, slots, target, b)
            if b == target and not watching:
                continue

        if watching and (op == Op.LATCH or op == Op.WEIGH) and table.terms[extra]:
            if not slots[Slot.PARTS.value]:
                fits = note_words(work, slots, table, extra, a, target, b, step)
            elif pace == _ALL_RECORD and in_step:
                fits = tally_in_step(work, slots, table, extra, a, target, b, step)
            else:
                fits = tally_words(work, slots, table, extra, a, target, b, step)
            if not fits:
                return Status.TABLE_FULL.value

        if op < Op.COPY:
            _compute(work, width, op, target, a, b, step)
        elif op == Op.LATCH and weights[extra]:
            weight = splat(weights[extra])
            for i in range(0, width, WIDTH):
                old = load(work, target + i)
                flips = (old ^ load(work, b + (i & step))) & load(work, ACTIVE + i)
                store(work, target + i, old ^ flips)
                store(work, SAMPLE + i, load(work, SAMPLE + i) + weigh(flips, weight))
        elif op == Op.LATCH and extra != Term.REGISTER and not observing:
            pass  # only this term would ever read its latch
        elif op == Op.COPY or op == Op.LATCH:
            for i in range(0, width, WIDTH):
                old = load(work, target + i)
                flips = (old ^ load(work, b + (i & step))) & load(work, ACTIVE + i)
                store(work, target + i, old ^ flips)
        elif op == Op.WEIGH:
            if not weights[extra]:
                continue
            weight = splat(weights[extra])
            for i in range(0, width, WIDTH):
                bits = load(work, b + (i & step)) & load(work, ACTIVE + i)
                store(work, SAMPLE + i, load(work, SAMPLE + i) + weigh(bits, weight))
        elif op == Op.CYCLE:
            if pace == _ALL_RECORD:
                remaining -= 1
                emit_shared(work, slots)
            else:
                emit_partial(work, slots)
            if slots[Slot.BUFFERED.value] == BUFFERED_CYCLES:
                flush(work, slots, sink)
            logged = slots[Slot.PATH_LENGTH.value]
            if logged < len(path) and work[ACTIVE] & work[RECORDING]:
                path[logged] = (
                    2 * slots[Slot.INSTRUCTION.value] + extra | slots[Slot.PATH_MARK.value]
                )
                slots[Slot.PATH_LENGTH.value] += 1
            slots[Slot.PATH_MARK.value] = 0
            if observing:
                watching = end_cycle(work, slots, table.reached, table.chosen_below)
        elif op == Op.BEGIN:
            slots[Slot.INSTRUCTION.value] = extra
            if slots[Slot.EVENT.value]:
                slots[Slot.EVENT.value] = 0
                for i in range(0, width, WIDTH):
                    alive = complement(load(work, FINISHED + i))
                    store(work, ALIVE + i, alive)
                    store(work, ACTIVE + i, load(work, ACTIVE + i) & alive)
                pace = _pace(work, width)
                if not _any_active(work, width, ALIVE):
                    position = 0
                    continue
            if others_wait and immediate:
                others_wait = _join(work, width, immediate)
                pace = _pace(work, width)
            if observing:
                in_step = begin_instruction(work, slots, table.reached)
        elif op == Op.ADD_FLAGS:
            _add_flags(work, width, target, a, b, step)
        elif op == Op.LOAD or op == Op.STORE:
            if op == Op.LOAD:
                now = slots[Slot.MAX_CYCLES.value] - remaining - extra
                status = load_words(work, slots, memory, target, a, now)
            else:
                status = store_words(work, slots, memory, target, a, b, extra)
            if status:
                return status
            if profiled:
                profile.seen[at] |= 1 << slots[Slot.WHERE.value]
            if slots[Slot.EVENT.value]:
                pace = _pace(work, width)
        elif op == Op.NARROW:
            if _any_active(work, width, a):
                for i in range(0, width, WIDTH):
                    active = load(work, ACTIVE + i)
                    store(work, target + i, active)
                    store(work, ACTIVE + i, active & complement(equal(load(work, a + i), 0)))
                pace = _pace(work, width)
            else:
                position += extra
        elif op == Op.WIDEN:
            for i in range(0, width, WIDTH):
                store(work, ACTIVE + i, load(work, a + i))
            pace = _pace(work, width)
        elif op == Op.CHECK:
            if _any_active(work, width, a):
                for lane in range(width):
                    if work[a + lane] & work[ACTIVE + lane]:
                        slots[Slot.DETAIL.value] = work[b + (lane & step)]
                return int(extra)
        else:
            as_one = pace != _APART and not varies(work, width, as_int64(NEXT_PC))
            address = as_int64(work[NEXT_PC]) if as_one else _next_address(work, width)
            jumps += 1
            due = address < 0 or remaining < 0 or jumps % _JUMPS_BETWEEN_LIMIT_CHECKS == 0
            if due and _over_limit(work, width, remaining):
                slots[Slot.DETAIL.value] = slots[Slot.MAX_CYCLES.value]
                return Fault.ENDLESS.value
            if address < 0:
                break
            if not as_one:
                others_wait = _join(work, width, address)
                pace = _pace(work, width)
            position = find_entry(memory.code_regions, entries, address)
            if position < 0:
                slots[Slot.DETAIL.value] = address
                return Status.NOT_LOWERED.value

    finish(work, slots, sink)
    return Status.DONE.value
