"""Orders straight-line gates so that a value tends to be used while it is still in a register."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fantomlab._masking.graph.gates import Gate, Wire

_RECENT = 10
"""About as many values as the registers hold."""


def in_order(gates: Sequence[Gate], wanted: Sequence[Wire]) -> Iterator[Gate]:
    return _with_followers(_depth_first(gates, wanted))


def _depth_first(gates: Sequence[Gate], wanted: Sequence[Wire]) -> list[Gate]:
    """The gates behind each wanted wire in turn."""
    makers = {gate.output: gate for gate in gates}
    order, stack = [], list[Wire | Gate](wanted[::-1])
    while stack:
        item = stack.pop()
        if isinstance(item, Gate):
            order.append(item)
        elif gate := makers.pop(item, None):
            stack += [gate, *gate.inputs[::-1]]
    return order


def _with_followers(gates: Sequence[Gate]) -> Iterator[Gate]:
    """In the given order, except that a gate comes early if it costs no register then."""
    readers: dict[Wire, dict[Gate, None]] = defaultdict(dict)
    for gate in gates:
        for wire in gate.inputs:
            readers[wire][gate] = None
    pending = {gate.output for gate in gates}
    recent: dict[Wire, None] = {}

    def price(gate: Gate) -> tuple[int, int]:
        wires = [wire for wire in gate.inputs if wire.constant is None]
        loads = sum(wire not in recent for wire in wires)
        freed = sum(wire in recent and len(readers[wire]) == 1 for wire in wires)
        return loads - freed, loads

    waiting = (gate for gate in gates if gate.output in pending)
    while pending:
        near = (gate for wire in reversed(recent) for gate in readers[wire])
        best = min((g for g in near if pending.isdisjoint(g.inputs)), key=price, default=None)
        gate = best if best and price(best)[0] <= 0 else next(waiting)
        yield gate
        pending.remove(gate.output)
        for wire in (*gate.inputs, gate.output):
            readers[wire].pop(gate, None)
            recent.pop(wire, None)
            if readers[wire] and wire.constant is None:
                recent[wire] = None
        while len(recent) > _RECENT:
            del recent[next(iter(recent))]
