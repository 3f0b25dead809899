"""Test vector leakage assessment of stored traces."""

import logging
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fantomlab._analysis import (
    DEFAULT_ALPHA,
    DEFAULT_MEMORY,
    DEFAULT_POWER,
    HIGHEST_ORDER,
    Decision,
    Evidence,
    Limits,
    PairTTest,
    TTestResult,
    Window,
    check_effect,
    check_rule,
    check_traces,
    decide,
    timing_test,
    widened,
)
from fantomlab._assessment.leakage.labels import SpecificClasses
from fantomlab._assessment.leakage.passes import Accumulator, feed, plan_passes
from fantomlab._assessment.run.source import Source, TraceSource, take
from fantomlab._core import (
    UNKNOWN_SOURCE,
    Array,
    Floats,
    InputError,
    Regions,
    Result,
    Verdict,
    check_real,
    check_whole,
)
from fantomlab._datasets import Batch

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Pass = list[list[Accumulator]]
"""The tests of each set that one reading of the traces feeds."""

_SINGLE_SAMPLES_ONLY = (
    "only single samples were tested; shares handled in different cycles need pairs (--pairs)"
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TvlaResult(Result, Decision):
    """A `Decision` with the curves behind it. Column j of a curve is sample `window[0]` + j."""

    t: Floats
    """(order, samples), group 0 minus group 1."""
    pair_peaks: Floats | None = None
    """(samples,) the largest |t| among the pairs that hold each sample."""
    window: Window
    source: str
    """ "emulated", "measured" or "imported"; "unlabelled" for a batch that does not say."""
    classes: str = "the recorded groups"
    settings: dict[str, Any] = field(default_factory=dict)

    _figure = "plot_tvla"

    @classmethod
    def from_decision(
        cls,
        decision: Decision,
        ttest: TTestResult,
        *,
        source: str,
        pair_peaks: Floats | None = None,
        **details: Any,
    ) -> "TvlaResult":
        """Wrap a decision on the caller's own accumulators, for printing and plotting."""
        return cls(
            **{part.name: getattr(decision, part.name) for part in fields(Decision)},
            t=ttest.t,
            window=(ttest.start, ttest.start + ttest.t.shape[1]),
            source=source,
            pair_peaks=pair_peaks,
            **details,
        )

    def _more_json(self) -> dict[str, Any]:
        return {
            **super()._more_json(),
            "source": self.source,
            "classes": self.classes,
            "window": self.window,
            "order": len(self.t),
            "pairs": self.pair_peaks is not None,
            "notes": self._notes(),
            **self.settings,
        }

    def __str__(self) -> str:
        first, second = self.traces
        orders = "order 1" if len(self.t) == 1 else f"orders 1 to {len(self.t)}"
        scope = (
            f"  {first:,} and {second:,} {self.source} traces by {self.classes}; samples "
            f"{self.window[0]}:{self.window[1]}, {orders}"
            + " and pairs"
            * (self.pair_peaks is not None)
        )
        return "\n".join([super().__str__(), scope, *(f"  note: {n}" for n in self._notes())])

    def plot(self, ax: "Axes | None" = None, *, regions: Regions = ()) -> "Axes":
        """Draw t along the trace, with the threshold. `regions` are (label, start, stop) bands."""
        return self._draw(ax, regions)

    def _notes(self) -> list[str]:
        notes = []
        if self.pair_peaks is None and (len(self.t) > 1 or self.verdict != Verdict.LEAK):
            notes.append(_SINGLE_SAMPLES_ONLY)
        if self.source == "emulated" and self.verdict == Verdict.NO_LEAK_FOUND:
            notes.append("an emulated pass does not clear a real chip")
        return notes


def tvla(
    source: Source,
    *,
    order: int = 1,
    pairs: bool = False,
    max_distance: int | None = None,
    tuples: Sequence[Sequence[int]] = (),
    chi_squared: bool = False,
    window: Window | None = None,
    specific: str | None = None,
    cipher: str | None = None,
    alpha: float = DEFAULT_ALPHA,
    rule: str = "corrected",
    effect: float | None = None,
    power: float = DEFAULT_POWER,
    noise_free: bool = False,
    memory: int = DEFAULT_MEMORY,
    threads: int | None = None,
    progress: bool = False,
) -> TvlaResult:
    """Test whether two classes of traces differ. `source` is a dataset, its path or a `Batch`.

    The tests are t-tests of orders 1 to `order` at each sample of `window`, and on request all
    `pairs` of samples (at most `max_distance` apart, and with them order 2), chosen `tuples`, and
    `chi_squared`. Pairs whose sums exceed `memory` bytes take several passes over the traces.

    The classes are the recorded groups, or come from an intermediate value of `cipher`:
    `specific` is "round1.sbox_out:bit5", "...:byte0" (Hamming weight under 4 against over 4) or
    "...:byte0=0x2b" (that value against the rest).

    `alpha`, `rule`, `effect` and `power` are those of `decide`; the two sets of "two-set" are the
    first and second half of the traces. In traces that were not emulated, a constant sample counts
    as stuck, and unknown ADC limits are taken to be those of the integer type, unless `noise_free`
    says that they come from a simulation.
    """
    order = check_whole("order", order, 1, HIGHEST_ORDER)
    check_whole("memory", memory, 1)
    check_rule(rule)
    check_real("alpha", alpha, 0, 1, strict=True)
    check_real("power", power, 0, 1, strict=True)
    if effect is not None:
        check_effect(effect)
    if max_distance is not None and check_whole("max_distance", max_distance, 1) and not pairs:
        raise InputError("max_distance limits the test of pairs; ask for pairs too")
    data = TraceSource(source)
    span = data.window(window)
    classes = SpecificClasses.parse(specific, data, cipher).of if specific else _recorded_groups
    sets = 2 if rule == "two-set" else 1

    measured = data.origin not in ("emulated", UNKNOWN_SOURCE) and not noise_free
    limits: Limits | None = data.limits
    if limits is None and measured and data.dtype.kind in "iu" and not data.holds_bit_counts():
        limits = np.iinfo(data.dtype).min, np.iinfo(data.dtype).max
    passes = plan_passes(
        span,
        order=max(order, 2) if pairs else order,
        tuples=tuples,
        chi_squared=chi_squared,
        limits=limits,
        threads=threads,
    )

    evidence: list[list[Evidence]] = [[] for _ in range(sets)]
    ttests: list[TTestResult] = []
    each_set = [[deepcopy(tests) for _ in range(sets)] for tests in passes]
    for index, result in _results(data, each_set, classes, "TVLA", progress):
        evidence[index] += result.evidence()
        if isinstance(result, TTestResult):
            ttests.append(result)
    pair_peaks = np.zeros(span[1] - span[0]) if pairs else None
    if pair_peaks is not None:
        each_set = _pair_passes(ttests, span, max_distance, memory, threads)
        for index, result in _results(data, each_set, classes, "Pairs", progress):
            evidence[index] += result.evidence()
            if index == 0:
                peaks = widened(result.strongest_per_sample(), len(pair_peaks))
                pair_peaks = np.maximum(pair_peaks, peaks)
            del result  # or its t values outlive the next pass

    before_export = data.provenance.get("exported_from") or {}
    unfit = data.provenance.get("unfit_for_tvla") or before_export.get("unfit_for_tvla")
    decision = decide(
        evidence[0],
        second_set=evidence[1] if sets == 2 else None,
        alpha=alpha,
        rule=rule,
        power=power,
        effect=effect,
        expect_noise=measured,
        doubts=[f"these traces are unfit for TVLA: {unfit}"] if unfit else [],
    )
    return TvlaResult.from_decision(
        decision if specific else _with_cycle_counts(decision, data),
        ttests[0],
        source=data.origin,
        pair_peaks=pair_peaks,
        classes=specific or TvlaResult.classes,
        settings={"max_distance": max_distance, "chi_squared": chi_squared, "effect": effect},
    )


def _with_cycle_counts(decision: Decision, data: TraceSource) -> Decision:
    """A scope records equal lengths however long the operation took; its trigger count tells."""
    cycles = data.cycles()
    if cycles is None or decision.timing_leak:
        return decision
    # One more point among the others, so any t beyond chance counts.
    timing = timing_test(*cycles, alpha=decision.alpha / (decision.tests + 1), threshold=1)
    if timing.counter_fault:
        return replace(decision, warnings=[*decision.warnings, timing.reason])
    if timing.verdict != Verdict.LEAK:
        return decision
    earlier = decision.reasons if decision.verdict == Verdict.LEAK else []
    gaps = decision.reasons if decision.verdict == Verdict.INCONCLUSIVE else []
    return replace(
        decision,
        verdict=Verdict.LEAK,
        reasons=[*earlier, f"timing leak: {timing.reason}"],
        warnings=[*decision.warnings, *gaps],
        timing_leak=True,
    )


def _pair_passes(
    ttests: list[TTestResult],
    window: Window,
    max_distance: int | None,
    memory: int,
    threads: int | None,
) -> list[Pass]:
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
    return [[[test] for test in tests] for tests in zip(*parts, strict=True)]


def _recorded_groups(batch: Batch) -> Array:
    if batch.groups is None:
        raise InputError(
            "these traces have no groups; capture with --inputs fixed-vs-random, import with "
            "--groups, or choose classes with --specific"
        )
    return batch.groups


def _results(
    data: TraceSource,
    passes: list[Pass],
    classes: Callable[[Batch], Array],
    name: str,
    progress: bool,
) -> Iterator[tuple[int, Any]]:
    """Run the passes, letting go of each one's sums; yields (set, computed result)."""
    total, sets = len(passes), len(passes[0])
    boundaries = [data.count * index // sets for index in range(sets + 1)]
    while passes:
        accumulators = passes.pop(0)
        task = name if total == 1 else f"{name}, pass {total - len(passes)} of {total}"
        seen = 0
        for batch in data.batches(task, progress):
            for index, tests in enumerate(accumulators):
                rows = slice(*(max(edge - seen, 0) for edge in boundaries[index : index + 2]))
                try:
                    if len(part := take(batch, rows)):
                        feed(tests, part, classes(part), skip=classes is not _recorded_groups)
                except InputError:
                    # A test may have seen only some traces, and so would misnumber a bad one.
                    check_traces(batch.traces, batch.lengths, None, seen).require_finite()
                    raise
            seen += len(batch)
        for index, tests in enumerate(accumulators):
            while tests:
                yield index, tests.pop(0).compute()
