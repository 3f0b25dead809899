"""An image, booted and ready to run jobs on whichever engine can."""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from fantomlab._core import Array, Bytes, FantomlabError, InputError, duration
from fantomlab._emulator.batch.engine import BatchEngine
from fantomlab._emulator.batch.kernel_noise import Adc
from fantomlab._emulator.batch.tile import Statics
from fantomlab._emulator.boot import Boot
from fantomlab._emulator.engine import Cycle, Engine, Execution, Launch, SummedExecution
from fantomlab._emulator.faults import EmulationError, Fault, NotSummableError, UnsupportedError
from fantomlab._emulator.leakage.model import Weights, model_weights
from fantomlab._emulator.observation import MAX_OBSERVED_BYTES, Observation, Selection
from fantomlab._emulator.tally import Tally
from fantomlab._emulator.unicorn.board import EmulatedBoard
from fantomlab._emulator.unicorn.engine import ReferenceEngine, play
from fantomlab._firmware import stock_request
from fantomlab._isa import PIPELINE_TERMS, Instruction, Term, Timing
from fantomlab._options import HIGHEST_MAX_CYCLES, MAX_CYCLES
from fantomlab._target import Calls, Image

_Result = TypeVar("_Result")


_HEADROOM = 16
"""The automatic limit is this many cycles for each instruction of the longest call so far."""
_LONGEST_WATCHED_TRIAL = 100_000
_NOTICEABLE_SECONDS = 10
_log = logging.getLogger(__name__)


class Machine:
    """Boots in Unicorn, and checks the engine against one answer from there.

    Without `max_cycles`, the limit in `launch` grows with the calls that are seen to end.
    """

    def __init__(
        self, image: Image, timing: Timing, *, max_cycles: int | None = None, batch: bool = True
    ) -> None:
        call = image.signature.trial_calls(1)
        boot = Boot(image, image.signature.pack(call)[0], max_cycles)
        self.image, self.protocol = image, boot.protocol
        answer, failure = None, None
        try:
            answer = boot.finish()
        except FantomlabError as error:
            failure = error
        endless = isinstance(failure, EmulationError) and failure.fault is Fault.ENDLESS
        limit = max_cycles or _limit_for(0 if endless else boot.instructions)
        self.launch = Launch(image, boot.snapshot, boot.route, timing, limit)
        self._engine: Engine = (BatchEngine if batch else ReferenceEngine)(self.launch)
        self._unicorn_lock = threading.RLock()
        self._trial = self.jobs(call)[0], boot.instructions
        self._announced = 0
        self._automatic = max_cycles is None and failure is None

        # The engine runs a call that failed too: it names most faults more exactly.
        try:
            trial = self._on_engine(lambda engine: self._run_trial(engine, call))
        except EmulationError as error:
            if not isinstance(failure, EmulationError) or failure.fault is not error.fault:
                raise
            says_more = failure.caller is not None or (endless and max_cycles is None)
            raise (failure if says_more else error) from None
        if failure:
            raise failure
        self.typical_cycles = int(trial.cycles[0]) if trial else boot.instructions
        """Only a guess for a long call that the reference engine has to run."""
        if trial and answer != trial.outputs.tobytes():
            raise FantomlabError(
                f"{image.name}: the answer {'over the UART' if self.protocol else 'in Unicorn'} "
                "differs from the engine's; "
                "does the firmware use a timer or another peripheral in its result?"
            )

    def _run_trial(self, engine: Engine, call: Calls) -> Execution | None:
        if isinstance(engine, ReferenceEngine) and self._trial[1] > _LONGEST_WATCHED_TRIAL:
            return None
        return engine.run(self.jobs(call), model_weights("value"))

    def announce(self, traces: int) -> None:
        """Say how long so many traces will take, if the reference engine makes that long."""
        if self.is_batch or traces <= self._announced:
            return
        self._announced = traces
        if (seconds := traces * self._seconds_a_trace) > _NOTICEABLE_SECONDS:
            _log.warning(
                "%s traces will take about %s on the reference engine",
                *(f"{traces:,}", duration(seconds)),
            )

    @cached_property
    def _seconds_a_trace(self) -> float:
        return ReferenceEngine(self.launch).estimate_seconds(*self._trial)

    @property
    def is_batch(self) -> bool:
        return isinstance(self._engine, BatchEngine)

    @property
    def unmodelled(self) -> list[str]:
        """Instructions met so far that move data where no leakage term sees it."""
        engine = self._engine
        return sorted(engine.unmodelled) if isinstance(engine, ReferenceEngine) else []

    def jobs(self, calls: Calls) -> Bytes:
        """What the engines take: for a foreign image, all the bytes that its UART receives."""
        jobs = self.image.signature.pack(calls)
        return jobs if self.image.has_harness else stock_request(self.protocol, jobs)

    def run(self, calls: Calls, weights: Weights, room: Array | None = None) -> Execution:
        return self._on_engine(lambda engine: engine.run(self.jobs(calls), weights, room), calls)

    def run_start(self, calls: Calls, weights: Weights, cycles: int) -> Array:
        """(calls, cycles) the first samples of `run`. What comes later may not be executed."""

        def start(engine: Engine) -> Array:
            if isinstance(engine, BatchEngine):
                return engine.run_start(self.jobs(calls), weights, cycles)
            traces = engine.run(self.jobs(calls), weights).traces[:, :cycles]
            return np.pad(traces, ((0, 0), (0, cycles - traces.shape[1])))

        return self._on_engine(start, calls)

    def sum_classes(
        self, calls: Calls, weights: Weights, groups: Array, adc: Adc, stop: int
    ) -> SummedExecution:
        """Sum what `adc` makes of the samples before `stop`, for the calls of groups 0 and 1.

        Raises `NotSummableError` if only the reference engine can run the code.
        """

        def work(engine: Engine) -> SummedExecution:
            if not isinstance(engine, BatchEngine):
                raise NotSummableError
            return engine.sum_classes(self.jobs(calls), weights, groups, adc, stop)

        return self._on_engine(work, calls)

    def observe(
        self,
        calls: Calls,
        *,
        terms: Iterable[Term] = PIPELINE_TERMS,
        cycles: Iterable[int] | None = None,
        max_bytes: int = MAX_OBSERVED_BYTES,
    ) -> Observation:
        """Run the calls once, and keep the old and new word of each use of a leakage term.

        Only uses of `terms` (by default those of `pipeline`) in `cycles` (by default all) are kept.
        Each call counts its own cycles, as its trace does. Several threads may observe at once.

        Every term's part of some samples, as (calls, 3) arrays with the cycles ascending:

            sums = machine.observe(calls, cycles=[10, 11, 500]).sums()
            parts = {term: weights[term] * sums[term] for term in sums}

        A row of the result takes 28 bytes, and 12 more for each call. With those terms a cycle has
        some 4 rows, and more where calls that branch apart are in different instructions. What
        would take more than `max_bytes` raises `InputError`, mostly after running only the first
        call: observe fewer calls or cycles at a time then. `sums` takes 2 bytes for each term,
        cycle and call, under the same limit. While it runs, the batch engine also needs up to
        1 KB for each instruction of the target, and 4 bytes a cycle up to the last one chosen.
        """
        if not len(calls):
            raise InputError("there are no calls to observe")
        selection = Selection.of(terms, cycles, self.launch.max_cycles, max_bytes)
        return self._on_engine(lambda engine: engine.observe(self.jobs(calls), selection), calls)

    def path(self, calls: Calls, row: int = 0) -> Sequence[Cycle]:
        """What ran in each cycle of one of the calls."""
        call = calls.take([row])
        return self._on_engine(lambda engine: engine.path(self.jobs(call)[0]), call)

    @property
    def instructions(self) -> Sequence[Instruction]:
        """By their number in a `Tally`."""
        return self._batch_engine.instructions

    def tally(
        self, series: Sequence[Calls], tally: Tally, number: int, after: Statics | None = None
    ) -> Statics:
        """Count the last calls of `series`, at most `MOST_RUNS`, as class `number` of `tally`.

        Each is made after those in the same row of the others, and finds the target's variables
        as they left them. What it leaves can be given as `after`, to carry the series on. Raises
        `TableFullError`, or `UnsupportedError` if only the reference engine can run the code.
        """
        jobs = [self.jobs(calls) for calls in series]
        return self._batch_engine.tally(jobs, tally, number, after)

    def reaches(self, series: Sequence[Calls], address: int) -> Array:
        """Which of the calls that `tally` would count come to `address`, where some have been."""
        return self._batch_engine.reaches([self.jobs(calls) for calls in series], address)

    def outputs_in_a_row(self, series: Sequence[Calls]) -> list[Bytes]:
        """Those of each of some calls, at most `LANES`, made as by `tally`."""
        return self._batch_engine.outputs_in_a_row([self.jobs(calls) for calls in series])

    def path_after(self, series: Sequence[Calls]) -> Sequence[Cycle]:
        """What ran in each cycle of the last of some single calls, made as by `tally`."""
        *earlier, job = (self.jobs(calls)[0] for calls in series)
        return self._batch_engine.path(job, earlier)

    @cached_property
    def _batch_engine(self) -> BatchEngine:
        """It stays when `_engine` changes, and with it the numbers of the instructions."""
        return self._engine if isinstance(self._engine, BatchEngine) else BatchEngine(self.launch)

    def _on_engine(self, work: Callable[[Engine], _Result], calls: Calls | None = None) -> _Result:
        """If one of `calls` meets the automatic limit and yet ends, the limit is raised."""
        while True:
            engine, launch = self._engine, self.launch
            try:
                if isinstance(engine, BatchEngine):
                    return work(engine)
                with self._unicorn_lock:
                    return work(engine)
            except UnsupportedError as error:
                self._fall_back(error)
            except EmulationError as error:
                if error.fault is not Fault.ENDLESS or not self._automatic or calls is None:
                    raise
                if not self._raise_limit(launch, self.jobs(calls)):
                    raise

    def _fall_back(self, cause: UnsupportedError) -> None:
        with self._unicorn_lock:
            if self.is_batch:
                _log.warning(
                    "the batch engine cannot run %s; using the much slower reference engine, "
                    "which takes about %s for 1,000 traces",
                    *(cause, duration(1000 * self._seconds_a_trace)),
                )
                self._engine = ReferenceEngine(self.launch)

    def _raise_limit(self, met: Launch, jobs: Bytes) -> bool:
        """False if it is at its highest. Raises the fault of a job that does not end."""
        with self._unicorn_lock:
            if self.launch is not met:  # another thread has done it
                return True
            board = EmulatedBoard(self.image, max_cycles=None)
            for job in jobs:
                play(board, met, job)
                if _limit_for(board.longest_run) > 2 * met.max_cycles:
                    break
            limit = min(max(_limit_for(board.longest_run), 2 * met.max_cycles), HIGHEST_MAX_CYCLES)
            if limit == met.max_cycles:
                return False
            launch = replace(met, max_cycles=limit)
            self._engine = type(self._engine)(launch)  # type: ignore[call-arg]
            self.launch = launch
            return True


def _limit_for(instructions: int) -> int:
    return min(max(MAX_CYCLES, _HEADROOM * instructions), HIGHEST_MAX_CYCLES)
