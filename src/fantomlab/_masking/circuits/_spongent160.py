"""Spongent-pi[160] (Bogdanov and others), in Elephant's order, on four words of 40 bits."""

from fantomlab._masking.design.layers import Layers
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.slices import recut, to_slices
from fantomlab._masking.graph.words import Word, repeat


def constants() -> list[tuple[int, int]]:
    """The counter for the lowest word, and its mirror image for the highest."""
    counters = [0x75]
    while len(counters) < 80:
        c = counters[-1]
        counters.append(c << 1 & 0x7F | (c >> 6 ^ c >> 5) & 1)
    return [(c, int(f"{c:040b}"[::-1], 2)) for c in counters]


def s_box(x: list[Word]) -> list[Word]:
    a = x[2] ^ x[1]
    p = (x[3] ^ x[1]) & a
    b = x[0] ^ p
    c = x[3] ^ b
    q = ~(c ^ x[2]) & ~x[3]
    d = a ^ q
    u = (x[2] ^ q) & (d ^ b)
    v = (x[1] ^ p) & ~(x[2] ^ p)
    return [c ^ v, x[3] ^ d, c ^ x[1] ^ q, a ^ x[0] ^ u]


def linear_layer(x: list[Word]) -> list[Word]:
    """Slice the state. Read in a row, the slices are also the state after the bit permutation."""
    quarters = [to_slices([word.resize(64)], 4) for word in x]
    return recut([quarter[bit].resize(10) for bit in range(4) for quarter in quarters], 40)


LAYERS = Layers(s_box, 4, linear_layer, bits=40)


@circuit(bits=32, words={"block": 5})
def spongent160(block: list[Word]) -> list[Word]:
    def one_round(x: list[Word], low: Word, high: Word) -> list[Word]:
        return s_box(linear_layer([x[0] ^ low, x[1], x[2], x[3] ^ high]))

    return recut(repeat(one_round, recut(block, 40), constants()), 32)
