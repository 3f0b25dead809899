"""AES-128, with its key schedule."""

from itertools import accumulate
from operator import xor

from fantomlab._masking.circuits.parts import aes
from fantomlab._masking.circuits.parts.aes_s_box import s_box
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.slices import from_slices, to_slices, xor_each
from fantomlab._masking.graph.words import Word, repeat

LAYERS = aes.LAYERS

# The key schedule's constant, and a mask that leaves MixColumns out of the last round.
ROWS = [(c, 0xFFFFFFFF) for c in (1, 2, 4, 8, 16, 32, 64, 128, 0x1B)] + [(0x36, 0)]


def next_key(key: list[Word], constant: Word) -> list[Word]:
    (substituted,) = from_slices(s_box(to_slices(key[3:], 8)), 32)
    return list(accumulate(key, xor, initial=substituted.rotate_right(8) ^ constant))[1:]


@circuit(bits=32, words={"block": 4, "key": 4})
def aes128(block: list[Word], key: list[Word]) -> list[Word]:
    def one_round(state: list[Word], constant: Word, mixes: Word) -> list[Word]:
        round_key = next_key(state[4:], constant)
        x = aes.shift_rows(aes.sub_bytes(state[:4]))
        x = xor_each(x, [word & mixes for word in aes.mixing(x)])
        return xor_each(x, aes.transpose(round_key)) + round_key

    return aes.transpose(repeat(one_round, aes.transpose(xor_each(block, key)) + key, ROWS)[:4])
