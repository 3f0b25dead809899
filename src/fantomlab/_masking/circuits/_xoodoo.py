"""Xoodoo (Daemen, Hoffert, Van Assche and Van Keer): 12 rounds on three planes of four words."""

from fantomlab._masking.design.layers import Layers
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.words import Word, repeat

CONSTANTS = (0x058, 0x038, 0x3C0, 0x0D0, 0x120, 0x014, 0x060, 0x02C, 0x380, 0x0F0, 0x1A0, 0x012)


def theta(s: list[Word]) -> list[Word]:
    parities = [s[j] ^ s[4 + j] ^ s[8 + j] for j in range(4)]
    effects = [p ^ p.rotate_left(9) for p in parities]
    return [word ^ effects[(n - 1) % 4].rotate_left(5) for n, word in enumerate(s)]


def rho_west(s: list[Word]) -> list[Word]:
    return [*s[:4], s[7], *s[4:7], *(word.rotate_left(11) for word in s[8:])]


def chi(x: list[Word]) -> list[Word]:
    return [x[i] ^ (~x[(i + 1) % 3] & x[(i + 2) % 3]) for i in range(3)]


def rho_east(s: list[Word]) -> list[Word]:
    middle = [word.rotate_left(1) for word in s[4:8]]
    return s[:4] + middle + [word.rotate_left(8) for word in s[10:] + s[8:10]]


LAYERS = Layers(chi, 3, lambda s: rho_west(theta(rho_east(s))), bits=32, words=12)


@circuit(bits=32, words={"block": 12})
def xoodoo(block: list[Word]) -> list[Word]:
    def one_round(s: list[Word], constant: Word) -> list[Word]:
        s = rho_west(theta(s))
        s[0] ^= constant
        for j in range(4):
            s[j::4] = chi(s[j::4])
        return rho_east(s)

    return repeat(one_round, block, CONSTANTS)
