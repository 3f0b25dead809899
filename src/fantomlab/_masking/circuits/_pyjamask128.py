"""Pyjamask-128 (Goudarzi and others), on four 32-bit rows, with its key schedule."""

from fantomlab._masking.design.layers import Layers
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.slices import xor_all, xor_each
from fantomlab._masking.graph.words import Word, repeat

# Each circulant matrix as a short chain of XORs, found by search: see `circulant`.
CHAINS = {
    0xA3861085: ([(0, 3), (0, 17), (1, 3), (2, 22), (2, 19), (4, 24)], 26),
    0x63417021: ([(0, 8), (0, 16), (0, 28), (2, 17), (3, 19)], 30),
    0x692CF280: ([(0, 3), (0, 11), (2, 3), (2, 17), (0, 1), (4, 20)], 14),
    0x48A54813: ([(0, 3), (0, 5), (1, 6), (2, 16), (2, 23)], 28),
    0xB881B9CA: ([(0, 4), (0, 5), (2, 6), (1, 8), (2, 20), (3, 11)], 24),
}
*ROW_MATRICES, KEY_MATRIX = CHAINS


def circulant(matrix: int, word: Word) -> Word:
    """Each link adds an earlier value, rotated, to the latest. One more rotation ends the chain."""
    links, last_rotation = CHAINS[matrix]
    values = [word]
    for earlier, rotation in links:
        values.append(values[-1] ^ values[earlier].rotate_left(rotation))
    return values[-1].rotate_left(last_rotation)


def s_box(x: list[Word]) -> list[Word]:
    p = x[0] ^ x[3]
    q = x[3] ^ (p & x[1])
    y0 = p ^ (x[1] & x[2])
    u = x[1] ^ (x[2] & q)
    return [y0, y0 ^ u, ~q, x[2] ^ u ^ (y0 & q)]


def linear_layer(x: list[Word]) -> list[Word]:
    return list(map(circulant, ROW_MATRICES, x))


def next_key(key: list[Word], constant: Word) -> list[Word]:
    total = xor_all(key)
    e = [total ^ word for word in key]
    return [
        circulant(KEY_MATRIX, e[0]) ^ constant,
        e[1].rotate_right(8) ^ 0x00006A00,
        e[2].rotate_right(15) ^ 0x003F0000,
        e[3].rotate_right(18) ^ 0x24000000,
    ]


LAYERS = Layers(s_box, 4, linear_layer, bits=32)


@circuit(bits=32, words={"block": 4, "key": 4}, byte_order="big")
def pyjamask128(block: list[Word], key: list[Word]) -> list[Word]:
    def one_round(state: list[Word], constant: Word) -> list[Word]:
        round_key = next_key(state[4:], constant)
        return xor_each(linear_layer(s_box(state[:4])), round_key) + round_key

    return repeat(one_round, xor_each(block, key) + key, [0x80 ^ r for r in range(14)])[:4]
