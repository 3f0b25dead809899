"""AES-128 without a key schedule: the key is the 11 round keys, in the byte order of FIPS 197."""

from fantomlab._masking.circuits.parts import aes
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.slices import xor_each
from fantomlab._masking.graph.words import Word, function

LAYERS = aes.LAYERS

sub_bytes = function(aes.sub_bytes)


@function
def finish_round(state: list[Word], round_key: list[Word]) -> list[Word]:
    return xor_each(aes.linear_layer(state), aes.transpose(round_key))


@circuit(bits=32, words={"block": 4, "key": 44})
def aes128_expanded(block: list[Word], key: list[Word]) -> list[Word]:
    # Calls, since a loop cannot index the key.
    state = aes.transpose(xor_each(block, key[:4]))
    for start in range(4, 40, 4):
        state = finish_round(sub_bytes(state), key[start : start + 4])
    return xor_each(aes.transpose(aes.shift_rows(sub_bytes(state))), key[40:])
