"""Chooses the runs to track, so that they cover every way that masks, inputs or statics open."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import count

import numpy as np

from fantomlab._assessment.constant_time import candidates
from fantomlab._assessment.constant_time.candidates import Mark
from fantomlab._core import FantomlabError, InputError, Site, ranges
from fantomlab._emulator import (
    ANYWHERE,
    BRANCH,
    LANES,
    NO_LEAKAGE,
    Draw,
    Machine,
    Overrun,
    Place,
    Tracker,
    Trail,
    Way,
)
from fantomlab._isa import WORD, Instruction
from fantomlab._target import Calls, Image, Role

# Each stage has its budget, in instructions that are tracked or cycles that are searched.
_FOR_NEW_PATHS = 300_000
_FOR_VARIETY = 60_000
_FOR_LATER_CALLS = 100_000
_SEARCHED_CYCLES = 40_000_000
_CYCLES_AT_ONCE = 2_000_000
_FEWEST_NEW_PATHS, _MOST_NEW_PATHS = 8, 512
_MOST_FOR_VARIETY = 32
_FEWEST_CALLS, _USUAL_CALLS, _MOST_CALLS = 3, 8, 1100
_MOST_FAILURES = 3
_FORCING_ROUNDS = 3
_DRIVERS = ("firmware/hal/", "firmware/harness/", "firmware/random/")
_SIZE_MACROS = {"key": "TARGET_KEY_SIZE", "tweak": "TARGET_TWEAK_SIZE"}


class Paths:
    """What the tracked runs showed together."""

    def __init__(self, machine: Machine, stimuli: Calls) -> None:
        self.uses = Counter[tuple[str, Instruction, tuple[int, ...]]]()
        self.runs = self.instructions = 0
        self.consecutive = 0
        """How many calls in a row were followed; 0 if no call leaves anything to the next."""
        self.random = False
        self.openers: list[Calls] = []
        """The first calls that went a new way."""
        self._machine, self._image, self._stimuli = machine, machine.image, stimuli
        self._signature = machine.image.signature
        self._tracker = Tracker(machine)
        self._ways: set[Way] = set()
        self._possible: dict[Way, tuple[Calls, dict[Draw, int], Draw | None]] = {}
        self._blocks: set[int] = set()
        self._wanders = self._inherits = False
        self._left: list[Trail] = []
        self._lost: list[str] = []
        self._in_driver = cache(self._is_in_driver)

    def explore(self) -> None:
        first = self._stimuli.take([0])
        self._follow_first(first)
        if self._ways and self._machine.is_batch:
            self._search(first)
        if self.steered:
            self._add_variety(first)
            self._force_draws()
        if self._inherits and any(trail.statics for trail in self._left):
            self._follow_later_calls()

    @property
    def steered(self) -> bool:
        """Whether other inputs may take another path, or use other addresses."""
        secret = any(kind == BRANCH for kind, _, _ in self.uses)
        return secret or self._wanders or bool(self._ways)

    @property
    def gaps(self) -> list[str]:
        unseen: dict[Place, list[int]] = {}
        for way in self._unseen:
            unseen.setdefault(way.place, []).append(way.to)
        gaps = [self._gap(place, ways) for place, ways in unseen.items()]
        return list(dict.fromkeys(self._lost + gaps))

    def steered_by_randomness(self) -> tuple[list[Site], list[Site]]:
        """The branches, and the addresses."""
        branches: set[Place] = set()
        addresses: set[Place] = set()
        spent = 0
        for call in self.openers if self.random and (self._ways or self._wanders) else ():
            trail = self._tracker.follow_randomness(self._machine.jobs(call)[0])
            branches |= {way.place for way in trail.ways} - trail.selects
            addresses |= trail.wanders
            spent += trail.instructions
            if spent > _FOR_VARIETY:
                break
        return self._sites(branches), self._sites(addresses)

    @property
    def _unseen(self) -> list[Way]:
        return [way for way in self._possible if way not in self._ways]

    def _site(self, place: Place) -> Site:
        return self._image.locate(place.address, calls=place.calls)

    def _sites(self, places: set[Place]) -> list[Site]:
        return [self._site(place) for place in sorted(places) if not self._in_driver(place.address)]

    def _is_in_driver(self, address: int) -> bool:
        """The lab's own generators test their words, and touch no secret either way."""
        site = self._image.locate(address)
        return site.shipped and str(site.file).startswith(_DRIVERS)

    def _gap(self, place: Place, ways: list[int]) -> str:
        cause = "masks, the tweak or static variables" if self.consecutive else "masks or the tweak"
        where = self._site(place).describe()
        if ANYWHERE in ways:
            return f"{cause} decide a jump whose targets cannot be listed, at {where}"
        if targets := [way for way in ways if way >= 0]:
            missed = self._image.locate(min(targets))
            more = f" and {len(targets) - 1} more" if len(targets) > 1 else ""
            return f"{cause} decide a jump that never went to {missed}{more}, at {where}"
        return f"{cause} decide a branch that went only one way, at {where}"

    def _add(self, trail: Trail, call: Calls, forced: dict[Draw, int] | None = None) -> bool:
        """Returns whether the run went a new way."""
        if trail.overruns:
            raise InputError(_explain(self._image, trail.overruns))
        self.runs, self.instructions = self.runs + 1, self.instructions + trail.instructions
        self.uses |= trail.uses
        self.random |= trail.random
        self._lost += trail.gaps
        self._wanders |= bool(trail.wanders)
        self._inherits |= trail.inherits
        ways = {way for way in trail.ways if not self._in_driver(way.place.address)}
        new = not (ways <= self._ways and trail.blocks <= self._blocks)
        self._ways |= ways
        self._blocks |= trail.blocks
        for way, draw in trail.possible.items():
            if not self._in_driver(way.place.address):
                self._possible.setdefault(way, (call, forced or {}, draw))
        return new

    def _follow_first(self, call: Calls) -> None:
        """As every job runs: with fresh statics. The engine checks for faults, and the result."""
        try:
            output = self._machine.run(call, NO_LEAKAGE).outputs[0].tobytes()
        except FantomlabError as error:
            if not self.runs:
                raise
            self._note_failure(error)
            return
        job = self._machine.jobs(call)[0]
        trail = self._tracker.follow(job)
        if trail.output not in (None, output) and self._tracker.mirrors and not trail.overruns:
            self._tracker.mirrors = False
            trail = self._tracker.follow(job)
        if trail.output not in (None, output):
            self._lost.append("the tracked run gave another result than the engine's")
        if self._add(trail, call):
            self.openers.append(call)
        self._left.append(Trail(statics=trail.statics))

    def _note_failure(self, error: FantomlabError) -> None:
        if not any(gap.startswith("other inputs") for gap in self._lost):
            self._lost.append(f"other inputs could not be run ({error})")

    def _search(self, first: Calls) -> None:
        """Follow the calls that reach other code; and while ways are unseen, any that differ."""
        usual = dict(candidates.marks(self._machine, first, {})[0])
        reached: set[tuple[int, bool]] = set()
        counted: set[Mark] = set()
        runs, instructions = self.runs, self.instructions
        for calls, found in self._tries(first, usual):
            code = [{(address, n > 0) for address, n in marks} for marks in found]
            for by_code in (True, False):
                for row, marks in enumerate(found):
                    if code[row] <= reached if by_code else marks <= counted or not self._unseen:
                        continue
                    followed = self.runs - runs
                    tired = self.instructions - instructions > _FOR_NEW_PATHS
                    if followed >= _MOST_NEW_PATHS or (tired and followed >= _FEWEST_NEW_PATHS):
                        if not all(each <= reached for each in code):
                            self._lost.append("the inputs open more paths than can be followed")
                        return
                    reached |= code[row]
                    counted |= marks
                    self._follow_first(calls.take([row]))

    def _tries(
        self, first: Calls, usual: dict[int, int]
    ) -> Iterator[tuple[Calls, list[frozenset[Mark]]]]:
        spent = failures = 0
        size = int(np.clip(_CYCLES_AT_ONCE // usual[0], 1, LANES))
        for many in self._candidates(first):
            # No one kind of candidates may use up the budget.
            most = max(size, _SEARCHED_CYCLES // 8 // usual[0])
            for rows in ranges(range(min(len(many), most)), size):
                calls = many.take(slice(rows.start, rows.stop))
                try:
                    yield calls, candidates.marks(self._machine, calls, usual)
                except FantomlabError as error:
                    self._note_failure(error)
                    failures += 1
                    break
                spent += len(calls) * usual[0]
            if spent > _SEARCHED_CYCLES or failures >= _MOST_FAILURES:
                return

    def _candidates(self, first: Calls) -> Iterator[Calls]:
        signature = self._signature
        yield from candidates.first_tries(first, signature)
        bases = [first, *(candidates.filled(first, signature, b, Role.PUBLIC) for b in (0, 0xFF))]
        for whole in (False, True):
            for base in bases:
                yield from candidates.sweeps(base, signature, whole=whole)
        # A path may open only where another is open. The list grows meanwhile.
        for opener in self.openers:
            if self._unseen and opener is not first:
                yield from candidates.sweeps(opener, signature, whole=True)
        if self._unseen:
            yield from candidates.other_secrets(first, signature)

    def _add_variety(self, first: Calls) -> None:
        """Other secrets and addresses: first the calls of unlike lengths."""
        calls = self._stimuli.take(slice(LANES if self._machine.is_batch else _MOST_FOR_VARIETY))
        calls = candidates.with_random(calls, self._signature, 0, Role.PUBLIC)
        order = list(range(len(calls)))
        if self._machine.is_batch:
            try:
                cycles = self._machine.run(calls, NO_LEAKAGE).cycles
            except FantomlabError as error:
                self._note_failure(error)
                return
            longest_first = np.unique(cycles, return_index=True)[1][::-1].tolist()
            order = list(dict.fromkeys([*longest_first, *order]))
        chosen = [calls.take([row]) for row in order[: _MOST_FOR_VARIETY - 1]]
        if self._ways and not self._machine.is_batch:
            chosen[:0] = [
                candidates.filled(first, self._signature, byte, Role.PUBLIC) for byte in (0, 0xFF)
            ]
        limit = self.instructions + _FOR_VARIETY - self.instructions // self.runs
        for call in chosen:
            if self.instructions > limit:
                break
            self._follow_first(call)

    def _force_draws(self) -> None:
        """No seed gives the one word in 2^32 that a sampler rejects, so it is put in."""
        for word in (0, WORD) * _FORCING_ROUNDS:
            plans: dict[int, tuple[Calls, dict[Draw, int]]] = {}
            for way in self._unseen:
                call, forced, draw = self._possible[way]
                if draw:
                    plans.setdefault(id(call), (call, {}))[1].update({**forced, draw: word})
            for call, forced in list(plans.values())[:_FEWEST_NEW_PATHS]:
                trail = self._tracker.follow(self._machine.jobs(call)[0], forced=forced)
                self._add(trail, call, forced)
                self._left.append(Trail(statics=trail.statics))

    def _follow_later_calls(self) -> None:
        """Calls in a row, with the statics that differ from one to another as unknown."""
        calls = self._consecutive_calls()
        call = next(calls)
        job = self._machine.jobs(call)[0]
        for left in self._left[:1] + self._left[-1:]:
            second = self._tracker.follow(job, after=left)
            self._add(second, call)
            self._left.append(second)
        mutable = _differing_words(self._left)
        usual = max(_USUAL_CALLS, 4 * len(self.openers))
        trail, limit = None, self.instructions + _FOR_LATER_CALLS
        while self.consecutive < _MOST_CALLS:
            before, call = trail, next(calls)
            trail = self._tracker.follow(self._machine.jobs(call)[0], after=before, mutable=mutable)
            self._add(trail, call)
            self.consecutive += 1
            mutable |= _differing_words([before or trail, trail])
            enough = self.instructions > limit or (self.consecutive >= usual and not self._unseen)
            if trail.gaps or (enough and self.consecutive >= _FEWEST_CALLS):
                break

    def _consecutive_calls(self) -> Iterator[Calls]:
        """Every other call keeps the key. Their public values are those that opened paths."""
        random, signature = np.random.default_rng(0), self._signature
        call = self.openers[0]
        for number in count():
            opener = self.openers[random.integers(len(self.openers)) if number > 2 else 0]
            fresh = candidates.with_random(opener, signature, number, Role.SECRET, Role.RANDOM)
            keeps_key = number % 2 == 0 and "key" in call.buffers
            call = fresh.with_buffers(key=call.buffers["key"]) if keeps_key else fresh
            yield call


def _differing_words(trails: list[Trail]) -> set[int]:
    """The statics that these runs did not all leave with one value."""
    values = [{address: word[0] for address, word in each.statics.items()} for each in trails]
    return {address for each in values for address, _ in each.items() ^ values[0].items()}


def _explain(image: Image, overruns: list[Overrun]) -> str:
    name, offset, writes, place = overruns[0]
    argument = next(each for each in image.signature.arguments if each.name == name)
    what = "output" if argument.role is Role.OUT else name
    start = f"{image.name} {'writes' if writes else 'reads'}"
    where = image.locate(place.address, calls=place.calls).describe()
    if offset < 0:
        return f"{start} before its {what}, at offset {offset}, in {where}; correct the index"
    needed = 1 + max(each.offset for each in overruns if each.argument == name)
    shares = f" in {argument.shares} shares" if argument.shares > 1 else ""
    macro = _SIZE_MACROS.get(name, "TARGET_BLOCK_SIZE")
    return (
        f"{start} past its {what}: {needed} bytes where {argument.buffer_size} are "
        f"declared{shares}, in {where}; correct the index, or put "
        f"`#define {macro} {-(-needed // argument.shares)}` at the top of the file"
    )
