"""GIFT-128 (Banik and others), on the four 32-bit slices of GIFT-COFB."""

from fantomlab._masking.circuits.parts.constants import lfsr6
from fantomlab._masking.design.layers import Layers
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.slices import pick_bits, swap_move
from fantomlab._masking.graph.words import Word, repeat

# Between them, these take bit 4m + n to bit m of byte 3 - n.
SWAPS = ((0x0A0A0A0A, 3), (0x00CC00CC, 6), (0x0000F0F0, 12), (0x000000FF, 24))
KEY_BITS = [(n + 12) % 16 for n in range(16)] + [16 + (n + 2) % 16 for n in range(16)]


def s_box(x: list[Word]) -> list[Word]:
    p = x[1] ^ (x[0] & x[2])
    y3 = x[0] ^ (p & x[3])
    q = x[2] ^ (y3 | p)
    u = x[3] ^ q
    y1 = p ^ u
    return [~u, y1, q ^ (y3 & y1), y3]


def linear_layer(x: list[Word]) -> list[Word]:
    def permute(word: Word) -> Word:
        for mask, distance in SWAPS:
            word = swap_move(word, mask, distance)
        return word

    return [permute(word).rotate_left(8 * (i + 1)) for i, word in enumerate(x)]


LAYERS = Layers(s_box, 4, linear_layer, bits=32)


@circuit(bits=32, words={"block": 4, "key": 4}, byte_order="big")
def gift128(block: list[Word], key: list[Word]) -> list[Word]:
    def one_round(state: list[Word], constant: Word) -> list[Word]:
        x, k = linear_layer(s_box(state[:4])), state[4:]
        return [x[0], x[1] ^ k[3], x[2] ^ k[1], x[3] ^ constant, pick_bits(k[3], KEY_BITS), *k[:3]]

    return repeat(one_round, block + key, [0x80000000 | c for c in lfsr6(40)])[:4]
