"""GF(2^n) for n from 4 to 8, and functions on it as tables."""

from functools import cache

import numpy as np

from fantomlab._core import Array

MULTIPLICATIONS = ("binary", "explog", "karatsuba", "halftable", "fulltable")
_MODULI = {4: 0x13, 5: 0x25, 6: 0x43, 7: 0x83, 8: 0x11B}


class Field:
    """An element is the integer of its coefficients. GF(256) is that of AES."""

    def __init__(self, bits: int) -> None:
        self.bits, self.size = bits, 1 << bits
        self.elements: Array = np.arange(self.size).astype(np.uint8)
        products = np.zeros((self.size, self.size), np.int64)
        shifted = np.arange(self.size)
        for bit in range(bits):
            products ^= np.outer(shifted, self.elements >> bit & 1)
            shifted = shifted << 1 ^ (shifted >> bits - 1) * _MODULI[bits]
        self.products: Array = products.astype(np.uint8)
        powers = [np.ones(self.size, np.uint8)]
        for _ in range(self.size - 1):
            powers.append(self.products[powers[-1], self.elements])
        self.powers: Array = np.array(powers)
        """Row e is the table of x^e."""
        self.inverses: Array = self.powers[self.size - 2]

    def multiplication_tables(self, multiplication: str) -> dict[str, Array]:
        """What firmware/polynomial/multiply/MULTIPLICATION.h looks up, by name."""
        half = (self.bits + 1) // 2
        products, shift, halves = self.products, 1 << half, slice(1 << half)
        if multiplication == "binary":
            return {"reduction": products[self.powers[self.bits, 2], : self.size // 2]}
        if multiplication == "explog":
            order = self.size - 1
            cycle = next(column for column in self.powers[:order].T if len(set(column)) == order)
            logarithm = np.full(self.size, 2 * order - 1, np.uint16)
            logarithm[cycle] = np.arange(order)
            exponential = np.concatenate([cycle, cycle[:-1], np.zeros(2 * order, np.uint8)])
            return {"logarithm": logarithm, "exponential": exponential}
        if multiplication == "karatsuba":
            small = products[halves, halves].ravel()
            return {
                "high_halves": products[products[shift, shift] ^ shift, small],
                "low_halves": products[shift ^ 1, small],
                "summed_halves": products[shift, small],
            }
        if multiplication == "halftable":
            return {"times_high": products[::shift].ravel(), "times_low": products[halves].ravel()}
        return {"products": products.ravel()}


get_field = cache(Field)


def field_of(table: Array) -> Field:
    return get_field(len(table).bit_length() - 1)


def degree(table: Array) -> int:
    """The algebraic degree: the most input bits in one monomial of any output bit."""
    coefficients = table.copy()
    for bit in range(len(table).bit_length() - 1):
        pairs = coefficients.reshape(-1, 2, 1 << bit)
        pairs[:, 1] ^= pairs[:, 0]
    return max((int(monomial).bit_count() for monomial in np.flatnonzero(coefficients)), default=0)


def quadratic_monomials(bits: int) -> Array:
    """The truth tables of each bit and of each product of two bits, one a row."""
    x = np.arange(1 << bits)
    rows = [x >> i & x >> j & 1 for i in range(bits) for j in range(i + 1)]
    return np.array(rows, np.uint8)


def combine(field: Field, coefficients: Array, rows: Array) -> Array:
    """The sum of the rows, each times its coefficient."""
    return np.asarray(np.bitwise_xor.reduce(field.products[coefficients[:, None], rows]))


def solve(field: Field, rows: Array, wanted: Array) -> Array | None:
    """Coefficients that `combine` the rows into `wanted`, if there are any."""
    system = np.column_stack([rows.T, wanted])
    pivots: list[int] = []
    for column in range(len(rows)):
        rank = len(pivots)
        candidates = np.flatnonzero(system[rank:, column])
        if not len(candidates):
            continue
        rest, chosen = system[:, column:], rank + candidates[0]
        pivot = field.products[field.inverses[rest[chosen, 0]], rest[chosen]]
        rest[chosen] = rest[rank]
        rest ^= field.products[:, pivot][rest[:, 0]]
        rest[rank] = pivot
        pivots.append(column)
    if system[len(pivots) :, -1].any():
        return None
    coefficients = np.zeros(len(rows), np.uint8)
    coefficients[pivots] = system[: len(pivots), -1]
    return coefficients
