"""From a sample to its cycle, instruction, source line and round."""

from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from fantomlab._core import Site, check_choice
from fantomlab._emulator.engine import Cycle
from fantomlab._emulator.tracking.calls import CallStack
from fantomlab._target import Image


class Region(NamedTuple):
    label: str
    start: int
    stop: int


class SampleMap:
    """The path that one input took. Code that branches on its data has a map for each path."""

    def __init__(self, image: Image, path: list[Cycle], samples_per_cycle: int) -> None:
        self.image, self.path, self.samples_per_cycle = image, path, samples_per_cycle
        self.rounds: list[int] = []
        """For each cycle; 0 before the first mark."""
        number, previous = 0, None
        for instruction, _ in path:
            if instruction.address in image.round_marks and instruction is not previous:
                number += 1
            self.rounds.append(number)
            previous = instruction

    def cycle(self, sample: int) -> int:
        return sample // self.samples_per_cycle

    def site(self, cycle: int) -> Site:
        instruction = self.path[cycle].instruction
        return self.image.locate(instruction.address, instruction.text, self.calls[cycle])

    @cached_property
    def calls(self) -> list[tuple[int, ...]]:
        """For each cycle, the addresses of the calls that are under way, outermost first."""
        stack, calls, previous = CallStack(self.image), [], self.path[0].instruction
        for instruction, _ in self.path:
            if previous.branches and instruction.address not in (previous.address, previous.end):
                stack.branch(previous, instruction.address)
            calls.append(stack.calls)
            previous = instruction
        return calls

    @cached_property
    def executions(self) -> dict[int, list[int]]:
        """For each instruction's address, the cycle in which each of its occurrences begins."""
        starts: dict[int, list[int]] = {}
        previous = None
        for cycle, (instruction, _) in enumerate(self.path):
            if instruction is not previous:
                starts.setdefault(instruction.address, []).append(cycle)
            previous = instruction
        return starts

    def regions(self, by: str = "round") -> list[Region]:
        """Runs of samples by "round" or by "function". Without round marks there are no rounds."""
        check_choice("by", by, ("round", "function"))
        if by == "round":
            names = {number: f"round {number}" if number else "" for number in set(self.rounds)}
            labels = [names[number] for number in self.rounds]
        else:
            addresses = {instruction.address for instruction, _ in self.path}
            functions = {address: self.image.locate(address).function for address in addresses}
            labels = [functions[instruction.address] for instruction, _ in self.path]
        regions, start = [], 0
        for label, run in groupby(labels):
            stop = start + len(list(run)) * self.samples_per_cycle
            if label:
                regions.append(Region(label, start, stop))
            start = stop
        return regions
