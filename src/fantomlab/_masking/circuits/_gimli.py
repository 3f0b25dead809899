"""Gimli (Bernstein and others): 24 rounds on three rows of four 32-bit words."""

from fantomlab._masking.design.layers import Layers
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.words import Word, repeat

CONSTANTS = [0 if r % 4 else 0x9E377900 ^ r for r in range(24, 0, -2)]


def sp_box(column: list[Word]) -> list[Word]:
    a, b, c = column[0].rotate_left(24), column[1].rotate_left(9), column[2]
    return [b ^ c ^ (a & b) << 3, a ^ b ^ (a | c) << 1, a ^ c << 1 ^ (b & c) << 2]


def sp_boxes(state: list[Word]) -> list[Word]:
    columns = [sp_box(state[j::4]) for j in range(4)]
    return [column[row] for row in range(3) for column in columns]


LAYERS = Layers(sp_box, 3, bits=4, reduced="the 96-bit SP-box, on words of 4 bits")


@circuit(bits=32, words={"block": 12})
def gimli(block: list[Word]) -> list[Word]:
    def two_rounds(s: list[Word], constant: Word) -> list[Word]:
        s = sp_boxes(s)
        s = sp_boxes([s[1] ^ constant, s[0], s[3], s[2], *s[4:]])
        # With the middle columns exchanged, the next pass's small swap is the big swap.
        return [s[row + j] for row in (0, 4, 8) for j in (0, 2, 1, 3)]

    return repeat(two_rounds, block, CONSTANTS)
