"""Splits a circuit into stages: linear gates, done one share at a time, and layers of gadgets.

A value that passes from one stage to another waits in a cell, of which each share has a copy.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

from fantomlab._masking.backends.thumb.operations import Place, size_of
from fantomlab._masking.graph.gates import Block, Gate, Loop, Wire


@dataclass(eq=False)
class Cell:
    size: int
    secret: bool
    first: int
    last: int
    """The stages, counted in the order of the code, that first write it and last need it."""
    offset: int = 0


@dataclass(eq=False)
class Segment:
    """Linear gates: on the shares of secrets, or once on public values."""

    secret: bool
    gates: list[Gate] = field(default_factory=list)
    stores: list[tuple[Wire, Cell | Place]] = field(default_factory=list)


@dataclass(eq=False)
class Gadgets:
    """Products, or refreshes with no input, which give fresh sharings of zero. All of one size."""

    gates: list[Gate]


@dataclass(eq=False)
class Repeat:
    name: str
    loop: Loop
    stages: "list[Stage]"


Stage = Segment | Gadgets | Repeat


class Stages:
    """With `masked` false, a product is a gate like any other, and nothing counts as secret."""

    def __init__(
        self, block: Block, arguments: dict[Wire, Place], results: list[Place], *, masked: bool
    ) -> None:
        self.homes: dict[Wire, Cell | Place] = {}
        self._masked = masked
        self._cells: list[Cell] = []
        self._times: dict[Segment | Gadgets, int] = {}
        self._loops: list[range] = []
        self.stages = self._split(block, list(results))

        # Only the first segment reads the shares' arguments, so that one loop moves their pointers.
        first = next(s for s in self._times if isinstance(s, Segment) and s.secret == masked)
        makers: dict[Wire, Segment | Gadgets] = {w: first for w in arguments if self._is_secret(w)}
        self.homes |= {wire: place for wire, place in arguments.items() if wire not in makers}
        makers |= {gate.output: stage for stage in self._times for gate in stage.gates}
        self.makers = makers
        for stage in self._times:
            self._house(stage)

    def lay_out(self, *, secret: bool) -> int:
        """Give offsets to the secret cells or to the public ones. Returns the bytes they take."""
        end = 0
        for size in (4, 2, 1):
            free: list[int] = []
            expiring: dict[int, list[int]] = defaultdict(list)
            cells = (cell for cell in self._cells if (cell.size, cell.secret) == (size, secret))
            for cell in sorted(cells, key=lambda cell: cell.first):
                for time in [time for time in expiring if time < cell.first]:
                    free += expiring.pop(time)
                cell.offset, end = (free.pop(), end) if free else (end, end + size)
                expiring[cell.last].append(cell.offset)
        return -(-end // 4) * 4

    def is_idle(self, segment: Segment) -> bool:
        """Whether all that it would store is there already, as a loop's unchanged state is."""
        return all(
            self.homes.get(wire) is place and self.makers.get(wire) is not segment
            for wire, place in segment.stores
        )

    def _is_secret(self, wire: Wire) -> bool:
        return self._masked and wire.secret

    def _new_cell(self, wire: Wire, time: int) -> Cell:
        self._cells.append(Cell(size_of(wire.bits), self._is_secret(wire), time, time))
        return self._cells[-1]

    def _split(self, block: Block, results: list[Cell | Place]) -> list[Stage]:
        stages: list[Stage] = []
        gates: list[Gate] = []
        for step in block.steps:
            if isinstance(step, Loop):
                stages += self._straight(gates)
                stages.append(self._repeat(step, stages))
                gates = []
            elif isinstance(step, Gate):
                gates.append(step)
        stages += self._straight(gates)
        self._store(stages, block.outputs, results)
        return stages

    def _store(
        self, stages: list[Stage], wires: tuple[Wire, ...], places: list[Cell | Place]
    ) -> None:
        last = [stage for stage in stages[-2:] if isinstance(stage, Segment)]
        for wire, place in zip(wires, places, strict=True):
            secret = place.secret if isinstance(place, Cell) else self._masked
            next(s for s in last[::-1] if s.secret == secret).stores.append((wire, place))

    def _repeat(self, loop: Loop, before: list[Stage]) -> Repeat:
        start, name = len(self._times), f"loop{len(self._times)}"
        written = start - 2 if self._masked else start - 1
        cells = [self._new_cell(wire, written) for wire in loop.outputs]
        state: list[Cell | Place] = list(cells)
        columns = [Place(name, 4 * column) for column in range(len(loop.rows[0]))]
        self.homes.update(zip(loop.body.inputs, [*state, *columns], strict=True))
        self.homes.update(zip(loop.outputs, state, strict=True))
        self._store(before, loop.inputs, state)
        stages = self._split(loop.body, state)
        self._loops.append(range(start, len(self._times)))
        for cell in cells:
            cell.last = len(self._times) - 1
        return Repeat(name, loop, stages)

    def _straight(self, gates: list[Gate]) -> list[Stage]:
        """Public values are computed first, and a loop's public state is overwritten last."""
        stages: list[Segment | Gadgets] = [Segment(False, gates)]
        if self._masked:
            public = Segment(False, [gate for gate in gates if not gate.output.secret])
            secret = _layers(list(_with_zeros(gate for gate in gates if gate.output.secret)))
            stages = [public, *secret, Segment(False)]
        for stage in stages:
            self._times[stage] = len(self._times)
        return list(stages)

    def _house(self, stage: Segment | Gadgets) -> None:
        time, read = self._times[stage], [wire for gate in stage.gates for wire in gate.inputs]
        if isinstance(stage, Gadgets):
            self.homes |= {gate.output: self._new_cell(gate.output, time) for gate in stage.gates}
        else:
            read += [wire for wire, _ in stage.stores]
        for wire in read:
            maker = self.makers.get(wire, stage)
            if isinstance(maker, Segment) and maker is not stage and wire not in self.homes:
                self.homes[wire] = self._new_cell(wire, self._times[maker])
                maker.stores.append((wire, self.homes[wire]))
            if isinstance(cell := self.homes.get(wire), Cell):
                again = (loop[-1] for loop in self._loops if time in loop and cell.first < loop[0])
                cell.last = max(cell.last, time, *again)


def _with_zeros(gates: Iterator[Gate]) -> Iterator[Gate]:
    """A refresh adds a fresh sharing of zero."""
    for gate in gates:
        if gate.op == "refresh":
            zero = replace(gate.output)
            yield replace(gate, inputs=(), output=zero)
            yield replace(gate, op="xor", inputs=(*gate.inputs, zero))
        else:
            yield gate


def _layers(gates: list[Gate]) -> list[Segment | Gadgets]:
    """Products come as early as they can, so that segments are few; the rest as late as it can.

    Layer n comes just before segment n.
    """
    depths: dict[Wire, int] = {}
    for gate in gates:
        deepest = max((depths.get(wire, 0) for wire in gate.inputs), default=0)
        depths[gate.output] = deepest + 1 if gate.is_product else deepest
    last = max(depths.values(), default=0)
    needed: dict[Wire, int] = {}
    segments = [Segment(True) for _ in range(last + 1)]
    layers: list[list[Gate]] = [[] for _ in segments]
    for gate in reversed(gates):
        depth = depths[gate.output] if gate.is_product else needed.get(gate.output, last)
        (layers[depth] if gate.is_gadget else segments[depth].gates).append(gate)
        deadline = depth - 1 if gate.is_product else depth
        for wire in gate.inputs:
            needed[wire] = min(needed.get(wire, last), deadline)

    def routine(gate: Gate) -> tuple[str, int]:
        return gate.op, size_of(gate.output.bits)

    stages: list[Segment | Gadgets] = []
    for layer, segment in zip(layers, segments, strict=True):
        layer.reverse()
        segment.gates.reverse()
        groups = groupby(sorted(layer, key=routine), routine)
        stages += [*(Gadgets(list(group)) for _, group in groups), segment]
    return stages
