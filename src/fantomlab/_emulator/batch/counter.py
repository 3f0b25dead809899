"""The counting engine: what one job uses, in constant memory, however long it runs."""

from typing import NamedTuple

import numpy as np

from fantomlab._core import Bytes
from fantomlab._emulator.batch.counter_kernel import CounterSlot, count
from fantomlab._emulator.batch.engine import failure
from fantomlab._emulator.batch.tile import start_rows
from fantomlab._emulator.engine import Buffers, Launch
from fantomlab._emulator.lowering import microcode as rows
from fantomlab._emulator.lowering.microcode import Status
from fantomlab._emulator.lowering.program import Program
from fantomlab._emulator.memory_map import offset_in, region_table, whole_flash
from fantomlab._emulator.peripherals import rng_runs, rng_states


class Usage(NamedTuple):
    """Of one job. All but `cycles`, `output` and `rng_reads` need the image's symbols."""

    cycles: int
    output: Bytes
    stack_bytes: int
    rng_reads: int
    generator_calls: int
    generator_cycles: int
    """From each call of `random_word` until the target goes on."""


class CountingEngine:
    """For images with our harness. It raises `UnsupportedError` at any peripheral but the RNG."""

    def __init__(self, launch: Launch) -> None:
        assert isinstance(launch.route, Buffers)
        self._launch, self._route = launch, launch.route
        image, board = launch.image, launch.image.board
        self._program = Program(image, launch.timing, leaks=False)
        self._flash = np.frombuffer(whole_flash(image), "<u4")
        self._regions = region_table(image.code), region_table(board.ram)
        self._stack_top = image.symbols.get("__target_stack_top", 0)
        self._slots = np.zeros(len(CounterSlot), np.int64)
        for slot, value in {
            CounterSlot.MAX_CYCLES: launch.max_cycles,
            CounterSlot.FLASH_BASE: board.flash.start,
            CounterSlot.RISE_ADDRESS: board.trigger_rise.address,
            CounterSlot.RISE_VALUE: board.trigger_rise.value,
            CounterSlot.FALL_ADDRESS: board.trigger_fall.address,
            CounterSlot.FALL_VALUE: board.trigger_fall.value,
            CounterSlot.RNG_RUNNING: rng_runs(board, launch.snapshot.peripherals),
            CounterSlot.RNG_PERIOD: launch.timing.rng_period,
            CounterSlot.GENERATOR: image.symbols.get("random_word", -1),
            CounterSlot.TARGET_END: image.symbols.get("__target_end", 0),
            CounterSlot.STACK_FLOOR: image.stack_limit,
            CounterSlot.STACK_TOP: self._stack_top,
        }.items():
            self._slots[slot] = value

    def run(self, job: Bytes) -> Usage:
        route, program, slots = self._route, self._program, self._slots.copy()
        work = np.zeros(rows.BUFFER, np.uint32)
        work[: rows.TEMPORARIES] = start_rows(self._launch.snapshot).ravel()
        work[rows.RNG_HIGH], work[rows.RNG_LOW] = divmod(int(rng_states(job)), 1 << 32)
        ram = np.frombuffer(self._launch.snapshot.ram, np.uint8).copy()
        regions = self._launch.image.board.ram
        ram[offset_in(regions, route.job) :][: len(job)] = job
        while True:
            status = count(
                *program.arrays, work, ram.view("<u4"), self._flash, *self._regions, slots
            )
            detail = int(slots[CounterSlot.DETAIL])
            if status != Status.NOT_LOWERED or not detail & 1 or not program.covers(detail):
                break
            program.lower_from(detail & ~1)
        if status != Status.DONE:
            instruction = program.instructions[slots[CounterSlot.INSTRUCTION]]
            raise failure(self._launch.image, status, instruction, detail)
        return Usage(
            cycles=int(slots[CounterSlot.CYCLES]),
            output=ram[offset_in(regions, route.output) :][: route.output_size].copy(),
            stack_bytes=self._stack_top - (int(slots[CounterSlot.LOWEST_STORE]) & ~3),
            rng_reads=int(slots[CounterSlot.RNG_READS]),
            generator_calls=int(slots[CounterSlot.GENERATOR_CALLS]),
            generator_cycles=int(slots[CounterSlot.GENERATOR_CYCLES]),
        )
