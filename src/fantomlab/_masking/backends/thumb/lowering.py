"""Straight-line gates as operations on all of their shares."""

from collections.abc import Callable
from dataclasses import dataclass, field

from fantomlab._masking.backends.thumb.operations import (
    Arithmetic,
    Operation,
    Place,
    Variable,
    covered,
    of_share,
    size_of,
)
from fantomlab._masking.graph.gates import Gate, Wire


@dataclass
class Lowering(Arithmetic):
    """Turns one run of gates into `operations`, in an order that stays long in one share."""

    shares: int
    fetch: Callable[["Lowering", Wire, int], Variable]
    """Gives a share of a wire that this run does not compute."""
    destinations: dict[Wire, list[list[Place]]]
    """For each copy of a wire that the run must leave in memory, the place of each share."""
    random_place: Callable[[int, int], Place]
    """From the owning share and a size, a place that will hold fresh random bytes."""
    _values: dict[tuple[Wire, int], Variable] = field(default_factory=dict)
    _masks: dict[tuple[int, int], Variable] = field(default_factory=dict)

    def lower(self, gates: list[Gate]) -> list[Operation]:
        groups: list[list[Gate]] = [[]]
        for gate in gates:
            if gate.is_gadget:
                groups.append([])
            groups[-1].append(gate)
        for group in groups:
            for share in range(self.shares):
                for gate in group:
                    if gate.output.secret or share == 0:
                        where = f"share {share}" if gate.output.secret else "public"
                        self._note = f"{gate.source}, {where}"
                        self._values[gate.output, share] = self._gate(gate, share)
                        self._deliver(gate.output, share)
        computed = {gate.output for gate in gates}
        for share in range(self.shares):
            for wire in self.destinations:
                if wire not in computed and (wire.secret or share == 0):
                    self._note = f"share {share}" if wire.secret else "public"
                    self._deliver(wire, share)
        return self.operations

    def _deliver(self, wire: Wire, share: int) -> None:
        for places in self.destinations.get(wire, ()):
            self.store(self._value(wire, share), places[share])

    def _value(self, wire: Wire, share: int) -> Variable:
        if wire.constant is not None:
            return self._constant(wire.constant)
        key = (wire, share if wire.secret else 0)
        if key not in self._values:
            self._values[key] = self.fetch(self, *key)
        return self._values[key]

    def _gate(self, gate: Gate, share: int) -> Variable:
        if gate.is_product:
            return self._product(gate, share)
        first, *others = sorted(gate.inputs, key=lambda w: (not w.secret, w.constant is not None))
        x, bits = self._value(first, share), gate.output.bits
        match gate.op:
            case "xor" if share and not others[0].secret:
                return x
            case "xor":
                return self._binary("eor", x, self._value(others[0], share))
            case "and":
                return self._binary("and", x, self._value(others[0], share))
            case "not" if share:
                return x
            case "not" if bits == 32:
                return self._unary("mvn {d}, {b}", x)
            case "not":
                return self._binary("eor", x, self._constant(first.ones))
            case "shift" if gate.amount < 0:
                return self._unary(f"lsr {{d}}, {{b}}, #{-gate.amount}", x)
            case "rotate" if bits == 32:
                return self._unary(f"ror {{d}}, {{b}}, #{32 - gate.amount}", x)
            case "shift" | "rotate":
                return self._move_left(gate, x)
            case "resize":
                return x if bits >= first.bits else self.bit_field(x, 0, bits)
            case "linear":
                return self._look_up(gate, x)
        return self._refresh(gate, x, share)

    def _product(self, gate: Gate, j: int) -> Variable:
        """Share j of the product of Ishai, Sahai and Wagner. It needs shares 0 to j alone."""
        left, right = gate.inputs

        def cross(i: int, k: int) -> Variable:
            a, b = self._value(left, i), self._value(right, k)
            return self._binary("and", a, b, covered(Variable(), a, b))

        def add(x: Variable, y: Variable, result: Variable) -> Variable:
            return self._binary("eor", x, y, covered(result, x, y))

        total = self._binary("and", self._value(left, j), self._value(right, j))
        for i in range(j):
            blinded = add(self._masks[i, j], cross(i, j), Variable())
            total = self._binary("eor", total, add(blinded, cross(j, i), of_share(j)))
        for k in range(j + 1, self.shares):
            total = self._binary("eor", total, self._new_mask(j, k, gate.output))
        return total

    def _refresh(self, gate: Gate, total: Variable, j: int) -> Variable:
        for i in range(j):
            self._masks[i, j].probes.add(j)
            total = self._binary("eor", total, self._masks[i, j])
        for k in range(j + 1, self.shares):
            total = self._binary("eor", total, self._new_mask(j, k, gate.output))
        return total

    def _new_mask(self, i: int, j: int, wire: Wire) -> Variable:
        size = size_of(wire.bits)
        mask = of_share(i, self.random_place(i, size))
        self._masks[i, j] = mask if wire.bits == 8 * size else self.bit_field(mask, 0, wire.bits)
        return self._masks[i, j]
