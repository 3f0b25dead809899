"""Decides probing security at every order, by the methods of tightPROVE and tightPROVE+.

Belaid, Goudarzi and Rivain, "Tight Private Circuits"; Belaid, Dagand, Mercadier, Rivain and
Wintersdorff, "Tornado". A vector over GF(2) is an integer: one bit for each bit of a secret input,
of a product and of a refresh.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import xor
from typing import NamedTuple

from fantomlab._core import InputError
from fantomlab._masking.graph.circuit import Circuit
from fantomlab._masking.graph.gates import Gate, Wire

Space = tuple[int, ...]
"""A subspace, as its basis in reduced echelon form."""


class Probe(NamedTuple):
    """A probe in a product, which is worth one share of each operand."""

    gate: Gate
    side: int
    """The operand that brings a share of the target; the other one is a by-product."""
    bit: int | None
    own: Space
    other: Space


class Attack(NamedTuple):
    probes: list[Probe]
    """The first is on the target."""
    dimension: int


def find_attacks(circuit: Circuit, model: str, *, most: int | None = None) -> list[Attack]:
    """One for each distinct operand that has any, or only the first `most`."""
    search = _Search(_flatten(circuit, model))
    return list(itertools.islice(filter(None, map(search.attack, search.operands.values())), most))


def smallest(attack: Attack) -> Attack:
    """An attack on the same target, of whose probes none can be left out."""
    target = attack.probes[0].own
    for probe in attack.probes[::-1]:
        if probe in attack.probes:
            search = _Search(other for other in attack.probes if other is not probe)
            if target in search.operands:
                attack = search.attack(search.operands[target]) or attack
    return attack


def _flatten(circuit: Circuit, model: str) -> Iterator[Probe]:
    count = 0

    def fresh(bits: int) -> list[int]:
        nonlocal count
        count += bits
        return [1 << position for position in range(count - bits, count)]

    vectors = {wire: fresh(wire.bits) for wire in circuit._body.inputs if wire.secret}
    for gate in circuit._gates:
        if gate.is_product:
            a, b = (vectors[wire] for wire in gate.inputs)
            pairs: list[tuple[int | None, Space, Space]]
            if model == "bit":
                pairs = [(bit, _line(a[bit]), _line(b[bit])) for bit in range(len(a))]
            else:
                pairs = [(None, _space(a), _space(b))]
            for bit, left, right in pairs:
                yield Probe(gate, 0, bit, left, right)
                yield Probe(gate, 1, bit, right, left)
        if gate.is_gadget:
            vectors[gate.output] = fresh(gate.output.bits)
        elif gate.output.secret:
            vectors[gate.output] = _linear(gate, vectors)


def _linear(gate: Gate, vectors: dict[Wire, list[int]]) -> list[int]:
    first, *others = gate.inputs if gate.inputs[0].secret else gate.inputs[::-1]
    x = vectors[first]
    match gate.op:
        case "xor" if others[0].secret:
            return list(map(xor, x, vectors[others[0]]))
        case "xor" | "not":
            return x
        case "shift" | "rotate" | "resize" | "linear":
            return gate.on_bits(x, 0, xor)
    if (mask := others[0].constant) is None:
        raise InputError(
            f"{gate.source}: an AND or OR of a secret with the tweak is another circuit for each "
            "tweak, so it cannot be proved; make the tweak a constant"
        )
    return [vector if mask >> bit & 1 else 0 for bit, vector in enumerate(x)]


def _line(vector: int) -> Space:
    return (vector,) if vector else ()


def _space(vectors: Iterable[int]) -> Space:
    pivots: dict[int, int] = {}
    for vector in vectors:
        while (top := vector.bit_length()) in pivots:
            vector ^= pivots[top]
        if vector:
            pivots[top] = vector
    lower = 0
    for top, vector in sorted(pivots.items()):
        while reducible := vector & lower:
            vector ^= pivots[reducible.bit_length()]
        pivots[top] = vector
        lower |= 1 << top - 1
    return tuple(sorted(pivots.values()))


_Basis = dict[int, tuple[int, int]]
"""By leading bit: a vector, and the part of it that comes from the target."""


def _extend(basis: _Basis, added: _Basis, vectors: Iterable[int]) -> Space:
    """Put into `added` what is new to both. Returns the target's parts of the dependencies."""
    parts = []
    for vector in vectors:
        part = 0
        while vector:
            top = vector.bit_length()
            pivot = basis.get(top) or added.get(top)
            if pivot is None:
                added[top] = (vector, part)
                break
            vector, part = vector ^ pivot[0], part ^ pivot[1]
        else:
            parts.append(part)
    return _space(parts) if any(parts) else ()


@dataclass(eq=False, slots=True)
class _ProductOperand:
    space: Space
    probes: list[Probe]


class _Search:
    """The register model's search. The bit model is the case of words of one bit."""

    def __init__(self, probes: Iterable[Probe]) -> None:
        self.operands: dict[Space, _ProductOperand] = {}
        self._by_leading_bit: dict[int, list[_ProductOperand]] = defaultdict(list)
        for probe in probes:
            if operand := self.operands.get(probe.own):
                operand.probes.append(probe)
            elif probe.own:
                self.operands[probe.own] = operand = _ProductOperand(probe.own, [probe])
                for vector in probe.own:
                    self._by_leading_bit[vector.bit_length()].append(operand)
        self._single_bits = all(len(space) == 1 for space in self.operands)

    def attack(self, target: _ProductOperand) -> Attack | None:
        nodes = [(target.space, [target])]
        seen = set()
        while nodes:
            space, free = nodes.pop()
            basis = {vector.bit_length(): (vector, vector) for vector in space}
            used: dict[_ProductOperand, None] = {}
            while free:
                used.update(dict.fromkeys(free))
                spares = (v for operand in free for probe in operand.probes for v in probe.other)
                if leak := _extend(basis, basis, spares):
                    return Attack([p for operand in used for p in operand.probes], len(leak))
                reached = [
                    (operand, common)
                    for operand in self._candidates(basis)
                    if operand not in used and (common := _extend(basis, {}, operand.space))
                ]
                # An operand that reaches the whole space costs nothing, so it is no alternative.
                free = [operand for operand, common in reached if common == space]
            # What a node ends up with depends on its space alone, so each space is visited once.
            for operand, common in reached:
                if common not in seen:
                    seen.add(common)
                    nodes.append((common, [*used, operand]))
        return None

    def _candidates(self, basis: _Basis) -> Iterable[_ProductOperand]:
        """The operands that may have a vector in the span of `basis`."""
        groups = [group for top in basis if (group := self._by_leading_bit.get(top))]
        if self._single_bits and sum(map(len, groups)) >= 2 ** len(basis):
            span = [0]
            for vector, _ in basis.values():
                span += [member ^ vector for member in span]
            return [operand for member in span if (operand := self.operands.get((member,)))]
        return dict.fromkeys(itertools.chain(*groups))
