"""Which samples of a run count, which do not, and which cannot be told apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fantomlab._analysis import Evidence
from fantomlab._assessment.auditing.blame import SHOWS_AGAIN
from fantomlab._assessment.leakage.leak import Leak
from fantomlab._assessment.narrowing.result import Exemption
from fantomlab._assessment.narrowing.rules import COUNTS, OUTSIDE
from fantomlab._assessment.narrowing.sieve import Sieve
from fantomlab._assessment.narrowing.timelines import Timeline, Timelines
from fantomlab._core import Array
from fantomlab._emulator import SampleAxis

MIXED = -2
"""The ruling on a sample that may hold both what counts and what does not."""


@dataclass(frozen=True)
class SampleRulings:
    rulings: Array
    """For each sample. The last holds for all later ones too."""
    shifted_from: int | None
    """The first sample that a secret moves, by a branch or the like that does not count."""
    counted_cycles: Array
    """Whether each cycle counts. The last holds for all later ones too."""
    smeared: bool = False
    """Whether the probe's response mixes neighbouring cycles."""
    left_to_audit: bool = False
    """Whether only that makes samples `MIXED`, and an audit has tested their cycles one by one."""

    def of(self, samples: Array) -> Array:
        """For (points, samples that each combines). A point is exempt only if all of them are."""
        each = self.rulings[np.minimum(samples, len(self.rulings) - 1)]
        lowest = each.min(axis=1)
        if self.shifted_from is not None:
            lowest[(lowest == COUNTS) & (samples.max(axis=1) >= self.shifted_from)] = MIXED
        return np.where(lowest < OUTSIDE, lowest, each[:, -1])

    def select(self, wanted: Sequence[int], part: Evidence) -> Evidence:
        """The points with these rulings. The others still count as tests."""

        def kept(samples: Array) -> Array:
            return np.isin(self.of(samples), wanted, kind="table")

        points, summary = kept(part.samples), part.summary
        if self.shifted_from and COUNTS in wanted:  # The timing test judges the lengths.
            traces = summary.lengths.sum(axis=1, keepdims=True)
            summary = replace(summary, values=np.array([self.shifted_from]), lengths=traces)
        lists = {x: getattr(part, x) for x in ("constant", "undefined", "stuck", "covered")}
        return replace(
            part,
            summary=summary,
            samples=part.samples[points],
            t=part.t[points],
            score=part.score[points],
            **{name: samples[kept(samples[:, None])] for name, samples in lists.items()},
        )

    def with_leaks_of(self, cycles: Array, axis: SampleAxis) -> "SampleRulings":
        """Of these cycles, each that counts makes its own samples count, whatever else they mix."""
        counts = self.counted_cycles[np.minimum(cycles, len(self.counted_cycles) - 1)]
        own = np.isin(axis.cycle(np.arange(len(self.rulings))), cycles[counts])
        settled = self.left_to_audit and MIXED not in self.rulings[own]
        return replace(self, rulings=np.where(own, COUNTS, self.rulings), left_to_audit=settled)

    @property
    def set_aside(self) -> tuple[tuple[int, int], ...]:
        """The spans of samples that the tests pass over."""
        mixed_too = self.shifted_from or self.smeared
        aside = self.rulings != COUNTS if mixed_too else self.rulings >= OUTSIDE
        edges = np.flatnonzero(np.diff(aside, prepend=False, append=False))
        return tuple(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def rule_on_samples(
    sieve: Sieve,
    examples: Sequence[Timeline],
    *,
    constant: bool,
    audited: Sequence[Exemption] | None,
) -> SampleRulings:
    """`constant` says that all traces took the same time.

    `audited` is what an audit found exempt, if it has tested all that the run does.
    """
    timelines, options = sieve.timelines, sieve.bench.options
    steering = [site.address for site in sieve.exempt_steering]
    length = max(int(each.walk.cycles.sum()) for each in examples)

    def padded(timeline: Timeline, values: Array) -> Array:
        cycles = timeline.by_cycle(values)
        return np.pad(cycles, (0, length - len(cycles)), "edge")

    places = padded(examples[0], examples[0].walk.places)
    apart, steered, counts = np.zeros((3, length), bool)
    for each in examples:
        apart |= padded(each, each.walk.places) != places
        steered |= padded(each, np.isin(timelines.addresses(each), steering))
    moved = bool(steering) and not constant
    if not constant:  # Calls that are not among the examples may be anywhere after that.
        apart[(apart | steered).argmax() :] = True

    exempt = np.full(length, COUNTS, np.int16)
    for each in examples:
        rulings, crossings = (padded(each, x) for x in _on_steps(timelines, each, audited or ()))
        # Where traces are not aligned, a transition is left to the audit.
        counts |= (rulings == COUNTS) | (crossings & ~(apart & (audited is not None)))
        exempt = np.maximum(exempt, rulings)
    rulings = np.where(counts, COUNTS, exempt)
    if constant:
        rulings[apart & counts & ((exempt >= OUTSIDE) | bool(steering))] = MIXED
    elif counts[apart].any():
        rulings[apart] = MIXED if moved or (exempt[apart] >= OUTSIDE).any() else COUNTS
    width, jitter = options["samples_per_cycle"], options["jitter"]
    early, late = sieve.bench.axis.reach
    return SampleRulings(
        _delayed(np.repeat(_delayed(rulings, late - early)[-early:], width), jitter),
        shifted_from=max(int(apart.argmax()) + early, 1) * width if moved else None,
        smeared=late > early,
        left_to_audit=audited is not None and not jitter and MIXED not in rulings,
        counted_cycles=rulings == COUNTS,
    )


def _on_steps(
    timelines: Timelines, timeline: Timeline, audited: Sequence[Exemption]
) -> tuple[Array, Array]:
    """The ruling on each step, and those out of scope that replace a word from within it.

    An allowed value shows again in the instruction that replaces it. That step is allowed too if
    the audit saw this, since the audit has tested its other terms one by one.
    """
    rulings, crossings = timelines.rulings(timeline), timelines.crossings(timeline)
    echoes: dict[int, list[int]] = {}
    for each in audited:
        leak = each.finding
        if each.entry and isinstance(leak, Leak) and leak.partner and SHOWS_AGAIN in leak.cause:
            echoes.setdefault(each.entry, []).append(leak.partner.address)
    own = rulings.copy()
    for entry, addresses in echoes.items():
        echo = np.isin(timelines.addresses(timeline), addresses) & (own <= OUTSIDE)
        echo &= timelines.follow(timeline, own == entry)
        rulings[echo], crossings[echo] = entry, False
    return rulings, crossings


def _delayed(rulings: Array, most: int) -> Array:
    """With jitter or a response, a sample may hold any of so many before it."""
    if not most:
        return rulings
    from scipy import ndimage

    window = {"size": most + 1, "origin": most // 2, "mode": "nearest"}
    rulings = np.pad(rulings, (0, most), "edge")
    lowest = ndimage.minimum_filter1d(rulings, **window)
    highest = ndimage.maximum_filter1d(rulings, **window)
    return np.where((lowest >= OUTSIDE) | (lowest == highest), highest, MIXED).astype(np.int16)
