"""Runs in which a steered branch goes one way more often than any input made it.

A count that such a branch keeps is a known value, so no search aims at its rare values. Yet one
of them may choose a case of a `switch`, an entry of a table, or code behind several tests.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from math import prod

from fantomlab._assessment.constant_time.coverage import Coverage
from fantomlab._core import Bytes, Site
from fantomlab._emulator import SELECT, SKIPPED, TAKEN, CodePlace, Flips, Trail, Way

_INSTRUCTIONS, _RUNS, _MOST_RUNS = 3_000_000, 32, 300
_MOST_FLIPS, _MOST_INPUTS, _MOST_COMBINATIONS = 1024, 3, 16

_Counter = frozenset[Way]
"""Ways that may all add to one count."""


def try_counts(coverage: Coverage) -> None:
    """If such a run reaches a leak that no input did, that is a gap."""
    search = _Search(coverage)
    by_line = search.counters(lambda site: (site.file, site.line or site.address))
    if search.finds_gap(by_line):
        return
    wider = [*search.counters(lambda site: site.function), *search.counters(lambda _: None)]
    search.finds_gap(each for each in dict.fromkeys(wider) if each not in by_line)


class _Search:
    def __init__(self, coverage: Coverage) -> None:
        self._coverage, self._tracker = coverage, coverage.tracker
        self._known = {use for uses in coverage.uses for use in uses}
        self._ran = ran = coverage.tracker.code.instructions_in(coverage.blocks)
        self._ways: dict[CodePlace, list[Way]] = {}
        for way in sorted(coverage.ways):
            self._ways.setdefault(way.place, []).append(way)
        self._forks = [
            place
            for place, ways in self._ways.items()
            if len(ways) > 1 and ran[place.address].branches and not coverage.in_division(place)
        ]
        self._opened: set[Way] = set()

    def counters(self, group_of: Callable[[Site], object]) -> list[_Counter]:
        groups: dict[object, list[CodePlace]] = {}
        for place in self._forks:
            groups.setdefault(group_of(self._coverage.site(place)), []).append(place)
        found = (
            frozenset(ways)
            for group in groups.values()
            for places in (self._without_exits(group), group)
            for ways in self._one_of_each(places)
        )
        return list(dict.fromkeys(filter(None, found)))

    def _without_exits(self, places: list[CodePlace]) -> list[CodePlace]:
        """A loop's bound often shares a line with the branch that counts."""
        rejoins = self._tracker.code.rejoins
        return [
            place
            for place, following in zip(places, places[1:] + places[-1:], strict=True)
            if all(rejoins(self._ran[place.address], goal.address) for goal in (place, following))
        ]

    def _one_of_each(self, places: list[CodePlace]) -> Iterable[tuple[Way, ...]]:
        forks = [self._ways[place] for place in places]
        if prod(map(len, forks)) <= _MOST_COMBINATIONS:
            return product(*forks)
        # These are copies of a branch, as in an unrolled loop. A compiler may invert some.
        runs = self._coverage.ways
        rare_first = [sorted(ways, key=runs.__getitem__) for ways in forks]
        return [*zip(*rare_first, strict=False), *zip(*forks, strict=False)]

    def finds_gap(self, counters: Iterable[_Counter]) -> bool:
        limit = self._tracker.instructions + self._coverage.budget(_INSTRUCTIONS, _RUNS)
        for number, (counter, trail) in enumerate(self._runs(counters), 1):
            leaks = [
                self._coverage.machine.image.locate(instruction.address, calls=calls)
                for kind, instruction, calls in trail.uses.keys() - self._known
                if kind != SELECT
            ]
            if leaks and self._is_plausible(trail) and self._is_new(trail):
                leak = min(leaks, key=lambda site: site.address)
                self._coverage.note_gap(
                    f"a secret would steer {leak.own} at a count that no input gave, kept by "
                    f"{self._coverage.site(min(counter).place).own}; give such an input with fixed="
                )
                return True
            if number >= _MOST_RUNS or self._tracker.instructions > limit:
                break
        return False

    def _runs(self, counters: Iterable[_Counter]) -> Iterator[tuple[_Counter, Trail]]:
        """First each count's extreme, which tells how many values lie between."""
        ranges: list[tuple[_Counter, Bytes, int]] = []
        for counter in counters:
            for job in self._jobs(counter):
                extreme = self._tracker.follow_flips(job, Flips(counter, _MOST_FLIPS))
                if extreme.flips == _MOST_FLIPS or extreme.overruns or extreme.strayed:
                    # The bound of a loop. Even a few more rounds could overfill an array.
                    yield counter, Trail()
                    break
                ranges.append((counter, job, extreme.flips))
                yield from self._and_beyond(job, Flips(counter, extreme.flips), extreme)
        for step in range(1, _MOST_FLIPS // 2):
            for counter, job, most in ranges:
                for times in dict.fromkeys((most - step, step)) if 2 * step <= most else ():
                    flips = Flips(counter, times)
                    yield from self._and_beyond(job, flips, self._tracker.follow_flips(job, flips))

    def _and_beyond(
        self, job: Bytes, flips: Flips, trail: Trail
    ) -> Iterator[tuple[_Counter, Trail]]:
        """Code that only a count reaches may test the inputs in its turn."""
        yield flips.ways, trail
        if not self._is_plausible(trail):
            return
        for way in sorted(trail.possible.keys() - trail.ways - self._opened):
            is_branch = way.to in (TAKEN, SKIPPED) and way.place not in trail.selects
            is_known = way.place in self._ways or self._coverage.is_routine(way.place)
            if is_branch and not is_known:
                self._opened.add(way)
                yield flips.ways, self._tracker.follow_flips(job, flips, Flips(frozenset({way}), 1))

    def _jobs(self, counter: _Counter) -> Iterator[Bytes]:
        """The longest call that counts, then some that reach other code, which may use it."""
        places = {way.place for way in counter}
        passages = [each for each in self._coverage.passages if not places.isdisjoint(each.places)]
        passage, reached = max(passages, key=lambda each: each.instructions), set[int]()
        for _ in range(_MOST_INPUTS):
            yield self._coverage.machine.jobs(passage.call)[0]
            reached |= passage.blocks
            passage = max(passages, key=lambda x: (len(x.blocks - reached), x.instructions))
            if passage.blocks <= reached:
                return

    def _is_plausible(self, trail: Trail) -> bool:
        """A flipped check of a range or a length sends the run where no input could."""
        ruled_out = any(way.place in self._ways for way in trail.ways - self._coverage.ways.keys())
        return not (trail.strayed or trail.overruns or ruled_out)

    def _is_new(self, trail: Trail) -> bool:
        """Two branches may test one value, so a run that only recombines ways proves nothing."""
        seen = self._coverage
        new_ways = trail.settled - seen.settled - seen.ways.keys()
        return trail.new_jumps or bool(new_ways) or not trail.blocks <= seen.blocks
