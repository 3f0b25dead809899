"""Runs the micro-operations for one job, and counts what it uses. Nothing is recorded.

Emulated addresses become indices in `find_offset` and in the read of flash alone, after a check.
"""

from enum import IntEnum

from fantomlab._core import Array
from fantomlab._emulator.batch.kernel_memory import (
    find_entry,
    find_offset,
    is_peripheral,
    random_word,
)
from fantomlab._emulator.batch.simd import as_index, as_int64, helper, kernel
from fantomlab._emulator.faults import Fault
from fantomlab._emulator.lowering.microcode import (
    CACHE_TAGS,
    FLAG_C,
    FLAG_N,
    FLAG_V,
    FLAG_Z,
    IMMEDIATE,
    NEXT_PC,
    RNG_READY,
    STRIDE,
    TEMPORARIES,
    Op,
    Status,
)
from fantomlab._emulator.peripherals import RNG_DR, RNG_SR, SYSTICK_VALUE
from fantomlab._isa import WORD


class CounterSlot(IntEnum):
    """The kernel's scalars."""

    # Set by the caller.
    MAX_CYCLES = 0
    FLASH_BASE = 1
    RISE_ADDRESS = 2  # of the trigger
    RISE_VALUE = 3
    FALL_ADDRESS = 4
    FALL_VALUE = 5
    RNG_RUNNING = 6
    RNG_PERIOD = 7
    GENERATOR = 8  # the address of random_word
    TARGET_END = 9
    STACK_FLOOR = 10
    STACK_TOP = 11
    # Kept by the kernel.
    LOWEST_STORE = 12  # from the floor up
    CYCLES = 13
    RNG_READS = 14
    GENERATOR_CALLS = 15
    GENERATOR_CYCLES = 16
    GENERATOR_SINCE = 17  # zero outside the generator
    TRIGGERED = 18
    INSTRUCTION = 19
    DETAIL = 20


@helper
def _compute(op: int, a: int, b: int) -> int:
    """The rarer operations. The caller keeps the low word."""
    if op == Op.SHIFT_SIGNED:
        return (a << 32 >> 32) >> min(b, 31)
    if op == Op.MULTIPLY:
        return a * b
    if op == Op.MULTIPLY_HIGH:
        return a * b >> 32
    if op == Op.DIVIDE:
        return a // b if b else 0
    result = 0
    for bit in range(32):
        if op == Op.LEADING_ZEROS:
            result += a >> bit == 0
        else:
            result |= (a >> bit & 1) << 31 - bit
    return result


@helper
def _start_counting(work: Array, slots: Array) -> None:
    """The trigger rises: forget what a set-up function used."""
    work[RNG_READY] = 0
    for row in range(CACHE_TAGS, TEMPORARIES, STRIDE):
        work[row] = 0
    slots[CounterSlot.LOWEST_STORE.value] = slots[CounterSlot.STACK_TOP.value]
    for slot in range(CounterSlot.RNG_READS.value, CounterSlot.GENERATOR_SINCE.value + 1):
        slots[slot] = 0
    slots[CounterSlot.TRIGGERED.value] = 1


@helper
def _note_jump(slots: Array, address: int, cycles: int) -> None:
    """The generator runs from its entry until the target goes on."""
    since = slots[CounterSlot.GENERATOR_SINCE.value]
    if not since and address == slots[CounterSlot.GENERATOR.value]:
        slots[CounterSlot.GENERATOR_CALLS.value] += 1
        slots[CounterSlot.GENERATOR_SINCE.value] = cycles
    elif since and address < slots[CounterSlot.TARGET_END.value]:
        slots[CounterSlot.GENERATOR_CYCLES.value] += cycles - since
        slots[CounterSlot.GENERATOR_SINCE.value] = 0


@kernel
def count(
    code: Array,
    entries: Array,
    work: Array,
    ram: Array,
    flash: Array,
    code_regions: Array,
    ram_regions: Array,
    slots: Array,
) -> int:
    """Run lane 0 from its NEXT_PC until the trigger falls. Returns a `Status` or a `Fault`.

    After `Status.NOT_LOWERED`, another call carries on.
    """
    cycles, instruction = slots[CounterSlot.CYCLES.value], slots[CounterSlot.INSTRUCTION.value]
    flash_base, floor = slots[CounterSlot.FLASH_BASE.value], slots[CounterSlot.STACK_FLOOR.value]
    port, pin = slots[CounterSlot.RISE_ADDRESS.value], slots[CounterSlot.RISE_VALUE.value]
    fall, low = slots[CounterSlot.FALL_ADDRESS.value], slots[CounterSlot.FALL_VALUE.value]
    rng_period = slots[CounterSlot.RNG_PERIOD.value]
    position = detail = 0  # `code` starts with a jump
    while True:
        at = as_index(position)
        op, target, extra = code[at, 0], as_index(code[at, 1]), code[at, 5]
        position += 1
        if op == Op.CYCLE:
            cycles += 1
            continue
        if op == Op.BEGIN:
            instruction = extra
            continue
        a = as_int64(work[as_index(code[at, 2])])
        b = code[at, 4] if code[at, 3] == IMMEDIATE else as_int64(work[as_index(code[at, 3])])

        if op == Op.COPY:
            work[target] = b
        elif op == Op.AND:
            work[target] = a & b
        elif op == Op.OR:
            work[target] = a | b
        elif op == Op.XOR:
            work[target] = a ^ b
        elif op == Op.ADD:
            work[target] = a + b
        elif op == Op.SUB:
            work[target] = a - b
        elif op == Op.SHIFT_LEFT:
            work[target] = a << min(b, 32)
        elif op == Op.SHIFT_RIGHT:
            work[target] = a >> min(b, 32)
        elif op == Op.ROTATE:
            work[target] = a >> (b & 31) | a << 32 - (b & 31)
        elif op == Op.EQUAL:
            work[target] = WORD if a == b else 0
        elif op == Op.BELOW:
            work[target] = WORD if a < b else 0
        elif op == Op.NARROW:
            position += 0 if a else extra
        elif op == Op.WIDEN:
            pass
        elif op == Op.ADD_FLAGS:
            total = as_int64(work[target])
            work[FLAG_N] = work[FLAG_Z] = total
            work[FLAG_C], work[FLAG_V] = a & b | (a | b) & ~total, (a ^ total) & (b ^ total)
        elif op == Op.CHECK:
            if a:
                status, detail = extra, b
                break
        elif op == Op.LOAD:
            word = find_offset(ram_regions, a) >> 2
            if word >= 0:
                work[target] = ram[as_index(word)]
            elif 0 <= a - flash_base < 4 * len(flash):
                work[target] = flash[as_index((a - flash_base) >> 2)]
            elif not slots[CounterSlot.RNG_RUNNING.value] or a & ~3 not in (RNG_SR, RNG_DR):
                status = Status.UNSUPPORTED.value if is_peripheral(a) else Fault.READ.value
                detail = a
                break
            elif a & ~3 == RNG_SR:
                work[target] = cycles - extra >= work[RNG_READY]
            elif cycles - extra < work[RNG_READY]:
                status, detail = Fault.EARLY_RANDOM.value, rng_period
                break
            else:
                next_ready = (cycles - extra + rng_period) * slots[CounterSlot.TRIGGERED.value]
                work[target] = random_word(work, 0, next_ready)
                slots[CounterSlot.RNG_READS.value] += 1
        elif op == Op.STORE:
            word = find_offset(ram_regions, a) >> 2
            if word >= 0:
                ram[as_index(word)] = ram[as_index(word)] & ~work[as_index(extra)] | b
                if floor <= a < slots[CounterSlot.LOWEST_STORE.value]:
                    slots[CounterSlot.LOWEST_STORE.value] = a
            elif a == fall and b == low:
                status = Status.DONE.value
                break
            elif a == port and b == pin:
                if not slots[CounterSlot.TRIGGERED.value]:
                    _start_counting(work, slots)
                    cycles = 0
            elif a == port and b == 0:
                pass  # it sets and clears no pin
            elif a != SYSTICK_VALUE or slots[CounterSlot.TRIGGERED.value]:
                status = Status.UNSUPPORTED.value if is_peripheral(a) else Fault.WRITE.value
                detail = a
                break
        elif op == Op.JUMP:
            detail = as_int64(work[NEXT_PC])
            position = find_entry(code_regions, entries, detail)
            if position < 0:
                status = Status.NOT_LOWERED.value
                break
            if cycles > slots[CounterSlot.MAX_CYCLES.value]:
                status, detail = Fault.ENDLESS.value, slots[CounterSlot.MAX_CYCLES.value]
                break
            _note_jump(slots, detail & ~1, cycles)
        else:
            work[target] = _compute(op, a, b)

    if status == Status.DONE.value:
        _note_jump(slots, 0, cycles)  # in case the target ended by jumping to the generator
    slots[CounterSlot.CYCLES.value], slots[CounterSlot.INSTRUCTION.value] = cycles, instruction
    slots[CounterSlot.DETAIL.value] = detail
    return int(status)
