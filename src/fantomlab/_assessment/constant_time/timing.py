"""`fantomlab.timing`: dudect's tests on four sources of timings, and secret tracking."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from fantomlab._analysis import TimingResult, TimingTest
from fantomlab._assessment.constant_time.result import TimingReport
from fantomlab._assessment.constant_time.secrets import SecretTracking, track_secrets, untracked
from fantomlab._capture import (
    HOST_OPTIONS,
    SETUP_OPTIONS,
    Campaign,
    EmulatedBench,
    HostProgram,
    Schedule,
    Stimuli,
    TargetName,
    given,
    load_image,
    open_bench,
    open_emulator,
)
from fantomlab._core import (
    Array,
    BytesLike,
    FantomlabError,
    InputError,
    check_choice,
    check_known,
    check_whole,
    ordered_map,
    progress_bar,
)
from fantomlab._datasets import read_timings
from fantomlab._emulator import NO_LEAKAGE
from fantomlab._target import Image, Target

_MEASUREMENTS = {"emulated": 20_000, "measured": 10_000, "host": 500_000}
_ON_THE_REFERENCE_ENGINE = 64
_FEWEST = 32
_TRACKED_INPUTS = 64
_HOST_BATCH = 50_000
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")

_VARIED = {"both": ("plaintext", "key"), "plaintext": ("plaintext",), "key": ("key",)}
_Chooser = Callable[[Target], Schedule]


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
    threads: int | None = None,
    progress: bool = True,
    **options: Any,
) -> TimingReport:
    """Does the time, a branch or an address of `target` depend on its key or plaintext?

    Class 0 always has `key` and the plaintext `fixed`, both from the seed unless given. In class 1
    `vary` is random: "both" (the default), "plaintext" or "key". `options` choose the build and
    the bench, as on the command line. On the emulator and on a board, secrets are also tracked
    through the image. `board="host"` times native code on this computer instead, with its tables
    flushed from the caches before each run if `evict`.

    `target` may also be a .csv, .tsv, .txt or .dat file with a class and a time on each line;
    `decimal` then names its decimal mark, if that is ambiguous.
    """
    check_known("option", options, SETUP_OPTIONS)
    if not isinstance(target, str | os.PathLike):
        raise InputError(f"target must be a name or a path, not {type(target).__name__}")
    values: dict[str, Any] = {"seed": seed, "key": key, "fixed": fixed, "tweak": tweak}
    chosen = given(options | {"evict": evict, "decimal": decimal, "threads": threads})
    if Path(target).suffix.lower() in _TABLE_SUFFIXES:
        unused = given({"measurements": measurements, "vary": vary, **values})
        _refuse_others(chosen | unused, ("decimal",), "a file of timings")
        return _from_file(Path(target), decimal)
    if measurements is not None:
        check_whole("measurements", measurements, _FEWEST)
    choose = partial(_schedule, vary="both" if vary is None else vary, **values)
    if chosen.get("board") == "host":
        del chosen["board"]
        _refuse_others(chosen, HOST_OPTIONS, "board host")
        return _on_host(target, choose, measurements, progress, chosen)
    _refuse_others(chosen, (*SETUP_OPTIONS, "threads"), "an emulated or real board")
    return _on_bench(load_image(target, options), choose, measurements, threads, progress, options)


def _schedule(target: Target, vary: str, **values: Any) -> Schedule:
    """Class 0 has one key and one plaintext. In class 1, what `vary` names is random."""
    check_choice("vary", vary, _VARIED)
    inputs = "fixed-vs-random-key" if vary == "key" else "fixed-vs-random"
    return replace(Schedule.create(target, inputs=inputs, **values), varied=_VARIED[vary])


def _settings(schedule: Schedule) -> dict[str, Any]:
    vary = next(name for name, varied in _VARIED.items() if varied == schedule.varied)
    return schedule.settings() | {"vary": vary}


def _refuse_others(options: Mapping[str, Any], own: tuple[str, ...], source: str) -> None:
    if others := [name for name in options if name not in own]:
        raise InputError(f"{', '.join(others)} does not apply to {source}; leave it out")


def _from_file(path: Path, decimal: str | None) -> TimingReport:
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    timings = read_timings(path, decimal=decimal)
    test = TimingTest(source="imported", unit=timings.unit)
    test.update(timings.times, timings.classes)
    doubts = () if timings.times.any() else ("every time is 0, so the clock did not run",)
    return TimingReport(target=path.name, source="imported", times=test.compute(), doubts=doubts)


def _on_host(
    target: TargetName,
    choose: _Chooser,
    count: int | None,
    progress: bool,
    options: Mapping[str, Any],
) -> TimingReport:
    count = count or _MEASUREMENTS["host"]
    with tempfile.TemporaryDirectory() as folder:
        program = HostProgram(target, Path(folder), **options)
        inputs = choose(program.target)
        program.time(inputs.draw(range(_FEWEST)))  # so that an endless loop soon shows
        spans = (range(i, min(i + _HOST_BATCH, count)) for i in range(0, count, _HOST_BATCH))
        batches = ((drawn, program.time(drawn)) for drawn in map(inputs.draw, spans))
        test = TimingTest(source="host", unit="ticks")
        times = _test(test, batches, count, progress, zero_is_unknown=False)
    coarse = times is not None and times.constant
    return TimingReport(
        target=program.name,
        source="host",
        times=times,
        settings={"host": program.settings, "schedule": _settings(inputs)},
        doubts=("the host's counter is too coarse to show any variation",) * coarse,
    )


def _on_bench(
    image: Image,
    choose: _Chooser,
    count: int | None,
    threads: int | None,
    progress: bool,
    options: Mapping[str, Any],
) -> TimingReport:
    inputs = choose(image)
    with closing(open_bench(image, options)) as bench:
        campaign = Campaign(bench, inputs)
        threads = campaign.threads(threads)
        source = "emulated" if bench.emulated else "measured"
        default = _MEASUREMENTS[source]
        if isinstance(bench, EmulatedBench):
            campaign.acquire(inputs.draw(range(min(bench.batch_size, _FEWEST))))  # checks outputs
            default = default if bench.machine.is_batch else _ON_THE_REFERENCE_ENGINE

        def measure(span: range) -> tuple[Stimuli, Array]:
            drawn = inputs.draw(span)
            return drawn, _cycles(campaign, drawn)

        count = count or default
        batches = ordered_map(measure, campaign.spans(0, count), threads)
        test = TimingTest(noise_free=bench.emulated, source=source)
        times = _test(test, batches, count, progress, zero_is_unknown=True)
        settings = {"image": image.provenance, "bench": bench.settings()}
    if campaign.retries:
        logging.getLogger(__name__).warning("some runs were retried: %s", campaign.retries)
    return TimingReport(
        target=image.name,
        source=source,
        times=times,
        secrets=_track(bench if isinstance(bench, EmulatedBench) else image, inputs),
        settings=settings | {"schedule": _settings(inputs), "retries": campaign.retries},
    )


def _cycles(campaign: Campaign, inputs: Stimuli) -> Array:
    if isinstance(campaign.bench, EmulatedBench):
        return campaign.bench.machine.run(inputs, NO_LEAKAGE).cycles
    cycles = campaign.acquire(inputs).cycles
    assert cycles is not None
    return cycles


def _test(
    test: TimingTest,
    batches: Iterable[tuple[Stimuli, Array]],
    count: int,
    progress: bool,
    *,
    zero_is_unknown: bool,
) -> TimingResult | None:
    with progress_bar(progress, "timing", count, unit="runs") as bar:
        for inputs, times in batches:
            if zero_is_unknown and not times.all():
                return None
            assert inputs.groups is not None
            test.update(times, inputs.groups)
            bar.update(len(times))
    return test.compute()


def _track(subject: EmulatedBench | Image, schedule: Schedule) -> SecretTracking:
    stimuli = replace(schedule, varied=_VARIED["both"]).draw(range(_TRACKED_INPUTS))
    if isinstance(subject, EmulatedBench):
        return track_secrets(subject, stimuli)
    try:
        return track_secrets(open_emulator(subject, {}), stimuli)
    except FantomlabError as error:
        return untracked(f"the image does not run on the emulator ({error})")
