"""Bitslicing: a circuit on single bits, and that circuit run on eight blocks at once.

A byte then holds one wire of eight independent runs, so the bit model is the one to prove.
"""

from dataclasses import replace

from fantomlab._masking.graph.circuit import Circuit
from fantomlab._masking.graph.gates import Block, Gate, SourceLine, Wire, walk
from fantomlab._masking.graph.rewrite import Rewriter, constant, flatten

BITSLICED_BLOCKS = 8
"""Blocks that bitsliced code takes at once."""


def to_bits(circuit: Circuit) -> Circuit:
    """Word 8n + k of an input or of the output is bit k of its byte n."""
    order = 1 if circuit.byte_order == "little" else -1

    def in_bytes(word: list[Wire]) -> tuple[Wire, ...]:
        return flatten([word[start : start + 8] for start in range(0, len(word), 8)][::order])

    return replace(_Slicer(circuit.name).rebuild(circuit, in_bytes), byte_order="little")


def to_lanes(circuit: Circuit) -> Circuit:
    """From `to_bits`, a circuit on eight blocks, keys and tweaks in a row, transposed inside."""
    rewriter = _Widener(circuit.name)
    bits = 8 if any(len(wires) % 32 for wires in circuit._inputs.values()) else 32
    inputs = rewriter.inputs
    for name, wires in circuit._inputs.items():
        count = len(wires) // bits
        inputs[name] = tuple(Wire(bits, wires[0].secret) for _ in range(BITSLICED_BLOCKS * count))
        for n in range(count):
            slices = rewriter.unpack(rewriter.transpose(list(inputs[name][n::count])))
            rewriter.parts.update(zip(wires[n * bits :], ([s] for s in slices), strict=False))
    edge = rewriter.source
    results = flatten(rewriter.rewrite(circuit._body))
    rewriter.source = edge
    columns = [
        rewriter.transpose(rewriter.pack(results[start : start + bits]))
        for start in range(0, len(results), bits)
    ]
    body = rewriter.finish(flatten(zip(*columns, strict=True)))
    assert _gadgets(body) == _gadgets(circuit._body), "the proof no longer holds"
    return replace(circuit, bits=bits, _inputs=inputs, _body=body)


def _gadgets(block: Block) -> int:
    return sum(isinstance(step, Gate) and step.is_gadget for step in walk(block))


class _Slicer(Rewriter):
    """Knows each bit as a sum of inputs and products, so that no sum is computed twice.

    That undoes a permutation which the source wrote with shifts, masks and XORs.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._sums: dict[Wire, int] = {}
        self._terms = 0

    def widths(self, bits: int) -> list[int]:
        return [1] * bits

    def translate(self, gate: Gate, *inputs: list[Wire]) -> list[Wire]:
        match gate.op:
            case "xor":
                return list(map(self._add, *inputs))
            case "not":
                return [self._add(bit, constant(1, 1)) for bit in inputs[0]]
            case "shift" | "rotate" | "resize" | "linear":
                return gate.on_bits(inputs[0], constant(0, 1), self._add)
        return [self.gate(gate.op, *operands) for operands in zip(*inputs, strict=True)]

    def _sum_of(self, wire: Wire) -> int:
        """Bit 0 is the constant term."""
        if wire.constant is not None:
            return wire.constant
        if wire not in self._sums:
            self._terms += 1
            self._sums[wire] = 1 << self._terms
            self._known[self._sums[wire]] = wire
        return self._sums[wire]

    def _add(self, a: Wire, b: Wire) -> Wire:
        total = self._sum_of(a) ^ self._sum_of(b)
        if total in (0, 1):
            return constant(total, 1)
        known = self._known.get(total)
        # A sum of public terms stays public, even if a secret wire happens to equal it.
        if known is None or (known.secret and not a.secret and not b.secret):
            known = self._known[total] = self.gate("xor", a, b)
            self._sums.setdefault(known, total)
        return known


class _Widener(Rewriter):
    unrolls = False  # that could fold away a product on whose fresh masks the proof relies

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.source = SourceLine("transposition", 0)

    def widths(self, bits: int) -> list[int]:
        return [BITSLICED_BLOCKS]

    def split(self, value: int, bits: int) -> list[int]:
        return [0xFF * value]

    def translate(self, gate: Gate, *inputs: list[Wire]) -> list[Wire]:
        return [self.gate(gate.op, *flatten(inputs))]

    def transpose(self, words: list[Wire]) -> list[Wire]:
        """In each byte, bit k of word n changes places with bit n of word k."""
        for distance, pattern in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F)):
            mask = constant(pattern & words[0].ones, words[0].bits)
            for n in (n for n in range(BITSLICED_BLOCKS) if not n & distance):
                low, high = words[n], words[n + distance]
                moved = self.gate("and", self.gate("xor", high, self.shift(low, -distance)), mask)
                words[n + distance] = self.gate("xor", high, moved)
                words[n] = self.gate("xor", low, self.shift(moved, distance))
        return words

    def unpack(self, words: list[Wire]) -> list[Wire]:
        starts = range(0, words[0].bits, 8)
        return [self.gate("resize", self.shift(w, -n), bits=8) for n in starts for w in words]

    def pack(self, slices: tuple[Wire, ...]) -> list[Wire]:
        words = [constant(0, len(slices))] * BITSLICED_BLOCKS
        for n, byte in enumerate(slices):
            placed = self.shift(self.gate("resize", byte, bits=len(slices)), n // 8 * 8)
            words[n % 8] = self.gate("xor", words[n % 8], placed)
        return words
