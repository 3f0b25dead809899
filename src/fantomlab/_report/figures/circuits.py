"""A circuit as a graph that flows from left to right."""

from collections import defaultdict
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from fantomlab._core import InputError
from fantomlab._masking import Block, Circuit, Gate, Wire, one_pass
from fantomlab._report.figures.axes import BLUE, GREEN, RED, as_text, new_axes, set_title

_MOST_GATES = 2000
_SWEEPS = 6
_SYMBOLS = {"xor": "+", "and": "&", "not": "~", "shift": "«", "rotate": "↺", "resize": "w"}
_SYMBOLS |= {"linear": "L", "refresh": "R"}
_LINEAR = "linear: share by share"
_COLOURS = {_LINEAR: BLUE, "product": RED, "refresh": GREEN}


def plot_circuit(circuit: Circuit, ax: Axes | None) -> Axes:
    title, block, names = one_pass(circuit)
    gates = block.gates
    if len(gates) > _MOST_GATES:
        raise InputError(f"{title} has {len(gates):,} gates; at most {_MOST_GATES:,} can be drawn")
    places = _layout(block, gates)
    right = max(x for x, _ in places.values()) + 1

    ax = new_axes(ax, size=(11, 5))
    for gate in gates:
        for wire in gate.inputs:
            if wire in places:
                _connect(ax, places[wire], places[gate.output])
    for wire in places.keys() - {gate.output for gate in gates}:
        box = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
        name = names.get(wire, "in")
        as_text(ax.text(*places[wire], name, ha="right", va="center", size=8, bbox=box))
    ends = sorted((places[w][1], n, w) for n, w in enumerate(block.outputs) if w in places)
    for rank, (_, index, wire) in enumerate(ends):
        end = (right, (rank + 0.5) / len(ends))
        _connect(ax, places[wire], end)
        ax.text(*end, f" y[{index}]", va="center", size=8)
    for label, colour in _COLOURS.items():
        if chosen := [gate for gate in gates if _kind(gate) == label]:
            x, y = zip(*(places[gate.output] for gate in chosen), strict=True)
            ax.scatter(x, y, 130, color=colour, label=label, zorder=2)
    for gate in gates:
        symbol = _SYMBOLS[gate.op]
        ax.text(*places[gate.output], symbol, ha="center", va="center", color="white", size=8)
    ax.set(xlim=(-1.5, right + 1), ylim=(1.02, -0.02))
    ax.set_axis_off()
    if gates:
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
    return set_title(ax, f"{title}: {circuit.bits}-bit words")


def _kind(gate: Gate) -> str:
    if gate.is_product:
        return "product"
    return "refresh" if gate.op == "refresh" else _LINEAR


def _layout(block: Block, gates: list[Gate]) -> dict[Wire, tuple[float, float]]:
    """Each gate is a column right of its inputs, and near the mean height of its neighbours."""
    depths = dict.fromkeys(block.inputs, 0)
    neighbours: dict[Wire, list[Wire]] = defaultdict(list)
    for gate in gates:
        inputs = [wire for wire in gate.inputs if wire.constant is None]
        depth = 1 + max(depths.get(wire, 0) for wire in inputs)
        for wire in inputs:
            depths.setdefault(wire, depth - 1)  # from outside the loop: drawn where it is needed
            neighbours[wire].append(gate.output)
            neighbours[gate.output].append(wire)
        depths[gate.output] = depth
    columns: dict[int, list[Wire]] = defaultdict(list)
    for wire, depth in depths.items():
        columns[depth].append(wire)
    heights: dict[Wire, float] = {}

    def pull(wire: Wire) -> float:
        return fmean([heights[other] for other in neighbours[wire] if other in heights] or [0.5])

    for _ in range(_SWEEPS):
        for depth, wires in sorted(columns.items()):
            ordered = sorted(wires, key=pull) if depth else wires
            # The tilt keeps a long wire from running through the gates that it passes.
            tilt = 0.5 + 0.25 * (depth % 3 - 1) if depth else 0.5
            heights |= {wire: (rank + tilt) / len(wires) for rank, wire in enumerate(ordered)}
    return {wire: (depth, heights[wire]) for wire, depth in depths.items()}


def _connect(ax: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    middle = (start[0] + end[0]) / 2
    points = [start, (middle, start[1]), (middle, end[1]), end]
    curve = Path(points, [Path.MOVETO, *[Path.CURVE4] * 3])
    ax.add_patch(PathPatch(curve, fill=False, color="0.55", linewidth=0.7, zorder=1))
