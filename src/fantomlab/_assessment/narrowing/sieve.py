"""Sorts what tracking and the timing test find into what counts and what does not."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fantomlab._analysis import TimingResult
from fantomlab._assessment.constant_time.like_calls import common_inputs, spread
from fantomlab._assessment.constant_time.secrets import SecretTracking, SecretUse
from fantomlab._assessment.narrowing.partings import partings, stretches
from fantomlab._assessment.narrowing.result import Exemption
from fantomlab._assessment.narrowing.rules import COUNTS, Narrowing, frames, is_named
from fantomlab._assessment.narrowing.timelines import Timeline, Timelines
from fantomlab._assessment.narrowing.untracked import untracked_sides
from fantomlab._capture import EmulatedBench, Schedule, differing_in_secrets
from fantomlab._core import Array, Site, Verdict, plural, printable, ranges
from fantomlab._emulator import ADDRESS, BRANCH, LATENCY, NO_LEAKAGE
from fantomlab._isa import ALWAYS, Instruction
from fantomlab._target import Calls

_COUNTED_CYCLES, _FEWEST_COUNTED = 2 * 10**9, 64
_COMPARED_CYCLES, _FEWEST_PAIRS, _MOST_PAIRS = 4_000_000, 4, 512
_EXAMPLE_CYCLES, _FEWEST_EXAMPLES, _MOST_EXAMPLES = 1_000_000, 2, 32


@dataclass(frozen=True, kw_only=True)
class TimeCauses:
    """The instructions at which secrets were seen to change a call's path or its time."""

    counted: tuple[SecretUse, ...] = ()
    exempt: tuple[Exemption, ...] = ()
    implied: tuple[SecretUse, ...] = ()
    """The addresses that count, and that follow from a branch that does not."""
    pairs: int = 0
    """Of calls, that were compared."""
    released: bool = False
    """Whether some part at a value that `lab_public` has declared."""

    def applied_to(self, times: TimingResult) -> TimingResult:
        causes = ["findings that do not count"] if self.exempt else []
        causes += ["values that lab_public declares"] if self.released else []
        if self.counted or not causes or times.constant or times.counter_fault:
            return times
        if times.source == "emulated":
            reason = (
                f"time varies ({spread(times)}), but "
                f"{plural(self.pairs, 'pair')} of calls part only at {' and '.join(causes)}"
            )
            return replace(times, verdict=Verdict.NO_LEAK_FOUND, reason=reason)
        if times.verdict != Verdict.LEAK:
            return times
        reason = (
            f"{times.reason}; {' and '.join(causes)} change the time too, and on a board "
            "their part cannot be told from the rest"
        )
        return replace(times, verdict=Verdict.INCONCLUSIVE, reason=reason)


class Sieve:
    """A `Narrowing`, with the emulator that says where each cycle belongs."""

    def __init__(
        self, bench: EmulatedBench, narrowing: Narrowing, tracking: SecretTracking
    ) -> None:
        self.bench, self.narrowing = bench, narrowing
        self.timelines = Timelines(bench, narrowing)
        self.tracking, self.exempt = sift(tracking, narrowing)
        """The uses that count, and the others."""
        timed = (BRANCH, LATENCY, ADDRESS) if bench.options["data_cache"] else (BRANCH, LATENCY)
        self._steering = [use for use in self.tracking.uses if use.kind in timed]
        self.exempt_steering = [each.finding for each in self.exempt if each.kind in timed]
        self._rows: dict[tuple[int, int], dict[int, int]] = {}

    def absent(self, schedule: Schedule) -> list[str]:
        """A doubt for each function of `only` that was never seen to run, or has no end."""
        if not self.narrowing.only:
            return []
        stacks = [frames(use) for use in self.tracking.uses]
        missing = {x for x in self.narrowing.only if not any(_holds(each, x) for each in stacks)}
        first = schedule.draw(range(_MOST_EXAMPLES))
        modes = (
            replace(schedule, given={**schedule.given, **public}).draw(range(1))
            for public in self.tracking.public_values
        )
        for stimuli in (first, *modes):
            for row in range(min(len(stimuli), self._most_examples)):
                if missing := missing - self.timelines.functions:
                    self.timelines.of(stimuli, row)
        symbols = self.bench.image.symbols
        return [*self._open_ends(first)] + [
            f"only names {printable(name)}, but "
            + ("it never" if name in symbols else "no such function")
            + " ran while the trigger was high"
            for name in self.narrowing.only
            if name in missing - self.timelines.functions
        ]

    def untracked(self) -> list[str]:
        branches = [
            x for x in self.exempt_steering if isinstance(x, SecretUse) and x.kind == BRANCH
        ]
        if not branches:
            return []
        gaps = untracked_sides(self.bench.image, self.narrowing, branches, self.tracking.blocks)
        return list(dict.fromkeys(gaps))

    def _open_ends(self, stimuli: Calls) -> Iterator[str]:
        """Assembly may run on into the next function. No chain of calls shows that."""
        if not self.timelines.places:
            self.timelines.of(stimuli)
        image, places = self.bench.image, self.timelines.places
        ran = {(instruction.address, calls) for instruction, calls in places}
        for last, calls in places:
            goes_on = not last.branches or last.op in ("bl", "blx") or last.condition != ALWAYS
            if goes_on and last.end in image.function_starts and (last.end, calls) in ran:
                here, there = (image.locate(x, calls=calls) for x in (last.address, last.end))
                if self.narrowing.includes(here) and not self.narrowing.includes(there):
                    yield (
                        f"{printable(here.function)} runs on into {printable(there.function)} "
                        "without a branch; name that in only too"
                    )

    def examples(self, schedule: Schedule, count: int, *, timed: bool) -> list[Timeline]:
        """Some of the first `count` calls; if `timed`, with the fastest and the slowest."""
        most = self._most_examples
        rows = list(self._telling_rows(schedule, count) if timed else range(count))[:most]
        return [self.timelines.of(schedule.draw(range(row, row + 1))) for row in rows]

    def time_causes(self, schedule: Schedule, count: int, *, settled: bool = True) -> TimeCauses:
        """Compare some of the first `count` calls each with its like, but for the secrets.

        `settled` says that what `lab_public` declares need not explain anything.
        """
        releases = any(not each.secret for each in self.tracking.declarations)
        if not self.exempt_steering and (settled or not releases):
            return TimeCauses()
        pairs, found = list(self._pairs(schedule, count)), dict[tuple[str, int], int]()
        implies, moved = any(each.kind == BRANCH for each in self.exempt), Counter[int]()
        for first, second in (map(self.timelines.of, pair) for pair in pairs):
            if implies:
                moved |= self._moved_accesses(first, second)
            for key, times in self._partings(first, second).items():
                found[key] = max(found.get(key, 0), times)
        uses = [
            SecretUse.at(self._as_tracked(self.timelines.site(place)), kind=kind, times=times)
            for (kind, place), times in found.items()
        ]
        secret = [use for use in uses if not (releases and self._is_public(use))]
        counted, exempt = _sorted(secret, self.narrowing)
        known = {(use.kind, use.address) for use in self._steering}
        counted = self._steering + [x for x in counted if (x.kind, x.address) not in known]
        released = len(secret) < len(uses)
        return TimeCauses(
            counted=tuple(counted),
            exempt=tuple(exempt),
            implied=self._implied(moved, releases=releases),
            pairs=len(pairs),
            released=released,
        )

    def _as_tracked(self, site: Site) -> Site:
        """Tracking gives an early return the line of its test."""
        uses = [x for x in (*self._steering, *self.exempt_steering) if isinstance(x, SecretUse)]
        here = site.address, site.called_from
        return next((x for u in uses for x in u.routes if (x.address, x.called_from) == here), site)

    def _moved_accesses(self, first: Timeline, second: Timeline) -> Counter[int]:
        """The places that use other addresses, where the two calls go the same way."""
        ours, theirs, moved = self._accesses(first), self._accesses(second), Counter[int]()
        for one, other in stretches(first.walk, second.walk):
            a, b = ours[one], theirs[other]
            moved.update(first.walk.places[one][(a != b) & (a != 0) & (b != 0)].tolist())
        return moved

    def _accesses(self, timeline: Timeline) -> Array:
        """For each step, the sum of the addresses that it loads from or stores to."""
        addresses, steps = self.timelines.accesses(timeline, lambda each: bool(each.transfer))
        return np.bincount(steps, addresses, len(timeline.walk.places))

    def _implied(self, moved: Counter[int], *, releases: bool) -> tuple[SecretUse, ...]:
        known = {use.address for use in self.tracking.addresses}
        known |= self.tracking.public_accesses if releases else set()
        uses = (
            SecretUse.at(self.timelines.site(place), kind=ADDRESS, times=times)
            for place, times in moved.items()
        )
        return tuple(_sorted((x for x in uses if x.address not in known), self.narrowing)[0])

    def _is_public(self, use: SecretUse) -> bool:
        """With equal public inputs and masks, only a declared value differs and is no secret."""
        steered = (*self._steering, *self.exempt_steering)
        if any(use.address == each.address for each in steered):
            return False
        if use.kind == BRANCH:
            return use.address in self.tracking.public_branches
        return use.address not in self.tracking.on_secrets

    def _partings(self, first: Timeline, second: Timeline) -> dict[tuple[str, int], int]:
        times: dict[tuple[str, int], int] = {}
        for step, branches in partings(first.walk, second.walk):
            place = int(first.walk.places[step])
            key = BRANCH if branches else _slowed_by(self.timelines.places[place][0]), place
            times[key] = times.get(key, 0) + 1
        return times

    @property
    def _most_examples(self) -> int:
        return self._affordable(_EXAMPLE_CYCLES, _FEWEST_EXAMPLES, _MOST_EXAMPLES)

    def _affordable(self, cycles: int, fewest: int, most: int) -> int:
        return min(max(cycles // self.bench.machine.typical_cycles, fewest), most)

    def _telling_rows(self, schedule: Schedule, count: int) -> dict[int, int]:
        """One for each cycle count, from both ends inwards since rare ones lie there; then any.

        With each comes a number for the inputs that owe nothing to its class.
        """
        count = self._affordable(_COUNTED_CYCLES, min(_FEWEST_COUNTED, count), count)
        if (key := (schedule.run, count)) not in self._rows:
            cycles, inputs = list[int](), list[int]()
            for stimuli in map(schedule.draw, ranges(range(count), self.bench.batch_size)):
                cycles += self.bench.machine.run(stimuli, NO_LEAKAGE).cycles.tolist()
                inputs += map(hash, common_inputs(schedule, stimuli))
            firsts = np.unique(cycles, return_index=True)[1].tolist()
            inwards = [row for pair in zip(firsts, firsts[::-1], strict=True) for row in pair]
            rows = [*inwards, *range(min(count, _MOST_PAIRS))]
            self._rows[key] = {row: inputs[row] for row in rows}
        return self._rows[key]

    def _pairs(self, schedule: Schedule, count: int) -> Iterator[list[Calls]]:
        """Calls with the same masks and public inputs."""
        rows = self._telling_rows(schedule, count)
        most = self._affordable(_COMPARED_CYCLES, _FEWEST_PAIRS, _MOST_PAIRS)
        order = list(rows)
        for index, row in enumerate(order[:most]):
            others = (x for x in order[index + 1 :] + order[:index] if rows[x] == rows[row])
            if (other := next(others, None)) is None:
                both = differing_in_secrets(schedule, 2, row)
                yield [both.take([0]), both.take([1])]
            else:
                own, theirs = range(row, row + 1), schedule.draw(range(other, other + 1))
                yield [schedule.draw(own), schedule.share(own, theirs.values)]


def sift(tracking: SecretTracking, narrowing: Narrowing) -> tuple[SecretTracking, list[Exemption]]:
    """The tracking with only the uses that count, and the others."""
    if not narrowing:
        return tracking, []
    counted, exempt = _sorted(tracking.uses, narrowing)
    return with_uses(tracking, counted), exempt


def with_uses(tracking: SecretTracking, uses: Sequence[SecretUse]) -> SecretTracking:
    addresses, branches, latencies = (
        tuple(use for use in dict.fromkeys(uses) if use.kind == kind)
        for kind in (ADDRESS, BRANCH, LATENCY)
    )
    return replace(tracking, addresses=addresses, branches=branches, latencies=latencies)


def _sorted(
    uses: Iterable[SecretUse], narrowing: Narrowing
) -> tuple[list[SecretUse], list[Exemption]]:
    """An instruction may count for one caller, and not for another."""
    counted, exempt = [], []
    for use in uses:
        by_ruling: dict[int, list[Site]] = {}
        for route in use.routes or [Site.at(use)]:
            by_ruling.setdefault(narrowing.ruling(use.kind, route), []).append(route)
        for ruling, routes in by_ruling.items():
            part = SecretUse.at(routes[0], kind=use.kind, times=use.times, routes=tuple(routes))
            if ruling == COUNTS:
                counted.append(part)
            else:
                exempt.append(Exemption(part, ruling))
    return counted, exempt


def _holds(stack: Iterable[Site], name: str) -> bool:
    return any(is_named(frame, name) for frame in stack)


def _slowed_by(instruction: Instruction) -> str:
    if instruction.condition != ALWAYS or instruction.branches:
        return BRANCH
    return ADDRESS if instruction.transfer else LATENCY
