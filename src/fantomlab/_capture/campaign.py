"""The campaign loop, the same for every bench: draw inputs, acquire, check, retry."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fantomlab._capture.bench import Bench, Signal, Stimuli, TransientFaultError
from fantomlab._capture.emulated.bench import EmulatedBench
from fantomlab._capture.emulated.options import EmulatorOptions
from fantomlab._capture.oracle import Oracle, WrongOutputError, cipher_oracle
from fantomlab._capture.schedule import Schedule
from fantomlab._core import (
    Bytes,
    FantomlabError,
    __version__,
    check_threads,
    ordered_map,
    usable_cores,
)
from fantomlab._datasets import Batch
from fantomlab._target import Calls, Role, Shares, Signature, recombine

_ATTEMPTS = 5
_BYTES_IN_FLIGHT = 512 << 20


@dataclass(frozen=True, kw_only=True)
class Captured(Batch):
    source: str
    """"emulated" or "measured"."""


class Campaign:
    def __init__(self, bench: Bench, schedule: Schedule) -> None:
        self.bench, self.schedule = bench, schedule
        self.source = "emulated" if bench.emulated else "measured"
        self.retries: dict[str, int] = {}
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
        }

    def threads(self, requested: int | None) -> int:
        threads, bench = check_threads(requested) or usable_cores(), self.bench
        if not isinstance(bench, EmulatedBench) or not bench.machine.is_batch:
            return 1
        return max(1, min(threads, _BYTES_IN_FLIGHT // (bench.batch_size * bench.trace_bytes)))

    def spans(self, start: int, stop: int) -> Iterator[range]:
        size = self.bench.batch_size
        return (range(first, min(first + size, stop)) for first in range(start, stop, size))

    def batches(self, start: int, stop: int, threads: int | None = None) -> Iterator[Batch]:
        """Traces `start` to `stop`, in order, a few batches at a time."""
        return ordered_map(self.batch, self.spans(start, stop), self.threads(threads))

    def batch(self, span: range) -> Batch:
        return self.acquire(self.schedule.draw(span))

    def acquire(self, stimuli: Stimuli) -> Batch:
        fault = None
        for attempt in range(_ATTEMPTS):
            try:
                if attempt:
                    self.bench.recover()
                return self._attempt(stimuli)
            except (TransientFaultError, WrongOutputError) as error:
                if self.bench.emulated:  # it would fail in the same way again
                    raise
                fault = error
                name = "all" if stimuli.groups is None else f"group {stimuli.groups[0]}"
                self.retries[name] = self.retries.get(name, 0) + 1
        raise FantomlabError(f"trace {stimuli.first} failed {_ATTEMPTS} times in a row: {fault}")

    def _attempt(self, stimuli: Stimuli) -> Batch:
        acquisition = self.bench.acquire(stimuli)
        if self._oracle:
            self._oracle.check(self.bench.image, stimuli, acquisition.outputs, stimuli.first)
        fields = _recorded(self.schedule.signature, stimuli, acquisition.outputs)
        return Captured(
            source=self.source,
            traces=acquisition.traces,
            lengths=acquisition.lengths,
            cycles=acquisition.cycles,
            groups=stimuli.groups,
            **fields,
        )


def _recorded(signature: Signature, calls: Calls, outputs: Shares) -> dict[str, Bytes]:
    """An argument NAME becomes the field NAMEs, and if it is shared also NAME_shares."""
    fields = {f"{name}s": value for name, value in recombine(outputs).items()}
    for argument in signature.inputs:
        unused = not signature.masked if argument.role is Role.RANDOM else not argument.size
        if argument.role is Role.SECRET or not unused:
            fields[f"{argument.name}s"] = calls.values[argument.name]
        if argument.shares > 1:
            fields[f"{argument.name}_shares"] = calls.buffers[argument.name]
    return fields


def capture_doubts(batch: Batch, signal: Signal) -> list[str]:
    """Why these traces may not hold the whole operation."""
    if batch.cycles is None or not batch.cycles.all():
        return ["the bench cannot time this image, so the window may cut the operation short"]
    if (batch.lengths < batch.cycles * signal.samples_per_cycle).any():
        return ["the window cuts the operation short"]
    return []


def _find_oracle(bench: Bench) -> Oracle | None:
    image = bench.image
    if image.cipher is not None or bench.emulated:
        return cipher_oracle(image)
    try:
        twin = EmulatedBench(image, EmulatorOptions(noise=0))
    except FantomlabError as error:
        logging.getLogger(__name__).warning(
            "ciphertexts are not checked: no cipher is named, and emulation failed (%s)", error
        )
        return None
    return Oracle("the emulator", lambda calls: recombine(twin.outputs(calls)))
