"""Tracks the jobs of one machine."""

from collections.abc import Collection, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from fantomlab._core import Array, Bytes
from fantomlab._emulator.engine import Buffers
from fantomlab._emulator.machine import Machine
from fantomlab._emulator.peripherals import Peripherals, rng_states
from fantomlab._emulator.tracking.arguments import Mirrors
from fantomlab._emulator.tracking.follower import Follower, Watching
from fantomlab._emulator.tracking.program import TaintCode
from fantomlab._emulator.tracking.reasoner import Reasoner
from fantomlab._emulator.tracking.rules import SECRET
from fantomlab._emulator.tracking.start import (
    Diversion,
    Flips,
    Start,
    Starts,
    byte_masks,
    secret_bytes,
)
from fantomlab._emulator.tracking.step_table import StepTable
from fantomlab._emulator.tracking.trail import ANYWHERE, BRANCH, TAKEN, CodePlace, Draw, Trail, Way
from fantomlab._emulator.tracking.watchers import LoadWatcher, MaskWatcher, Watcher
from fantomlab._isa import Kind

_SPARE_INSTRUCTIONS = 100_000
_FORCED_ROUNDS = 4
_FEWEST_PROBES, _MOST_PROBES, _INSTRUCTIONS_FOR_PROBES = 8, 16, 100_000_000


class Tracker:
    """Each method runs one job, from its set-up to the trigger's fall. It checks for no faults."""

    def __init__(self, machine: Machine) -> None:
        self.mirrors = True
        """Whether to move the arguments apart. Turn it off if the output shows their addresses."""
        self.examined: set[CodePlace] = set()
        """The conditions of which to work out whether they could go the other way at all."""
        self.instructions = 0
        """Of all runs so far."""
        self._machine = machine
        self.code = TaintCode(machine.image)
        self._table = StepTable(self.code)
        self._starts = Starts(machine)
        self._implied: Array | None = None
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

    def follow_further_rounds(self, job: Bytes, way: Way, blocks: Collection[int]) -> list[Trail]:
        """Runs in which a branch is made to go `way`, if that repeats a loop within `blocks`."""
        code = self.code
        known = code.instructions_in(blocks)
        branch = known[way.place.address]
        if branch.kind is not Kind.BRANCH or branch.rm is not None:
            return []
        start = branch.immediates[0] if way.to == TAKEN else branch.end
        if start not in known or not code.leads(start, branch.address, avoiding=-1):
            return []
        usual, once, often = (
            self._run(Watcher, job, replace(self._starts.of(job), diversion=Diversion(way, rounds)))
            for rounds in (0, 1, _FORCED_ROUNDS)
        )
        # A way that skips some of a loop's body comes back too, but adds no round.
        if once.visits != 2 * usual.visits or often.visits != (1 + _FORCED_ROUNDS) * usual.visits:
            return []
        # Later rounds may reach other code, since their counters have run out.
        return [once, often] if code.instructions_in(once.blocks).keys() <= known.keys() else []

    def follow_detours(self, jobs: Mapping[Way, Bytes]) -> Iterator[Trail]:
        """For each way, a run that is made to go it, though its condition seems to be known."""
        tracker = copy(self)
        tracker._table = StepTable(self.code, {way.place.address for way in jobs})
        for way, job in jobs.items():
            start = replace(self._starts.of(job), diversion=Diversion(way, 1))
            yield tracker._run(Watcher, job, start)

    def follow_flips(self, job: Bytes, *flips: Flips) -> Trail:
        """As `follow`, and fills in the trail's `flips` and `new_jumps`."""
        table = self._table
        jumps, count = table.jumps.copy(), table.jump_count
        trail = self._run(Watcher, job, replace(self._starts.of(job), flips=flips))
        trail.new_jumps = table.jump_count > count
        table.jumps, table.jump_count = jumps, count
        return trail

    def follow_foreign(self, jobs: Bytes, inherited: Collection[int]) -> Iterator[Trail]:
        """The jobs in a row, on a foreign image. None if no job changes the words `inherited`."""
        mutable = self._starts.changing(jobs[0], len(jobs))
        if not mutable.isdisjoint(inherited):
            for number, job in enumerate(jobs, 1):
                start = self._starts.after(list(jobs[:number]))
                yield self._follow(job, start.with_statics({}, mutable))

    def follow_randomness(self, job: Bytes) -> Trail:
        """As `follow`, but public values count as known: only randomness steers and wanders."""
        return self._run(Watcher, job, self._starts.of(job).with_known_public())

    def follow_loads(self, job: Bytes) -> Trail:
        """As `follow`, and fills in the trail's `loads`."""
        return self._run(LoadWatcher, job, self._starts.of(job))

    def follow_masks(self, job: Bytes, *, after: Trail | None = None) -> Trail:
        """As `follow_randomness`, and fills in the trail's `masks`."""
        start = self._starts.of(job).with_known_public()
        return self._run(MaskWatcher, job, start.with_statics(after.statics if after else {}))

    def _follow(self, job: Bytes, start: Start) -> Trail:
        if not (self._jumps or self.examined):
            trail = self._run(Watcher, job, start)
            self._jumps = any(way.to == ANYWHERE for way in trail.possible)
            if not self._jumps:
                return trail
        return self._run(partial(Reasoner, examined=self.examined), job, start)

    def _run(self, watching: Watching, job: Bytes, start: Start) -> Trail:
        route, run = self._machine.launch.route, self._follower(watching, job, start)
        most = self._machine.launch.max_cycles
        # No engine has shown that such a run ends.
        if start.left or start.forced or start.diversion or start.flips:
            most = min(most, 8 * self._longest + _SPARE_INSTRUCTIONS)
        if run.run(until_trigger=True, most_instructions=most):
            if any(kind == BRANCH for kind, _, _ in run.trail.setup_uses):
                self._mark_implied(run, job)
            if run.run(until_trigger=False, most_instructions=most):
                if not start.flips:
                    self._longest = max(self._longest, run.trail.instructions)
                if isinstance(route, Buffers):
                    run.trail.output = run.memory.peek(route.output, route.output_size)
        self.instructions += run.trail.instructions
        return run.finish()

    def _follower(self, watching: Watching, job: Bytes, start: Start) -> Follower:
        peripherals = Peripherals(self._machine.image.board)
        peripherals.registers = dict(start.snapshot.peripherals)
        if isinstance(self._machine.launch.route, Buffers):
            peripherals.rng_state = int(rng_states(job))
        start = start if self.mirrors else replace(start, mirrors=Mirrors())
        return Follower(self._table, start, peripherals, watching)

    def _mark_implied(self, run: Follower, job: Bytes) -> None:
        """A secret branch in the set-up is no finding, so what it implies must not get lost.

        That is the bytes which other secrets leave otherwise.
        """
        if self._implied is None:
            self._implied = self._left_otherwise(job, run.trail.instructions)
        words = np.flatnonzero(self._implied)
        bits = self._implied[words].astype(np.uint64)
        if any(not declared.secret for declared in run.trail.declared):
            bits &= ~run.memory.taints[words]  # they may be what `lab_public` has released
        run.memory.taints[words] |= bits * np.uint64(SECRET)

    def _left_otherwise(self, job: Bytes, instructions: int) -> Array:
        signature = self._machine.image.signature
        count = int(np.clip(_INSTRUCTIONS_FOR_PROBES // instructions, _FEWEST_PROBES, _MOST_PROBES))
        others = np.where(
            secret_bytes(signature), signature.pack(signature.trial_calls(count)), job
        )

        def memory_after(job: Bytes) -> Array:
            probe = self._follower(Watcher, job, self._starts.of(job))
            probe.run(until_trigger=True, most_instructions=8 * instructions + _SPARE_INSTRUCTIONS)
            return np.asarray(probe.memory.words.view(np.uint8))

        first = memory_after(job)
        differing = np.zeros(len(first), bool)
        for other in others:
            differing |= memory_after(other) != first
        return byte_masks(differing)
