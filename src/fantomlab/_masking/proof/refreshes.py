"""Finds refreshes that make a circuit secure. Every candidate is proved anew."""

import itertools
from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

from fantomlab._masking.graph.circuit import Circuit
from fantomlab._masking.graph.gates import Block, Gate, Node, Wire, walk
from fantomlab._masking.proof.prover import Attack, find_attacks, smallest

_MOST_COPIES_RECONSIDERED = 16
"""Trying to do without a copy takes a proof of the whole circuit."""

_Use = tuple[Gate, int]
"""One side of a traced product."""
_Copy = frozenset[_Use]
"""A refresh, as the uses that it feeds."""


class Refreshed(NamedTuple):
    circuit: Circuit
    copies: frozenset[_Copy]
    places: list[str]
    """Of the new refreshes, in the source."""
    originals: dict[Gate, Gate]
    """The given circuit's product for each of this one's."""

    @property
    def refreshes(self) -> int:
        return self.circuit.count()["refresh"]


def repair(circuit: Circuit, model: str, attacks: list[Attack]) -> Refreshed:
    """A secure version of `circuit`, from the smallest form of each of its attacks."""
    best = Refreshed(circuit, frozenset(), [], {})
    if not attacks:
        return best
    placer = _Placer(circuit)
    while attacks:
        products = [best.originals.get(gate, gate) for gate in _busiest_products(attacks)]
        plans = dict.fromkeys(
            placer.extend(best.copies, [(gate, side) for gate in products], shared=shared)
            for shared in (False, True)
            for side in (0, 1)
        )
        fewest = None
        for candidate in sorted(map(placer.place, plans), key=lambda each: each.refreshes):
            found = find_attacks(candidate.circuit, model, most=fewest)
            if fewest is None or len(found) < fewest:
                best, attacks, fewest = candidate, found, len(found)
            if not found:
                break
        attacks = list(map(smallest, attacks))
    if 1 < len(best.copies) <= _MOST_COPIES_RECONSIDERED:
        for copy in sorted(best.copies, key=placer.position):
            candidate = placer.place(best.copies - {copy})
            if not find_attacks(candidate.circuit, model, most=1):
                best = candidate
    return best


def _busiest_products(attacks: list[Attack]) -> list[Gate]:
    """Few traced products that between them have a part in every attack.

    A product with a refresh of its own has none, so the repair comes to an end.
    """
    open_attacks = [
        list(dict.fromkeys(probe.gate.traced for probe in attack.probes if probe.gate.traced))
        for attack in attacks
    ]
    chosen = []
    while open_attacks:
        chosen.append(Counter(itertools.chain(*open_attacks)).most_common(1)[0][0])
        open_attacks = [products for products in open_attacks if chosen[-1] not in products]
    return chosen


def _without_unread_nots(block: Block) -> Block:
    read = set(block.outputs)
    for step in walk(block):
        read.update(step.inputs, () if isinstance(step, Gate) else step.body.outputs)
    unread = {gate for gate in block.gates if gate.op == "not" and gate.output not in read}
    return replace(block, steps=[step for step in block.steps if step not in unread])


class _Placer:
    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        steps = list(dict.fromkeys(walk(circuit._body)))
        self._order = {step: index for index, step in enumerate(steps)}
        self._values: dict[_Use, tuple[Wire, bool]] = {}
        """The wire behind any NOTs, which an OR brings, and whether the use complements it."""
        self._alike: dict[_Use, list[_Use]] = {}
        """The uses of the same wire in the same block."""
        bodies = (step.body for step in steps if not isinstance(step, Gate))
        for block in {circuit._body, *bodies}:
            self._note_uses(block)

    def _note_uses(self, block: Block) -> None:
        complements: dict[Wire, tuple[Wire, bool]] = {}
        uses: dict[Wire, list[_Use]] = defaultdict(list)
        for gate in block.gates:
            for side, wire in enumerate(gate.inputs):
                root, inverted = complements.get(wire, (wire, False))
                if gate.op == "not":
                    complements[gate.output] = root, not inverted
                elif gate.is_product:
                    uses[root].append((gate, side))
                    self._values[gate, side] = root, inverted
                    self._alike[gate, side] = uses[root]

    def position(self, copy: _Copy) -> tuple[int, int]:
        return min((self._order[gate], side) for gate, side in copy)

    def extend(
        self, copies: frozenset[_Copy], uses: list[_Use], *, shared: bool
    ) -> frozenset[_Copy]:
        """Give each use a copy. With `shared`, the wire's other uses that have none get it too."""
        fed = {use for copy in copies for use in copy}
        alone = {use for use in uses if use in fed or not shared}
        together = (frozenset(self._alike[use]) - fed for use in uses if use not in alone)
        kept = (copy - alone for copy in copies)
        return frozenset(filter(None, (*kept, *together, *(frozenset([use]) for use in alone))))

    def place(self, copies: frozenset[_Copy]) -> Refreshed:
        feeding = {use: copy for copy in copies for use in copy}
        fresh: dict[_Copy, Wire] = {}
        rebuilt: dict[Block, Block] = {}
        originals, places = {}, []

        def operand(gate: Gate, side: int, steps: list[Node]) -> Wire:
            if (copy := feeding.get((gate, side))) is None:
                return gate.inputs[side]
            root, inverted = self._values[gate, side]
            if copy not in fresh:
                fresh[copy] = replace(root)
                steps.append(Gate("refresh", (root,), fresh[copy], gate.source))
                places.append(f"`{gate.source.operands[side]}` at {gate.source}")
            if not inverted:
                return fresh[copy]
            steps.append(complement := Gate("not", (fresh[copy],), replace(root), gate.source))
            return complement.output

        def rebuild(block: Block) -> Block:
            if block not in rebuilt:
                steps: list[Node] = []
                for step in block.steps:
                    if not isinstance(step, Gate):
                        steps.append(replace(step, body=rebuild(step.body)))
                    elif step.is_product:
                        inputs = tuple(operand(step, side, steps) for side in (0, 1))
                        steps.append(product := replace(step, inputs=inputs))
                        originals[product] = step
                    else:
                        steps.append(step)
                rebuilt[block] = _without_unread_nots(replace(block, steps=steps))
            return rebuilt[block]

        repaired = replace(self._circuit, _body=rebuild(self._circuit._body))
        return Refreshed(repaired, copies, list(dict.fromkeys(places)), originals)
