"""The one driver of two-class tests, for stored traces and for campaigns."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fantomlab._analysis import (
    ChiSquared,
    Evidence,
    Fences,
    Limits,
    LongTTest,
    LongTTestResult,
    Moments,
    PairResult,
    PairTTest,
    Screen,
    TimingTest,
    TraceFaults,
    TTest,
    TTestResult,
    TupleTTest,
    Window,
    add_sums,
    decide,
    widened,
)
from fantomlab._assessment.leakage.labels import LEFT_OUT, SpecificClasses
from fantomlab._assessment.leakage.result import TvlaResult
from fantomlab._assessment.leakage.screening import rows_of
from fantomlab._assessment.run.fold import Subtotal, fold
from fantomlab._capture import (
    TWO_CLASS_INPUTS,
    Campaign,
    EmulatedBench,
    SummedBatch,
    SummedCampaign,
)
from fantomlab._ciphers import Cipher
from fantomlab._core import Array, Floats, spans
from fantomlab._datasets import Batch, Source
from fantomlab._emulator import NotSummableError
from fantomlab._options import LEVEL_EFFECTS, TvlaOptions

Statistic = TTest | LongTTest | PairTTest | TupleTTest | ChiSquared

_HISTOGRAMS_PER_PASS = 32_768


def plan_passes(
    span: Window,
    options: TvlaOptions,
    limits: Limits | None,
    threads: int | None,
    *,
    open_ended: bool = False,
) -> list[list[Statistic]]:
    """The statistics that `options` ask for, but for pairs, in passes that each fit in memory.

    The first is the t-test of single samples. If `open_ended`, it is not held to `span`, and so
    covers traces that turn out to be longer.
    """
    order = max(options["order"], 2) if options["pairs"] else options["order"]
    single = TTest(order, window=None if open_ended else span, limits=limits, threads=threads)
    passes: list[list[Statistic]] = [[single]]
    for size in sorted({len(samples) for samples in options["tuples"]}):
        chosen = [samples for samples in options["tuples"] if len(samples) == size]
        passes[0].append(TupleTTest(chosen, limits=limits, threads=threads))
    if options["chi_squared"]:
        parts = spans(span[1], _HISTOGRAMS_PER_PASS, span[0])
        add_to_passes(
            passes, [ChiSquared(window=(p.start, p.stop), threads=threads) for p in parts]
        )
    return passes


def add_to_passes(passes: list[list[Statistic]], parts: Sequence[Statistic]) -> None:
    """The first part joins the first pass over the traces; each other one gets its own."""
    passes[0].append(parts[0])
    passes += [[part] for part in parts[1:]]


@dataclass
class TwoClassSums:
    """All that one pass keeps of some traces."""

    statistics: list[Statistic]
    timing: TimingTest | None = None
    """Of the cycle counts."""
    specific: str | None = None
    """Classes from an intermediate value of `cipher`, in place of the recorded groups."""
    cipher: str | Cipher | None = None
    retries: dict[str, int] = field(default_factory=dict)
    doubts: set[str] = field(default_factory=set)
    screen: Screen | None = None
    """Checks the traces that the first statistic reads. Those from a real board always get one."""
    first: int = 0
    """The number of the next batch's first trace."""

    def seek(self, row: int) -> None:
        self.first = row

    def groups_of(self, batch: Batch) -> Array:
        if self.specific:
            return SpecificClasses.parse(self.specific, self.cipher).of(batch)
        return batch.required("groups", "a test of two classes")

    def update(self, batch: Batch | SummedBatch) -> None:
        if isinstance(batch, SummedBatch):
            self._add_sums(batch)
            return
        self._note(batch.info.retries, batch.info.doubts)
        groups, rows = self.groups_of(batch), rows_of(batch, self.first)
        if self.specific and not (kept := groups != LEFT_OUT).all():
            batch, groups, rows = batch.take(kept), groups[kept], rows[kept]
        if not len(batch):
            return
        for statistic in self.statistics:
            statistic.update(batch.traces, groups, batch.lengths)
        if self.timing:
            self.timing.update(batch.fields["cycles"], groups)
        single = self.statistics[0] if self.statistics else None
        if not self.screen and batch.info.source == "measured" and isinstance(single, TTest):
            self.screen = Screen(single.window, limits=single.limits, threads=single.threads)
        if self.screen:
            self.screen.update(batch.traces, groups, batch.lengths, rows)

    def _add_sums(self, batch: SummedBatch) -> None:
        (test,) = self.statistics
        assert isinstance(test, TTest | LongTTest)
        self._note({}, batch.doubts)
        add_sums(test, batch.powers, batch.clipped, batch.groups, batch.cycles)
        if self.timing:
            self.timing.update(batch.cycles, batch.groups)

    def merge(self, other: "TwoClassSums") -> None:
        for ours, theirs in zip(self.statistics, other.statistics, strict=True):
            ours.merge(theirs)  # type: ignore[arg-type]
        if self.timing and other.timing:
            self.timing.merge(other.timing)
        self.screen = _joined(self.screen, other.screen)
        self._note(other.retries, other.doubts)

    def _note(self, retries: Mapping[str, int], doubts: Iterable[str]) -> None:
        self.retries = dict(Counter(self.retries) + Counter(retries))
        self.doubts.update(doubts)


def _joined(ours: Screen | None, theirs: Screen | None) -> Screen | None:
    if ours is None:
        return theirs.copy() if theirs else None
    if theirs:
        ours.merge(theirs)
    return ours


def set_rows(count: int, rule: str) -> list[range]:
    """The two sets of the two-set rule are the first and the second half of the traces."""
    return [range(count // 2), range(count // 2, count)] if rule == "two-set" else [range(count)]


def sum_classes(
    source: Source,
    empty: TwoClassSums,
    rows: range,
    subtotal: Subtotal[TwoClassSums] | None = None,
    **folding: Any,
) -> TwoClassSums:
    """`subtotal` and `folding` are what `fold` takes."""
    if isinstance(source, Campaign) and source.is_long:
        empty = replace(empty, statistics=list(map(_compact, empty.statistics)))
    exact = bool(empty.statistics) and all(isinstance(each, LongTTest) for each in empty.statistics)
    subtotal = subtotal or Subtotal()

    def folded(source: Source) -> TwoClassSums:
        return fold(
            source, lambda: deepcopy(empty), rows, exact=exact, subtotal=subtotal, **folding
        )

    if summed := _without_traces(source, empty, len(rows) - subtotal.traces):
        try:
            return folded(summed)
        except NotSummableError:
            if exact:  # its one accumulator may hold a part of a stretch
                subtotal.traces, subtotal.sums = 0, None
    return folded(source)


def _without_traces(source: Source, empty: TwoClassSums, traces: int) -> SummedCampaign | None:
    """If the emulator can make all that `empty` keeps, and so need not store the traces."""
    if not (isinstance(source, Campaign) and isinstance(source.bench, EmulatedBench)):
        return None
    if len(empty.statistics) != 1 or empty.specific or empty.screen or not source.bench.can_sum:
        return None
    (test,) = empty.statistics
    first_order = isinstance(test, LongTTest) or (isinstance(test, TTest) and test.order == 1)
    if (
        not first_order
        or test.limits != source.info.limits
        or source.schedule.inputs not in TWO_CLASS_INPUTS
    ):
        return None
    return SummedCampaign(source, test.window[1] if test.window else sys.maxsize, traces)


def _compact(empty: Statistic) -> Statistic:
    if isinstance(empty, TTest) and empty.order == 1:
        return LongTTest(window=empty.window, limits=empty.limits)
    return empty


class TwoClassEvidence:
    """Gathers what the passes found, so that their sums can be let go, and decides."""

    def __init__(self, sets: int, locate: Callable[[Fences], Array] | None = None) -> None:
        """`locate` numbers the outliers, if the traces can be read again."""
        self.ttests: list[Any] = []
        """Of single samples, for each set: a `TTestResult`, unless it is of a long campaign."""
        self.timing: TimingTest | None = None
        self._evidence: list[list[Evidence]] = [[] for _ in range(sets)]
        self._pair_peaks: Floats | None = None
        self._screen: Screen | None = None
        self._moments: list[Moments] = []
        self._locate = locate

    def add(self, number: int, sums: TwoClassSums) -> None:
        """One pass over the set with this number."""
        for statistic in sums.statistics:
            result = statistic.compute()
            self._evidence[number] += result.evidence()
            if isinstance(result, TTestResult | LongTTestResult):
                self.ttests.append(result)
            elif isinstance(result, PairResult) and number == 0:
                self._add_peaks(result.strongest_per_sample())
        if self.timing and sums.timing:
            self.timing.merge(sums.timing)
        elif sums.timing:
            self.timing = deepcopy(sums.timing)
        if sums.screen and isinstance(single := sums.statistics[0], TTest):
            self._screen = _joined(self._screen, sums.screen)
            earlier = zip(self._moments, single.moments, strict=False)
            self._moments = [a.merged(b) for a, b in earlier] or single.moments

    def _add_peaks(self, peaks: Floats) -> None:
        earlier = self._pair_peaks
        width = max(self.ttests[0].t.shape[1], len(peaks), 0 if earlier is None else len(earlier))
        self._pair_peaks = widened(peaks, width)
        if earlier is not None:
            self._pair_peaks = np.maximum(self._pair_peaks, widened(earlier, width))

    def decide(
        self,
        options: TvlaOptions,
        labels: Mapping[str, Any],
        stop: int | None = None,
        copies: TraceFaults | None = None,
        select: Callable[[Evidence], Evidence] = lambda part: part,
        **circumstances: Any,
    ) -> TvlaResult:
        """`labels` are further fields of the result, and `circumstances` arguments of `decide`.

        Samples from `stop` on are passed over. `copies` are the duplicates that the traces had
        before they were preprocessed. `select` keeps the points that are to be judged.
        """
        faults = TraceFaults()
        if self._screen:
            noisy = circumstances.get("expect_noise", False)
            faults = self._screen.faults(
                self._moments,
                expect_noise=noisy,
                locate=self._locate,
                order=max(options["order"], 2 if options["pairs"] else 1),
                tuples=options["tuples"],
            )
        if copies:
            faults.doubts += [doubt for doubt in copies.doubts if doubt not in faults.doubts]
            faults.suspects = np.union1d(faults.suspects, copies.suspects)
            faults.repeats = max(faults.repeats, copies.repeats)
        first, *second = (
            [select(_marked(part.before(stop) if stop else part, faults)) for part in parts]
            for parts in self._evidence
        )
        circumstances["doubts"] = [*circumstances.get("doubts", ()), *faults.doubts]
        decision = decide(
            first,
            second_set=second[0] if second else None,
            alpha=options["alpha"],
            looks=options["looks"] or 1,
            rule=options["rule"],
            power=options["power"],
            effect=declared_effect(options),
            **circumstances,
        )
        return TvlaResult.from_decision(
            replace(decision, warnings=faults.warnings + decision.warnings),
            self.ttests[0],
            pair_peaks=self._pair_peaks,
            suspect_traces=faults.suspects.tolist(),
            **labels,
        )


def _marked(part: Evidence, faults: TraceFaults) -> Evidence:
    clipped = part.summary.clipped
    if len(faults.clipped):
        clipped = np.union1d(clipped, faults.clipped)
    return replace(part, summary=replace(part.summary, clipped=clipped, repeats=faults.repeats))


def declared_effect(options: TvlaOptions) -> float | None:
    level = options["level"]
    return LEVEL_EFFECTS[level] if level else options["effect"]
