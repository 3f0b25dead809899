"""`fantomlab.timing`: dudect's tests on four sources of timings, and secret tracking."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from fantomlab._analysis import TimingResult, TimingTest
from fantomlab._assessment.changes.command import Kept
from fantomlab._assessment.changes.gate import Place, gated_and_kept
from fantomlab._assessment.constant_time.controls import check_target
from fantomlab._assessment.constant_time.coverage import OverrunError
from fantomlab._assessment.constant_time.outputs import check_outputs
from fantomlab._assessment.constant_time.result import TimingReport
from fantomlab._assessment.constant_time.secrets import SecretTracking, track_secrets, untracked
from fantomlab._assessment.leakage.two_class import TwoClassSums, sum_classes
from fantomlab._assessment.run.fold import Workers
from fantomlab._capture import (
    HOST_OPTIONS,
    Campaign,
    EmulatedBench,
    HostProgram,
    Schedule,
    Stimuli,
    TargetName,
    load_image,
    open_bench,
    open_emulator,
)
from fantomlab._core import (
    Array,
    BytesLike,
    FantomlabError,
    check_known,
    dated,
    ordered_map,
    ranges,
)
from fantomlab._datasets import Batch, Source, read_timings
from fantomlab._emulator import NO_LEAKAGE
from fantomlab._firmware import target_name
from fantomlab._options import (
    ControlOptions,
    SetupOptions,
    TimingOptions,
    check_keywords,
    declared,
    given,
    refuse_others,
    settle,
)
from fantomlab._target import Image, Target, recombine

_MEASUREMENTS = {"emulated": 20_000, "measured": 10_000, "host": 500_000}
_ON_THE_REFERENCE_ENGINE = 64
_TRIAL_RUNS = 32
_TRACKED_INPUTS = 64
_HOST_BATCH = 50_000
_HOST_PAIRS = 64
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")

_VARIED = {"both": ("plaintext", "key"), "plaintext": ("plaintext",), "key": ("key",)}
_Chooser = Callable[[Target], Schedule]


@dated
def timing(
    target: TargetName,
    *,
    measurements: int | None = None,
    vary: str | None = None,
    seed: int | None = None,
    key: BytesLike | None = None,
    fixed: BytesLike | None = None,
    tweak: BytesLike | None = None,
    evict: bool | None = None,
    decimal: str | None = None,
    unused: Sequence[str] | None = None,
    randomised: bool | None = None,
    out: Place | None = None,
    overwrite: bool = False,
    baseline: Kept | None = None,
    sarif: Place | None = None,
    threads: int | None = None,
    progress: bool = True,
    **options: Unpack[SetupOptions],
) -> TimingReport:
    """Does the time, a branch or an address of `target` depend on its key or plaintext?

    Class 0 always has `key` and the plaintext `fixed`, both from the seed unless given. In class 1
    `vary` is random: "both" (the default), "plaintext" or "key". `options` choose the build and
    the bench, as on the command line. On the emulator and on a board, secrets are also tracked
    through the image. `board="host"` times native code on this computer instead, with its tables
    flushed from the caches before each run if `evict`.

    Finding nothing is inconclusive if the output ignores a secret that `unused` does not name, or
    if a masked target's output depends on its masks and is not said to be `randomised`.

    `target` may also be a .csv, .tsv, .txt or .dat file with a class and a time on each line;
    `decimal` then names its decimal mark, if that is ambiguous.

    `out`, `baseline` and `sarif` are as for `assess`.
    """
    with gated_and_kept(target, baseline, sarif, out, overwrite, timing=True) as gate:
        check_known("option", options, declared(SetupOptions))
        check_keywords(TimingOptions, locals())
        target = target_name(target)
        values: dict[str, Any] = {"seed": seed, "key": key, "fixed": fixed, "tweak": tweak}
        chosen = given({**options, "evict": evict, "decimal": decimal, "threads": threads})
        waivers = given({"unused": unused, "randomised": randomised})
        controls = settle(ControlOptions, waivers)
        if Path(target).suffix.lower() in _TABLE_SUFFIXES:
            others = given({"measurements": measurements, "vary": vary, **values, **waivers})
            refuse_others(chosen | others, ("decimal",), "a file of timings")
            return gate.judge(_from_file(Path(target), decimal))
        choose = partial(_schedule, vary="both" if vary is None else vary, **values)
        if chosen.get("board") == "host":
            del chosen["board"]
            refuse_others(chosen, HOST_OPTIONS, "board host")
            return gate.judge(_on_host(target, choose, controls, measurements, progress, chosen))
        refuse_others(chosen, (*declared(SetupOptions), "threads"), "an emulated or real board")
        image = load_image(target, options)
        report = _on_bench(image, choose, controls, measurements, threads, progress, options)
        return gate.judge(report)


def _schedule(target: Target, vary: str, **values: Any) -> Schedule:
    """Class 0 has one key and one plaintext. In class 1, what `vary` names is random."""
    inputs = "fixed-vs-random-key" if vary == "key" else "fixed-vs-random"
    return replace(Schedule.create(target, inputs=inputs, **values), varied=_VARIED[vary])


def _settings(schedule: Schedule) -> dict[str, Any]:
    vary = next(name for name, varied in _VARIED.items() if varied == schedule.varied)
    return schedule.settings() | {"vary": vary}


def _from_file(path: Path, decimal: str | None) -> TimingReport:
    timings = read_timings(path, decimal=decimal)
    test = TimingTest(source="imported", unit=timings.unit)
    test.update(timings.times, timings.classes)
    doubts = () if timings.times.any() else ("every time is 0, so the clock did not run",)
    return TimingReport(target=path.name, source="imported", times=test.compute(), doubts=doubts)


def _on_host(
    target: TargetName,
    choose: _Chooser,
    controls: ControlOptions,
    count: int | None,
    progress: bool,
    options: Mapping[str, Any],
) -> TimingReport:
    count = count or _MEASUREMENTS["host"]
    with tempfile.TemporaryDirectory() as folder:
        program = HostProgram(target, Path(folder), **options)
        schedule = choose(program.target)
        program.time(schedule.draw(range(_TRIAL_RUNS)))  # so that an endless loop soon shows
        checks = check_outputs(
            lambda calls: np.hstack(list(recombine(program.run(calls)[1]).values()))[:, None],
            schedule,
            controls,
            _HOST_PAIRS,
        )
        test = TimingTest(source="host", unit="ticks")
        times = _Timings(schedule, program.time, _HOST_BATCH).test(
            test, count, Workers(progress=progress)
        )
    coarse = times is not None and times.constant
    return TimingReport(
        target=program.name,
        source="host",
        times=times,
        settings={"host": program.settings, "schedule": _settings(schedule)},
        doubts=("the host's counter is too coarse to show any variation",) if coarse else (),
        controls=checks,
    )


def _on_bench(
    image: Image,
    choose: _Chooser,
    controls: ControlOptions,
    count: int | None,
    threads: int | None,
    progress: bool,
    options: Mapping[str, Any],
) -> TimingReport:
    schedule = choose(image)
    with closing(open_bench(image, options)) as bench:
        campaign = Campaign(bench, schedule)
        threads = campaign.threads(threads)
        source = campaign.info.source
        default = _MEASUREMENTS[source]
        if isinstance(bench, EmulatedBench):
            trial = schedule.draw(range(min(bench.batch_size, _TRIAL_RUNS)))
            campaign.acquire(trial)  # checks the outputs
            default = default if bench.machine.is_batch else _ON_THE_REFERENCE_ENGINE
        secrets = _track(bench if isinstance(bench, EmulatedBench) else image, schedule)
        checks = check_target(bench, schedule, controls, secrets)

        timings = _Timings(schedule, partial(_cycles, campaign), bench.batch_size)
        test = TimingTest(noise_free=bench.emulated, source=source)
        times = timings.test(test, count or default, Workers(threads, progress=progress))
        settings = {"image": image.provenance, "bench": bench.settings()}
    if campaign.retries:
        logging.getLogger(__name__).warning("some runs were retried: %s", dict(campaign.retries))
    return TimingReport(
        target=image.name,
        source=source,
        times=times,
        secrets=secrets,
        controls=checks,
        settings=settings | {"schedule": _settings(schedule), "retries": dict(campaign.retries)},
    )


class _UncountedError(Exception):
    """The bench cannot count cycles."""


@dataclass
class _Timings(Source):
    """Batches that hold times and classes, and no samples."""

    schedule: Schedule
    time: Callable[[Stimuli], Array]
    size: int

    @property
    def batch_size(self) -> int:
        return self.size

    def read(self, rows: range, size: int, threads: int | None = None) -> Iterator[Batch]:
        return ordered_map(self._batch, ranges(rows, size), threads or 1)

    def _batch(self, rows: range) -> Batch:
        stimuli, nothing = self.schedule.draw(rows), np.zeros((len(rows), 0), np.int16)
        lengths, cycles = np.zeros(len(rows), int), self.time(stimuli)
        return Batch(traces=nothing, lengths=lengths, cycles=cycles, groups=stimuli.groups)

    def test(self, test: TimingTest, count: int, workers: Workers) -> TimingResult | None:
        empty = TwoClassSums([], test)
        try:
            timing = sum_classes(self, empty, range(count), task="timing", workers=workers).timing
        except _UncountedError:
            return None
        return timing.compute() if timing else None


def _cycles(campaign: Campaign, stimuli: Stimuli) -> Array:
    if isinstance(campaign.bench, EmulatedBench):
        cycles = campaign.bench.machine.run(stimuli, NO_LEAKAGE).cycles
    else:
        cycles = campaign.acquire(stimuli).fields["cycles"]
    if not cycles.all():
        raise _UncountedError
    return cycles


def _track(subject: EmulatedBench | Image, schedule: Schedule) -> SecretTracking:
    stimuli = replace(schedule, varied=_VARIED["both"]).draw(range(_TRACKED_INPUTS))
    if isinstance(subject, EmulatedBench):
        return track_secrets(subject, stimuli)
    try:
        return track_secrets(open_emulator(subject, {}), stimuli)
    except OverrunError:
        raise
    except FantomlabError as error:
        return untracked(f"the image does not run on the emulator ({error})")
