"""PHOTON-256 (Guo, Peyrin and Poschmann), in PHOTON-Beetle's order, on four 64-bit slices."""

from fantomlab._masking.design.layers import Layers
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.slices import from_slices, recut, to_slices, xor_each
from fantomlab._masking.graph.words import Word, repeat

ROUND_CONSTANTS = (1, 3, 7, 14, 13, 11, 6, 12, 9, 2, 5, 10)
ROW_CONSTANTS = (0, 1, 3, 7, 15, 14, 12, 8)
ROWS = [
    [sum(((c ^ d) >> bit & 1) << 8 * i for i, d in enumerate(ROW_CONSTANTS)) for bit in range(4)]
    for c in ROUND_CONSTANTS
]
LOGARITHMS = (1, 2, 1, 7, 1, 3, 8, 5)
"""Of the coefficients 2, 4, 2, b, 2, 8, 5, 6, to the base z."""


def s_box(x: list[Word]) -> list[Word]:
    """PRESENT's, by the circuit of Courtois, Hulme and Mourouzis."""
    a = x[1] ^ x[2]
    b = x[3] ^ (x[2] & a)
    y0 = x[0] ^ b
    c = a ^ y0
    d = x[2] ^ (a & b)
    e = ~(x[0] ^ d)
    y1 = c ^ (x[0] | d)
    return [y0, y1, b ^ (c | e), y1 ^ e]


def next_row(rows: list[list[Word]]) -> list[Word]:
    """The sum of each row times its coefficient, by Horner's rule: times z is a single XOR."""
    total = rows[LOGARITHMS.index(8)]
    for power in reversed(range(8)):
        total = [total[3], total[0] ^ total[3], total[1], total[2]]
        for row, logarithm in zip(rows, LOGARITHMS, strict=True):
            if logarithm == power:
                total = xor_each(total, row)
    return total


def linear_layer(x: list[Word]) -> list[Word]:
    rows = [[(word >> 8 * i).resize(8).rotate_right(i) for word in x] for i in range(8)]
    for _ in range(8):
        rows = [*rows[1:], next_row(rows)]
    return recut([row[bit] for bit in range(4) for row in rows], 64)


LAYERS = Layers(s_box, 4, linear_layer, bits=64)


@circuit(bits=64, words={"block": 4})
def photon256(block: list[Word]) -> list[Word]:
    def one_round(x: list[Word], *constants: Word) -> list[Word]:
        return linear_layer(s_box(xor_each(x, constants)))

    return from_slices(repeat(one_round, to_slices(block, 4), ROWS), 64)
