"""Fantomas (Grosso, Leurent, Standaert and Varici, "LS-Designs"), on eight 16-bit rows."""

from fantomlab._ciphers import FANTOMAS_LBOX
from fantomlab._masking.design.layers import Layers
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.gates import byte_tables
from fantomlab._masking.graph.words import Word, function, repeat

ROUND_CONSTANTS = byte_tables(FANTOMAS_LBOX)[0][1:13]


@function
def s_box5(a: Word, b: Word, c: Word, d: Word, e: Word) -> list[Word]:
    p = c ^ (a & b)
    q = b ^ p
    u = d ^ (a & e)
    v = p ^ u
    r = a ^ (q & u)
    s = e ^ q
    return [r, q ^ (v & s) ^ r, v, u, s]


def s_box(x: list[Word]) -> list[Word]:
    a, b, c, d, e = s_box5(*x[:5])
    y5 = a ^ (~x[6] & x[7])
    y6 = b ^ (~x[7] & x[5])
    y7 = c ^ (~x[5] & x[6])
    low = s_box5(a ^ x[5], b ^ x[6], c ^ x[7], ~d, ~e)
    return [*low, y5, y6, y7]


def l_box(row: Word) -> Word:
    return row.linear(FANTOMAS_LBOX)


LAYERS = Layers(s_box, 8, lambda x: [l_box(row) for row in x], bits=16)


@circuit(bits=16, words={"block": 8, "key": 8})
def fantomas(block: list[Word], key: list[Word]) -> list[Word]:
    def one_round(x: list[Word], constant: Word) -> list[Word]:
        x = s_box([x[0] ^ constant, *x[1:]])
        return [l_box(x[row]) ^ key[row] for row in range(8)]

    whitened = [block[row] ^ key[row] for row in range(8)]
    return repeat(one_round, whitened, ROUND_CONSTANTS)
