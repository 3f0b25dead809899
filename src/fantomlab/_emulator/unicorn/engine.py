"""The reference engine: Unicorn, watched from Python. It runs anything, slowly."""

import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, compress

import numpy as np

from fantomlab._core import Array, Bytes
from fantomlab._emulator.engine import Buffers, Execution, Launch
from fantomlab._emulator.faults import EmulationError, Fault, fault_error
from fantomlab._emulator.leakage.model import Weights
from fantomlab._emulator.observation import Observation, Selection
from fantomlab._emulator.path import Path
from fantomlab._emulator.peripherals import rng_states
from fantomlab._emulator.unicorn.board import EmulatedBoard
from fantomlab._emulator.unicorn.observer import Observer
from fantomlab._emulator.unicorn.recorder import Recording, window_samples
from fantomlab._isa import OPTIONAL_TERMS, Term

_TIMED_INSTRUCTIONS = 5000


class ReferenceEngine:
    def __init__(self, launch: Launch) -> None:
        self.unmodelled: set[str] = set()
        self._launch = launch
        self._unwatched, self._watched = (
            EmulatedBoard(
                launch.image, record=record, timing=launch.timing, max_cycles=launch.max_cycles
            )
            for record in (False, True)
        )

    def run(self, jobs: Bytes, weights: Weights, room: Array | None = None) -> Execution:
        samples, outputs = [], []
        for job in jobs:
            window, output = self._record(job, compress(Term, weights))
            samples.append(window_samples(window, weights))
            outputs.append(np.frombuffer(output, np.uint8))
        cycles = np.array([len(trace) for trace in samples])
        traces = np.zeros((len(jobs), cycles.max()), np.int16)
        for row, trace in zip(traces, samples, strict=True):
            row[: len(trace)] = trace
        return Execution(traces, cycles, np.array(outputs))

    def observe(self, jobs: Bytes, selection: Selection) -> Observation:
        observer, lengths, outputs = Observer(selection, len(jobs)), [], []
        for job in jobs:
            observer.begin_call()
            window, output = self._record(job, selection.terms, observer)
            lengths.append(len(window))
            outputs.append(np.frombuffer(output, np.uint8))
        return observer.observation(np.array(lengths), np.array(outputs))

    def path(self, job: Bytes) -> Path:
        cycles, _, on_ram_bus = zip(*self._record(job)[0], strict=True)
        return Path.of(cycles, np.array(on_ram_bus))

    def _record(
        self, job: Bytes, terms: Iterable[Term] = (), observer: Observer | None = None
    ) -> tuple[Recording, bytes]:
        # An endless loop shows at once at full speed. Other faults are named better when watched.
        try:
            play(self._unwatched, self._launch, job)
        except EmulationError as error:
            if error.fault is Fault.ENDLESS:
                raise
        board, route = self._watched, self._launch.route
        board.observer, board.optional_terms = (
            observer,
            any(term in OPTIONAL_TERMS for term in terms),
        )
        play(board, self._launch, job)
        if board.peripherals.trigger or not board.last_windows:
            fault = Fault.STUCK_TRIGGER if board.peripherals.trigger else Fault.NO_TRIGGER
            raise fault_error(self._launch.image, fault, board.pc)
        if isinstance(route, Buffers):
            output = board.peek(route.output, route.output_size)
        else:
            output = route.parse_reply(bytes(board.peripherals.transmitted))
        window = list(chain.from_iterable(board.last_windows))
        self.unmodelled |= {c.instruction.op for c, *_ in window if c.instruction.hides_data}
        return window, output

    def estimate_seconds(self, job: Bytes, instructions: int) -> float:
        """For a job of about that length, from the time that its first instructions take."""
        board, timed = self._watched, min(instructions, _TIMED_INSTRUCTIONS)
        board.max_cycles = timed
        for _ in range(2):  # the first run decodes them
            start = time.perf_counter()
            with suppress(EmulationError):
                play(board, self._launch, job)
        board.max_cycles = self._launch.max_cycles
        return (time.perf_counter() - start) * instructions / timed


def play(board: EmulatedBoard, launch: Launch, job: Bytes) -> None:
    board.restore(launch.snapshot)
    if isinstance(launch.route, Buffers):
        board.poke(launch.route.job, job.tobytes())
        board.peripherals.rng_state = int(rng_states(job))
        board.run(until_trigger=False)
    else:
        board.peripherals.received.extend(job.tobytes())
        board.run()
