"""The board as the trigger rises, with its secrets marked."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fantomlab._core import Array, Bytes
from fantomlab._emulator.engine import Buffers, Snapshot
from fantomlab._emulator.machine import Machine
from fantomlab._emulator.memory_map import ram_regions
from fantomlab._emulator.tracking.arguments import Pointer, mirrored, pointers
from fantomlab._emulator.tracking.rules import SECRET, VARIES, Tainted
from fantomlab._emulator.tracking.trail import CodePlace, Draw
from fantomlab._emulator.unicorn.board import EmulatedBoard
from fantomlab._isa import REGISTER_COUNT, WORD
from fantomlab._target import RAM_BASE, Role

_PROBES = 24


@dataclass(frozen=True)
class Start:
    snapshot: Snapshot
    memory: dict[int, int]
    """Taints, by the address of their word."""
    registers: tuple[int, ...] = (0,) * REGISTER_COUNT
    flags: int = 0
    """The bits of the APSR that are secret."""
    gaps: tuple[str, ...] = ()
    pointers: tuple[Pointer, ...] = ()
    statics: range = range(0)
    """The addresses of the target's static variables."""
    seed: range = range(0)
    """Those of its generator's state."""
    left: Mapping[int, Tainted] = field(default_factory=dict)
    """The words that earlier calls left in static variables."""
    mutable: Collection[int] = ()
    """The words of static variables that count as unknown."""
    public: int = VARIES
    """The taint of a public bit."""
    forced: Mapping[Draw, int] = field(default_factory=dict)
    examined: Collection[CodePlace] = ()

    def with_statics(self, left: Mapping[int, Tainted], mutable: Collection[int] = ()) -> "Start":
        return replace(self, left=left, mutable=mutable)

    def with_known_public(self) -> "Start":
        unknown = {
            address: taint
            for address, taint in self.memory.items()
            if taint > WORD or address in self.seed
        }
        return replace(self, memory=unknown, public=0)

    def with_mirrors(self) -> "Start":
        registers = list(self.snapshot.registers)
        for mirror, pointer in enumerate(self.pointers):
            registers[pointer.register] = mirrored(pointer.address, mirror)
        return replace(self, snapshot=replace(self.snapshot, registers=tuple(registers)))


class Starts:
    """Secret arguments are marked in all their shares. Public and random ones only vary."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        if isinstance(machine.launch.route, Buffers):
            signature, job = machine.image.signature, machine.launch.route.job
            taints: dict[int, int] = {}
            seed = range(0)
            for argument in signature.inputs:
                taint = WORD * (SECRET if argument.role is Role.SECRET else VARIES)
                place = signature.places[argument.name]
                taints |= dict.fromkeys(range(job + place.start, job + place.stop, 4), taint)
                if argument.role is Role.RANDOM:
                    seed = range(job + place.start, job + place.stop)
            self._marks = Start(
                machine.launch.snapshot,
                taints,
                pointers=pointers(signature, machine.launch.route),
                statics=machine.image.statics,
                seed=seed,
            )
        else:
            self._board = EmulatedBoard(machine.image, max_cycles=machine.launch.max_cycles)
            self._marks = self._compare_starts(0)
            self._later_marks: dict[int, Start] = {}

    def of(self, job: Bytes) -> Start:
        launch = self._machine.launch
        if not isinstance(launch.route, Buffers):
            return replace(self._marks, snapshot=self._play([job]))
        ram, offset = bytearray(launch.snapshot.ram), launch.route.job - RAM_BASE
        ram[offset : offset + len(job)] = job.tobytes()
        return replace(self._marks, snapshot=replace(launch.snapshot, ram=bytes(ram)))

    def after(self, jobs: Sequence[Bytes]) -> Start:
        """Of the last of some jobs that a foreign image gets in a row."""
        earlier = len(jobs) - 1
        if earlier not in self._later_marks:
            self._later_marks[earlier] = self._compare_starts(earlier)
        return replace(self._later_marks[earlier], snapshot=self._play(jobs))

    def changing(self, job: Bytes, calls: int) -> set[int]:
        """The words of a foreign image's RAM that differ as it starts one job again and again."""
        snapshots = [self._play([job] * (count + 1)) for count in range(calls)]
        return set(self._differing_ram(snapshots))

    def _play(self, jobs: Sequence[Bytes]) -> Snapshot:
        board = self._board
        board.restore(self._machine.launch.snapshot)
        for number, job in enumerate(jobs, 1):
            board.peripherals.received.extend(job.tobytes())
            board.peripherals.idle_polls = 0
            board.run(until_trigger=True if number == len(jobs) else None)
        return board.snapshot()

    def _differing_ram(self, snapshots: list[Snapshot]) -> dict[int, int]:
        ram = _differing_bytes(np.array([np.frombuffer(each.ram, "<u4") for each in snapshots]))
        regions = ram_regions(self._machine.image.board)
        addresses = np.concatenate([np.arange(base, base + size, 4) for base, size in regions])
        return {int(addresses[i]): int(ram[i]) for i in np.flatnonzero(ram)}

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

        memory = {at: bits * SECRET for at, bits in self._differing_ram(snapshots).items()}
        cores = np.array([(*each.registers, each.flags) for each in snapshots], "<u4")
        *registers, flags = _differing_bytes(cores).tolist()
        ram = range(RAM_BASE, RAM_BASE + self._machine.image.board.ram_size)
        taints = tuple(bits * SECRET for bits in registers)
        return Start(first, memory, taints, flags, tuple(gaps), statics=ram)


def _differing_bytes(words: Array) -> Array:
    """(runs, words) -> for each word, a mask of the bytes that are not the same in all runs."""
    octets = words.view(np.uint8)
    return np.where((octets != octets[0]).any(axis=0), 0xFF, 0).astype(np.uint8).view("<u4")
