"""Test vector leakage assessment of stored traces."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fantomlab._analysis import (
    DEFAULT_MEMORY,
    PairTTest,
    StepLike,
    TimingTest,
    TraceFaults,
    TTest,
    TTestResult,
    Window,
    check_timings,
)
from fantomlab._assessment.leakage.before_steps import BeforeSteps
from fantomlab._assessment.leakage.groups import Classes, with_groups
from fantomlab._assessment.leakage.history import hidden_order, untested_steps
from fantomlab._assessment.leakage.labels import SpecificClasses
from fantomlab._assessment.leakage.result import TvlaResult
from fantomlab._assessment.leakage.tested import TestedTraces
from fantomlab._assessment.leakage.two_class import (
    TwoClassEvidence,
    TwoClassSums,
    plan_passes,
    set_rows,
    sum_classes,
)
from fantomlab._assessment.run.fold import Workers
from fantomlab._assessment.run.inputs import Data, open_source, window_within
from fantomlab._ciphers import Cipher
from fantomlab._core import (
    InputError,
    Verdict,
    check_whole,
    dated,
    revision_notes,
)
from fantomlab._datasets import unfitness
from fantomlab._options import DEFAULT_ALPHA, DEFAULT_POWER, TvlaOptions, settle


@dated
def tvla(
    source: Data,
    *,
    order: int = 1,
    pairs: bool = False,
    max_distance: int | None = None,
    tuples: Sequence[Sequence[int]] = (),
    chi_squared: bool = False,
    window: Window | None = None,
    specific: str | None = None,
    groups: Classes | None = None,
    cipher: str | Cipher | None = None,
    steps: Sequence[StepLike] = (),
    alpha: float = DEFAULT_ALPHA,
    rule: str = "corrected",
    effect: float | None = None,
    power: float = DEFAULT_POWER,
    noise_free: bool = False,
    memory: int = DEFAULT_MEMORY,
    threads: int | None = None,
    cluster: Any = None,
    progress: bool = False,
) -> TvlaResult:
    """Test whether two classes of traces differ. `source` is any source, or a dataset's path.

    The tests are t-tests of orders 1 to `order` at each sample of `window`, and on request all
    `pairs` of samples (at most `max_distance` apart, and with them order 2), chosen `tuples`, and
    `chi_squared`. Pairs whose sums exceed `memory` bytes take several passes over the traces.

    The classes are the recorded groups, or come from an intermediate value of `cipher`:
    `specific` is "round1.sbox_out:bit5", "...:byte0" (Hamming weight under 4 against over 4) or
    "...:byte0=0x2b" (that value against the rest). Or `groups` gives each trace a 0 or a 1: it is a
    field's name, an array, or a function of a batch's fields. With none of these, one plaintext
    that repeats among random ones makes group 0.

    `steps` preprocess the traces, and `window` counts the samples that they give. The recorded
    traces are then tested too: a leak or a fault that the steps remove bars a pass.
    `cluster` is a Dask client or a scheduler's address.

    `alpha`, `rule`, `effect` and `power` are those of `decide`; the two sets of "two-set" are the
    first and second half of the traces. In traces that were not emulated, a constant sample counts
    as stuck, and unknown ADC limits are taken to be those of the integer type, unless `noise_free`
    says that they come from a simulation.

    The same pass checks the traces for clipping, outliers, duplicates and misalignment, which bar
    a pass, and warns of classes that were not interleaved.
    """
    options = settle(TvlaOptions, locals() | {"window": None})  # the traces decide which fit
    check_whole("memory", memory, 1)
    if max_distance and not pairs:
        raise InputError("max_distance limits the test of pairs; ask for pairs too")
    recorded, named = open_source(source), specific
    classes = TwoClassSums([], specific=specific)
    if not specific:
        recorded, named = with_groups(recorded, groups)
    elif groups is None:
        # The model itself, since a worker does not know a user's cipher by name.
        classes.cipher = SpecificClasses.parse(specific, cipher or recorded.info.cipher).cipher
    else:
        raise InputError("specific and groups both choose the classes; give only one")
    workers = Workers(threads, cluster, progress)
    data = TestedTraces(recorded, steps, workers, noise_free)
    span, info = window_within(window, data.samples), data.info
    screen = data.screen(span)

    sets = set_rows(len(recorded), options["rule"])
    evidence = TwoClassEvidence(len(sets), data.locate)

    def run(name: str, passes: Sequence[Sequence[TwoClassSums]]) -> None:
        for count, each_set in enumerate(passes, 1):
            task = name if len(passes) == 1 else f"{name}, pass {count} of {len(passes)}"
            for number, (empty, rows) in enumerate(zip(each_set, sets, strict=True)):
                classed = replace(empty, specific=specific, cipher=classes.cipher)
                evidence.add(number, _sum(data, classed, rows, task))

    passes = [TwoClassSums(each) for each in plan_passes(span, options, screen.limits, threads)]
    passes[0].screen = screen
    passes[0].statistics[0].limits = None  # the screen watches them, and one scan is enough
    if "cycles" in recorded.fields and not specific:
        check_timings(recorded.fields["cycles"])  # here, an error numbers traces as the source does
        passes[0].timing = TimingTest(threshold=1)  # any t beyond chance counts
    run("TVLA", [[empty] * len(sets) for empty in passes])
    if pairs:
        run("Pairs", _pair_passes(evidence.ttests, span, max_distance, memory, threads))

    labels = {
        "source": info.source,
        "model_revision": info.model_revision,
        "remarks": tuple(revision_notes(info.model_revision)),
        "classes": named or TvlaResult.classes,
        "steps": info.steps,
        "_target": info._target,
        "settings": {"max_distance": max_distance, "chi_squared": chi_squared, "effect": effect},
    }
    unfit = (unfitness(info.provenance), *info.doubts)
    doubts = [f"these traces are unfit for TVLA: {doubt}" for doubt in unfit if doubt]
    faults = TraceFaults()
    if outside := [s for each in options["tuples"] for s in each if not span[0] <= s < span[1]]:
        faults = _faults_at(outside, data, classes, options["tuples"])
    before = BeforeSteps(data, classes, span, options) if data.prepared else None
    result = evidence.decide(
        options,
        labels,
        copies=before.copies if before else None,
        expect_noise=data.expect_noise,
        doubts=doubts + faults.doubts + (before.doubts if before else []),
    )
    if len(faults.suspects):
        suspects = sorted({*result.suspect_traces, *faults.suspects.tolist()})
        result = replace(result, suspect_traces=suspects)
    result = _with_cycle_counts(result, evidence.timing)
    result = before.weigh(result) if before else result
    earlier = [None if specific else hidden_order(recorded), untested_steps(recorded, result)]
    return replace(result, warnings=[*result.warnings, *filter(None, earlier)])


def _sum(data: TestedTraces, empty: TwoClassSums, rows: range, task: str) -> TwoClassSums:
    return sum_classes(data.source, empty, rows, task=task, workers=data.workers, size=data.size)


def _faults_at(
    samples: list[int], data: TestedTraces, classes: TwoClassSums, tuples: Sequence[Sequence[int]]
) -> TraceFaults:
    """Tuples may reach outside the window, where the first pass has checked nothing."""
    span = min(samples), max(samples) + 1
    screen = data.screen(span)
    screen.noise_free = True  # the first pass has compared whole traces
    test = TTest(window=span, threads=data.workers.threads)
    sums = _sum(data, replace(classes, statistics=[test], screen=screen), data.rows, "Checks")
    single = sums.statistics[0]
    assert sums.screen
    assert isinstance(single, TTest)
    return sums.screen.faults(
        single.moments, expect_noise=data.expect_noise, locate=data.locate, tuples=tuples
    )


def _with_cycle_counts(result: TvlaResult, test: TimingTest | None) -> TvlaResult:
    """A scope records equal lengths however long the operation took; its trigger count tells."""
    if test is None or result.timing_leak:
        return result
    test.alpha = result.alpha / (result.tests + 1)  # one more point among the others
    timing = test.compute()
    if timing.counter_fault:
        return replace(result, warnings=[*result.warnings, timing.reason])
    if timing.verdict != Verdict.LEAK:
        return result
    earlier = result.reasons if result.verdict == Verdict.LEAK else []
    gaps = result.reasons if result.verdict == Verdict.INCONCLUSIVE else []
    return replace(
        result,
        verdict=Verdict.LEAK,
        reasons=[*earlier, f"timing leak: {timing.reason}"],
        warnings=[*result.warnings, *gaps],
        timing_leak=True,
    )


def _pair_passes(
    ttests: list[TTestResult],
    window: Window,
    max_distance: int | None,
    memory: int,
    threads: int | None,
) -> list[list[TwoClassSums]]:
    width = window[1] - window[0]
    filled = all(t.counts.shape[1] == width and not np.ptp(t.counts, axis=1).any() for t in ttests)
    parts = [
        PairTTest.split(
            window,
            max_distance=max_distance,
            means=ttest.means if filled else None,
            memory=memory // len(ttests),
            threads=threads,
        )
        for ttest in ttests
    ]
    if len(parts[0]) > 1:
        logging.getLogger(__name__).warning(
            f"the pairs of {width:,} samples take {len(parts[0])} passes over the traces; "
            "--window or --max-distance makes the test faster"
        )
    return [[TwoClassSums([test]) for test in tests] for tests in zip(*parts, strict=True)]
