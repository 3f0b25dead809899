"""The first round of an emulated target, as a stream of traces that serves every noise level."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fantomlab._capture import (
    Campaign,
    Schedule,
    TargetName,
    load_image,
    open_emulator,
    recorded_fields,
)
from fantomlab._catalogue import get_model
from fantomlab._core import Array, InputError, ranges
from fantomlab._datasets import Batch, Info, join
from fantomlab._emulator import Sensor

MOST_SAMPLES = 4096
_ROWS_AT_ONCE = 4096
_CHECKED = 16


class FirstRound:
    """Up to the end of round 1, less the mask generator. The rest of a call is not emulated."""

    def __init__(self, target: TargetName, build: dict[str, Any], seed: int) -> None:
        self.image = image = load_image(target, build)
        if image.cipher is None:
            raise InputError(f"attacks on {image.name} need a reference model: name the cipher")
        self.cipher = get_model(image.cipher)  # refuses a cipher that is known only as a circuit
        self._bench, self._seed = open_emulator(image, build | {"noise": 0}), seed
        self._info = Info(
            source="emulated", cipher=image.cipher, model_revision=self._bench.revision
        )
        where = self._bench.sample_map(self.schedule("random").draw(range(1)))
        kept: list[int] = []
        for cycle, (instruction, _) in enumerate(where.path):
            if where.rounds[cycle] > 1 or len(kept) == MOST_SAMPLES:
                break
            if "random_word" not in str(image.locate(instruction.address)):
                kept.append(cycle)
        self._cycles = np.array(kept)
        self.samples = np.arange(len(kept))

    def schedule(self, inputs: str, number: int = 0, run: int = 0) -> Schedule:
        """Each `number` has a key of its own."""
        seed = (self._seed + number) % (1 << 64)
        return Schedule.create(self.image, inputs=inputs, seed=seed, run=run)

    def whole_calls(self, schedule: Schedule) -> Batch:
        """The first few, with ciphertexts that have been checked."""
        return Campaign(self._bench, schedule).batch(range(_CHECKED))

    def read(self, schedule: Schedule, rows: range, width: int | None = None) -> Iterator[Batch]:
        """The first `width` samples, without noise. `seed` is that of the noise to come."""
        cycles, bench = self._cycles[:width], self._bench
        is_plain = bench.can_sum and not bench.options["drift"]
        for part in ranges(rows, _ROWS_AT_ONCE if is_plain else bench.batch_size):
            stimuli = schedule.draw(part)
            if is_plain:
                sums = bench.machine.run_start(stimuli, bench.weights, int(cycles[-1]) + 1)
                traces = sums.take(cycles, axis=1)
            else:  # Only the bench knows how to shape them, and that takes whole calls.
                whole = bench.acquire(stimuli).traces
                traces = whole.take(bench.axis.start(cycles), axis=1, mode="clip")
            arrays = {
                "traces": traces,
                "lengths": np.full(len(part), len(cycles)),
                "groups": stimuli.groups,
                "numbers": np.arange(part.start, part.stop),
                **recorded_fields(self.image, stimuli, outputs={}),
            }
            yield Batch.of(arrays, replace(self._info, seed=stimuli.noise_seed))

    def known(self, count: int) -> Batch:
        """Traces to learn from. Each has a random key, so none has one that is attacked."""
        batches = self.read(self.schedule("random-key", run=1), range(count))
        first = next(batches)
        return join([first, *batches], count, first.info)

    def measured(self, batch: Batch, noise: float, samples: Array) -> Batch:
        """Some ascending samples of a batch from `read`, as the default scope records them."""
        options = self._bench.options
        sensor = Sensor(
            noise=noise,
            adc_bits=options["adc_bits"],
            gain=options["gain"],
            samples_per_cycle=1,
            jitter=0,
            drift=0,
            largest_sum=32 * sum(self._bench.weights),
        )
        every = len(samples) == batch.traces.shape[1]
        sums = batch.traces.copy() if every else batch.traces.take(samples, axis=1)
        assert batch.seed is not None
        where = np.full(len(sums), len(samples)), batch.seed, int(batch.fields["numbers"][0])
        traces, lengths = sensor.measure(sums, *where)
        return replace(batch, traces=traces, lengths=lengths)
