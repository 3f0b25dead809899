"""The emulated bench."""

import json
import sys
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, Unpack, cast

import numpy as np

from fantomlab._capture.bench import Acquisition, Signal, Stimuli
from fantomlab._capture.emulated.models import (
    counted_weights,
    load_model,
    prediction_doubt,
    response_doubts,
    verdict_note,
    with_response,
)
from fantomlab._core import FIRST_REVISION, MODEL_REVISION, Array, FantomlabError, InputError
from fantomlab._emulator import (
    LANES,
    MAX_OBSERVED_BYTES,
    NO_LEAKAGE,
    WIDTH,
    Calibration,
    Machine,
    SampleMap,
    Sensor,
    ShapedSensor,
    SummedExecution,
    calibration_table,
    model_weights,
)
from fantomlab._isa import Term, Timing
from fantomlab._options import EmulatorOptions
from fantomlab._target import Calls, Image, Shares, board_names

CALIBRATED = "calibration"
"""The `model` in the settings of traces that a calibration predicts."""

_BATCH_BYTES = 32 << 20  # with fewer traces, the statistics' cost for each batch shows
_LONG_TRACE = 1 << 17
_LONG_BATCH_BYTES = 256 << 20
_LARGEST_BATCH_BYTES = 650 << 20
"""A whole vector of traces of ten million samples."""
_SMALL_ARGUMENTS, _COPIES_OF_ARGUMENTS = 8192, 8
"""Large ones take memory too: as they are drawn, shared, packed and recorded."""
_MOST_TRACES = 16 * LANES
_REFERENCE_BATCH = 8


def _tables(image: Image) -> range:
    """The addresses of the target's constant data."""
    if "__target_tables_start" not in image.symbols:
        raise InputError(
            f"uncached_tables cannot find the tables of {image.name}; "
            "give its source, or an .elf file from `fantomlab build`"
        )
    return range(image.symbols["__target_tables_start"], image.symbols["__target_end"])


def timing_model(image: Image, options: EmulatorOptions, revision: int = MODEL_REVISION) -> Timing:
    if options["wait_states"] and not image.board.has_flash_cache:
        raise InputError(
            f"wait_states and data_cache are not modelled on {image.board.name}: "
            f"choose board {board_names(lambda each: each.has_flash_cache)}"
        )
    if options["rng_period"] is not None and not image.board.has_rng:
        raise InputError(
            f"rng_period models an RNG, and {image.board.name} has none: "
            f"choose board {board_names(lambda each: each.has_rng)}"
        )
    timing, period = Timing.of(image, manuals=revision == FIRST_REVISION), options["rng_period"]
    return replace(
        timing,
        wait_states=options["wait_states"],
        data_cache=options["data_cache"],
        uncached=_tables(image) if options["uncached_tables"] else range(0),
        rng_period=timing.rng_period if period is None else period,
    )


def probe_of(
    image: Image, options: EmulatorOptions, weights: tuple[int, ...], fitted: Calibration | None
) -> Calibration:
    """What turns bit counts into samples. A model that is no calibration gives a plain one."""
    named = {term.label: weights[term] for term in Term if weights[term]}
    probe = fitted or Calibration(board=image.board.name, weights=named, noise=0)
    if not probe.alignment:
        width, own = options["samples_per_cycle"], probe.phases
        phases = [own[part * len(own) // width] for part in range(width)]
        if not any(phases):
            raise InputError(f"samples_per_cycle={width} meets only phases of the clock that are 0")
        probe = replace(probe, phases=phases)
    taps = cast(list[float] | None, options["response"])
    return with_response(replace(probe, noise=options["noise"]), taps)


class EmulatedBench:
    """Several threads may acquire at once.

    `options` are as `open_emulator` leaves them: they name no file. `judged` is the calibration
    that they stand in for, in a verdict.
    """

    emulated = True

    def __init__(
        self,
        image: Image,
        options: EmulatorOptions,
        revision: int = MODEL_REVISION,
        judged: Calibration | None = None,
    ) -> None:
        self.image, self.options, self.revision, self._judged = image, options, revision, judged
        self._fitted = fitted = load_model(options["model"])
        lacking = {"ram_bus": 0} if revision == FIRST_REVISION else {}
        self.weights = (
            counted_weights(fitted)
            if fitted
            else model_weights(str(options["model"]), {**lacking, **options["weights"]})
        )
        """Under a calibration, the traces have the weights of `probe` instead."""
        self.probe = probe_of(image, options, self.weights, fitted)
        self.axis = axis = self.probe.axis
        self.notes = [verdict_note(options["noise"])] if judged else []
        """For a verdict."""
        self._doubts = [prediction_doubt(self.probe)] if fitted else response_doubts(self.probe)
        self.machine = Machine(
            image,
            timing_model(image, options, revision),
            max_cycles=options["max_cycles"],
            batch=options["engine"] == "batch",
        )
        sensor = Sensor(
            noise=options["noise"],
            adc_bits=options["adc_bits"],
            gain=options["gain"],
            samples_per_cycle=options["samples_per_cycle"],
            jitter=options["jitter"],
            drift=options["drift"],
            largest_sum=32 * sum(self.probe.weights.values()),
        )
        self._sensor = sensor if self.probe.is_plain else ShapedSensor(self.probe, sensor)
        self.signal = Signal(
            scale=self._sensor.scale,
            offset=self._sensor.offset,
            limits=self._sensor.limits,
            samples_per_cycle=max(round(axis.samples_per_cycle), 1),
        )
        typical = self.machine.typical_cycles
        self.is_long = max(typical, int(axis.samples(typical))) > _LONG_TRACE
        """Then memory decides the size of a batch, and how many are made at once."""
        longest = self._longest_call()
        self.samples = int(axis.samples(longest)) + sensor.jitter
        self.trace_bytes = self.samples * (4 if self.is_long and sensor.copies else 2)
        """While it is made."""
        if not self.probe.is_plain:
            self.trace_bytes += 2 * longest * len(self.probe.groups)
        arguments = image.signature.job_size + image.signature.output_size
        self.argument_bytes = _COPIES_OF_ARGUMENTS * arguments
        if arguments > _SMALL_ARGUMENTS:
            self.trace_bytes += self.argument_bytes
        self.batch_size = self._fitting_batch()

    def _longest_call(self) -> int:
        if self.is_long and self.machine.is_batch:
            with suppress(FantomlabError):  # a campaign says what fails, if its own inputs do
                trial = self.machine.run(self.image.signature.trial_calls(WIDTH), NO_LEAKAGE)
                return int(trial.cycles.max())
        return self.machine.typical_cycles

    def _fitting_batch(self) -> int:
        if not self.machine.is_batch:
            return _REFERENCE_BATCH
        if not self.is_long:
            return min(max(1, _BATCH_BYTES // (LANES * self.trace_bytes)) * LANES, _MOST_TRACES)
        # Part of a vector takes as long as a whole one.
        vectors = min(_LONG_BATCH_BYTES // (WIDTH * self.trace_bytes), LANES // WIDTH)
        room = max(_LARGEST_BATCH_BYTES, WIDTH * self.samples)  # at least half a vector of traces
        return vectors * WIDTH or min(max(room // self.trace_bytes, 1), WIDTH)

    def __reduce__(self) -> tuple[Any, ...]:
        """Carries the built image, so that a worker needs neither the source nor a compiler."""
        return _on_worker, (self.image, json.dumps(self.options), self.revision)

    def changed(
        self, image: Image | None = None, **options: Unpack[EmulatorOptions]
    ) -> "EmulatedBench":
        """In the same revision."""
        return EmulatedBench(image or self.image, self.options | options, self.revision)

    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = dict(self.options)
        del settings["engine"], settings["max_cycles"]  # they never change a trace
        del settings["rng_period"]  # kept only if it acts, so that older campaigns still resume
        if period := self.machine.launch.timing.rng_period:
            settings["rng_period"] = period
        if settings["response"] is None:
            del settings["response"]
        if self.revision != FIRST_REVISION:
            settings["model_revision"] = self.revision
        weights: dict[str, Any] = {t.label: self.weights[t] for t in Term if self.weights[t]}
        if calibration := self._fitted or self._judged:
            settings["calibration"] = calibration_table(calibration)
        if self._fitted:
            settings |= {"model": CALIBRATED, "samples_per_cycle": self.axis.samples_per_cycle}
            weights = dict(self.probe.weights)
        return {"bench": "emulator", **settings, "weights": weights, "core": self.image.core}

    def acquire(self, stimuli: Stimuli, room: Array | None = None) -> Acquisition:
        first, *later = self.probe.groups
        execution = self.machine.run(stimuli, first.weights, room)
        others = [self.machine.run(stimuli, group.weights) for group in later]
        where = execution.cycles, stimuli.noise_seed, stimuli.first
        if isinstance(self._sensor, Sensor):
            traces, lengths = self._sensor.measure(execution.traces, *where)
        else:
            sums = [each.traces for each in (execution, *others)]
            traces, lengths = self._sensor.measure(sums, *where)
        return Acquisition(
            traces=traces,
            lengths=lengths,
            cycles=execution.cycles,
            outputs=self.image.signature.unpack(execution.outputs),
        )

    @property
    def can_sum(self) -> bool:
        """Whether each sample is one cycle's, so that the engine can sum it as it is made."""
        plain = isinstance(self._sensor, Sensor) and not self._sensor.copies
        return plain and self.machine.is_batch

    def sum_classes(self, stimuli: Stimuli, stop: int) -> SummedExecution:
        """Of the traces that `acquire` would give, up to sample `stop`."""
        assert isinstance(self._sensor, Sensor)
        assert stimuli.groups is not None
        adc = self._sensor.adc(stimuli.noise_seed, stimuli.first, len(stimuli))
        return self.machine.sum_classes(
            stimuli, self.probe.groups[0].weights, stimuli.groups, adc, stop
        )

    def provenance(self) -> dict[str, Any]:
        return {"samples_per_cycle": self.axis.samples_per_cycle, "model_revision": self.revision}

    def doubts(self) -> list[str]:
        """Why the traces so far may miss a leak."""
        unseen = "the leakage model does not see all the data that {} moves"
        return [*self._doubts, *map(unseen.format, self.machine.unmodelled)]

    def cuts_short(self, cycles: Array) -> bool:
        """Whether the window of a calibration's capture leaves out a part of these calls."""
        axis = self.axis
        if axis.length is None:
            return False
        return bool(axis.start(0) < 0 or axis.start(int(cycles.max())) > axis.length)

    def outputs(self, calls: Calls) -> Shares:
        return self.image.signature.unpack(self.machine.run(calls, NO_LEAKAGE).outputs)

    def contributions(self, calls: Calls, cycles: list[int] | None = None) -> dict[Term, Array]:
        """Each term's part of the cycles' sums, as (calls, cycles), with cycles ascending."""
        return {t: bits * np.int16(self.weights[t]) for t, bits in self.bits(calls, cycles).items()}

    def bits(self, calls: Calls, cycles: list[int] | None = None) -> dict[Term, Array]:
        """The same without the weights, for `probe.predict`."""
        terms = [term for term in Term if self.weights[term]]
        limit = MAX_OBSERVED_BYTES // 4 if len(calls) > 1 else sys.maxsize
        try:
            return self.machine.observe(calls, terms=terms, cycles=cycles, max_bytes=limit).sums()
        except InputError:
            if cycles is None or len(calls) == 1:
                raise
            # Calls that branch apart are in many instructions at each cycle.
            halves = slice(len(calls) // 2), slice(len(calls) // 2, None)
            first, second = (self.bits(calls.take(half), cycles) for half in halves)
            return {term: np.vstack([first[term], second[term]]) for term in terms}

    def sample_map(self, stimuli: Stimuli, row: int = 0) -> SampleMap:
        path = self.machine.path(stimuli, row)
        return SampleMap(self.image, path, self.axis)

    def recover(self) -> None:
        """Every job starts from the snapshot, so there is nothing to recover from."""

    def close(self) -> None:
        """Nothing is held open."""


@lru_cache(maxsize=1)
def _on_worker(image: Image, options: str, revision: int) -> EmulatedBench:
    return EmulatedBench(image, json.loads(options), revision)
