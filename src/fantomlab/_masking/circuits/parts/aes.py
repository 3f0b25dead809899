"""The layers of AES (FIPS 197), on four 32-bit words.

Between S-boxes, byte r of word w holds row r: bit w of its four cells, then their bit w + 4. A
block or round key takes four swap-moves to get there, and a rotation moves all the rows.
"""

from fantomlab._masking.circuits.parts.aes_s_box import s_box
from fantomlab._masking.design.layers import Layers
from fantomlab._masking.graph.slices import recut, swap_address_bits, swap_move, xor_each
from fantomlab._masking.graph.words import Word

LOW_NIBBLES = 0x0F0F0F0F


def transpose(words: list[Word]) -> list[Word]:
    """From little-endian columns to the layout above, and back."""
    return swap_address_bits(swap_address_bits(words, 0, 5), 1, 6)


def unpack(state: list[Word]) -> list[Word]:
    """Eight 16-bit slices."""
    halves = recut(swap_address_bits(state, 2, 4), 16)
    return halves[0::2] + halves[1::2]


def pack(slices: list[Word]) -> list[Word]:
    halves = [half for w in range(4) for half in slices[w::4]]
    return swap_address_bits(recut(halves, 32), 2, 4)


def sub_bytes(state: list[Word]) -> list[Word]:
    return pack(s_box(unpack(state)))


def shift_rows(state: list[Word]) -> list[Word]:
    by_two = [swap_move(word, 0x33330000, 2) for word in state]
    return [(x & 0x00FF00FF) ^ (x & 0xEE00EE00) >> 1 ^ (x & 0x11001100) << 3 for x in by_two]


def mixing(state: list[Word]) -> list[Word]:
    """What MixColumns adds to the state."""
    t = [word ^ word.rotate_right(8) for word in state]
    carry = t[3] >> 4 & LOW_NIBBLES
    doubled = [carry ^ (t[3] & LOW_NIBBLES ^ carry) << 4, t[0] ^ carry, t[1], t[2] ^ carry]
    return xor_each(doubled, [word ^ word.rotate_right(16) for word in t])


def linear_layer(state: list[Word]) -> list[Word]:
    state = shift_rows(state)
    return xor_each(state, mixing(state))


LAYERS = Layers(s_box, 8, lambda slices: unpack(linear_layer(pack(slices))), bits=16)
