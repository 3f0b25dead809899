"""One trace, with every sample traced to its cause."""

import math
import sys
from dataclasses import replace
from functools import cached_property, partial
from typing import Unpack

import numpy as np

from fantomlab._assessment.inspect.mixing import Mixture, Unmixer
from fantomlab._assessment.inspect.origin import LEVEL, Origin, UnexplainedError
from fantomlab._assessment.inspect.overlay import COMPARED_CALLS, RecordedCalls
from fantomlab._assessment.run.inputs import Data, open_source
from fantomlab._capture import (
    EmulatedBench,
    Inputs,
    Schedule,
    Stimuli,
    TargetName,
    load_image,
    matched_inputs,
    open_emulator,
)
from fantomlab._core import Array, Axes, BytesLike, Displayed, InputError, check_whole, render
from fantomlab._emulator import Region, SampleMap, describe_cause
from fantomlab._isa import Term
from fantomlab._options import SetupOptions, refuse_others
from fantomlab._target import Calls

_CLEAR, _CHANCE = 6, 2
"""Correlations, in standard errors."""


class Explanation(Displayed):
    """`explanation[sample]` is that sample's `Origin`."""

    def __init__(
        self, bench: EmulatedBench, stimuli: Stimuli, recorded: RecordedCalls | None = None
    ) -> None:
        """With `recorded`, the samples are numbered as those traces' are, and vary as they do."""
        self._bench, self._stimuli, self._recorded = bench, stimuli, recorded
        self._probe = probe = recorded.probe if recorded else bench.probe
        self._map = SampleMap(bench.image, bench.machine.path(stimuli), probe.axis)
        self.source = recorded.data.info.source if recorded else "emulated"
        """Of the traces whose samples it numbers. `terms` and `trace` are always emulated."""
        self.model_revision = bench.revision
        weighed = [term for term in Term if probe.weights.get(term.label)]
        bits = bench.machine.observe(stimuli, terms=weighed, max_bytes=sys.maxsize).sums()
        self._bits = {} if probe.is_plain else bits
        self.terms: dict[str, Array]
        """Each term's part of every sample."""
        if probe.is_plain:
            self.terms = {
                term.label: (row * np.int16(probe.weights[term.label])).repeat(len(probe.phases))
                for term, (row,) in bits.items()
            }
        else:
            self.terms = {term.label: probe.predict({term: bits[term]})[0] for term in weighed}
        if probe.level:
            self.terms[LEVEL] = np.full(self._map.samples, probe.level)
        self.trace: Array = np.sum(list(self.terms.values()), axis=0)
        """Their sum: the trace without noise, drift or jitter."""

    def __str__(self) -> str:
        text = f"{self._map.image.name}: one emulated trace of {len(self):,} samples, without noise"
        if self._probe.alignment:
            theirs = "the calibration's" if self.source == "emulated" else self.source
            text += f", laid over {theirs} traces"
        return text

    def __len__(self) -> int:
        return len(self.trace)

    def __getitem__(self, sample: int) -> Origin:
        if isinstance(sample, int | np.integer) and not -len(self) <= sample < len(self):
            raise IndexError(f"sample {sample} is outside this trace of {len(self)} samples")
        check_whole("sample", sample, -len(self))
        sample, probe = int(sample) % len(self), self._probe
        cycle, last = self._map.cycle(sample), len(self._map.path) - 1
        if probe.alignment and not 0 <= cycle <= last:
            start, stop = probe.axis.start(np.array([0, last + 1])).clip(0, len(self))
            raise UnexplainedError(
                f"sample {sample:,} lies {'before' if cycle < 0 else 'after'} the call, which "
                f"takes samples {start}:{stop}"
            )
        first = probe.figures.get("fitted_from", 0) if probe.alignment else 0
        if sample < first and self.source == "emulated":
            raise UnexplainedError(f"the calibration was fitted only from sample {first:,.0f} on")
        cycle = min(max(cycle, 0), last)
        if probe.axis.reach == (0, 0) and not probe.alignment:
            return self._origin(sample, cycle)
        mixture = self._unmixer.unmix(sample)
        if not mixture.contributions:
            snr = 0.0 if len(mixture.rows) else None
            return replace(self._origin(sample, cycle), contributions=(), snr=snr)
        main = mixture.contributions[0]
        cause = partial(describe_cause, self._map, main.cycle)
        return replace(
            self._origin(sample, main.cycle),
            causes={name: cause(Term[name.upper()]) for name in main.terms},
            contributions=tuple(mixture.contributions),
            snr=float(mixture.values.var()) / probe.noise**2 if probe.noise else None,
            correlation=self._confirmed(sample, mixture),
        )

    def _origin(self, sample: int, cycle: int) -> Origin:
        instruction, executed = self._map.path[cycle]
        terms = {name: values[sample].item() for name, values in self.terms.items()}
        active = [term for term in Term if terms.get(term.label)]
        if self._bits:
            active = [term for term in active if self._bits[term][0, cycle]]
        figures = self._probe.figures if self._probe.alignment else {}
        return Origin.at(
            self._map.image.locate(instruction.address, instruction.text),
            sample=sample,
            cycle=cycle,
            executed=executed,
            round=self._map.rounds[cycle] or None,
            terms=terms,
            causes={term.label: describe_cause(self._map, cycle, term) for term in active},
            source=self.source,
            model_revision=self.model_revision,
            fit_r2=figures.get("r2", figures.get("held_out_r2")),
        )

    @cached_property
    def _unmixer(self) -> Unmixer:
        return Unmixer(self._bench.machine, self._probe, self._map, self._others())

    def _others(self) -> Calls:
        """Calls over which a sample varies: by default, random inputs under this one's key."""
        if self._recorded:
            return self._recorded.calls
        image, own = self._bench.image, self._stimuli
        key = own.values["key"][0] if image.signature.is_block_cipher else None
        schedule = Schedule.create(image, seed=0, key=key, masks=own.masks_on)
        return schedule.draw(range(COMPARED_CALLS))

    def _confirmed(self, sample: int, mixture: Mixture) -> float | None:
        """The correlation with the traces. A good fit overall may still be wrong in one place."""
        if self._recorded is None or self.source == "emulated":
            return None
        found = self._recorded.correlation(sample, mixture.rows, mixture.values)
        spread, error = mixture.values.std(), 1 / math.sqrt(len(mixture.rows))
        expected = spread / math.hypot(spread, self._probe.noise)
        if found is not None and expected > _CLEAR * error and found < _CHANCE * error:
            raise UnexplainedError(
                f"the traces do not follow the image at sample {sample:,}: their correlation with "
                f"the model is {found:.2f}, where {expected:.2f} was expected"
            )
        return found

    def regions(self, by: str = "round") -> list[Region]:
        """(label, start, stop) by "round" or "function", as every `plot(regions=...)` takes."""
        return self._map.regions(by)

    def plot(self, ax: Axes | None = None, *, by: str | None = None) -> Axes:
        """The trace, in bands by "round" (if the code marks them) or by "function"."""
        regions = self.regions(by) if by else self.regions() or self.regions("function")
        title = f"{self._map.image.name}, emulated, no noise"
        axes: Axes = render("plot_trace", self.trace, title, regions, ax, unit=self._unit)
        return axes

    @property
    def _unit(self) -> str:
        calibrated = self._probe.alignment or self._probe.figures
        return (self._probe.units or "as recorded") if calibrated else "model units"


def explain(
    target: TargetName,
    plaintext: Inputs = None,
    key: BytesLike | None = None,
    *,
    seed: int | None = None,
    index: int = 0,
    tweak: BytesLike | None = None,
    masks: bool = True,
    dataset: Data | None = None,
    **options: Unpack[SetupOptions],
) -> Explanation:
    """Run `target` on one input, and map each sample to its instruction, line and terms.

    With the seed of a capture or of `simulate`, the masks are those of its trace `index`.
    For a function declared with `call`, `plaintext` is a dict of values by argument.

    With a `dataset`, or any source, the input is that of its trace `index`, and the samples are
    numbered as its own; give `key` if it holds none. Measured traces are first aligned with the
    code, best under the chip's calibration as `model`, and are refused if they do not follow it.
    """
    check_whole("index", index, 0)
    image = load_image(target, options)
    if dataset is not None:
        inputs = {"plaintext": plaintext, "seed": seed, "tweak": tweak}
        refuse_others(inputs | {"masks": None if masks else False}, (), "a dataset's own inputs")
        data = open_source(dataset)
        check_whole("index", index, 0, len(data) - 1)
        laid = RecordedCalls.replayed if data.info.source == "emulated" else RecordedCalls.fitted
        recorded = laid(image, data, options, key)
        return Explanation(recorded.bench, recorded.call(index), recorded)
    schedule = Schedule.create(image, seed=seed, tweak=tweak, masks=masks)
    values, count = matched_inputs(image, plaintext, key)
    if count != 1:
        raise InputError(f"explain takes one plaintext, not {count}")
    return Explanation(
        open_emulator(image, options),
        schedule.share(range(index, index + 1), values),
    )
