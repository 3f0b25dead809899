"""PRESENT-80, with its key schedule."""

from fantomlab._masking.circuits.parts import present
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.slices import recut, xor_each
from fantomlab._masking.graph.words import Word, repeat

LAYERS = present.LAYERS


def next_key(key: list[Word], counter: Word) -> list[Word]:
    """The register's words have 16, 32 and 32 bits, lowest first: the last two are a round key."""
    rest, low, high = key
    top = present.s_box([bit.resize(1) for bit in (rest >> 15, low, low >> 1, low >> 2)])
    return [
        (low >> 3 ^ counter << 15).resize(16),
        low >> 19 ^ high << 13 ^ counter >> 1,
        *recut([(high >> 19).resize(13), rest.resize(15), *top], 32),
    ]


@circuit(bits=16, words={"block": 4, "key": 5}, byte_order="big")
def present80(block: list[Word], key: list[Word]) -> list[Word]:
    def one_round(state: list[Word], counter: Word) -> list[Word]:
        return present.one_round(state[:2], state[3:]) + next_key(state[2:], counter)

    start = [*recut(block[::-1], 32), key[4], *recut(key[3::-1], 32)]
    state = repeat(one_round, start, range(1, 32))
    return recut(xor_each(state[:2], state[3:]), 16)[::-1]
