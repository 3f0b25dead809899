"""Turns a plan into runs: one schedule of inputs and one set of tests each."""

import math
from dataclasses import dataclass, replace

from fantomlab._analysis import PairTTest, TTest, traces_needed
from fantomlab._assessment.leakage.labels import SpecificClasses
from fantomlab._assessment.leakage.passes import Accumulator, plan_passes, spread
from fantomlab._assessment.plan.plan import TESTED_INPUTS, Plan
from fantomlab._assessment.run.source import TraceSource
from fantomlab._capture import Bench, Campaign, Schedule
from fantomlab._core import InputError

_DEFAULT_TRACES = {True: 100_000, False: 10_000}  # emulated, measured
_FIRST_LOOK = 5_000
_LOOK_RATIO = 4
_PAIR_MEMORY = 256 << 20
_MOST_PAIRS = 10**10
_LONGEST_NAMED_BLOCK = 48
_CONTROL_RUNS = 1000  # numbered apart, so that adding a test changes no control


@dataclass(frozen=True, kw_only=True)
class Run:
    name: str
    schedule: Schedule
    tests: tuple[Accumulator, ...]
    """Empty: each stretch of traces gets a copy. The first is the t-test of single samples."""
    classes: SpecificClasses | None = None
    """None for the schedule's own groups."""


@dataclass(frozen=True, kw_only=True)
class Agenda:
    plan: Plan
    """With its trace count and looks settled."""
    runs: list[Run]
    masks_off: Run | None
    random_against_random: Run
    samples: int
    """The longest trace of a first batch."""

    @property
    def traces(self) -> int:
        return self.plan.traces or 0

    def looks(self, traces: int | None = None) -> list[int]:
        """The trace counts at which a run is decided."""
        powers = reversed(range(self.plan.looks or 1))
        counts = (self.traces // _LOOK_RATIO**power for power in powers)
        return [count for count in counts if count <= (traces or self.traces)]

    @property
    def other_tests(self) -> int:
        """How many more share the false-alarm rate with each: every run has a timing test too."""
        return 2 * len(self.runs) - 1


def make_agenda(plan: Plan, bench: Bench) -> Agenda:
    image = bench.image

    def schedule(
        run: int, inputs: str, fixed: str | bytes | None = None, masks: bool = True
    ) -> Schedule:
        return Schedule.create(
            image,
            inputs=inputs,
            seed=plan.seed,
            key=plan.key,
            tweak=plan.tweak,
            fixed=fixed,
            intermediate=plan.intermediate if inputs == "semi-fixed" else None,
            masks=masks,
            run=run,
        )

    negative = schedule(_CONTROL_RUNS, "random-vs-random")
    first = Campaign(bench, negative).batch(range(min(bench.batch_size, 256)))
    samples = first.traces.shape[1]
    window = (plan.window[0], plan.window[1]) if plan.window else None
    if window and window[0] >= samples:
        raise InputError(f"the window starts at {window[0]}, but traces have {samples} samples")
    if beyond := [
        i for chosen in plan.tuples for i in chosen if isinstance(i, int) and i >= samples
    ]:
        raise InputError(f"a tuple names sample {beyond[0]}, but traces have {samples} samples")
    span = (window[0], min(window[1], samples)) if window else (0, samples)
    passes = plan_passes(
        span,
        order=max(plan.order, 2) if plan.pairs else plan.order,
        tuples=plan.tuples,
        chi_squared=plan.chi_squared,
        limits=bench.signal.limits,
        threads=None if plan.pairs else 1,
        open_ended=window is None,
    )
    if plan.pairs:
        _check_pair_count(span[1] - span[0], plan.max_distance)
        spread(passes, PairTTest.split(span, max_distance=plan.max_distance, memory=_PAIR_MEMORY))
    single = passes[0][0]

    campaigns: list[tuple[str, Schedule, SpecificClasses | None]] = []
    usual = TESTED_INPUTS[: 2 if image.signature.size_of("key") else 1]
    inputs = plan.inputs if plan.inputs is not None else () if plan.specific else usual
    for kind in inputs:
        for fixed in plan.fixed or _default_fixed(kind, negative):
            chosen = schedule(len(campaigns), kind, fixed)
            held = (
                chosen.intermediate or f"plaintext {_abridged(chosen.fixed('plaintext').tobytes())}"
            )
            campaigns.append((f"{kind}, {held}", chosen, None))
    for name in plan.specific:
        classes = SpecificClasses.parse(name, TraceSource(first), image.cipher)
        campaigns.append((f"specific, {name}", schedule(len(campaigns), "random"), classes))
    runs = [
        Run(
            name=name + f", part {number + 1} of {len(passes)}" * (len(passes) > 1),
            schedule=chosen,
            tests=(single, *tests[not number :]),
            classes=classes,
        )
        for number, tests in enumerate(passes)
        for name, chosen, classes in campaigns
    ]

    masks_off = None
    if image.signature.masked:
        unmasked = schedule(_CONTROL_RUNS + 1, "fixed-vs-random", masks=False)
        first_order = TTest(limits=bench.signal.limits, threads=1)
        masks_off = Run(name="masks off", schedule=unmasked, tests=(first_order,))
    return Agenda(
        plan=_settle_counts(plan, bench, span[1] - span[0], len(runs)),
        runs=runs,
        masks_off=masks_off,
        random_against_random=Run(name="random-vs-random", schedule=negative, tests=(single,)),
        samples=samples,
    )


def _check_pair_count(width: int, max_distance: int | None) -> None:
    distance = min(max_distance or width, width - 1)
    if (pairs := distance * width - distance * (distance + 1) // 2) > _MOST_PAIRS:
        raise InputError(
            f"{width:,} samples make {pairs:,} pairs, which is thousands of runs; "
            "choose a window, or a smaller max_distance"
        )


def _abridged(block: bytes) -> str:
    if len(block) <= _LONGEST_NAMED_BLOCK:
        return block.hex()
    return f"{block[:8].hex()}...{block[-8:].hex()}"


def _default_fixed(inputs: str, schedule: Schedule) -> list[bytes | None]:
    """One fixed value can happen to leak like the average, so these two are the extremes:
    a plaintext of zeros, and the one that a first key addition turns into zeros."""
    if inputs != "fixed-vs-random":
        return [None]
    size = schedule.signature.size_of("plaintext")
    return list(
        dict.fromkeys([bytes(size), schedule.fixed("key").tobytes()[:size].ljust(size, b"\xff")])
    )


def _settle_counts(plan: Plan, bench: Bench, width: int, runs: int) -> Plan:
    def looks_for(traces: int) -> int:
        if plan.looks or plan.rule != "corrected":
            return plan.looks or 1
        return 1 + int(math.log(max(traces / _FIRST_LOOK, 1), _LOOK_RATIO))

    traces = plan.traces or _DEFAULT_TRACES[bench.emulated]
    if plan.traces is None and plan.declared_effect:
        tests = width * (max(plan.order, 1 + plan.pairs) + plan.chi_squared) + len(plan.tuples) + 1
        tests += plan.pairs * width * (width - 1) // 2
        for _ in range(2):  # the count and the looks depend on each other
            traces = traces_needed(
                plan.declared_effect,
                tests=tests,
                looks=looks_for(traces) * 2 * runs,
                alpha=plan.alpha,
                power=plan.power,
                rule=plan.rule,
            )
        traces = int(1.01 * traces) + 40  # a coin does not split them exactly in half
    looks = looks_for(traces)
    if looks > 1 and traces < 100 * _LOOK_RATIO ** (looks - 1):
        raise InputError(
            f"{looks} looks at {traces} traces would start below 100 traces, since each has "
            f"{_LOOK_RATIO} times those of the one before; take fewer looks"
        )
    return replace(plan, traces=traces, looks=looks)
