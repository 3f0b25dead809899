"""The S-boxes of the LS-designs as gates, on anything that has the bitwise operators."""

from typing import Any

Wires = tuple[Any, ...]
"""Bit 0 first."""


def fantomas_five_bit(x: Wires) -> Wires:
    a, b, c, d, e = x
    p = c ^ (a & b)
    q = b ^ p
    u = d ^ (a & e)
    v = p ^ u
    r = a ^ (q & u)
    s = e ^ q
    return r, q ^ (v & s) ^ r, v, u, s


def fantomas_sbox(x: Wires) -> Wires:
    a, b, c, d, e = fantomas_five_bit(x[:5])
    a, b, c = a ^ x[5], b ^ x[6], c ^ x[7]
    high = (x[5] ^ (~x[6] & x[7]) ^ a, x[6] ^ (~x[7] & x[5]) ^ b, x[7] ^ (~x[5] & x[6]) ^ c)
    return fantomas_five_bit((a, b, c, ~d, ~e)) + high


def robin_feistel(half: Wires, other: Wires) -> Wires:
    """One half, XOR the four-bit S-box of the other."""
    p, q, r, s = other
    u = (p & q) ^ r
    w = (q | r) ^ s
    y = u, (w & p) ^ q, w, (u & s) ^ p
    return half[0] ^ y[0], half[1] ^ y[1], half[2] ^ y[2], half[3] ^ y[3]


def robin_sbox(x: Wires) -> Wires:
    low = robin_feistel(x[:4], x[4:])
    high = robin_feistel(x[4:], low)
    return robin_feistel(low, high) + high
