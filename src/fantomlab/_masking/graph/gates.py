"""What a traced circuit is made of: wires, gates, and the loops and calls around them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Literal, NamedTuple, TypeVar

_Bit = TypeVar("_Bit")
GateKind = Literal["xor", "and", "not", "shift", "rotate", "resize", "linear", "refresh"]


class SourceLine(NamedTuple):
    file: str
    line: int
    operands: tuple[str, ...] = ("", "")
    """The two sides of the operator, as the user wrote them."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, eq=False)
class Wire:
    bits: int
    secret: bool
    constant: int | None = None

    @property
    def ones(self) -> int:
        return (1 << self.bits) - 1


@dataclass(frozen=True, eq=False)
class Gate:
    op: GateKind
    inputs: tuple[Wire, ...]
    output: Wire
    source: SourceLine
    amount: int = 0
    """Of a shift or rotation, to the left."""
    images: tuple[int, ...] = ()
    """Of each input bit under a linear map."""
    traced: "Gate | None" = None
    """The traced gate of which this is a copy."""
    passes: tuple[int, ...] = ()
    """In a copy, the pass of each enclosing loop, from 1."""

    @property
    def outputs(self) -> tuple[Wire, ...]:
        return (self.output,)

    @property
    def is_product(self) -> bool:
        return self.op == "and" and all(wire.secret for wire in self.inputs)

    @property
    def is_gadget(self) -> bool:
        """Whether its shares interact, so that it needs randomness."""
        return self.is_product or self.op == "refresh"

    def apply(self, a: Any, b: Any = None) -> Any:
        """On integers or on arrays of uint64."""
        ones, bits = self.output.ones, self.output.bits
        match self.op:
            case "xor":
                return a ^ b
            case "and":
                return a & b
            case "not":
                return a ^ ones
            case "shift":
                return a << self.amount & ones if self.amount > 0 else a >> -self.amount
            case "rotate":
                return (a << self.amount | a >> bits - self.amount) & ones
            case "linear":
                total = a & 0
                for bit, image in enumerate(self.images):
                    total = total ^ (a >> bit & 1) * image
                return total
        return a & ones

    def on_bits(self, x: list[_Bit], zero: _Bit, add: Callable[[_Bit, _Bit], _Bit]) -> list[_Bit]:
        """A shift, rotation, resizing or linear map of symbolic bits, the lowest first."""
        bits, amount = self.output.bits, self.amount
        if self.op == "rotate":
            return x[-amount:] + x[:-amount]
        if self.op == "linear":
            pairs = list(zip(x, self.images, strict=True))
            return [reduce(add, (v for v, to in pairs if to >> n & 1), zero) for n in range(bits)]
        moved = [zero] * amount + x if amount > 0 else x[-amount:]
        return (moved + [zero] * bits)[:bits]


@dataclass(eq=False)
class Block:
    name: str
    inputs: tuple[Wire, ...]
    steps: "list[Node]" = field(default_factory=list)
    outputs: tuple[Wire, ...] = ()

    @property
    def gates(self) -> list[Gate]:
        """Without those in its loops and calls."""
        return [step for step in self.steps if isinstance(step, Gate)]


@dataclass(frozen=True, eq=False)
class Call:
    body: Block
    inputs: tuple[Wire, ...]
    outputs: tuple[Wire, ...]


@dataclass(frozen=True, eq=False)
class Loop:
    """The body takes the state and then a row of constants, and may read wires from outside."""

    body: Block
    inputs: tuple[Wire, ...]
    outputs: tuple[Wire, ...]
    rows: tuple[tuple[int, ...], ...]


Node = Gate | Call | Loop


def walk(block: Block) -> Iterator[Node]:
    """Every step at any depth; a function's steps come once for each call."""
    for step in block.steps:
        yield step
        if not isinstance(step, Gate):
            yield from walk(step.body)


def expand(block: Block, *, unroll: bool) -> Block:
    """A copy with calls inlined, gates on constants computed and, with `unroll`, no loops."""
    steps: list[Node] = []
    outputs = _expand(block, {}, steps, unroll, ())
    return Block(block.name, block.inputs, steps, outputs)


def _expand(
    block: Block, known: dict[Wire, Wire], steps: list[Node], unroll: bool, passes: tuple[int, ...]
) -> tuple[Wire, ...]:
    def enter(body: Block, wires: tuple[Wire, ...], into: list[Node], *count: int) -> Any:
        known.update(zip(body.inputs, wires, strict=True))
        return _expand(body, known, into, unroll, (*passes, *count))

    for step in block.steps:
        inputs = tuple(known.get(wire, wire) for wire in step.inputs)
        outputs = tuple(replace(wire) for wire in step.outputs)
        if isinstance(step, Call):
            outputs = enter(step.body, inputs, steps)
        elif isinstance(step, Loop) and unroll:
            outputs, columns = inputs, step.body.inputs[len(inputs) :]
            for count, row in enumerate(step.rows, 1):
                constants = (replace(w, constant=c) for w, c in zip(columns, row, strict=True))
                outputs = enter(step.body, (*outputs, *constants), steps, count)
        elif isinstance(step, Loop):
            body = Block(step.body.name, tuple(replace(wire) for wire in step.body.inputs))
            body.outputs = enter(step.body, body.inputs, body.steps)
            steps.append(Loop(body, inputs, outputs, step.rows))
        elif all(wire.constant is not None for wire in inputs):
            outputs = (replace(step.output, constant=step.apply(*(w.constant for w in inputs))),)
        else:
            steps.append(
                replace(step, inputs=inputs, output=outputs[0], traced=step, passes=passes)
            )
        known.update(zip(step.outputs, outputs, strict=True))
    return tuple(known.get(wire, wire) for wire in block.outputs)


def byte_tables(images: tuple[int, ...]) -> list[list[int]]:
    """A linear map as one table for each byte of its input."""
    tables = []
    for start in range(0, len(images), 8):
        table = [0]
        for image in images[start : start + 8]:
            table += [entry ^ image for entry in table]
        tables.append(table)
    return tables
