"""Runs in which a steered branch goes one way more often than any input made it.

A count that such a branch keeps is a known value, so no search aims at its rare values. Yet one
of them may choose a case of a `switch`, an entry of a table, or code behind several tests.
"""

from collections.abc import Iterator
from itertools import islice

from fantomlab._assessment.constant_time.coverage import Coverage
from fantomlab._core import Bytes
from fantomlab._emulator import SELECT, SKIPPED, TAKEN, CodePlace, Flips, Trail, Way

_INSTRUCTIONS, _RUNS, _MOST_RUNS = 3_000_000, 32, 400
_MOST_FLIPS = 256


def try_counts(coverage: Coverage) -> None:
    """If such a run reaches a leak that no input did, that is a gap."""
    known = {use for uses in coverage.uses for use in uses}
    limit = coverage.tracker.instructions + coverage.budget(_INSTRUCTIONS, _RUNS)
    for ways, trail in islice(_runs(coverage), _MOST_RUNS):
        leaks = [
            coverage.machine.image.locate(instruction.address, calls=calls)
            for kind, instruction, calls in trail.uses.keys() - known
            if kind != SELECT
        ]
        if leaks and _is_plausible(coverage, trail) and _is_new(coverage, trail):
            coverage.note_gap(
                f"a secret would steer {min(leaks, key=lambda site: site.address).own}, if a "
                f"branch in {coverage.site(min(ways).place).own} went one way more often than "
                "any input made it"
            )
            return
        if coverage.tracker.instructions > limit:
            return


def _runs(coverage: Coverage) -> Iterator[tuple[frozenset[Way], Trail]]:
    """First each count's extremes, since they tell how many values lie between."""
    ranges: list[tuple[frozenset[Way], Bytes, int]] = []
    for ways in _counters(coverage):
        # Every input that comes to the first branch shows the count, whichever way it goes there.
        job = coverage.machine.jobs(coverage.ways[min(ways)][0])[0]
        trail = coverage.tracker.follow_flips(job, Flips(ways, _MOST_FLIPS))
        ranges.append((ways, job, trail.flips))
        yield ways, trail
    for times in range(1, _MOST_FLIPS):
        for ways, job, most in ranges:
            for count in dict.fromkeys((most - times, times)) if 2 * times <= most else ():
                yield ways, coverage.tracker.follow_flips(job, Flips(ways, count))


def _counters(coverage: Coverage) -> list[frozenset[Way]]:
    """Ways that may all add to one count: those of a line, as when it is unrolled, or a function.

    A compiler may invert some copies of a branch, so they are also matched by how rare they are.
    """
    ran = coverage.tracker.code.instructions_in(coverage.blocks)
    lines: dict[object, list[CodePlace]] = {}
    functions: dict[object, list[CodePlace]] = {}
    for place in sorted(way.place for way in coverage.ways if way.to == TAKEN):
        forks = Way(place, SKIPPED) in coverage.ways and ran[place.address].branches
        if forks and not coverage.in_division(place):
            site = coverage.site(place)
            lines.setdefault((site.file, site.line or place.address), []).append(place)
            functions.setdefault(site.function, []).append(place)

    def by_rarity(place: CodePlace) -> list[Way]:
        return sorted(_both_ways(place), key=lambda way: len(coverage.ways[way]))

    counters = (
        frozenset(ways)
        for groups in (lines, functions)
        for order in (by_rarity, _both_ways)
        for places in groups.values()
        for ways in zip(*map(order, places), strict=True)
    )
    return list(dict.fromkeys(counters))


def _both_ways(place: CodePlace) -> list[Way]:
    return [Way(place, TAKEN), Way(place, SKIPPED)]


def _is_plausible(coverage: Coverage, trail: Trail) -> bool:
    """A flipped check of a range or a length sends the run where no input could."""
    steered = {way.place for way in coverage.ways}
    ruled_out = any(way.place in steered for way in trail.ways - coverage.ways.keys())
    return trail.ended and not (trail.overruns or ruled_out)


def _is_new(coverage: Coverage, trail: Trail) -> bool:
    """Two branches may test one value, so a run that only recombines known ways proves nothing."""
    return not trail.blocks <= coverage.blocks or bool(
        trail.settled - coverage.settled - coverage.ways.keys()
    )
