"""Skinny-128-256 (Beierle and others), on eight 16-bit slices. The key is the whole tweakey."""

from fantomlab._masking.circuits.parts.constants import lfsr6
from fantomlab._masking.design.layers import Layers
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.slices import from_slices, pick_bits, to_slices, xor_each
from fantomlab._masking.graph.words import Word, repeat

SHIFT_ROWS = [4 * i + (j - i) % 4 for i in range(4) for j in range(4)]
TWEAKEY_ORDER = (9, 15, 8, 13, 10, 14, 12, 11)
# What cells 0, 4 and 8 add to each of the four lowest slices.
ROWS = [
    [c >> bit & 1 | (c >> 4 + bit & 1) << 4 | (0x100 if bit == 1 else 0) for bit in range(4)]
    for c in lfsr6(48)
]


def s_box(x: list[Word]) -> list[Word]:
    y6 = x[4] ^ (~x[7] & ~x[6])
    y5 = x[0] ^ (~x[3] & ~x[2])
    y2 = x[6] ^ (~x[2] & ~x[1])
    y7 = x[5] ^ (~y6 & ~y5)
    y3 = x[1] ^ (~y5 & ~x[3])
    y1 = x[7] ^ (~y7 & ~y2)
    return [x[2] ^ (~y3 & ~y1), y1, y2, y3, x[3] ^ (~y7 & ~y6), y5, y6, y7]


def linear_layer(x: list[Word]) -> list[Word]:
    def mix_columns(word: Word) -> Word:
        word ^= word >> 4 & 0x00F0
        word ^= word << 8 & 0x0F00
        word ^= word << 4 & 0xF000
        return word.rotate_left(4)

    return [mix_columns(pick_bits(word, SHIFT_ROWS)) for word in x]


def next_tweakey(slices: list[Word]) -> list[Word]:
    tops = [pick_bits(word, TWEAKEY_ORDER) for word in slices]
    tops[8:] = [tops[15] ^ tops[13], *tops[8:15]]
    return xor_each(tops, [word << 8 for word in slices])


LAYERS = Layers(s_box, 8, linear_layer, bits=16)


@circuit(bits=16, words={"block": 8, "key": 16})
def skinny128_256(block: list[Word], key: list[Word]) -> list[Word]:
    def one_round(state: list[Word], *constants: Word) -> list[Word]:
        x, tweakey = s_box(state[:8]), state[8:]
        x[:4] = xor_each(x[:4], constants)
        round_key = [word & 0xFF for word in xor_each(tweakey[:8], tweakey[8:])]
        return linear_layer(xor_each(x, round_key)) + next_tweakey(tweakey)

    start = to_slices(block, 8) + to_slices(key[:8], 8) + to_slices(key[8:], 8)
    return from_slices(repeat(one_round, start, ROWS)[:8], 16)
