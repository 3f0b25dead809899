"""What the tracked runs of an image showed together, and which ways they left unseen."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from fantomlab._core import Bytes, FantomlabError, InputError, Site
from fantomlab._emulator import (
    ANYWHERE,
    BRANCH,
    NO_LEAKAGE,
    SKIPPED,
    TAKEN,
    CodePlace,
    Declared,
    Draw,
    Machine,
    Overrun,
    Tracker,
    Trail,
    Uses,
    Way,
)
from fantomlab._target import Argument, Calls, Image, Role

_INSTRUCTIONS_FOR_NOTES = 60_000
_INSTRUCTIONS_FOR_PROOFS, _RUNS_FOR_PROOFS = 300_000, 32
_LARGEST_BUDGET = 100_000_000
_LONG_CALL = 200_000
_DRIVERS = ("firmware/hal/", "firmware/harness/", "firmware/random/")
_DIVISION = re.compile(r"__(aeabi_u?[il]div(mod)?|u?(div|mod|divmod)[sd]i[34])")
_SIZE_MACROS = {"key": "TARGET_KEY_SIZE", "tweak": "TARGET_TWEAK_SIZE"}


class OverrunError(InputError):
    """The target reads or writes outside an argument."""


class Approach(NamedTuple):
    """A run that came to a way."""

    call: Calls
    forced: Mapping[Draw, int]
    draws: tuple[Draw, ...]
    """The last random words before it."""


class Passage(NamedTuple):
    """Of one run."""

    call: Calls
    places: set[CodePlace]
    """Where inputs steered it."""
    blocks: set[int]
    instructions: int


class Coverage:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.tracker = machine, Tracker(machine)
        self.uses: list[Uses] = []
        """Of each run, like the next two."""
        self.setup_uses: list[Uses] = []
        self.declared: list[Counter[Declared]] = []
        self.runs = self.instructions = 0
        self.consecutive = 0
        """How many calls in a row were followed; 0 if no call leaves anything to the next."""
        self.random = False
        self.blocks: set[int] = set()
        self.ways = Counter[Way]()
        """With how many runs went each."""
        self.passages: list[Passage] = []
        self.wanders: set[CodePlace] = set()
        self.on_secrets: set[int] = set()
        self.inherited: set[int] = set()
        self.openers: list[Calls] = []
        """The first calls that went a new way."""
        self.modes: list[Calls] = []
        """Those that went known ways in a new combination, or a new way after other calls."""
        self.all_modes = True
        """Whether every combination that was found has been followed."""
        self.searched_little = False
        """Whether the search for other paths was cut short by the call's length."""
        self.repeated: list[Site] = []
        """The branches that were made to repeat a loop, as no input did."""
        self.refusal: str | None = None
        """How a call failed whose inputs may have been invalid."""
        self.firsts: list[Trail] = []
        """What first calls left in static variables."""
        self._image = machine.image
        self._possible: dict[Way, Approach] = {}
        self.settled: set[Way] = set()
        self.reaching: dict[CodePlace, Calls] = {}
        """For each settled condition, a call that comes to it."""
        self._lost: list[str] = []
        self._failed = False
        self._in_driver, self.in_division = cache(self._is_in_driver), cache(self._is_in_division)
        self._paths: dict[frozenset[Way], tuple[Calls, int]] = {}
        """For each set of ways that a first call went, the call and its length."""

    @property
    def length(self) -> int:
        """The instructions of an average run."""
        return self.instructions // self.runs

    @property
    def is_long(self) -> bool:
        return self.machine.typical_cycles > _LONG_CALL

    def budget(self, instructions: int, runs: int) -> int:
        """So many instructions, or, within reason, those of so many runs if that is more."""
        return max(instructions, min(runs * self.length, _LARGEST_BUDGET))

    @property
    def has_secret_branch(self) -> bool:
        return any(kind == BRANCH for uses in self.uses for kind, _, _ in uses)

    @property
    def steered(self) -> bool:
        """Whether other inputs may take another path, or use other addresses."""
        kinds = {kind for uses in self.uses + self.setup_uses for kind, _, _ in uses}
        return bool(self.ways or self.wanders) or BRANCH in kinds

    @property
    def unseen(self) -> dict[Way, Approach]:
        ways = self._possible.keys() - self.ways.keys() - self.settled
        return {way: near for way, near in self._possible.items() if way in ways}

    @property
    def gaps(self) -> list[str]:
        unseen: dict[CodePlace, list[int]] = {}
        for way in self.unseen:
            unseen.setdefault(way.place, []).append(way.to)
        gaps = [self._gap(place, ways) for place, ways in unseen.items()]
        return list(dict.fromkeys(self._lost + gaps))

    def follow(self, call: Calls, answer: Bytes | None = None) -> None:
        """As every job runs: with fresh statics. The engine checks for faults, and the result.

        `answer` is the engine's, if it has run the call already.
        """
        try:
            if answer is None:
                answer = self.machine.run(call, NO_LEAKAGE).outputs[0]
        except FantomlabError as error:
            if not self.runs:
                raise
            self.note_failure(error)
            return
        job, output = self.machine.jobs(call)[0], answer.tobytes()
        trail = self.tracker.follow(job)
        if trail.output not in (None, output) and self.tracker.mirrors and not trail.overruns:
            self.tracker.mirrors = False
            trail = self.tracker.follow(job)
        if trail.output not in (None, output):
            self.note_gap("the tracked run gave another result than the engine's")
        if self.add(trail, call):
            self.openers.append(call)
        self._paths.setdefault(frozenset(trail.ways), (call, trail.instructions))
        self.firsts.append(Trail(statics=trail.statics))

    def add(self, trail: Trail, call: Calls, forced: Mapping[Draw, int] | None = None) -> bool:
        """Returns whether the run went a new way."""
        if trail.overruns:
            raise OverrunError(_explain(self._image, trail.overruns))
        self.runs, self.instructions = self.runs + 1, self.instructions + trail.instructions
        self.uses.append(trail.uses)
        self.setup_uses.append(trail.setup_uses)
        self.declared.append(trail.declared)
        self.random |= trail.random
        self.wanders |= trail.wanders
        self.on_secrets |= trail.on_secrets
        self.inherited |= trail.inherited
        self._lost += trail.gaps
        ways = {way for way in trail.ways if not self._in_driver(way.place.address)}
        new = not (ways <= self.ways.keys() and trail.blocks <= self.blocks)
        self.ways.update(ways)
        self.passages.append(
            Passage(call, {way.place for way in ways}, trail.blocks, trail.instructions)
        )
        # An earlier branch may settle a condition, as when memcmp returns a plain 0.
        steered = {way.place for way in trail.ways}
        self.settled |= {way for way in trail.settled if way.place not in steered}
        self.reaching = {way.place: call for way in trail.settled} | self.reaching
        self.blocks |= trail.blocks
        for way, draws in trail.possible.items():
            if not self.is_routine(way.place):
                self._possible.setdefault(way, Approach(call, forced or {}, draws))
        return new

    def drop_impossible_ways(self) -> None:
        """As the fourth exit of an unrolled loop that runs at most three times."""
        unseen = {way for way in self.unseen if way.to in (TAKEN, SKIPPED)}
        places = {way.place for way in unseen}
        runs = [run for ways, run in self._paths.items() if any(w.place in places for w in ways)]
        budget = self.budget(_INSTRUCTIONS_FOR_PROOFS, _RUNS_FOR_PROOFS)
        if not runs or sum(length for _, length in runs[1:]) > budget:
            return
        self.tracker.examined = places
        possible: set[Way] = set()
        for call, _ in runs:
            possible.update(self.tracker.follow(self.machine.jobs(call)[0]).possible)
            self.tracker.examined = {way.place for way in unseen - possible}
            if not self.tracker.examined:
                break
        for way in unseen - possible:
            del self._possible[way]

    def drop_further_rounds(self) -> None:
        """As the fifth block of a sampler, where one input in a hundred needs the fourth.

        No input can be found for it, so a run is made to go round again. That run's values are
        none that the code could have, so it counts only if those rounds handle no secret, and
        nothing new shows.
        """
        known = {use for uses in self.uses for use in uses}
        limit = self.tracker.instructions + self.budget(_INSTRUCTIONS_FOR_PROOFS, _RUNS_FOR_PROOFS)
        for way, near in self.unseen.items():
            if way.to not in (TAKEN, SKIPPED) or self.tracker.instructions > limit:
                continue
            job = self.machine.jobs(near.call)[0]
            trails = self.tracker.follow_further_rounds(job, way, self.blocks)
            if trails and all(
                way in trail.ways
                and not (trail.gaps or trail.overruns or trail.uses.keys() - known)
                for trail in trails
            ):
                del self._possible[way]
                self.repeated.append(self.site(way.place))

    def note_gap(self, gap: str) -> None:
        self._lost.append(gap)

    def note_failure(self, error: FantomlabError) -> None:
        if self._image.signature.function:  # not any bytes will do, and the search invents some
            self.refusal = self.refusal or str(error)
        elif not self._failed:
            self.note_gap(f"other inputs could not be run ({error})")
        self._failed = True

    def steered_by_randomness(self) -> tuple[list[Site], list[Site]]:
        """The branches, and the addresses."""
        branches: set[CodePlace] = set()
        addresses: set[CodePlace] = set()
        spent = 0
        for call in self.openers if self.random and (self.ways or self.wanders) else ():
            trail = self.tracker.follow_randomness(self.machine.jobs(call)[0])
            branches |= {way.place for way in trail.ways} - trail.selects
            addresses |= trail.wanders
            spent += trail.instructions
            if spent > _INSTRUCTIONS_FOR_NOTES:
                break
        return self.sites(branches), self.sites(addresses)

    def site(self, place: CodePlace) -> Site:
        return self._image.locate(place.address, calls=place.calls)

    def sites(self, places: set[CodePlace]) -> list[Site]:
        return [self.site(place) for place in sorted(places) if not self._in_driver(place.address)]

    def is_routine(self, place: CodePlace) -> bool:
        """Whether its other ways need not be seen."""
        return self._in_driver(place.address) or self.in_division(place)

    def _is_in_driver(self, address: int) -> bool:
        """The lab's own generators test their words, and touch no secret either way."""
        site = self._image.locate(address)
        return site.shipped and str(site.file).startswith(_DRIVERS)

    def _is_in_division(self, place: CodePlace) -> bool:
        """A compiler's routine sees only its operands, and branches on any that is secret."""
        return any(_DIVISION.fullmatch(each.function) for each in self.site(place).stack)

    def _gap(self, place: CodePlace, ways: list[int]) -> str:
        cause = "masks or public inputs"
        if self.consecutive:
            cause = "masks, public inputs or static variables"
        where = self.site(place).describe()
        if ANYWHERE in ways:
            return f"{cause} decide a jump whose targets cannot be listed, at {where}"
        if targets := [way for way in ways if way >= 0]:
            missed = self._image.locate(min(targets))
            more = f" and {len(targets) - 1} more" if len(targets) > 1 else ""
            return f"{cause} decide a jump that never went to {missed}{more}, at {where}"
        return f"{cause} decide a branch that went only one way, at {where}"


def _explain(image: Image, overruns: list[Overrun]) -> str:
    name, offset, writes, place = overruns[0]
    signature = image.signature
    passed = (*signature.parameters, *(signature.setup.parameters if signature.setup else ()))
    argument = next(each for each in passed if isinstance(each, Argument) and each.name == name)
    what = "output" if argument.role is Role.OUT else name
    if not signature.is_block_cipher:
        what = f"argument {name}"
    start = f"{image.name} {'writes' if writes else 'reads'}"
    where = image.locate(place.address, calls=place.calls).describe()
    if offset < 0:
        return f"{start} before its {what}, at offset {offset}, in {where}; correct the index"
    needed = 1 + max(each.offset for each in overruns if each.argument == name)
    shares = f" in {argument.shares} shares" if argument.shares > 1 else ""
    size = -(-needed // argument.shares)
    remedy = f"give {name} a size of {size} or more"
    if signature.is_block_cipher:
        macro = _SIZE_MACROS.get(name, "TARGET_BLOCK_SIZE")
        remedy = f"put `#define {macro} {size}` at the top of the file"
    return (
        f"{start} past its {what}: {needed} bytes where {argument.buffer_size} are "
        f"declared{shares}, in {where}; correct the index, or {remedy}"
    )
