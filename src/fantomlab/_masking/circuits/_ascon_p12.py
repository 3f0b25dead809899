"""Ascon's permutation of 12 rounds (Dobraunig, Eichlseder, Mendel and Schläffer), as in v1.2."""

from fantomlab._masking.design.layers import Layers
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.words import Word, repeat

ROTATIONS = ((19, 28), (61, 39), (1, 6), (10, 17), (7, 41))


def s_box(x: list[Word]) -> list[Word]:
    a = [x[0] ^ x[4], x[1], x[1] ^ x[2], x[3], x[3] ^ x[4]]
    b = [a[i] ^ (~a[(i + 1) % 5] & a[(i + 2) % 5]) for i in range(5)]
    return [b[0] ^ b[4], b[0] ^ b[1], ~b[2], b[2] ^ b[3], b[4]]


def linear_layer(x: list[Word]) -> list[Word]:
    return [
        word ^ word.rotate_right(m) ^ word.rotate_right(n)
        for word, (m, n) in zip(x, ROTATIONS, strict=True)
    ]


LAYERS = Layers(s_box, 5, linear_layer, bits=64)


@circuit(bits=64, words={"block": 5}, byte_order="big")
def ascon_p12(block: list[Word]) -> list[Word]:
    def one_round(x: list[Word], constant: Word) -> list[Word]:
        return linear_layer(s_box([x[0], x[1], x[2] ^ constant, x[3], x[4]]))

    return repeat(one_round, block, [(15 - r) << 4 | r for r in range(12)])
