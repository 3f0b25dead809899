"""Robin (Grosso, Leurent, Standaert and Varici, "LS-Designs"), on eight 16-bit rows."""

from fantomlab._ciphers import ROBIN_LBOX
from fantomlab._masking.design.layers import Layers
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.gates import byte_tables
from fantomlab._masking.graph.slices import xor_each
from fantomlab._masking.graph.words import Word, function, repeat

ROUND_CONSTANTS = byte_tables(ROBIN_LBOX)[0][1:17]


@function
def s_box4(p: Word, q: Word, r: Word, s: Word) -> list[Word]:
    u = (p & q) ^ r
    w = (q | r) ^ s
    return [u, (w & p) ^ q, w, (u & s) ^ p]


def s_box(x: list[Word]) -> list[Word]:
    low = xor_each(x[:4], s_box4(*x[4:]))
    high = xor_each(x[4:], s_box4(*low))
    return xor_each(low, s_box4(*high)) + high


def linear_layer(x: list[Word]) -> list[Word]:
    return [row.linear(ROBIN_LBOX) for row in x]


LAYERS = Layers(s_box, 8, linear_layer, bits=16)


@circuit(bits=16, words={"block": 8, "key": 8})
def robin(block: list[Word], key: list[Word]) -> list[Word]:
    def one_round(x: list[Word], constant: Word) -> list[Word]:
        return xor_each(linear_layer(s_box([x[0] ^ constant, *x[1:]])), key)

    return repeat(one_round, xor_each(block, key), ROUND_CONSTANTS)
