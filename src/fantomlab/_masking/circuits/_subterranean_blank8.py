"""Eight blank rounds of Subterranean 2.0 (Daemen, Massolino and Rotella), a word for each bit."""

from fantomlab._masking.design.layers import Layers
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.slices import recut
from fantomlab._masking.graph.words import Word, repeat

SIZE = 257


def chi(s: list[Word]) -> list[Word]:
    return [a ^ (~b & c) for a, b, c in zip(s, s[1:] + s[:1], s[2:] + s[:2], strict=True)]


def linear_layer(a: list[Word]) -> list[Word]:
    b = [a[n] ^ a[(n + 3) % SIZE] ^ a[(n + 8) % SIZE] for n in range(SIZE)]
    return [b[12 * n % SIZE] for n in range(SIZE)]


LAYERS = Layers(chi, 7, linear_layer, words=SIZE, reduced="chi on a ring of 7 bits, not 257")


@circuit(bits=8, words={"block": 33})
def subterranean_blank8(block: list[Word]) -> list[Word]:
    def one_round(s: list[Word]) -> list[Word]:
        a = chi(s)
        s = linear_layer([~a[0], *a[1:]])
        return [s[0], ~s[1], *s[2:]]

    return recut(repeat(one_round, recut(block, 1)[:SIZE], 8), 8)
