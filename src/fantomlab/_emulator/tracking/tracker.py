"""Tracks the jobs of one machine."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from fantomlab._core import Bytes
from fantomlab._emulator.engine import Buffers
from fantomlab._emulator.machine import Machine
from fantomlab._emulator.memory_map import whole_flash
from fantomlab._emulator.peripherals import Peripherals, rng_states
from fantomlab._emulator.tracking.follower import Follower, LostError, TriggerFellError
from fantomlab._emulator.tracking.masks import MaskFollower
from fantomlab._emulator.tracking.memory import TaintedMemory
from fantomlab._emulator.tracking.program import TaintCode
from fantomlab._emulator.tracking.reasoner import Reasoner
from fantomlab._emulator.tracking.start import Start, Starts
from fantomlab._emulator.tracking.trail import ANYWHERE, CodePlace, Draw, Trail

_SPARE_INSTRUCTIONS = 100_000


class Tracker:
    """Each method runs one job from the trigger's rise to its fall. It checks for no faults."""

    def __init__(self, machine: Machine) -> None:
        self.mirrors = True
        """Whether to move the arguments apart. Turn it off if the output shows their addresses."""
        self.examined: set[CodePlace] = set()
        """The conditions of which to work out whether they could go the other way at all."""
        self._launch = machine.launch
        self._code = TaintCode(machine.image)
        self._starts = Starts(machine)
        self._flash = whole_flash(machine.image)
        self._jumps = False
        self._longest = 0

    def follow(
        self,
        job: Bytes,
        *,
        after: Trail | None = None,
        mutable: Collection[int] = (),
        forced: Mapping[Draw, int] | None = None,
    ) -> Trail:
        """The static variables are as the run `after` left them, or else fresh.

        Their words at the addresses `mutable` count as unknown. `forced` replaces random words.
        """
        start = self._starts.of(job).with_statics(after.statics if after else {}, mutable)
        return self._follow(job, replace(start, forced=forced or {}))

    def follow_foreign(self, jobs: Bytes, inherited: Collection[int]) -> Iterator[Trail]:
        """The jobs in a row, on a foreign image. None if no job changes the words `inherited`."""
        mutable = self._starts.changing(jobs[0], len(jobs))
        if not mutable.isdisjoint(inherited):
            for number, job in enumerate(jobs, 1):
                start = self._starts.after(list(jobs[:number]))
                yield self._follow(job, start.with_statics({}, mutable))

    def follow_randomness(self, job: Bytes) -> Trail:
        """As `follow`, but public values count as known: only randomness steers and wanders."""
        return self._run(Follower, job, self._starts.of(job).with_known_public())

    def follow_masks(self, job: Bytes, *, after: Trail | None = None) -> Trail:
        """As `follow_randomness`, and fills in the trail's `masks`."""
        start = self._starts.of(job).with_known_public()
        return self._run(MaskFollower, job, start.with_statics(after.statics if after else {}))

    def _follow(self, job: Bytes, start: Start) -> Trail:
        if not (self._jumps or self.examined):
            trail = self._run(Follower, job, start)
            self._jumps = any(way.to == ANYWHERE for way in trail.possible)
            if not self._jumps:
                return trail
        return self._run(Reasoner, job, replace(start, examined=self.examined))

    def _run(self, kind: type[Follower], job: Bytes, start: Start) -> Trail:
        image, route = self._launch.image, self._launch.route
        start = start.with_mirrors() if self.mirrors else replace(start, pointers=())
        memory, peripherals = TaintedMemory(image, self._flash, start), Peripherals(image.board)
        peripherals.registers = dict(start.snapshot.peripherals)
        if isinstance(route, Buffers):
            peripherals.rng_state = int(rng_states(job))
        run = kind(self._code, start, memory, peripherals)
        most = self._launch.max_cycles
        if start.left or start.forced:  # no engine has shown that such a run ends
            most = min(most, 8 * self._longest + _SPARE_INSTRUCTIONS)
        try:
            run.execute(start.snapshot.pc, most)
        except TriggerFellError:
            self._longest = max(self._longest, run.trail.instructions)
            if isinstance(route, Buffers):
                run.trail.output = memory.peek(route.output, route.output_size)
        except LostError as error:
            run.note_gap(str(error))
        run.trail.statics = memory.statics
        run.trail.gaps = list(start.gaps)
        for gap, place in run.gaps:
            site = image.locate(place.address, calls=place.calls)
            run.trail.gaps.append(f"{gap}, at {site.describe()}")
        return run.trail
