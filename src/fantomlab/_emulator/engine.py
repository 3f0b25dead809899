"""What the two engines have in common: where they start and what they give back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from fantomlab._core import Array, Bytes
from fantomlab._emulator.leakage.model import Weights
from fantomlab._emulator.observation import Observation, Selection
from fantomlab._isa import Instruction, Timing
from fantomlab._target import Image


@dataclass(frozen=True)
class Snapshot:
    """The board between two instructions."""

    registers: tuple[int, ...]
    """All but pc, in the order of `REGISTER_NAMES`."""
    pc: int
    flags: int
    """The APSR."""
    ram: bytes
    """All of `ram_regions`, end to end."""
    peripherals: dict[int, int]


@dataclass(frozen=True)
class Buffers:
    """Jobs are written straight into RAM, before the set-up function or else just before the
    trigger rises, and end as it falls."""

    job: int
    output: int
    output_size: int


@dataclass(frozen=True)
class Serial:
    """Jobs arrive on the UART of idle firmware, and end when it is idle again."""

    parse_reply: Callable[[bytes], bytes]


@dataclass(frozen=True)
class Launch:
    """Every job starts from the same snapshot, so none sees what another left behind."""

    image: Image
    snapshot: Snapshot
    route: Buffers | Serial
    timing: Timing
    max_cycles: int


class Cycle(NamedTuple):
    """The instruction that one clock cycle belongs to."""

    instruction: Instruction
    executed: bool
    """False if its condition failed."""


@dataclass(frozen=True)
class Execution:
    """The trigger windows of some jobs: from the store that raises it, one sample a cycle."""

    traces: Array
    """(n, longest) int16, noise-free, padded with zeros."""
    cycles: Array
    outputs: Bytes


@dataclass(frozen=True)
class SummedExecution:
    """The same for two classes of jobs, with exact sums in place of the traces."""

    powers: Array
    """(class, the samples and their squares, cycle) int64"""
    clipped: Array
    """For each cycle, whether a sample was at a limit of the ADC."""
    cycles: Array
    outputs: Bytes


class Engine(Protocol):
    def run(self, jobs: Bytes, weights: Weights, room: Array | None = None) -> Execution:
        """Run each row of `jobs`. The traces may come to lie in `room`: contiguous int16."""

    def observe(self, jobs: Bytes, selection: Selection) -> Observation:
        """Run each row of `jobs`, and keep the words behind the samples."""

    def path(self, job: Bytes) -> Sequence[Cycle]:
        """What ran in each cycle of one job."""
