"""Coron, Roy and Vivek's method: S = p_1 q_1 + ... + p_(t-1) q_(t-1) + p_t.

All p and q are affine in a few powers of x. The q are drawn at random, and the p solved for.
"""

import itertools
from collections.abc import Iterator
from random import Random

import numpy as np

from fantomlab._core import Array
from fantomlab._masking.polynomial.field import Field, combine, field_of, solve
from fantomlab._masking.polynomial.scheme import Scheme, Sharing

_ATTEMPTS = 24
_CHAINS = 200

Chain = list[tuple[int, int]]
"""Each further power of x is an earlier one, by its index, to the power 2^w + 1: (index, w)."""


def crv(table: Array, seed: int = 0, *, powers_by_isw: bool = False) -> Scheme:
    """The first solution, with as few gadgets as the search finds."""
    field, random = field_of(table), Random(seed)
    attempts = (
        _attempt(table, chain, terms, random, powers_by_isw)
        for powers, terms in _shapes(field)
        for chain in itertools.islice(_chains(table, powers, random), _ATTEMPTS)
    )
    return next(scheme for scheme in attempts if scheme)


def _shapes(field: Field) -> Iterator[tuple[int, int]]:
    """Counts of powers and of terms with enough unknowns; cheapest first, then fewest products."""
    for total in itertools.count(3):
        for terms in range(2, total):
            powers = total - terms
            # q_i q_j = q_j q_i wastes an unknown for each pair, and a permutation needs one less.
            unknowns = terms * (1 + field.bits * powers) - terms * (terms - 1) // 2
            if unknowns >= field.size - 1:
                yield powers, terms


def _chains(table: Array, powers: int, random: Random) -> Iterator[Chain]:
    """Random chains of whole cyclotomic classes whose products reach every monomial needed."""
    field = field_of(table)
    order = field.size - 1
    needs_top = bool(np.bitwise_xor.reduce(table))

    def conjugates(exponent: int) -> set[int]:
        return {(exponent << shift) % order for shift in range(field.bits)}

    for _ in range(_CHAINS):
        chain: Chain = []
        exponents, reached = [1], conjugates(1)
        options = [(0, w) for w in range(1, field.bits // 2 + 1)]
        while options and len(exponents) < powers:
            index, w = options.pop(random.randrange(len(options)))
            exponent = exponents[index] * (2**w + 1) % order
            if exponent not in reached and len(conjugates(exponent)) == field.bits:
                options += [(len(exponents), w) for w in range(1, field.bits // 2 + 1)]
                chain.append((index, w))
                exponents.append(exponent)
                reached |= conjugates(exponent)
        sums = {(a + b) % order for a in reached for b in (0, *reached)}
        if len(exponents) == powers and sums >= set(range(0 if needs_top else 1, order)):
            yield chain


def _attempt(
    table: Array, chain: Chain, terms: int, random: Random, powers_by_isw: bool
) -> Scheme | None:
    field = field_of(table)
    scheme = Scheme(field)
    squarings = field.powers[1 << np.arange(field.bits)]
    powers = list(scheme.inputs)
    for index, w in chain:
        base = powers[index]
        if powers_by_isw:
            powers.append(scheme.product(base, scheme.linear((squarings[w], base))))
        else:
            powers.append(scheme.quadratic(field.powers[2**w + 1], base))

    def affine(coefficients: Array) -> Sharing:
        maps = [combine(field, row, squarings) for row in coefficients[1:].reshape(len(powers), -1)]
        return scheme.linear(*zip(maps, powers, strict=True), constant=int(coefficients[0]))

    def draw() -> Sharing:
        """Only one power goes through a table; the others are added as they are, or left out."""
        coefficients = np.zeros((len(powers), field.bits), np.uint8)
        coefficients[:, 0] = [random.randrange(2) for _ in powers]
        coefficients[random.randrange(len(powers))] = [
            random.randrange(field.size) for _ in squarings
        ]
        return affine(np.insert(coefficients.ravel(), 0, 0))

    factors = [draw() for _ in range(terms - 1)]
    monomials = np.vstack([field.powers[0], *(squarings[:, power.truth] for power in powers)])
    rows = np.vstack([*(field.products[monomials, q.truth] for q in factors), monomials])
    solution = solve(field, rows, table)
    if solution is None:
        return None
    *cofactors, rest = [affine(coefficients) for coefficients in solution.reshape(terms, -1)]
    products = [scheme.product(p, q) for p, q in zip(cofactors, factors, strict=True)]
    return scheme.finish(table, scheme.linear(rest, *products))
