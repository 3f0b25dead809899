"""The batch engine: runs jobs a tile of lanes at a time."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

import numpy as np

from fantomlab._core import Array, Bytes, FantomlabError, spans
from fantomlab._emulator.batch.kernel import execute
from fantomlab._emulator.batch.kernel_noise import Adc
from fantomlab._emulator.batch.kernel_sums import NO_SUMS, RunningSums
from fantomlab._emulator.batch.kernel_trace import Sink, close_up
from fantomlab._emulator.batch.kernel_words import WordTable
from fantomlab._emulator.batch.simd import WIDTH
from fantomlab._emulator.batch.tile import Statics, Tile
from fantomlab._emulator.engine import Buffers, Execution, Launch, SummedExecution
from fantomlab._emulator.faults import Fault, NotSummableError, UnsupportedError, fault_error
from fantomlab._emulator.leakage.model import NO_LEAKAGE, Weights
from fantomlab._emulator.lowering import microcode as rows
from fantomlab._emulator.lowering.microcode import LANES, Slot, Status
from fantomlab._emulator.lowering.program import Program, shared_program
from fantomlab._emulator.memory_map import offset_in
from fantomlab._emulator.native.hot_code import INTERPRETED, HotCode
from fantomlab._emulator.observation import ROW, Observation, Selection, TableFullError
from fantomlab._emulator.path import Path
from fantomlab._emulator.peripherals import rng_runs
from fantomlab._emulator.tally import MOST_RUNS, Tally
from fantomlab._isa import Instruction, Term
from fantomlab._target import Image

_FIRST_PATIENCE = 50_000
_MAX_TRACE_BYTES = 4 << 30
_UNRECORDED_CYCLES = rows.BUFFERED_CYCLES + 64  # still in the buffer, or before the trigger
_OUTLIER = 4  # times as long as expected
_NO_TABLE, _NO_TERMS = (WordTable.empty(Selection((), None, 0), 0, 0) for _ in range(2))
_ROWS_A_CYCLE = 8  # more than most code needs


def failure(image: Image, status: int, instruction: Instruction, detail: int) -> Exception:
    """The error for a kernel that stopped with this `Status` or `Fault`."""
    if status == Status.UNSUPPORTED:
        return UnsupportedError(f"`{instruction.text}` at {image.locate(instruction.address)}")
    if status == Status.NOT_LOWERED:
        if detail & 1 and offset_in(image.board.ram, detail) >= 0:
            return UnsupportedError(f"code in RAM at {detail & ~1:#010x}")
        status = Fault.FETCH
    return fault_error(image, Fault(status), instruction.address, detail)


def _narrowed(traces: Array, width: int) -> Array:
    samples = traces.reshape(-1)
    if width < traces.shape[1]:
        close_up(samples, len(traces), traces.shape[1], width)
    return samples[: len(traces) * width].reshape(-1, width)


class _AbandonedError(Exception):
    """A tile must start again, and has left a part of its samples in the sums."""


class _Wanted(NamedTuple):
    """What to keep of a tile's run, beside the outputs and lengths that stay in its lanes."""

    weights: Array = np.array(NO_LEAKAGE, np.int64)
    sink: Sink = Sink(np.empty((LANES, 0), np.int16))
    table: WordTable = _NO_TABLE
    first: int = 0
    """The number of the tile's first job in the sums or the table."""
    part: tuple[int, int] = (0, 0)
    """Which of how many parts a tally counts. With none, the table keeps words."""
    path: Array = np.empty(0, np.int32)
    enough: int = 0
    """If it is given, the run may stop once every job has so many samples."""

    @property
    def needs_interpreter(self) -> bool:
        return len(self.path) > 0 or (self.table is not _NO_TABLE and not self.part[1])


_ONLY_OUTPUTS = _Wanted()


class BatchEngine:
    """Several threads may use it at once."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        snapshot, board = launch.snapshot, launch.image.board
        self._program = shared_program(launch.image, launch.timing)
        self._tile = Tile(launch)
        self._code_for: dict[bytes, tuple[Program, HotCode | None]] = {}
        self._longest = 0
        self._patience = _FIRST_PATIENCE

        gpio, uart, clocks = board.registers.gpio, board.registers.uart, board.registers.clock_tree
        rng_running = rng_runs(board, snapshot.peripherals)
        self._slots = np.zeros(len(Slot), np.int64)
        for slot, value in {
            Slot.MAX_CYCLES: launch.max_cycles,
            Slot.STOP_AT_FALL: isinstance(launch.route, Buffers),
            Slot.TRIGGER_BIT: 1 << board.trigger_pin,
            Slot.GPIO_OUTPUT: gpio.output,
            Slot.GPIO_SET: gpio.set,
            Slot.GPIO_CLEAR: gpio.clear,
            Slot.GPIO_CLEAR_SHIFT: 16 if gpio.set_has_clear_half else 0,
            Slot.GPIO_PORTS: gpio.ports,
            Slot.GPIO_PORT_SIZE: gpio.port_size,
            Slot.UART_STATUS: uart.status,
            Slot.UART_RECEIVE: uart.receive,
            Slot.UART_TRANSMIT: uart.transmit,
            Slot.UART_CLEAR: uart.clear,
            Slot.UART_READY: uart.ready,
            Slot.UART_PENDING: uart.pending,
            Slot.CLOCK_TREE: clocks.start,
            Slot.CLOCK_TREE_SIZE: len(clocks),
            Slot.LACKS_FPU: board.lacks_fpu,
            Slot.RNG_RUNNING: rng_running and isinstance(launch.route, Buffers),
            Slot.RNG_PERIOD: launch.timing.rng_period,
        }.items():
            self._slots[slot] = value

    def run(self, jobs: Bytes, weights: Weights, room: Array | None = None) -> Execution:
        if not any(weights):  # the samples are all zero, and need no memory
            execution = self._run_into(jobs, weights, 0)
            zeros = np.broadcast_to(np.int16(0), (len(jobs), int(execution.cycles.max())))
            return Execution(zeros, execution.cycles, execution.outputs)
        expected = self._expected_cycles(jobs)
        execution = self._run_into(jobs, weights, expected, room=room)
        longest = int(execution.cycles.max())
        if longest > expected:
            if 2 * len(jobs) * longest > _MAX_TRACE_BYTES:
                raise FantomlabError(
                    f"{self._launch.image.name}: some inputs take {longest:,} cycles and others "
                    f"{execution.cycles.min():,}; such traces do not fit in memory together"
                )
            self._expect(execution.cycles)
            del execution
            return self._run_into(jobs, weights, longest)
        return Execution(_narrowed(execution.traces, longest), execution.cycles, execution.outputs)

    def run_start(self, jobs: Bytes, weights: Weights, cycles: int) -> Array:
        traces, factors = np.zeros((len(jobs), cycles), np.int16), np.array(weights, np.int64)
        for tile in spans(len(jobs), LANES):
            self._run_tile(jobs[tile], _Wanted(factors, Sink(traces[tile]), enough=cycles))
        return traces

    def sum_classes(
        self, jobs: Bytes, weights: Weights, groups: Array, adc: Adc, stop: int
    ) -> SummedExecution:
        while True:
            expected = self._expected_cycles(jobs)
            sums = RunningSums.empty(groups, min(expected, stop), adc)
            with suppress(_AbandonedError):
                execution = self._run_into(jobs, weights, 0, sums=sums)
                longest = min(int(execution.cycles.max()), stop)
                if longest <= expected:
                    parts = sums.powers[..., :longest], sums.clipped[:longest]
                    return SummedExecution(*parts, execution.cycles, execution.outputs)
                if longest > _OUTLIER * expected and 2 * len(jobs) * longest > _MAX_TRACE_BYTES:
                    raise NotSummableError  # `run` knows whether that is too long
                self._expect(execution.cycles)

    def observe(self, jobs: Bytes, selection: Selection) -> Observation:
        cycles = self._expected_cycles(jobs) if selection.cycles is None else len(selection.cycles)
        capacity, most = _ROWS_A_CYCLE * max(cycles, 1), selection.most_rows(len(jobs))
        while True:
            try:
                if capacity > most and len(jobs) > 1:  # one job overflows sooner, in less memory
                    self._fill_table(jobs[:1], selection, most)
                return self._fill_table(jobs, selection, min(capacity, most))
            except TableFullError:
                if capacity >= most:
                    raise selection.too_large(len(jobs)) from None
                capacity *= 4

    def _fill_table(self, jobs: Bytes, selection: Selection, capacity: int) -> Observation:
        table = WordTable.empty(selection, capacity, len(jobs))
        execution = self._run_into(jobs, NO_LEAKAGE, 0, table)
        used = table.used[0]
        table.cycle[:used] -= 1
        return Observation(
            instructions=list(self._program.instructions),
            rows=table.keys[:used].view(ROW)[:, 0],
            old=table.old[:used],
            new=table.new[:used],
            cycle=table.cycle[:used],
            lengths=execution.cycles,
            outputs=execution.outputs,
            selection=selection,
        )

    @property
    def instructions(self) -> Sequence[Instruction]:
        return self._program.instructions

    def tally(
        self, series: Sequence[Bytes], tally: Tally, number: int, after: Statics | None = None
    ) -> Statics:
        *earlier, jobs = series
        assert len(jobs) <= MOST_RUNS
        statics, part = self._statics_after(earlier, after), (tally.part, tally.parts)
        while self._run_tile(jobs, _Wanted(table=tally.emptied(number), part=part), statics):
            pass  # some of it was counted twice
        tally.note_reached(self._tile.reached.max(axis=1))
        return self._tile.statics()

    def reaches(self, series: Sequence[Bytes], address: int) -> Array:
        *earlier, jobs = series
        found = np.zeros(len(jobs), bool)
        number = [each.address for each in self.instructions].index(address)
        for tile in spans(len(jobs), LANES):
            statics = self._statics_after([before[tile] for before in earlier])
            self._run_tile(jobs[tile], _Wanted(table=_NO_TERMS), statics)
            found[tile] = self._tile.reached[number, : len(found[tile])]
        return found

    def outputs_in_a_row(self, series: Sequence[Bytes]) -> list[Bytes]:
        statics, outputs = None, []
        for jobs in series:
            statics = self._statics_after([jobs], statics)
            outputs.append(self._tile.outputs(len(jobs)))
        return outputs

    def _statics_after(
        self, series: Sequence[Bytes], statics: Statics | None = None
    ) -> Statics | None:
        for jobs in series:
            self._run_tile(jobs, statics=statics)
            statics = self._tile.statics()
        return statics

    def _expected_cycles(self, jobs: Bytes) -> int:
        if not self._longest:
            self._longest = int(self._run_into(jobs[:WIDTH], NO_LEAKAGE, 0).cycles.max())
        return self._longest

    def _expect(self, cycles: Array) -> None:
        """Calls as long as these, and somewhat longer ones."""
        self._longest = int(cycles.max() + np.ptp(cycles) // 4)

    def path(self, job: Bytes, earlier: Sequence[Bytes] = ()) -> Path:
        statics = self._statics_after([before[None] for before in earlier])
        self._run_tile(job[None], statics=statics)
        path = np.empty(self._tile.work[rows.LENGTH], np.int32)
        self._run_tile(job[None], _Wanted(path=path), statics)
        on_ram_bus = path < 0
        path &= ~rows.ON_RAM_BUS
        return Path(self._program.instructions, path, on_ram_bus)

    def _run_into(
        self,
        jobs: Bytes,
        weights: Weights,
        capacity: int,
        table: WordTable = _NO_TABLE,
        room: Array | None = None,
        sums: RunningSums = NO_SUMS,
    ) -> Execution:
        """Traces longer than `capacity` are cut, but their cycles are counted."""
        shape = len(jobs), capacity
        traces = room if room is not None and room.shape == shape else np.empty(shape, np.int16)
        cycles = np.empty(len(jobs), np.int64)
        outputs = []
        factors = np.array(weights, np.int64)
        for first in range(0, len(jobs), LANES):
            tile = slice(first, first + LANES)
            sink = Sink(traces[tile] if sums is NO_SUMS else self._tile.samples, sums)
            self._run_tile(jobs[tile], _Wanted(factors, sink, table, first))
            count = len(jobs[tile])
            cycles[tile] = self._tile.row(rows.LENGTH, count)
            outputs.append(self._tile.outputs(count))
        return Execution(traces, cycles, np.concatenate(outputs))

    def _run_tile(
        self, jobs: Bytes, wanted: _Wanted = _ONLY_OUTPUTS, statics: Statics | None = None
    ) -> bool:
        """Returns whether it had to start again, as it does on meeting new code."""
        repeated = False
        while True:
            status, slots = self._attempt(jobs, wanted, statics)
            if status == Status.DONE:
                return repeated
            detail = int(slots[Slot.DETAIL])
            if status == Fault.ENDLESS and wanted.enough:
                wanted = wanted._replace(enough=0)
            elif status == Fault.ENDLESS and detail < self._launch.max_cycles:
                # One lane reaches the real limit much sooner than a tile of them.
                slowest = self._tile.row(rows.ELAPSED, len(jobs)).argmax()
                self._run_tile(jobs[slowest, None], statics=statics and statics.of(slowest))
                self._patience = max(8 * detail, 2 * int(self._tile.work[rows.LENGTH]))
            elif status == Status.NOT_LOWERED and detail & 1 and self._program.covers(detail):
                self._program.lower_from(detail & ~1)
            elif status == Status.TABLE_FULL:
                raise TableFullError
            elif status != Status.REFUSED:
                instruction = self.instructions[slots[Slot.INSTRUCTION]]
                raise failure(self._launch.image, status, instruction, detail)
            if wanted.sink.sums is not NO_SUMS:
                raise _AbandonedError
            repeated = True

    def _attempt(self, jobs: Bytes, wanted: _Wanted, statics: Statics | None) -> tuple[int, Array]:
        """Call the kernel once. Returns a `Status` or a `Fault`, and the slots as it left them."""
        count, tile, table = len(jobs), self._tile, wanted.table
        if count % WIDTH:
            jobs = jobs[np.minimum(np.arange(count + -count % WIDTH), count - 1)]
        slots = self._slots.copy()
        slots[Slot.JOBS], slots[Slot.WIDTH], slots[Slot.FIRST_JOB] = count, len(jobs), wanted.first
        if wanted.enough or count > 1:
            sooner = wanted.enough + _UNRECORDED_CYCLES if wanted.enough else self._patience
            slots[Slot.MAX_CYCLES] = min(sooner, self._launch.max_cycles)
        program, hot = self._code(wanted.weights, table.terms)
        hot = None if wanted.needs_interpreter else hot
        code, entries = program.arrays
        if table is not _NO_TABLE:
            slots[Slot.OBSERVING] = True
            slots[Slot.PART], slots[Slot.PARTS] = wanted.part
            # Read after the code, since another thread may be adding to both.
            tile.reached = np.zeros((len(self.instructions), len(jobs)), np.uint32)
            table = table._replace(reached=tile.reached.ravel())
        segments, profile = hot.begin_tile(code, count) if hot else INTERPRETED
        state, kept = (
            (tile.work, slots, tile.load(jobs, statics)),
            (wanted.sink, wanted.path, table),
        )
        status = execute(code, entries, wanted.weights, *state, *kept, segments, profile)
        status = self._judged(status, count, wanted.enough)
        if hot and status == Status.DONE:
            hot.end_tile(code, profile, count * int(tile.work[rows.LENGTH]))
        elif hot and status == Status.REFUSED:
            hot.refuse(segments, int(slots[Slot.DETAIL]))
        return status, slots

    def _judged(self, status: int, count: int, enough: int) -> int:
        """The kernel's status, corrected by what the lanes have recorded."""
        lengths = self._tile.row(rows.LENGTH, count)
        if status == Fault.ENDLESS and enough and lengths.min() >= enough:
            return Status.DONE
        if status == Status.DONE and np.count_nonzero(self._tile.row(rows.RECORDING, count)):
            return Fault.STUCK_TRIGGER
        if status == Status.DONE and np.count_nonzero(lengths) < count:
            return Fault.NO_TRIGGER
        return status

    def _code(self, weights: Array, watched: Array) -> tuple[Program, HotCode | None]:
        if (terms := weights.tobytes() + watched.tobytes()) not in self._code_for:
            program = self._program.with_terms(compress(Term, (weights != 0) | watched))
            self._code_for[terms] = program, HotCode.of(program, weights, watched)
        return self._code_for[terms]
