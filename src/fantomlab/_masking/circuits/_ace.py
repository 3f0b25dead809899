"""ACE (Aagaard and others): 16 steps on five 64-bit words, each held as two halves, upper first."""

from fantomlab._masking.design.layers import Layers
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.words import Word, repeat

# One byte a step: for the boxes on A, C and E, then for the sums with B, D and E.
CONSTANTS = (
    "07 0a 9b e0 d1 1a 22 f7 62 96 71 aa 2b e9 cf b7",
    "53 5d 49 7f be 1d 28 6c 82 47 6b 88 dc 8b 59 c6",
    "43 e4 5e cc 32 4e 75 25 fd f9 76 a0 b0 09 1e ad",
    "50 5c 91 8d 53 60 68 e1 f6 9d 40 4f be 5b e9 7f",
    "28 ae 48 c6 a9 30 34 70 7b ce 20 27 5f ad 74 3f",
    "14 57 24 63 54 18 9a 38 bd 67 10 13 2f d6 ba 1f",
)
ROWS = [
    (ra | rc << 8 | re << 16, *(0xFFFFFF00 | c for c in sums))
    for ra, rc, re, *sums in zip(*map(bytes.fromhex, CONSTANTS), strict=True)
]


def f(x: Word) -> Word:
    return (x.rotate_left(5) & x) ^ x.rotate_left(1)


def simeck_rounds(state: list[Word]) -> list[Word]:
    """One round of each of the three boxes. The last word holds their constants' unused bits."""
    *halves, constants = state
    for box in range(3):
        p, q = halves[2 * box : 2 * box + 2]
        halves[2 * box : 2 * box + 2] = q ^ f(p) ^ (constants >> 8 * box & 1 ^ 0xFFFFFFFE), p
    return [*halves, constants >> 1]


def add(x: list[Word], y: list[Word], constant: Word) -> list[Word]:
    return [~(x[0] ^ y[0]), x[1] ^ y[1] ^ constant]


LAYERS = Layers(lambda x: [f(x[0])], 1, bits=8, reduced="the 32-bit function f, on 8 bits")


@circuit(bits=32, words={"block": 10}, byte_order="big")
def ace(block: list[Word]) -> list[Word]:
    def step(s: list[Word], constants: Word, sb: Word, sd: Word, se: Word) -> list[Word]:
        boxes = repeat(simeck_rounds, [*s[0:2], *s[4:6], *s[8:10], constants], 8)
        a, b, c, d, e = boxes[0:2], s[2:4], boxes[2:4], s[6:8], boxes[4:6]
        return add(d, e, sd) + c + a + add(a, e, se) + add(b, c, sb)

    return repeat(step, block, ROWS)
