"""What ran in each cycle of a call, in five bytes a cycle."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, overload

import numpy as np

from fantomlab._core import Array, spans
from fantomlab._emulator.engine import Cycle
from fantomlab._isa import Instruction

CYCLES_AT_ONCE = 1 << 18


class Path(Sequence[Cycle]):
    def __init__(
        self, instructions: Sequence[Instruction], entries: Array, on_ram_bus: Array | None = None
    ) -> None:
        self.instructions, self.entries = tuple(instructions), entries
        """For each cycle, twice its instruction's number, plus one if that was skipped."""
        self.on_ram_bus = np.zeros(len(entries), bool) if on_ram_bus is None else on_ram_bus
        """For each cycle, whether a word was loaded from RAM or stored to it."""

    @classmethod
    def of(cls, cycles: Sequence[Cycle], on_ram_bus: Array | None = None) -> "Path":
        if isinstance(cycles, Path):
            return cycles
        instructions = {id(instruction): instruction for instruction, _ in cycles}
        numbers = {key: number for number, key in enumerate(instructions)}
        entries = [
            2 * numbers[id(instruction)] + (not executed) for instruction, executed in cycles
        ]
        return cls(list(instructions.values()), np.array(entries, np.int32), on_ram_bus)

    def __len__(self) -> int:
        return len(self.entries)

    @overload
    def __getitem__(self, cycle: int) -> Cycle: ...
    @overload
    def __getitem__(self, cycle: slice) -> "Path": ...
    def __getitem__(self, cycle: int | slice) -> "Cycle | Path":
        if isinstance(cycle, slice):
            return Path(self.instructions, self.entries[cycle], self.on_ram_bus[cycle])
        entry = self.entries.item(cycle)
        return Cycle(self.instructions[entry >> 1], not entry & 1)

    def __iter__(self) -> Iterator[Cycle]:
        for some in spans(len(self), CYCLES_AT_ONCE):
            yield from map(self._cycles.__getitem__, self.entries[some].tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    __hash__ = None  # type: ignore[assignment]

    @cached_property
    def _cycles(self) -> list[Cycle]:
        return [Cycle(each, executed) for each in self.instructions for executed in (True, False)]

    @property
    def executed(self) -> Array:
        """For each cycle, False if its instruction's condition failed."""
        return np.asarray(self.entries & 1 == 0)

    @property
    def addresses(self) -> Array:
        return self.each([instruction.address for instruction in self.instructions], np.uint32)

    @property
    def begins(self) -> Array:
        """For each cycle, whether it is the first of an execution."""
        begins = np.ones(len(self), bool)
        begins[1:] = self.entries[1:] ^ self.entries[:-1] > 1
        return begins

    def first_cycle(self, cycle: int) -> int:
        """Of the execution that `cycle` belongs to."""
        while cycle and self.entries[cycle - 1] >> 1 == self.entries[cycle] >> 1:
            cycle -= 1
        return cycle

    def each(self, values: Sequence[Any], kind: Any) -> Array:
        """For each cycle, the one of `values` that belongs to its instruction."""
        return np.asarray(np.array(values, kind).repeat(2)[self.entries])
