"""Which instruction gave a sample. A trace is emulated again, and must agree with the replay."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import signal

from fantomlab._analysis import recorded_places
from fantomlab._assessment import Assessment, Explanation, Origin, RecordedCalls, UnexplainedError
from fantomlab._capture import (
    EmulatedBench,
    Schedule,
    Stimuli,
    TargetName,
)
from fantomlab._core import Array, FantomlabError, Floats, InputError, Site
from fantomlab._datasets import Recorded
from fantomlab._emulator import SampleAxis
from fantomlab._report.figures.envelope import Envelope
from fantomlab._report.viewer.images import (
    ImageListing,
    NoLineError,
    build_options,
    find_listing,
    reopen,
)

_PATHS_COMPARED = 16
_STEPS_THAT_KEEP_SAMPLES = ("Crop", "RejectOutliers")
_SURE_LEAD = 40
"""In noise variances. The second-best delay is then e^20 times less likely than the best."""

Line = tuple[str, int]
"""A file and a line; without debug information, a function and an address."""


def line_of(site: Site) -> Line:
    return (site.file, site.line) if site.file and site.line else (site.function, site.address)


@dataclass
class Playback:
    """One call of the target, laid over the samples of a curve."""

    listing: ImageListing
    explanation: Explanation
    whose: str
    shift: int = 0
    """The curve's sample s is the call's sample s + shift."""
    shared: int | None = None
    """The curve sums many calls, whose paths agree for so many samples."""

    def origin(self, sample: int) -> Origin:
        own = sample + self.shift
        if self.shared is not None and self.shared <= own:
            raise NoLineError(
                f"the traces take different paths from sample {self.shared - self.shift:,}, "
                "so this sample has no single line; click on one trace"
            )
        if not 0 <= own < len(self.explanation):
            if self.explanation._probe.alignment:
                raise NoLineError(
                    "this sample lies outside the part that was aligned with the code"
                )
            raise NoLineError(f"{self.whose} is {'over' if own > 0 else 'yet to begin'} here")
        try:
            return replace(self.explanation[own], sample=sample)
        except UnexplainedError as error:
            raise NoLineError(str(error)) from None

    @cached_property
    def _sites(self) -> dict[int, Site]:
        return {at: self.listing.image.locate(at) for at in self.explanation._map.executions}

    @cached_property
    def lines(self) -> dict[Line, Site]:
        """Those that were executed, by file and number."""
        return dict(sorted({line_of(site): site for site in self._sites.values()}.items()))

    def samples(self, line: Line) -> Array:
        """Those in the clocks in which it runs."""
        where = self.explanation._map
        addresses = {at for at, site in self._sites.items() if line_of(site) == line}
        own = np.pad(np.isin(where.path.addresses, list(addresses)), 1)
        cycles = where.axis.cycle(np.arange(len(self.explanation))[: self.shared])
        return np.flatnonzero(own[cycles.clip(-1, len(where.path)) + 1]) - self.shift

    def disassembly(self, cycle: int, around: int = 3) -> list[tuple[int, str, bool]]:
        """What ran before and after, as (address, text, whether it is this cycle's)."""
        path = self.explanation._map.path
        starts = sorted(c for own in self.explanation._map.executions.values() for c in own)
        place = int(np.searchsorted(starts, cycle, "right")) - 1
        return [
            (path[start].instruction.address, path[start].instruction.text, start == starts[place])
            for start in starts[max(place - around, 0) : place + around + 1]
        ]


Player = Callable[[], Playback]
"""Raises `NoLineError` if the lines cannot be known."""


class Replayer:
    """For the traces of one emulated source."""

    def __init__(self, data: Recorded, target: TargetName | None) -> None:
        self._data, self._target = data, target
        self.trace = cache(self._trace)

    @cached_property
    def _setup(self) -> tuple[ImageListing, RecordedCalls]:
        refuse_moved(self._data.info.steps)
        listing, bench = reopen(self._data.info.provenance, self._target)
        return listing, RecordedCalls(bench, bench.probe, self._data)

    def _call(self, row: int) -> Stimuli:
        recorded = self._setup[1]
        try:
            return recorded.call(row)
        except InputError as error:
            raise NoLineError(f"the call cannot be made again: {error}") from None

    def _trace(self, row: int) -> Playback:
        (listing, recorded), call = self._setup, self._call(row)
        bench = recorded.bench
        try:
            explanation = Explanation(bench, call, recorded)
        except FantomlabError as error:
            raise NoLineError(f"trace {row} cannot be emulated again: {error}") from None
        first = int((recorded_places(self._data.info.steps) or (0, 1))[0])
        trace = Envelope.of_trace(self._data, row)
        delay = _delay(trace.read(0, trace.stop), first, explanation.trace, bench, row)
        return Playback(listing, explanation, f"trace {row}", first - delay)

    @cached_property
    def together(self) -> Playback:
        """For a statistic of these traces."""
        bench, count = self._setup[1].bench, len(self._data)
        _refuse_jitter(bench)
        rows = set(np.linspace(0, count - 1, _PATHS_COMPARED).astype(int).tolist())
        lengths = self._data.fields.get("cycles", self._data.lengths)
        rows |= {int(lengths.argmin()), int(lengths.argmax())}
        for row in rows if "joined" in self._data.info.provenance else ():
            self._trace(row)  # the parts may come from different images
        first = self.trace(0)
        shared = _shared_samples(bench, [self._call(row) for row in sorted(rows)], bench.axis)
        return replace(first, whose="trace 0, as an example", shared=shared)


class FittedReplayer:
    """For the traces of one measured source, laid over the code. Others are refused at once."""

    def __init__(self, data: Recorded, target: TargetName, options: Mapping[str, Any]) -> None:
        facts = data.info.provenance.get("image")
        options = {**build_options(facts if isinstance(facts, Mapping) else {}), **options}
        self._listing = ImageListing.load(target, options)
        self._recorded = RecordedCalls.fitted(self._listing.image, data, options)
        self.trace = cache(self._trace)

    def _trace(self, row: int) -> Playback:
        recorded = self._recorded
        explanation = Explanation(recorded.bench, recorded.call(row), recorded)
        return Playback(self._listing, explanation, f"trace {row}")

    @cached_property
    def together(self) -> Playback:
        recorded = self._recorded
        rows = np.linspace(0, len(recorded.data) - 1, _PATHS_COMPARED).astype(int).tolist()
        calls = [recorded.call(row) for row in sorted(set(rows))]
        shared = _shared_samples(recorded.bench, calls, recorded.probe.axis)
        return replace(self.trace(0), whose="trace 0, as an example", shared=shared)


def refuse_moved(steps: Sequence[Mapping[str, Any]]) -> None:
    for name in (step.get("step") for step in steps):
        if name not in _STEPS_THAT_KEEP_SAMPLES:
            raise NoLineError(
                f"after {name}, a sample is no longer one cycle's; click on a recorded trace"
            )


def _refuse_jitter(bench: EmulatedBench) -> None:
    if jitter := bench.options["jitter"]:
        raise NoLineError(
            f"each trace is delayed by up to {jitter} samples, so a sample of all of them has no "
            "single line; click on one trace"
        )


def _shared_samples(bench: EmulatedBench, calls: list[Stimuli], axis: SampleAxis) -> int | None:
    """How many samples come before the paths part; None if they never do."""
    paths = [[each.instruction.address for each in bench.machine.path(call)] for call in calls]
    if all(path == paths[0] for path in paths):
        return None
    shortest = min(map(len, paths))
    apart = np.flatnonzero(np.ptp([path[:shortest] for path in paths], axis=0))
    cycle = int(apart[0]) if len(apart) else shortest
    return max(int(axis.clock_start(axis.clock(cycle) + min(axis.reach[0], 0))), 0)


def _delay(values: Floats, first: int, model: Array, bench: EmulatedBench, row: int) -> int:
    """The jitter with which `model` explains a trace from sample `first` on, up to the noise."""
    jitter, scale, count = bench.options["jitter"], bench.signal.scale, len(values)
    unlike = NoLineError(
        f"trace {row} is not what its inputs give on this image, so its samples or its fields "
        "have been changed"
    )
    if not count or first + count > len(model) + jitter or not np.isfinite(values).all():
        raise unlike
    padded = np.pad(model.astype(float), jitter, constant_values=bench.probe.level)
    padded = padded[first : first + count + jitter]
    # Whole sums are exact, and any others are rounded to codes.
    variance = 1e-3 if bench.probe.is_plain else scale**2 / 4
    if limits := bench.signal.limits:
        low, high = (code * scale + bench.signal.offset for code in limits)
        padded = padded.clip(low, high)
        variance += bench.options["noise"] ** 2 + scale**2 / 4
    # Squared errors for the delays jitter..0. Drift moves a whole trace, so no mean counts.
    values, totals = (
        values - values.mean(),
        np.pad(np.cumsum([padded, padded**2], 1), [(0, 0), (1, 0)]),
    )
    sums, squares = totals[:, count:] - totals[:, :-count]
    errors = squares - sums**2 / count - 2 * signal.correlate(padded, values, "valid")
    errors += values @ values
    if errors.min() > variance * (count + 6 * math.sqrt(2 * count) + 20):
        raise unlike
    if jitter and np.diff(np.sort(errors)[:2]) < _SURE_LEAD * variance:
        raise NoLineError(f"noise hides by how many samples trace {row} was delayed")
    return jitter - int(errors.argmin())


def explained(explanation: Explanation, target: TargetName | None) -> Playback:
    earlier = explanation._bench
    try:
        listing = find_listing(earlier.image.provenance, target)
    except NoLineError:
        listing = ImageListing(earlier.image, -math.inf)
    again = Explanation(earlier.changed(listing.image), explanation._stimuli, explanation._recorded)
    return Playback(listing, again, "this call")


def took_one_path(result: Assessment) -> bool:
    constant = all(run.timing and run.timing.constant for run in result.runs)
    return constant and (result.audit is None or result.audit.one_path)


def assessed(result: Assessment, target: TargetName | None) -> Playback:
    """For the curves of an assessment, whose traces are gone."""
    listing, bench = reopen(result.provenance, target)
    _refuse_jitter(bench)
    image, plan = listing.image, result.plan
    given: dict[str, Any] = {"key": result.provenance.get("key"), "tweak": plan.get("tweak")}
    if plan.get("setup", {}).get("inputs_from"):
        raise NoLineError(
            "the inputs came from a Python function, which viewing never runs; capture some "
            "traces, and view those"
        )
    try:
        if image.signature.is_block_cipher:
            schedules = [
                Schedule.create(image, seed=0, inputs="fixed-vs-random", fixed=fixed, **given)
                for fixed in plan.get("fixed") or [bytes(image.signature.size_of("plaintext"))]
            ]
            if any("key" in run.name for run in result.runs):
                schedules.append(Schedule.create(image, seed=0, inputs="random-key", **given))
        else:
            schedules = [Schedule.create(image, seed=0, inputs="random-vs-random")]
        rows = range(max(_PATHS_COMPARED // len(schedules), 4))
        calls = [each.draw(range(row, row + 1)) for each in schedules for row in rows]
        shared, explanation = (
            _shared_samples(bench, calls, bench.axis),
            Explanation(bench, calls[0]),
        )
    except FantomlabError as error:
        raise NoLineError(f"the target cannot be emulated again: {error}") from None
    if shared is None and not took_one_path(result):
        raise NoLineError("some of the traces took another path, so a sample has no single line")
    return Playback(listing, explanation, "one call, as an example", shared=shared)
