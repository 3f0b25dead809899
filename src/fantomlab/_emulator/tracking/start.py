"""The board as a job starts, with its secrets marked."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fantomlab._core import Array, Bytes
from fantomlab._emulator.engine import Buffers, Snapshot
from fantomlab._emulator.machine import Machine
from fantomlab._emulator.tracking.arguments import Mirrors, mirrors_of
from fantomlab._emulator.tracking.rules import SECRET, VARIES, Tainted
from fantomlab._emulator.tracking.trail import Draw, Way
from fantomlab._emulator.unicorn.board import EmulatedBoard
from fantomlab._target import Role, Signature

_PROBES = 24


class Marks(NamedTuple):
    """Some words of memory."""

    addresses: Array
    taints: Array
    """uint64"""


class Diversion(NamedTuple):
    """A way that is taken so many times in a row, whatever its condition says, and then not."""

    way: Way
    rounds: int


class Flips(NamedTuple):
    """Ways that are taken against their conditions, the first so many times."""

    ways: frozenset[Way]
    times: int


@dataclass(frozen=True)
class Start:
    snapshot: Snapshot
    marks: Marks
    job: tuple[int, bytes] | None = None
    """An address, and what is written over the snapshot there."""
    registers: tuple[int, ...] = ()
    """Their taints, if any has one."""
    flags: int = 0
    """The bits of the APSR that are secret."""
    gaps: tuple[str, ...] = ()
    mirrors: Mirrors = field(default_factory=Mirrors)
    statics: range = range(0)
    """The addresses of the target's static variables."""
    random: tuple[range, ...] = ()
    """Those of the random arguments, and of the generator's state."""
    left: Mapping[int, Tainted] = field(default_factory=dict)
    """The words that earlier calls left in static variables."""
    mutable: Collection[int] = ()
    """The words of static variables that count as unknown."""
    public: int = VARIES
    """The taint of a public bit."""
    forced: Mapping[Draw, int] = field(default_factory=dict)
    diversion: Diversion | None = None
    flips: Sequence[Flips] = ()

    def with_statics(self, left: Mapping[int, Tainted], mutable: Collection[int] = ()) -> "Start":
        return replace(self, left=left, mutable=mutable)

    def with_known_public(self) -> "Start":
        addresses, taints = self.marks
        known = (taints >> np.uint64(32)) * np.uint64(SECRET)
        for random in self.random:
            known = np.where((random.start <= addresses) & (addresses < random.stop), taints, known)
        return replace(self, marks=Marks(addresses, known), public=0)


def secret_bytes(signature: Signature) -> Array:
    """Whether each byte of a job is secret, or a share of a secret."""
    secret = np.zeros(signature.job_size, bool)
    for each in signature.inputs:
        shares = np.broadcast_to(each.secret_bytes, (1, each.shares, each.size))
        secret[signature.places[each.name]] = each.to_memory(shares)[0]
    return secret


def _job_marks(signature: Signature, job: int) -> Marks:
    varying = np.zeros(signature.job_size, bool)
    for each in signature.inputs:
        constant = each.role is Role.PUBLIC and each.fixed is not None  # as a length may be
        varying[signature.places[each.name]] = not constant
    low, high = (
        byte_masks(chosen).astype(np.uint64) for chosen in (varying, secret_bytes(signature))
    )
    return Marks(job + 4 * np.arange(len(low)), high << np.uint64(32) | low)


class Starts:
    """Secret arguments are marked in all their shares. Public and random ones only vary."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        if isinstance(route := machine.launch.route, Buffers):
            signature = machine.image.signature
            job = range(route.job, route.job + signature.job_size)
            self._marks = Start(
                machine.launch.snapshot,
                _job_marks(signature, route.job),
                mirrors=mirrors_of(machine.image, route),
                statics=machine.image.statics,
                random=tuple(
                    job[signature.places[each.name]] for each in signature.with_role(Role.RANDOM)
                ),
            )
        else:
            self._board = EmulatedBoard(machine.image, max_cycles=machine.launch.max_cycles)
            self._marks = self._compare_starts(0)
            self._later_marks: dict[int, Start] = {}

    def of(self, job: Bytes) -> Start:
        if isinstance(route := self._machine.launch.route, Buffers):
            return replace(self._marks, job=(route.job, job.tobytes()))
        return replace(self._marks, snapshot=self._play([job]))

    def after(self, jobs: Sequence[Bytes]) -> Start:
        """Of the last of some jobs that a foreign image gets in a row."""
        earlier = len(jobs) - 1
        if earlier not in self._later_marks:
            self._later_marks[earlier] = self._compare_starts(earlier)
        return replace(self._later_marks[earlier], snapshot=self._play(jobs))

    def changing(self, job: Bytes, calls: int) -> set[int]:
        """The words of a foreign image's RAM that differ as it starts one job again and again."""
        snapshots = [self._play([job] * (count + 1)) for count in range(calls)]
        return set(self._differing_ram(snapshots).addresses.tolist())

    def _play(self, jobs: Sequence[Bytes]) -> Snapshot:
        board = self._board
        board.restore(self._machine.launch.snapshot)
        for number, job in enumerate(jobs, 1):
            board.peripherals.received.extend(job.tobytes())
            board.peripherals.idle_polls = 0
            board.run(until_trigger=True if number == len(jobs) else None)
        return board.snapshot()

    def _differing_ram(self, snapshots: list[Snapshot]) -> Marks:
        """As secrets."""
        ram = _differing_bytes(np.array([np.frombuffer(each.ram, "<u4") for each in snapshots]))
        regions = self._machine.image.board.ram
        addresses = np.concatenate([np.arange(each.start, each.stop, 4) for each in regions])
        return Marks(addresses[ram != 0], ram[ram != 0].astype(np.uint64) * np.uint64(SECRET))

    def _compare_starts(self, earlier: int) -> Start:
        """A foreign image keeps its secrets wherever runs with other inputs differ.

        Unlike tracking from the UART on, this sees through hex parsers and key schedules that
        branch on what they read.
        """
        jobs = self._machine.jobs(self._machine.image.signature.trial_calls(_PROBES))
        series = (np.roll(jobs, -probe, axis=0)[: earlier + 1] for probe in range(_PROBES))
        first, *others = snapshots = [self._play(list(each)) for each in series]
        gaps = []
        if self._board.run(until_trigger=False) and self._board.run(until_trigger=True):
            gaps.append("the trigger rises more than once, and only its first pulse is followed")
        if any(other.pc != first.pc for other in others):
            gaps.append("the inputs decide which instruction raises the trigger")
        if any(other.peripherals != first.peripherals for other in others):
            gaps.append("a secret goes to a peripheral before the trigger rises")

        cores = np.array([(*each.registers, each.flags) for each in snapshots], "<u4")
        *registers, flags = _differing_bytes(cores).tolist()
        return Start(
            first,
            self._differing_ram(snapshots),
            registers=tuple(bits * SECRET for bits in registers),
            flags=flags,
            gaps=tuple(gaps),
            statics=self._machine.image.board.ram[0],
        )


def _differing_bytes(words: Array) -> Array:
    """(runs, words) -> for each word, a mask of the bytes that are not the same in all runs."""
    octets = words.view(np.uint8)
    return byte_masks((octets != octets[0]).any(axis=0))


def byte_masks(chosen: Array) -> Array:
    """Words in which the chosen bytes are all ones."""
    return np.where(chosen, 0xFF, 0).astype(np.uint8).view("<u4")
