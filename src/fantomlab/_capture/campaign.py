"""The campaign loop, the same for every bench: draw inputs, acquire, check, retry."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fantomlab._capture.bench import Bench, Signal, TransientFaultError
from fantomlab._capture.emulated.bench import EmulatedBench
from fantomlab._capture.emulated.options import EmulatorOptions
from fantomlab._capture.schedule import Inputs, Schedule, combine
from fantomlab._catalogue import get_reference
from fantomlab._core import (
    Bytes,
    FantomlabError,
    __version__,
    check_threads,
    ordered_map,
    usable_cores,
)
from fantomlab._datasets import Batch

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
        self._expected = _oracle(bench)

    def provenance(self) -> dict[str, Any]:
        return {
            "fantomlab": __version__,
            "image": self.bench.image.provenance,
            "bench": self.bench.settings(),
            "schedule": self.schedule.settings(),
            "samples_per_cycle": self.bench.signal.samples_per_cycle,
            "ciphertexts_checked": self._expected is not None,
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
        return self.acquire(self.schedule.draw(span.start, len(span)))

    def acquire(self, inputs: Inputs) -> Batch:
        fault = None
        for attempt in range(_ATTEMPTS):
            try:
                if attempt:
                    self.bench.recover()
                return self._attempt(inputs)
            except TransientFaultError as error:
                fault = error
                name = "all" if inputs.groups is None else f"group {inputs.groups[0]}"
                self.retries[name] = self.retries.get(name, 0) + 1
        raise FantomlabError(
            f"trace {inputs.stimuli.first} failed {_ATTEMPTS} times in a row: {fault}"
        )

    def _attempt(self, inputs: Inputs) -> Batch:
        stimuli = inputs.stimuli
        acquisition = self.bench.acquire(stimuli)
        ciphertexts = combine(acquisition.output_shares)
        if self._expected is not None:
            self._check(inputs, ciphertexts, self._expected(inputs))
        batch = Captured(
            source=self.source,
            traces=acquisition.traces,
            lengths=acquisition.lengths,
            cycles=acquisition.cycles,
            plaintexts=inputs.plaintexts,
            ciphertexts=ciphertexts,
            keys=inputs.keys,
            tweaks=stimuli.tweaks if self.schedule.tweak else None,
            groups=inputs.groups,
        )
        if not self.schedule.harness.masked:
            return batch
        return replace(
            batch,
            plaintext_shares=stimuli.plaintext_shares,
            key_shares=stimuli.key_shares,
            mask_seeds=stimuli.mask_seeds,
        )

    def _check(self, inputs: Inputs, found: Bytes, expected: Bytes) -> None:
        if np.array_equal(found, expected):
            return
        row, image = int((found != expected).any(axis=1).argmax()), self.bench.image
        failure = FantomlabError if self.bench.emulated else TransientFaultError
        oracle = image.cipher or "the emulator"
        raise failure(
            f"{image.name} gave {found[row].tobytes().hex()} where {oracle} "
            f"gives {expected[row].tobytes().hex()} (trace {inputs.stimuli.first + row}, plaintext "
            f"{inputs.plaintexts[row].tobytes().hex()}, key {inputs.keys[row].tobytes().hex()})"
        )


def capture_doubts(batch: Batch, signal: Signal) -> list[str]:
    """Why these traces may not hold the whole operation."""
    if batch.cycles is None or not batch.cycles.all():
        return ["the bench cannot time this image, so the window may cut the operation short"]
    if (batch.lengths < batch.cycles * signal.samples_per_cycle).any():
        return ["the window cuts the operation short"]
    return []


def _oracle(bench: Bench) -> Callable[[Inputs], Bytes] | None:
    """Where the right ciphertexts come from."""
    image = bench.image
    if image.cipher is not None:
        model = get_reference(image.cipher)
        return lambda inputs: model.encrypt(inputs.plaintexts, inputs.keys, inputs.stimuli.tweaks)
    if bench.emulated:
        return None
    try:
        twin = EmulatedBench(image, EmulatorOptions(noise=0))
    except FantomlabError as error:
        logging.getLogger(__name__).warning(
            "ciphertexts are not checked: no cipher is named, and emulation failed (%s)", error
        )
        return None
    return lambda inputs: combine(twin.acquire(inputs.stimuli).output_shares)
