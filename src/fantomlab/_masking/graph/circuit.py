"""A traced cipher: evaluated, counted and drawn."""

import inspect
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from fantomlab._core import (
    Array,
    Axes,
    Bytes,
    BytesLike,
    InputError,
    as_bytes,
    check_choice,
    check_known,
    check_whole,
    render,
)
from fantomlab._masking.graph.gates import Block, Gate, Loop, Wire, expand
from fantomlab._masking.graph.words import WIDEST, Word, check_body, trace

CIPHER_INPUTS = ("block", "key", "tweak")


@dataclass(frozen=True, eq=False, repr=False)
class Circuit:
    """What `@circuit` makes of a function."""

    name: str
    bits: int
    byte_order: Literal["little", "big"]
    _inputs: Mapping[str, tuple[Wire, ...]]
    _body: Block

    def evaluate(self, *inputs: Any) -> Array:
        """The output words (..., words), from one array of words (..., words) for each parameter.

        A parameter that is a single word may be a plain number.
        """
        if len(inputs) != len(self._inputs):
            raise InputError(
                f"{self.name} takes {', '.join(self._inputs)}; got {len(inputs)} inputs"
            )
        values: dict[Wire, Any] = {}
        for (name, wires), given in zip(self._inputs.items(), inputs, strict=True):
            words = np.atleast_1d(
                given if isinstance(given, np.ndarray) else np.array(given, object)
            )
            whole = words.dtype.kind in "iu" or all(
                isinstance(word, int | np.integer) for word in words.flat
            )
            if words.shape[-1] != len(wires) or not whole:
                raise InputError(
                    f"{name} must be integers of shape (..., {len(wires)}), not of {words.shape}"
                )
            if words.size and not 0 <= int(words.min()) <= int(words.max()) < 1 << self.bits:
                raise InputError(f"the words of {name} must fit {self.bits} bits")
            # The last axis stays, since NumPy 1 turns uint64 scalars and integers into floats.
            values.update(
                zip(wires, np.split(words.astype(np.uint64), len(wires), -1), strict=True)
            )
        try:
            shape = np.broadcast_shapes(*(value.shape for value in values.values()))
        except ValueError:
            raise InputError("the inputs differ in length; give one of each, or as many") from None

        def read(wire: Wire) -> Any:
            return values[wire] if wire.constant is None else np.array([wire.constant], np.uint64)

        for gate in self._gates:
            values[gate.output] = gate.apply(*map(read, gate.inputs))
        return np.concatenate([np.broadcast_to(read(w), shape) for w in self._flat.outputs], -1)

    def encrypt(self, blocks: BytesLike, keys: BytesLike = b"", tweaks: BytesLike = b"") -> Bytes:
        """`evaluate` on bytes, for a circuit with the parameters of a target."""
        sizes = input_sizes(self)
        layout = np.dtype(f"{'<' if self.byte_order == 'little' else '>'}u{self.bits // 8}")
        given = {
            name: as_bytes(value, name, sizes[name])
            for name, value in zip(CIPHER_INPUTS, (blocks, keys, tweaks), strict=True)
        }
        words = self.evaluate(*(given[name].view(layout) for name in self._inputs))
        return np.ascontiguousarray(words, layout).view(np.uint8)

    def count(self) -> dict[str, int]:
        """Gates on secrets in one run, by kind. "product" is an AND or OR of two secrets."""
        secret = (gate for gate in self._gates if gate.output.secret)
        counts = Counter("product" if gate.is_product else gate.op for gate in secret)
        return {"product": 0, "refresh": 0, **counts}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the gates of one pass of the first loop, or of the whole circuit if it has none."""
        axes: Axes = render("plot_circuit", self, ax)
        return axes

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {kind}" for kind, count in self.count().items())
        return f"<circuit {self.name} on {self.bits}-bit words: {counts}>"

    @cached_property
    def _flat(self) -> Block:
        return expand(self._body, unroll=True)

    @property
    def _gates(self) -> list[Gate]:
        return self._flat.gates


def input_sizes(circuit: Circuit) -> dict[str, int]:
    """Bytes of block, key and tweak. Refuses a circuit that cannot be a target."""
    if "block" not in circuit._inputs or not set(circuit._inputs) <= set(CIPHER_INPUTS):
        raise InputError(
            f"{circuit.name} takes {', '.join(circuit._inputs)}; a cipher takes block, "
            "and may take key and tweak"
        )
    if circuit.bits not in (8, 16, 32, 64):
        raise InputError(f"a cipher's words have 8, 16, 32 or 64 bits, not {circuit.bits}")
    words = len(circuit._inputs["block"])
    if [(wire.bits, wire.secret) for wire in circuit._body.outputs] != [
        (circuit.bits, True)
    ] * words:
        raise InputError(f"{circuit.name} must return {words} secret words, as wide as the block's")
    return {name: len(circuit._inputs.get(name, ())) * circuit.bits // 8 for name in CIPHER_INPUTS}


def one_pass(circuit: Circuit) -> tuple[str, Block, dict[Wire, str]]:
    """The innermost first loop, or else the whole circuit: its title, body and inputs' names."""
    names = {
        wire: f"{name}[{index}]" if len(wires) > 1 else name
        for name, wires in circuit._inputs.items()
        for index, wire in enumerate(wires)
    }
    block, title = expand(circuit._body, unroll=False), circuit.name
    while loop := next((step for step in block.steps if isinstance(step, Loop)), None):
        block, title = loop.body, f"{title}, one of {len(loop.rows)} passes"
        for index, wire in enumerate(block.inputs):
            names[wire] = f"x[{index}]" if index < len(loop.inputs) else "constant"
    return title, block, names


def circuit(
    *,
    bits: int,
    words: Mapping[str, int] | None = None,
    byte_order: Literal["little", "big"] = "little",
) -> Callable[[Callable[..., Any]], Circuit]:
    """Trace the decorated function on words of `bits` bits.

    A parameter named in `words` is a list of that many words; any other is one word.
    All are secret, except one called `tweak`.

    >>> @circuit(bits=8)
    ... def gate(a, b):
    ...     return a & b ^ a.rotate_left(1)
    >>> gate.evaluate(0x0F, 0x03).tolist(), gate.count()["product"]
    ([29], 1)
    """
    bits = check_whole("bits", bits, 1, WIDEST)
    check_choice("byte_order", byte_order, ("little", "big"))
    if words is not None and not isinstance(words, Mapping):
        raise InputError(f"words must map parameters to their numbers of words, not {words!r}")
    counts = dict(words or {})
    for name, count in counts.items():
        check_whole(f"the number of words of {name}", count, 1, 1 << 16)

    def decorate(body: Callable[..., Any]) -> Circuit:
        check_body(body)
        names = list(inspect.signature(body).parameters)
        check_known("parameter", map(str, counts), names)
        inputs = {
            name: tuple(Wire(bits, name != "tweak") for _ in range(counts.get(name, 1)))
            for name in names
        }
        arguments = [
            list(map(Word, wires)) if name in counts else Word(wires[0])
            for name, wires in inputs.items()
        ]
        every = [wire for wires in inputs.values() for wire in wires]
        block, _ = trace(body.__name__, every, lambda: body(*arguments))
        return Circuit(body.__name__, bits, byte_order, inputs, block)

    return decorate
