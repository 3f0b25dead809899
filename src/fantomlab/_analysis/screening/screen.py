"""Watches the traces that a statistic reads, and says what would make its outcome unsound."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from fantomlab._analysis.checks import Window, check_labels, check_traces, widened
from fantomlab._analysis.detection.evidence import Limits, extremes, no_samples
from fantomlab._analysis.screening.duplicates import Fingerprints
from fantomlab._analysis.screening.interleaving import GroupOrder
from fantomlab._analysis.screening.misalignment import misalignment
from fantomlab._analysis.screening.outliers import (
    Fences,
    common_burst,
    offset_share,
    second_level,
    sound_range,
    variance_growth,
)
from fantomlab._analysis.screening.rails import find_rails
from fantomlab._analysis.screening.subset import SortedSamples, Subset
from fantomlab._analysis.sums.moments import Moments
from fantomlab._core import Array, Floats, listing, plural, spans

_SAMPLES_AT_ONCE = 1 << 16
_HARMFUL_OFFSET = 0.95
_NOT_ALIGNED = "the traces are not aligned, which can hide a leak"
_CLIPPING = "clipping"


@dataclass
class TraceFaults:
    doubts: list[str] = field(default_factory=list)
    """Why a pass would be unsound."""
    warnings: list[str] = field(default_factory=list)
    clipped: Array = field(default_factory=no_samples)
    suspects: Array = field(default_factory=no_samples)
    """Outliers, and traces that repeat an earlier one."""
    fences: Fences | None = None
    """At the samples that outliers harm."""
    repeats: float = 1.0
    """The factor by which duplicates understate the variance of a group's mean."""

    def sentences(self) -> list[str]:
        """All of it, for a result that has no verdict."""
        found = self.warnings + [doubt for doubt in self.doubts if doubt != _NOT_ALIGNED]
        if len(self.clipped) and not any(doubt.startswith(_CLIPPING) for doubt in self.doubts):
            where = f"{plural(len(self.clipped), 'sample')} ({listing(self.clipped)})"
            found.append(f"{_CLIPPING}: the converter's limit is met in {where}; lower the gain")
        return found


class Screen:
    """An accumulator of bounded size, whose findings do not depend on batches or threads.

    `limits` are the converter's, if known. Traces that are `simulated` have no other rails and no
    glitches, and if they are `noise_free` they may also repeat. Those that were `aligned` hold
    copies of the reference at their ends, which are no rail.
    """

    def __init__(
        self,
        window: Window | None = None,
        *,
        limits: Limits | None = None,
        simulated: bool = False,
        noise_free: bool = False,
        aligned: bool = False,
        threads: int | None = None,
    ) -> None:
        self.window, self.limits, self.threads = window, limits, threads
        self.simulated, self.noise_free, self.aligned = simulated, noise_free, aligned
        self._low: Floats = np.zeros(0)
        self._high: Floats = np.zeros(0)
        self._subset, self._fingerprints = Subset(), Fingerprints()
        self._order: GroupOrder | None = None

    @property
    def _start(self) -> int:
        return self.window[0] if self.window else 0

    def update(self, traces: Array, groups: Array, lengths: Array, rows: Array) -> None:
        """Add one or more finite traces. `rows` are their numbers, which must ascend."""
        batch = check_traces(traces, lengths, self.window, int(rows[0]))
        groups = check_labels(groups, "groups", len(batch), 2)
        if self.limits or not self.simulated:
            self._extend(*extremes(batch, self.threads))
        if not self.noise_free:
            whole = check_traces(traces, lengths, None, 0)
            self._fingerprints.update(whole, groups, rows, self.threads)
        self._subset.update(batch, groups, rows)
        self._follow(GroupOrder.of(groups, rows))

    def merge(self, other: "Screen") -> None:
        """Add the traces that `other` has seen, which come after these."""
        self._extend(other._low, other._high)
        self._fingerprints.merge(other._fingerprints)
        self._subset.merge(other._subset)
        if other._order:
            self._follow(other._order)

    def copy(self) -> "Screen":
        """Shares the kept arrays, which never change."""
        twin = copy(self)
        twin._subset, twin._fingerprints, twin._order = Subset(), Fingerprints(), None
        twin.merge(self)
        return twin

    def _extend(self, low: Floats, high: Floats) -> None:
        width = max(len(low), len(self._low))
        self._low = np.minimum(widened(self._low, width, np.inf), widened(low, width, np.inf))
        self._high = np.maximum(widened(self._high, width, -np.inf), widened(high, width, -np.inf))

    def _follow(self, order: GroupOrder) -> None:
        self._order = self._order.then(order) if self._order else order

    def faults(
        self,
        moments: list[Moments],
        *,
        expect_noise: bool,
        locate: Callable[[Fences], Array] | None = None,
        order: int = 1,
        tuples: Sequence[Sequence[int]] = (),
    ) -> TraceFaults:
        """`moments` are the statistic's own, of each group or of all traces.

        `locate` numbers the traces that cross some fences. Without it, only those that the screen
        has kept can be named. Outliers are judged by their harm to tests up to `order`, and to
        those of `tuples` of samples.
        """
        faults = TraceFaults()
        if self._order and (blocks := self._order.warning()):
            faults.warnings.append(blocks)
        if shifted := misalignment(self._subset.traces(), self._start):
            faults.warnings.append(shifted)
            faults.doubts.append(_NOT_ALIGNED)
        faults.clipped = self._at_limits()
        if not expect_noise and self._has_exact_fixed_class():
            return faults
        if not self.simulated:
            orders = np.full(len(self._low), order)
            for samples in tuples:
                own = np.isin(self._start + np.arange(len(orders)), samples)
                orders[own] = np.maximum(orders[own], len(samples))
            self._check_values(faults, moments, orders, locate or self._kept_outliers)
        self.check_duplicates(faults, expect_noise=expect_noise)
        return faults

    def clipped(self, *, expect_noise: bool) -> Array:
        """The samples that `faults` would call clipped. This needs no statistic."""
        faults = TraceFaults(clipped=self._at_limits())
        if not self.simulated and (expect_noise or not self._has_exact_fixed_class()):
            self._check_values(faults, [], np.zeros(0), self._kept_outliers)
        return faults.clipped

    def step(self) -> float:
        """The distance between neighbouring codes. Tiny for samples that lie on no grid."""
        traces = list(self._subset.traces().values())
        return SortedSamples.of(traces, slice(0, min(self._subset.width, _SAMPLES_AT_ONCE))).step

    def _at_limits(self) -> Array:
        if not self.limits:
            return no_samples()
        touching = (self._low <= self.limits[0]) | (self._high >= self.limits[1])
        return self._start + np.flatnonzero(touching)

    def _has_exact_fixed_class(self) -> bool:
        """That is how an emulation without noise looks once it has lost its label."""
        fixed, others = (list(kept.values()) for kept in self._subset.groups)
        if len(fixed) < 2 or fixed[0].dtype.kind == "f":
            return False
        alike = [np.array_equal(trace, fixed[0]) for trace in fixed + others]
        return all(alike[: len(fixed)]) and not all(alike)

    def _check_values(
        self,
        faults: TraceFaults,
        moments: list[Moments],
        orders: Array,
        locate: Callable[[Fences], Array],
    ) -> None:
        width = len(self._low)
        moments = [each.widened(width) for each in moments]
        growth, low, high = np.zeros((3, width))
        bursts: list[tuple[float, Fences]] = []
        railed, rails = np.zeros(width, bool), set[float]()
        kept = [traces for traces in self._subset.groups if traces]
        for part in spans(width, _SAMPLES_AT_ONCE):
            groups = [SortedSamples.of(list(each.values()), part) for each in kept]
            pooled = groups[0].joined(groups[1]) if len(groups) > 1 else groups[0]
            reach, sound = (self._low[part], self._high[part]), sound_range(groups, pooled.step)
            low[part], high[part] = sound
            railed[part], values = find_rails(pooled, reach, sound, any_level=not self.aligned)
            rails.update(values)
            if moments:
                summed = groups if len(groups) == len(moments) else [pooled]
                sums = [each.part(part) for each in moments]
                growth[part] = variance_growth(summed, sums, reach, sound, orders[part])
                count = np.sum([each.counts for each in sums], axis=0)
                bursts += common_burst(groups, pooled, count, self._start + part.start)

        if len(unstated := np.setdiff1d(self._start + np.flatnonzero(railed), faults.clipped)):
            faults.clipped = np.union1d(faults.clipped, unstated)
            levels = " and ".join(f"{rail:g}" for rail in sorted(rails))
            faults.doubts.append(
                f"{_CLIPPING}: values pile up at {levels} in "
                f"{plural(len(unstated), 'sample')} ({listing(unstated)}); lower the gain or move "
                "the offset, and import with --limits"
            )
        if len(harmed := np.flatnonzero((growth > 0) & ~railed)):
            faults.fences = Fences(self._start + harmed, low[harmed], high[harmed])
            faults.suspects = rows = locate(faults.fences)
            faults.doubts.append(
                f"outliers in {name_traces(rows) if len(rows) else 'a few traces'} raise the "
                f"variance up to {growth[harmed].max():,.1f} times at "
                f"{plural(len(harmed), 'sample')} ({listing(self._start + harmed)}); drop or "
                "repeat such traces, unless they are all of one group and may be the leak"
            )
        elif odd := second_level(kept):
            level, gap = odd
            faults.suspects = rows = locate(replace(level, samples=self._start + level.samples))
            faults.doubts.append(
                f"outliers in many traces, among them {listing(rows)}, lie {gap:.3g} or more from "
                f"the level of the others; drop these {len(rows):,}, or test each level by itself"
            )
        elif (share := offset_share(self._fingerprints.subset.groups)) > _HARMFUL_OFFSET:
            faults.doubts.append(
                f"an offset of whole traces makes {share:.1%} of the variance, which can drown a "
                "leak; steady the baseline, or subtract each trace's mean"
            )
        elif bursts:
            factor, fences = max(bursts, key=lambda burst: burst[0])
            faults.suspects = rows = locate(fences)
            faults.doubts.append(
                f"outliers in many traces: a burst in {name_traces(rows)} makes sample "
                f"{fences.samples[0]} vary {factor:,.0f} times as widely as it does in the others; "
                "drop these, or test both kinds by themselves"
            )

    def _kept_outliers(self, fences: Fences) -> Array:
        shifted = replace(fences, samples=fences.samples - self._start)
        kept = self._subset.traces().items()
        rows = [row for row, t in kept if shifted.crossed_by(t[None], np.array([len(t)]))[0]]
        return np.array(sorted(rows), np.int64)

    def check_duplicates(self, faults: TraceFaults, *, expect_noise: bool) -> None:
        """Add them to `faults`."""
        if self.noise_free or not (
            found := self._fingerprints.duplicates(expect_noise=expect_noise)
        ):
            return
        faults.repeats, faults.suspects = found.repeats, np.union1d(faults.suspects, found.copies)
        across = ", some in both groups" if found.across_groups else ""
        faults.doubts.append(
            f"duplicates in {name_traces(found.copies)}{across}: trace {found.copies[0]} equals "
            f"trace {found.original}; keep one of each, and check that the scope was rearmed and "
            "no file imported twice, or give --noise-free if they are simulated"
        )


def name_traces(rows: Array) -> str:
    return f"trace {rows[0]}" if len(rows) == 1 else f"{len(rows):,} traces ({listing(rows)})"
