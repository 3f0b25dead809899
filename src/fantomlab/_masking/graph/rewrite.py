"""Rebuilds a circuit on wires of other widths, and drops what need not be computed.

A rewritten circuit may have fewer products than its source, so it is the one to prove.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fantomlab._masking.graph.circuit import Circuit
from fantomlab._masking.graph.gates import (
    Block,
    Gate,
    GateKind,
    Loop,
    Node,
    SourceLine,
    Wire,
    expand,
    walk,
)

_MOST_UNROLLED = 400
"""An inner loop that runs up to this many gates costs more as a loop than it saves."""


class _Column(NamedTuple):
    """A public value that depends on nothing but the pass of one loop."""

    body: Block
    values: tuple[int, ...]


class Rewriter(ABC):
    """Each wire becomes a list of parts, the least significant first. Calls must be inlined."""

    unrolls = True
    """Whether small inner loops are written out."""

    def __init__(self, name: str) -> None:
        self.block = Block(name, ())
        self.source = SourceLine(name, 0)
        self.inputs: dict[str, tuple[Wire, ...]] = {}
        self.parts: dict[Wire, list[Wire]] = {}
        self._known: dict[Hashable, Wire] = {}
        self._columns: dict[Wire, _Column] = {}
        self._depth = 0

    @abstractmethod
    def widths(self, bits: int) -> list[int]:
        """Of the parts of a wire."""

    @abstractmethod
    def translate(self, gate: Gate, *inputs: list[Wire]) -> list[Wire]:
        """The parts of the gate's output."""

    def split(self, value: int, bits: int) -> list[int]:
        values = []
        for width in self.widths(bits):
            values.append(value & (1 << width) - 1)
            value >>= width
        return values

    def declare(self, wire: Wire) -> list[Wire]:
        self.parts[wire] = [Wire(width, wire.secret) for width in self.widths(wire.bits)]
        return self.parts[wire]

    def read(self, wire: Wire) -> list[Wire]:
        if wire.constant is None:
            return self.parts[wire]
        values = self.split(wire.constant, wire.bits)
        return [constant(*part) for part in zip(values, self.widths(wire.bits), strict=True)]

    def rewrite(self, block: Block) -> list[list[Wire]]:
        """The parts of each output. Those of the inputs must be known."""
        for step in block.steps:
            if isinstance(step, Gate):
                self.source = step.source
                self.parts[step.output] = self.translate(step, *map(self.read, step.inputs))
            else:
                assert isinstance(step, Loop)
                small = len(step.rows) * len(list(walk(step.body))) <= _MOST_UNROLLED
                flat = all(isinstance(inner, Gate) for inner in step.body.steps)
                if self.unrolls and self._depth and small and flat:
                    self._unroll(step)
                else:
                    self._loop(step)
        return [self.read(wire) for wire in block.outputs]

    def rebuild(self, circuit: Circuit, order: Callable[[list[Wire]], Sequence[Wire]]) -> Circuit:
        """The whole circuit. `order` puts the parts of an input or output word in memory order."""
        for name, wires in circuit._inputs.items():
            self.inputs[name] = flatten(order(self.declare(wire)) for wire in wires)
        outputs = self.rewrite(expand(circuit._body, unroll=False))
        body = self.finish(flatten(map(order, outputs)))
        return replace(circuit, bits=self.widths(circuit.bits)[0], _inputs=self.inputs, _body=body)

    def finish(self, outputs: Iterable[Wire]) -> Block:
        results = tuple(map(self._shared, outputs))
        steps = _needed(self.block.steps, set(results))
        return Block(self.block.name, flatten(self.inputs.values()), steps, results)

    def gate(self, op: GateKind, *inputs: Wire, bits: int | None = None, **details: Any) -> Wire:
        output = Wire(bits or inputs[0].bits, any(wire.secret for wire in inputs))
        gate = Gate(op, inputs, output, self.source, **details)
        if (simpler := self._without_gate(gate)) is not None:
            return simpler
        names = frozenset(wire if wire.constant is None else wire.constant for wire in inputs)
        key = (op, names, output.bits, gate.amount, gate.images)
        if gate.is_gadget or key not in self._known:
            self.block.steps.append(gate)
            self._known[key] = output
        return self._known[key]

    def shift(self, wire: Wire, amount: int) -> Wire:
        if abs(amount) >= wire.bits:
            return constant(0, wire.bits)
        return self.gate("shift", wire, amount=amount) if amount else wire

    def _shared(self, wire: Wire) -> Wire:
        """A result or a loop's state keeps its shares even where it has turned out to be public."""
        if wire.secret:
            return wire
        fitted, zero, total = (Wire(wire.bits, True) for _ in range(3))
        self.block.steps += [
            Gate("resize", self.inputs["block"][:1], fitted, self.source),
            Gate("and", (fitted, constant(0, wire.bits)), zero, self.source),
            Gate("xor", (zero, wire), total, self.source),
        ]
        return total

    def _like(self, state: tuple[Wire, ...], words: Iterable[list[Wire]]) -> tuple[Wire, ...]:
        pairs = zip(state, flatten(words), strict=True)
        return tuple(self._shared(wire) if model.secret else wire for model, wire in pairs)

    def _without_gate(self, gate: Gate) -> Wire | None:
        bits, unknown = gate.output.bits, [w for w in gate.inputs if w.constant is None]
        if not unknown:
            return constant(gate.apply(*(wire.constant for wire in gate.inputs)), bits)
        bodies = {self._columns[w].body if w in self._columns else None for w in unknown}
        if len(bodies) == 1 and (body := bodies.pop()):
            passes = len(self._columns[unknown[0]].values)
            operands = (
                self._columns[wire].values if wire.constant is None else [wire.constant] * passes
                for wire in gate.inputs
            )
            return self._column(body, tuple(map(gate.apply, *operands)), bits)
        x, fixed = unknown[0], next((w.constant for w in gate.inputs if w not in unknown), None)
        if gate.op == "and" and fixed == 0:
            return constant(0, bits)
        if gate.op == "xor" and fixed == x.ones:
            return self.gate("not", x)
        unchanged = (
            (gate.op, fixed) in (("xor", 0), ("and", x.ones))
            or (gate.op == "resize" and bits == x.bits)
            or (gate.op == "refresh" and not x.secret)
        )
        return x if unchanged else None

    def _column(self, body: Block, values: tuple[int, ...], bits: int) -> Wire:
        if len(set(values)) == 1:
            return constant(values[0], bits)
        wire = self._known.setdefault((body, values, bits), Wire(bits, False))
        self._columns[wire] = _Column(body, values)
        return wire

    def _unroll(self, loop: Loop) -> None:
        state = [self.read(wire) for wire in loop.inputs]
        for row in loop.rows:
            columns = zip(loop.body.inputs[len(state) :], row, strict=True)
            given = state + [self.read(replace(wire, constant=value)) for wire, value in columns]
            self.parts.update(zip(loop.body.inputs, given, strict=True))
            state = self.rewrite(loop.body)
        self.parts.update(zip(loop.outputs, state, strict=True))

    def _loop(self, loop: Loop) -> None:
        count, body = len(loop.inputs), Block(loop.body.name, ())
        outer, known = self.block, self._known
        self.block, self._known = body, dict(known)
        state = flatten(map(self.declare, loop.body.inputs[:count]))
        for number, wire in enumerate(loop.body.inputs[count:]):
            tables = zip(*(self.split(row[number], wire.bits) for row in loop.rows), strict=True)
            self.parts[wire] = [
                self._column(body, *part)
                for part in zip(tables, self.widths(wire.bits), strict=True)
            ]
        self._depth += 1
        body.outputs = self._like(state, self.rewrite(loop.body))
        self._depth -= 1
        self.block, self._known = outer, known

        columns = {w: column.values for w, column in self._columns.items() if column.body is body}
        body.inputs = (*state, *columns)
        rows = tuple(tuple(table[n] for table in columns.values()) for n in range(len(loop.rows)))
        inputs = self._like(state, map(self.read, loop.inputs))
        outer.steps.append(Loop(body, inputs, flatten(map(self.declare, loop.outputs)), rows))


def constant(value: int, bits: int) -> Wire:
    return Wire(bits, False, value)


def flatten(words: Iterable[Sequence[Wire]]) -> tuple[Wire, ...]:
    return tuple(wire for word in words for wire in word)


def _needed(steps: list[Node], live: set[Wire]) -> list[Node]:
    """The steps that lead to `live`, to which it adds all that they read."""
    kept: list[Node] = []
    for step in reversed(steps):
        if not live.isdisjoint(step.outputs):
            kept.append(_needed_in_loop(step, live) if isinstance(step, Loop) else step)
            live.update(kept[-1].inputs)
    return kept[::-1]


def _needed_in_loop(loop: Loop, live: set[Wire]) -> Loop:
    body, count = loop.body, len(loop.inputs)
    state: list[int] = []
    while state != (
        wanted := [n for n in range(count) if {loop.outputs[n], body.inputs[n]} & live]
    ):
        state = wanted
        live.update(body.outputs[n] for n in state)
        steps = _needed(body.steps, live)
    columns = [n for n in range(count, len(body.inputs)) if body.inputs[n] in live]

    def chosen(wires: tuple[Wire, ...], positions: list[int] = state) -> tuple[Wire, ...]:
        return tuple(wires[n] for n in positions)

    body = Block(body.name, chosen(body.inputs, state + columns), steps, chosen(body.outputs))
    rows = tuple(tuple(row[n - count] for n in columns) for row in loop.rows)
    return Loop(body, chosen(loop.inputs), chosen(loop.outputs), rows)
