"""The counting engine: what one job uses, in constant memory, however long it runs."""

from typing import NamedTuple

import numpy as np

from fantomlab._core import Bytes
from fantomlab._emulator.batch.counter_kernel import Tally, count
from fantomlab._emulator.batch.engine import failure, start_rows
from fantomlab._emulator.engine import Buffers, Launch
from fantomlab._emulator.lowering import microcode as rows
from fantomlab._emulator.lowering.microcode import Status
from fantomlab._emulator.lowering.program import Program
from fantomlab._emulator.memory_map import whole_flash
from fantomlab._emulator.peripherals import GPIO_BSRR, REGISTER_MAPS, rng_runs, rng_states
from fantomlab._target import RAM_BASE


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
        self._stack_top = image.symbols.get("__target_stack_top", 0)
        self._tally = np.zeros(len(Tally), np.int64)
        for slot, value in {
            Tally.MAX_CYCLES: launch.max_cycles,
            Tally.RAM_WORDS: board.ram_size // 4,
            Tally.TRIGGER_PORT: REGISTER_MAPS[board.name].gpio_a + GPIO_BSRR,
            Tally.TRIGGER_BIT: 1 << board.trigger_pin,
            Tally.RNG_RUNNING: rng_runs(board, launch.snapshot.peripherals),
            Tally.RNG_PERIOD: launch.timing.rng_period,
            Tally.GENERATOR: image.symbols.get("random_word", -1),
            Tally.TARGET_END: image.symbols.get("__target_end", 0),
            Tally.STACK_FLOOR: image.stack_limit,
            Tally.LOWEST_STORE: self._stack_top,
        }.items():
            self._tally[slot] = value

    def run(self, job: Bytes) -> Usage:
        route, program, tally = self._route, self._program, self._tally.copy()
        work = np.zeros(rows.BUFFER, np.uint32)
        work[: rows.TEMPORARIES] = start_rows(self._launch.snapshot).ravel()
        work[rows.RNG_HIGH], work[rows.RNG_LOW] = divmod(int(rng_states(job)), 1 << 32)
        ram = np.frombuffer(self._launch.snapshot.ram, np.uint8).copy()
        ram[route.job - RAM_BASE :][: len(job)] = job
        while True:
            status = count(*program.arrays, work, ram.view("<u4"), self._flash, tally)
            detail = int(tally[Tally.DETAIL])
            if status != Status.NOT_LOWERED or not detail & 1 or not program.covers(detail):
                break
            program.lower_from(detail & ~1)
        if status != Status.DONE:
            instruction = program.instructions[tally[Tally.INSTRUCTION]]
            raise failure(self._launch.image, status, instruction, detail)
        return Usage(
            cycles=int(tally[Tally.CYCLES]),
            output=ram[route.output - RAM_BASE :][: route.output_size].copy(),
            stack_bytes=self._stack_top - (int(tally[Tally.LOWEST_STORE]) & ~3),
            rng_reads=int(tally[Tally.RNG_READS]),
            generator_calls=int(tally[Tally.GENERATOR_CALLS]),
            generator_cycles=int(tally[Tally.GENERATOR_CYCLES]),
        )
