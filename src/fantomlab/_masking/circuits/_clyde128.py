"""Clyde-128, the tweakable LS-design of Spook (Bellizia and others), on four 32-bit rows."""

from fantomlab._masking.design.layers import Layers
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.slices import xor_each
from fantomlab._masking.graph.words import Word, repeat

STEP_CONSTANTS = ((1, 2), (4, 8), (3, 6), (12, 11), (5, 10), (7, 14))


def s_box(x: list[Word]) -> list[Word]:
    y0 = x[1] ^ (x[0] & x[3])
    y1 = x[2] ^ (x[0] & x[1])
    return [y0, y1, x[3] ^ (y0 & y1), x[0] ^ (x[3] & y1)]


def l_box(p: Word, q: Word) -> list[Word]:
    def spread(word: Word) -> tuple[Word, Word]:
        half = word ^ word.rotate_right(12)
        g = half ^ half.rotate_right(3) ^ word.rotate_right(17)
        return g, g ^ g.rotate_left(1)

    (gp, hp), (gq, hq) = spread(p), spread(q)
    return [
        gp ^ hp.rotate_right(15) ^ hq.rotate_right(26),
        gq ^ hq.rotate_right(15) ^ hp.rotate_right(25),
    ]


def linear_layer(x: list[Word]) -> list[Word]:
    return l_box(*x[:2]) + l_box(*x[2:])


LAYERS = Layers(s_box, 4, linear_layer, bits=32)


@circuit(bits=32, words={"block": 4, "key": 4, "tweak": 4})
def clyde128(block: list[Word], key: list[Word], tweak: list[Word]) -> list[Word]:
    def two_rounds(state: list[Word], *constants: Word) -> list[Word]:
        x, t = state[:4], state[4:]
        for constant in constants:
            x = xor_each(linear_layer(s_box(x)), [constant >> row & 1 for row in range(4)])
        t = [t[0] ^ t[2], t[1] ^ t[3], t[0], t[1]]
        return xor_each(xor_each(x, key), t) + t

    return repeat(two_rounds, xor_each(xor_each(block, key), tweak) + tweak, STEP_CONSTANTS)[:4]
