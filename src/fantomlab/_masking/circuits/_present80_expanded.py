"""PRESENT without a key schedule: the key is the 32 round keys, of 8 big-endian bytes each."""

from fantomlab._masking.circuits.parts import present
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.slices import xor_each
from fantomlab._masking.graph.words import Word, function

LAYERS = present.LAYERS


@circuit(bits=32, words={"block": 2, "key": 64}, byte_order="big")
def present80_expanded(block: list[Word], key: list[Word]) -> list[Word]:
    # Calls, since a loop cannot index the key.
    state, one_round = block[::-1], function(present.one_round)
    for start in range(0, 62, 2):
        state = one_round(state, [key[start + 1], key[start]])
    return xor_each(state[::-1], key[62:])
