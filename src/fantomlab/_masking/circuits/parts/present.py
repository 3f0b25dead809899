"""PRESENT (Bogdanov and others), sliced as by Goudarzi and Rivain."""

from fantomlab._masking.design.layers import Layers
from fantomlab._masking.graph.slices import and_pair, recut, to_slices, xor_each
from fantomlab._masking.graph.words import Word


def s_box(x: list[Word]) -> list[Word]:
    """The circuit of Courtois, Hulme and Mourouzis, with its last two ANDs in one product.

    Those are rewritten to have `e` as a common operand. Paired as published, one register would
    hold a combination of the other's bits, and the product would need a refresh.
    """
    a = x[1] ^ x[2]
    b = x[3] ^ (x[2] & a)
    y0 = x[0] ^ b
    c = a ^ y0
    e = ~(x[0] ^ x[2] ^ (a & b))
    g3, g4 = and_pair(e, x[0], e, c)
    y3 = ~(c ^ g3)
    return [y0, y3 ^ e, b ^ c ^ e ^ g4, y3]


def linear_layer(x: list[Word]) -> list[Word]:
    return to_slices(recut(x, 32), 4)


def one_round(state: list[Word], key: list[Word]) -> list[Word]:
    """On two 32-bit words, lower first. The slices in a row are already the permuted state."""
    return recut(s_box(linear_layer(xor_each(state, key))), 32)


LAYERS = Layers(s_box, 4, linear_layer, bits=16)
