"""Loads and stores of the batch engine.

This is the only place in it where emulated code chooses an index into a host array, so every
address is checked here before it is used.
"""

from typing import NamedTuple

import numpy as np

from fantomlab._core import Array
from fantomlab._emulator.batch.simd import (
    WIDTH,
    any_set,
    as_index,
    as_int64,
    below,
    complement,
    helper,
    inlined,
    load,
    splat,
    store,
)
from fantomlab._emulator.faults import Fault
from fantomlab._emulator.lowering.microcode import (
    ACCESS_CONTROL,
    ACTIVE,
    ELAPSED,
    FINISHED,
    FPU_OFF,
    IN_RAM,
    LATCHES,
    ON_RAM_BUS,
    POLLS,
    RAM,
    RECEIVED,
    RECORDING,
    RNG_HIGH,
    RNG_LOW,
    RNG_READY,
    STRIDE,
    TEMPORARIES,
    TRANSMITTED,
    Slot,
    Status,
    Where,
)
from fantomlab._emulator.memory_map import AHB2, BIT_BAND, BIT_BAND_SIZE, PERIPHERAL_WINDOWS
from fantomlab._emulator.peripherals import (
    CPACR,
    IDLE_POLLS,
    PRIVILEGED_FPU_ACCESS,
    RNG_DR,
    RNG_SR,
    SYSTICK_VALUE,
)
from fantomlab._emulator.splitmix import STEP, mix

_mix = helper(mix)


class Memory(NamedTuple):
    flash: Array
    flash_base: int
    code_regions: Array
    ram_regions: Array
    """Each is a `region_table`."""
    initial_ram: Array
    """The snapshot's words. A row is filled from here when it is first touched."""
    filled: Array
    registers: Array
    """(address, value) of the snapshot's peripheral registers."""
    requests: Array
    """(lanes, bytes) for the UART to receive."""
    replies: Array


@helper
def _first_active(work: Array) -> int:
    lane = 0
    while work[ACTIVE + lane] == 0:
        lane += 1
    return lane


@helper
def _is_uniform(work: Array, width: int, row: int, address: int) -> bool:
    different = splat(0)
    for i in range(0, width, WIDTH):
        different = different | (load(work, row + i) ^ address) & load(work, ACTIVE + i)
    return not any_set(different & ~3)


@inlined
def find_offset(regions: Array, address: int) -> int:
    """As `offset_in`, for a `region_table`."""
    before = 0
    for i in range(len(regions)):
        if as_index(address - regions[i, 0]) < as_index(regions[i, 1]):
            return as_int64(before + address - regions[i, 0])
        before += regions[i, 1]
    return -1


@inlined
def find_entry(code_regions: Array, entries: Array, address: int) -> int:
    """Where the micro-operations for a jump to `address` start, or -1 if there are none."""
    offset = find_offset(code_regions, address)
    return as_int64(entries[offset >> 1]) if address & 1 and offset >= 0 else -1


@inlined
def _fill(work: Array, width: int, initial: Array, filled: Array, word: int) -> None:
    filled[word] = 1
    for i in range(0, width, WIDTH):
        store(work, RAM + word * STRIDE + i, splat(initial[word]))


@helper
def _ram_row(
    work: Array, slots: Array, regions: Array, initial: Array, filled: Array, address: int
) -> int:
    """The row that holds `address`, or -1 if it is not in RAM."""
    word = find_offset(regions, address) >> 2
    if word < 0:
        return -1
    if not filled[word]:
        _fill(work, slots[Slot.WIDTH.value], initial, filled, word)
    return as_int64(RAM + word * STRIDE)


@helper
def _find_cells(work: Array, slots: Array, memory: Memory, addresses: int, cells: int) -> bool:
    """Put the index of each lane's word in the row `cells`, if all lie in one region of RAM.

    A lane that is not active gets that of the region's first word. An index fits a lane,
    since no image has more than 32 MB of RAM.
    """
    width, regions, before = slots[Slot.WIDTH.value], memory.ram_regions, 0
    for region in range(len(regions)):
        outside = splat(0)
        for i in range(0, width, WIDTH):
            offsets = load(work, addresses + i) - regions[region, 0] & load(work, ACTIVE + i)
            outside = outside | complement(below(offsets, regions[region, 1]))
            store(work, cells + i, offsets + before >> 2)
        if not any_set(outside):
            for lane in range(width):
                word = as_index(work[as_index(cells + lane)])
                if not memory.filled[word]:
                    _fill(work, width, memory.initial_ram, memory.filled, as_int64(word))
                work[as_index(cells + lane)] = RAM + as_int64(word) * STRIDE + lane
            slots[Slot.WHERE.value] = Where.RAM.value
            return True
        before += regions[region, 1]
    return False


@helper
def is_peripheral(address: int) -> bool:
    found = False
    for base, size in PERIPHERAL_WINDOWS:
        found |= base <= address < base + size
    return found


@helper
def _saved_register(registers: Array, address: int) -> int:
    for i in range(len(registers)):
        if registers[i, 0] == address:
            return as_int64(registers[i, 1])
    # Counters, the RNG and aliases change without being written.
    return -1 if address >= AHB2 or 0 <= address - BIT_BAND < BIT_BAND_SIZE else 0


@helper
def random_word(work: Array, lane: int, next_ready: int) -> int:
    half = np.uint64(32)
    state = np.uint64(work[RNG_HIGH + lane]) << half | np.uint64(work[RNG_LOW + lane])
    state += np.uint64(STEP)
    work[RNG_LOW + lane], work[RNG_HIGH + lane] = state, state >> half
    work[RNG_READY + lane] = next_ready
    return as_int64(_mix(state) >> half)


@helper
def _read_rng(work: Array, slots: Array, target: int, lane: int, address: int, now: int) -> bool:
    """False if it is the data that is read, and too early."""
    now += work[ELAPSED + lane]
    # Before the trigger rises, a word is always ready.
    ready = now >= work[RNG_READY + lane]
    next_ready = now + slots[Slot.RNG_PERIOD.value] if work[RECORDING + lane] else 0
    if address == RNG_SR:
        work[target + lane] = ready
        return True
    work[target + lane] = random_word(work, lane, next_ready)
    return bool(ready)


@helper
def _read_peripheral(work: Array, slots: Array, memory: Memory, lane: int, address: int) -> int:
    """The register's value, or -1 if only the reference engine models it."""
    received = work[RECEIVED + lane]
    pending = received < memory.requests.shape[1]
    if address == slots[Slot.UART_STATUS.value]:
        if pending:
            return as_int64(slots[Slot.UART_READY.value] | slots[Slot.UART_PENDING.value])
        work[POLLS + lane] += 1
        if work[POLLS + lane] >= IDLE_POLLS:
            work[FINISHED + lane] = 0xFFFFFFFF
            slots[Slot.EVENT.value] = 1
        return as_int64(slots[Slot.UART_READY.value])
    if address == slots[Slot.UART_RECEIVE.value]:
        if not pending:
            return 0
        work[RECEIVED + lane] += 1
        return as_int64(memory.requests[lane, received])
    if address == CPACR:
        return as_int64(work[ACCESS_CONTROL + lane])
    saved = _saved_register(memory.registers, address)
    if address == slots[Slot.GPIO_OUTPUT.value]:
        bit = slots[Slot.TRIGGER_BIT.value]
        return as_int64(saved & ~bit | work[RECORDING + lane] & bit)
    answers_back = 0 <= address - slots[Slot.CLOCK_TREE.value] < slots[Slot.CLOCK_TREE_SIZE.value]
    return -1 if answers_back else saved


@helper
def _set_trigger(work: Array, slots: Array, lane: int, high: bool) -> None:
    if high == (work[RECORDING + lane] != 0):
        return
    work[RECORDING + lane] = 0xFFFFFFFF if high else 0
    slots[Slot.EVENT.value] = 1
    if high:
        for row in range(LATCHES, TEMPORARIES, STRIDE):
            work[row + lane] = 0
    elif slots[Slot.STOP_AT_FALL.value]:
        work[FINISHED + lane] = 0xFFFFFFFF


@helper
def _in_any_port(slots: Array, distance: int) -> bool:
    """Whether a register of port A has its like in another port at this distance."""
    size = slots[Slot.GPIO_PORT_SIZE.value]
    return bool(0 <= distance < slots[Slot.GPIO_PORTS.value] * size and distance % size == 0)


@helper
def _write_peripheral(
    work: Array, slots: Array, memory: Memory, lane: int, address: int, value: int, mask: int
) -> bool:
    """False if only the reference engine models this write."""
    bit = slots[Slot.TRIGGER_BIT.value]
    sets, clears = slots[Slot.GPIO_SET.value], slots[Slot.GPIO_CLEAR.value]
    if address == slots[Slot.UART_TRANSMIT.value]:
        sent = work[TRANSMITTED + lane]
        if sent >= memory.replies.shape[1]:
            return False
        memory.replies[lane, sent] = value
        work[TRANSMITTED + lane] += 1
        work[POLLS + lane] = 0
    elif address in (sets, clears, slots[Slot.GPIO_OUTPUT.value]):
        halves = value | value >> slots[Slot.GPIO_CLEAR_SHIFT.value]
        touched = halves if address == sets else value if address == clears else mask
        if touched & bit:
            _set_trigger(work, slots, lane, address != clears and value & bit != 0)
    elif address == CPACR and slots[Slot.LACKS_FPU.value]:
        pass
    elif address == CPACR:
        work[ACCESS_CONTROL + lane] = work[ACCESS_CONTROL + lane] & ~mask | value
        work[FPU_OFF + lane] = ~work[ACCESS_CONTROL + lane] & PRIVILEGED_FPU_ACCESS
    elif address == SYSTICK_VALUE and slots[Slot.STOP_AT_FALL.value] and not work[RECORDING + lane]:
        pass  # our harness restarts the count between a set-up function and the trigger
    elif address != slots[Slot.UART_CLEAR.value]:
        led = _in_any_port(slots, address - sets) or _in_any_port(slots, address - clears)
        saved = _saved_register(memory.registers, address)
        return bool(led or (saved >= 0 and saved & mask == value))
    return True


@helper
def _begin_lane_by_lane(work: Array, slots: Array) -> None:
    slots[Slot.WHERE.value] = Where.MIXED.value
    for i in range(0, slots[Slot.WIDTH.value], WIDTH):
        store(work, IN_RAM + i, splat(0))


@helper
def word_for_ram_bus(work: Array, slots: Array, bus: int, word: int) -> int:
    """The row that the bus takes after the last access. Lanes outside RAM keep what it holds."""
    where = slots[Slot.WHERE.value]
    if where == Where.ELSEWHERE:
        return bus
    if where == Where.RAM or work[IN_RAM] & work[ACTIVE]:
        slots[Slot.PATH_MARK.value] = ON_RAM_BUS
    if where == Where.RAM:
        return word
    for i in range(0, slots[Slot.WIDTH.value], WIDTH):
        held = load(work, bus + i)
        store(work, IN_RAM + i, held ^ (held ^ load(work, word + i)) & load(work, IN_RAM + i))
    return IN_RAM


@helper
def load_words(
    work: Array, slots: Array, memory: Memory, target: int, addresses: int, now: int
) -> int:
    """`Op.LOAD`. Its instruction began at `now` plus each lane's ELAPSED. Returns a status."""
    width, flash, flash_base = slots[Slot.WIDTH.value], memory.flash, memory.flash_base
    address = as_int64(work[addresses + _first_active(work)])
    slots[Slot.WHERE.value] = Where.ELSEWHERE.value
    if _is_uniform(work, width, addresses, address):
        row = _ram_row(work, slots, memory.ram_regions, memory.initial_ram, memory.filled, address)
        if row >= 0:
            for i in range(0, width, WIDTH):
                store(work, target + i, load(work, row + i))
            slots[Slot.WHERE.value] = Where.RAM.value
            return Status.DONE.value
        if 0 <= address - flash_base < 4 * len(flash):
            for i in range(0, width, WIDTH):
                store(work, target + i, splat(flash[(address - flash_base) >> 2]))
            return Status.DONE.value

    # Table look-ups are common enough for paths of their own.
    outside = splat(0)
    for i in range(0, width, WIDTH):
        words = (load(work, addresses + i) - flash_base) >> 2 & load(work, ACTIVE + i)
        outside = outside | complement(below(words, len(flash)))
        store(work, target + i, words)
    if not any_set(outside):
        for position in range(np.uint64(target), np.uint64(target + width)):
            work[position] = flash[work[position]]
        return Status.DONE.value
    if _find_cells(work, slots, memory, addresses, target):
        for position in range(np.uint64(target), np.uint64(target + width)):
            work[position] = work[work[position]]
        return Status.DONE.value

    _begin_lane_by_lane(work, slots)
    for lane in range(width):
        if not work[ACTIVE + lane]:
            continue
        address = as_int64(work[addresses + lane])
        if slots[Slot.RNG_RUNNING.value] and address & ~3 in (RNG_SR, RNG_DR):
            if _read_rng(work, slots, target, lane, address & ~3, now):
                continue
            slots[Slot.DETAIL.value] = slots[Slot.RNG_PERIOD.value]
            return Fault.EARLY_RANDOM.value
        slots[Slot.DETAIL.value] = address
        row = _ram_row(work, slots, memory.ram_regions, memory.initial_ram, memory.filled, address)
        if row >= 0:
            work[target + lane] = work[row + lane]
            work[IN_RAM + lane] = 0xFFFFFFFF
        elif 0 <= address - flash_base < 4 * len(flash):
            work[target + lane] = flash[(address - flash_base) >> 2]
        elif is_peripheral(address):
            value = _read_peripheral(work, slots, memory, lane, address & ~3)
            if value < 0:
                return Status.UNSUPPORTED.value
            work[target + lane] = value
        else:
            return Fault.READ.value
    return Status.DONE.value


@helper
def store_words(
    work: Array, slots: Array, memory: Memory, old: int, addresses: int, values: int, masks: int
) -> int:
    """`Op.STORE`. The values are zero outside their masks. Returns a status."""
    width = slots[Slot.WIDTH.value]
    address = as_int64(work[addresses + _first_active(work)])
    if _is_uniform(work, width, addresses, address):
        row = _ram_row(work, slots, memory.ram_regions, memory.initial_ram, memory.filled, address)
        if row >= 0:
            for i in range(0, width, WIDTH):
                word = load(work, row + i)
                mask = load(work, masks + i) & load(work, ACTIVE + i)
                store(work, old + i, word)
                store(work, row + i, word ^ (word ^ load(work, values + i)) & mask)
            slots[Slot.WHERE.value] = Where.RAM.value
            return Status.DONE.value
    if _find_cells(work, slots, memory, addresses, old):
        for lane in range(width):
            cell, bits = work[old + lane], work[masks + lane] & work[ACTIVE + lane]
            work[old + lane] = held = work[cell]
            work[cell] = held ^ (held ^ work[values + lane]) & bits
        return Status.DONE.value

    _begin_lane_by_lane(work, slots)
    for lane in range(width):
        if not work[ACTIVE + lane]:
            continue
        address = as_int64(work[addresses + lane])
        value, bits = as_int64(work[values + lane]), as_int64(work[masks + lane])
        slots[Slot.DETAIL.value] = address
        row = _ram_row(work, slots, memory.ram_regions, memory.initial_ram, memory.filled, address)
        if row >= 0:
            work[old + lane] = work[row + lane]
            work[row + lane] = work[row + lane] & ~bits | value
            work[IN_RAM + lane] = 0xFFFFFFFF
        elif not is_peripheral(address):
            return Fault.WRITE.value
        elif _write_peripheral(work, slots, memory, lane, address & ~3, value, bits):
            work[old + lane] = 0
        else:
            return Status.UNSUPPORTED.value
    return Status.DONE.value
