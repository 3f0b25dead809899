"""The campaign loop, the same for every bench: draw inputs, acquire, check, retry."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from fantomlab._capture.bench import Acquisition, Bench, Stimuli, TransientFaultError
from fantomlab._capture.emulated.bench import EmulatedBench
from fantomlab._capture.fields import recorded_fields
from fantomlab._capture.oracle import Oracle, WrongOutputError, cipher_oracle
from fantomlab._capture.schedule import Schedule
from fantomlab._capture.setup import open_emulator
from fantomlab._core import (
    Array,
    FantomlabError,
    __version__,
    check_threads,
    ordered_map,
    ranges,
    usable_cores,
)
from fantomlab._datasets import Batch, Info, Source
from fantomlab._target import Shares, recombine

_ATTEMPTS = 5
_BATCHES_A_STRETCH = 16
_BYTES_IN_FLIGHT = 512 << 20
_LONG_CALL_BYTES, _KEPT_BYTES_A_SAMPLE = 1300 << 20, 60

_Result = TypeVar("_Result")


class Campaign(Source):
    """As many traces as are asked for, acquired as they are read."""

    def __init__(self, bench: Bench, schedule: Schedule) -> None:
        self.bench, self.schedule, signal = bench, schedule, bench.signal
        self.info = Info(
            source="emulated" if bench.emulated else "measured",
            cipher=bench.image.cipher,
            scale=signal.scale,
            offset=signal.offset,
            limits=signal.limits,
            sample_rate=signal.sample_rate,
            seed=schedule.seed,
            model_revision=bench.revision if isinstance(bench, EmulatedBench) else None,
        )
        self.stretch = _BATCHES_A_STRETCH * bench.batch_size
        self.retries: Counter[str] = Counter()
        """By class, since faults that favour one class bias a test."""
        self._oracle = _find_oracle(bench)

    def provenance(self) -> dict[str, Any]:
        return {
            "fantomlab": __version__,
            "image": self.bench.image.provenance,
            "bench": self.bench.settings(),
            "schedule": self.schedule.settings(),
            "samples_per_cycle": self.bench.signal.samples_per_cycle,
            "ciphertexts_checked": self._oracle is not None,
            **self.bench.provenance(),
        }

    def threads(self, requested: int | None, batch_bytes: int | None = None) -> int:
        """As many as have room for a batch each: of traces, unless its size is given."""
        threads, bench = check_threads(requested) or usable_cores(), self.bench
        if not isinstance(bench, EmulatedBench) or not bench.machine.is_batch:
            return 1
        batch = batch_bytes or bench.batch_size * bench.trace_bytes
        room = _BYTES_IN_FLIGHT
        if bench.is_long:  # beside the batch that is being read, and what is kept of each sample
            room = _LONG_CALL_BYTES - batch - _KEPT_BYTES_A_SAMPLE * bench.samples
        return max(1, min(threads, room // batch))

    @property
    def is_long(self) -> bool:
        return isinstance(self.bench, EmulatedBench) and self.bench.is_long

    def in_order(
        self, work: Callable[[range], _Result], rows: range, size: int, threads: int | None
    ) -> Iterator[_Result]:
        """`work` on each `size` of the rows, in as many threads as their traces leave room for."""
        count = self.threads(threads)
        return ordered_map(work, ranges(rows, size), count, ahead=count if self.is_long else None)

    @property
    def batch_size(self) -> int:
        return self.bench.batch_size

    def announce(self, traces: int) -> None:
        if isinstance(self.bench, EmulatedBench):
            self.bench.machine.announce(traces)

    def read(self, rows: range, size: int, threads: int | None = None) -> Iterator[Batch]:
        return self.in_order(self.batch, rows, size, threads)

    def __reduce__(self) -> tuple[Any, ...]:
        return Campaign, (self.bench, self.schedule)

    def batch(self, rows: range) -> Batch:
        return self.acquire(self.schedule.draw(rows))

    def acquire(self, stimuli: Stimuli, room: Array | None = None) -> Batch:
        retries: Counter[str] = Counter()
        acquisition = self._persist(stimuli, retries, room)
        self.retries.update(retries)
        doubts = self.doubts(acquisition.lengths, acquisition.cycles)
        arrays = {
            "traces": acquisition.traces,
            "lengths": acquisition.lengths,
            "cycles": acquisition.cycles,
            "groups": stimuli.groups,
            **recorded_fields(self.bench.image, stimuli, acquisition.outputs),
        }
        return Batch.of(arrays, replace(self.info, doubts=tuple(doubts), retries=retries))

    def doubts(self, lengths: Array, cycles: Array) -> list[str]:
        """Why these traces of it may miss a leak."""
        return window_doubts(lengths, cycles, self.bench) + self.bench.doubts()

    def check(self, stimuli: Stimuli, outputs: Shares) -> None:
        if self._oracle:
            self._oracle.check(self.bench.image, stimuli, outputs, stimuli.first)

    def _persist(self, stimuli: Stimuli, retries: Counter[str], room: Array | None) -> Acquisition:
        for attempt in range(_ATTEMPTS):
            try:
                if attempt:
                    self.bench.recover()
                acquisition = self.bench.acquire(stimuli, room)
                self.check(stimuli, acquisition.outputs)
                return acquisition
            except (TransientFaultError, WrongOutputError) as error:
                if self.bench.emulated:  # it would fail in the same way again
                    raise
                fault = error
                retries["all" if stimuli.groups is None else f"group {stimuli.groups[0]}"] += 1
        raise FantomlabError(f"trace {stimuli.first} failed {_ATTEMPTS} times in a row: {fault}")


def window_doubts(lengths: Array, cycles: Array, bench: Bench) -> list[str]:
    """Why these traces may not hold the whole operation."""
    if not cycles.all():
        return ["the bench cannot time this image, so the window may cut the operation short"]
    if isinstance(bench, EmulatedBench):
        cut = bench.cuts_short(cycles)
    else:
        cut = bool((lengths < cycles * bench.signal.samples_per_cycle).any())
    return ["the window cuts the operation short"] if cut else []


def _find_oracle(bench: Bench) -> Oracle | None:
    image = bench.image
    if image.cipher is not None or bench.emulated:
        return cipher_oracle(image)
    try:
        twin = open_emulator(image, {"noise": 0})
    except FantomlabError as error:
        logging.getLogger(__name__).warning(
            "ciphertexts are not checked: no cipher is named, and emulation failed (%s)", error
        )
        return None
    return Oracle("the emulator", lambda calls: recombine(twin.outputs(calls), image.signature))
