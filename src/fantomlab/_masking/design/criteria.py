"""The design criteria of the LS-designs article, computed from a circuit's own gates."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from fantomlab._core import Array, InputError, check_choice
from fantomlab._masking.design.branch_number import branch_number
from fantomlab._masking.design.layers import LayerFunction, Layers
from fantomlab._masking.graph.circuit import Circuit, circuit, input_sizes
from fantomlab._masking.library import circuit_module, circuit_names, load_circuit
from fantomlab._masking.polynomial.field import degree


@dataclass(frozen=True, kw_only=True)
class Criteria:
    """An AND is an AND or OR of two secret bits."""

    name: str
    ands_per_byte: float
    """Of the whole primitive with any key schedule, for each byte of the block."""
    s_box_bits: int
    s_box_ands: int
    differential_uniformity: int
    """The most inputs, of 2^bits, on which one difference gives one other."""
    linearity: int
    """The largest absolute Walsh coefficient, of at most 2^bits."""
    degree: int
    branch_number: int | None
    """The fewest active S-boxes on both sides of the linear layer; None if there is none."""
    branch_number_exact: bool
    """False for an upper bound, and for None."""
    reduced: bool
    """Whether the S-box is a narrow stand-in, whose figures do not compare with the others'."""
    note: str
    """What stands in, and why a figure is missing or only a bound."""


def criteria(name: str) -> Criteria:
    """Those of a shipped circuit."""
    check_choice("circuit", name, circuit_names())
    return _criteria(name)


@cache
def _criteria(name: str) -> Criteria:
    module = circuit_module(name)
    if not hasattr(module, "LAYERS"):
        raise InputError(f"the circuit {name} has no criteria, since its file declares no LAYERS")
    layers, whole = module.LAYERS, load_circuit(name)
    s_box = _trace(layers.s_box, layers.slices, 1 if layers.linear_layer else layers.bits)
    table = _table(s_box, layers.slices)
    notes = [f"the S-box stands for {layers.reduced}"] if layers.reduced else []
    branches, exact = None, False
    if layers.linear_layer is None:
        notes.append("no branch number, since no linear layer joins small S-boxes")
    else:
        branches, exact = branch_number(_matrix(layers.linear_layer, layers), _cells(layers))
        if layers.reduced:
            notes.append("the branch number counts bits")
        if not exact:
            notes.append("the branch number is an upper bound")
    return Criteria(
        name=name,
        ands_per_byte=_ands(whole) / input_sizes(whole)["block"],
        s_box_bits=layers.slices * s_box.bits,
        s_box_ands=_ands(s_box),
        differential_uniformity=differential_uniformity(table),
        linearity=linearity(table),
        degree=degree(table),
        branch_number=branches,
        branch_number_exact=exact,
        reduced=bool(layers.reduced),
        note="; ".join(notes),
    )


def differential_uniformity(table: Array) -> int:
    inputs = np.arange(len(table))
    return max(int(np.bincount(table ^ table[inputs ^ step]).max()) for step in inputs[1:])


def linearity(table: Array) -> int:
    # The Walsh spectrum is the Hadamard transform of the set of pairs (x, S(x)).
    spectrum = np.zeros((len(table), len(table)), np.int16)
    spectrum[np.arange(len(table)), table] = 1
    for _ in range(2):
        spectrum = np.ascontiguousarray(spectrum.T)
        for bit in range(len(table).bit_length() - 1):
            low, high = spectrum.reshape(-1, 2, len(table) << bit).swapaxes(0, 1)
            low[:], high[:] = low + high, low - high
    return int(np.abs(spectrum[:, 1:]).max())


def _trace(layer: LayerFunction, words: int, bits: int) -> Circuit:
    return circuit(bits=bits, words={"x": words})(lambda x: layer(x))


def _ands(traced: Circuit) -> int:
    return sum(gate.output.bits for gate in traced._gates if gate.is_product)


def _table(s_box: Circuit, words: int) -> Array:
    shifts = s_box.bits * np.arange(words)
    inputs = np.arange(1 << s_box.bits * words)[:, None] >> shifts & (1 << s_box.bits) - 1
    return np.asarray((s_box.evaluate(inputs).astype(np.int64) << shifts).sum(1))


def _matrix(layer: LayerFunction, layers: Layers) -> Array:
    words, shifts = layers.words or layers.slices, np.arange(layers.bits, dtype=np.uint64)
    units = np.kron(np.eye(words, dtype=np.uint64), (np.uint64(1) << shifts)[:, None])
    images = _trace(layer, words, layers.bits).evaluate(units)
    return np.asarray(images[..., None] >> shifts & np.uint64(1)).reshape(len(units), -1)


def _cells(layers: Layers) -> Array:
    """The S-box of each bit of the state."""
    size = (layers.words or layers.slices) * layers.bits
    return np.arange(size) % (size if layers.reduced else size // layers.slices)
