"""Conditions that seem to test known values, but may test a count that steered branches keep.

No search for paths aims at those, so the code behind them would never be judged.
"""

from fantomlab._assessment.constant_time.coverage import Coverage
from fantomlab._core import Site
from fantomlab._emulator import SELECT, SKIPPED, TAKEN, CodePlace, Way

_INSTRUCTIONS, _RUNS = 300_000, 32


def try_detours(coverage: Coverage) -> None:
    """A run is made to go the other way at each. If that code would leak, the test is a gap."""
    ran = coverage.tracker.code.instructions_in(coverage.blocks)
    near = _hiding(coverage)
    far = _hiding(coverage, in_callees=True) - near
    ways = (Way(place, to) for place in (*sorted(near), *sorted(far)) for to in (TAKEN, SKIPPED))
    jobs = {
        way: coverage.machine.jobs(coverage.reaching[way.place])[0]
        for way in ways
        if way not in coverage.settled
    }
    known = {use for uses in coverage.uses for use in uses}
    budget = coverage.budget(_INSTRUCTIONS, _RUNS)
    for way, trail in zip(jobs, coverage.tracker.follow_detours(jobs), strict=True):
        # The run's values are none that the code could have, so only new code is judged.
        leaks = [
            coverage.machine.image.locate(instruction.address, calls=calls)
            for kind, instruction, calls in trail.uses.keys() - known
            if kind != SELECT
            and (
                instruction.address == way.place.address
                or not ran.keys() >= {instruction.address, *calls}
            )
        ]
        if leaks:
            coverage.note_gap(
                f"a secret would steer {min(leaks, key=lambda site: site.address).own}, behind "
                f"a condition in {coverage.site(way.place).own} that no input met"
            )
        if (budget := budget - trail.instructions) < 0:
            return


def settled_by_paths(coverage: Coverage) -> list[Site]:
    return coverage.sites(_hiding(coverage))


def _hiding(coverage: Coverage, *, in_callees: bool = False) -> set[CodePlace]:
    """The conditions that hide code which never ran, after a steered one in their function.

    With `in_callees`, also those in any function that is called after one: it may get the count.
    """
    earlier: dict[tuple[int, ...], set[int]] = {}
    for address, calls in {way.place for way in coverage.ways}:
        for depth, start in enumerate((*calls, address)):  # a callee may return the count
            earlier.setdefault(calls[:depth], set()).add(start)
    if not earlier:
        return set()
    code = coverage.tracker.code
    ran = code.instructions_in(coverage.blocks)

    def hides_code(place: CodePlace) -> bool:
        instruction = ran[place.address]
        if instruction.branches:
            return any(code.not_run_after(instruction, ran))
        return bool(instruction.transfer) and Way(place, TAKEN) not in coverage.settled

    def follows_steering(place: CodePlace) -> bool:
        frames = list(enumerate((*place.calls, place.address)))
        return any(
            code.leads(start, address, avoiding=-1)
            for depth, address in (frames if in_callees else frames[-1:])
            for start in earlier.get(place.calls[:depth], ())
        )

    places = {way.place for way in coverage.settled} - {way.place for way in coverage.ways}
    return {
        place
        for place in places
        if place.address in ran
        and hides_code(place)
        and follows_steering(place)
        and not coverage.in_division(place)
    }
