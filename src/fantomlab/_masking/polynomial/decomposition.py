"""Carlet, Prouff, Rivain and Roche's algebraic decomposition: S = p_1(q_1) + ... + p_t(q_t).

The p are quadratic, and the q linear in x and in a chain of r quadratic functions of x. The chain
and the q are drawn at random, and the p solved for. Some tables need a linear term as well.
"""

import itertools
import math
from collections.abc import Iterator
from random import Random

import numpy as np

from fantomlab._core import Array
from fantomlab._masking.polynomial.field import (
    combine,
    degree,
    field_of,
    quadratic_monomials,
    solve,
)
from fantomlab._masking.polynomial.scheme import Scheme


def decomposition(table: Array, seed: int = 0) -> Scheme:
    """The first solution, with as few quadratic functions as the search finds."""
    random, patience = Random(seed), min(128, (1 << 19) // len(table) ** 2)
    attempts = (
        _attempt(table, links, terms, random)
        for links, terms in _shapes(table)
        for _ in range(patience)
    )
    return next(scheme for scheme in attempts if scheme)


def _shapes(table: Array) -> Iterator[tuple[int, int]]:
    """(r, t) that reach the table's degree with enough unknowns, cheapest first."""
    bits, highest = field_of(table).bits, degree(table)
    for total in itertools.count(1):
        for links in range(total):
            terms, reach = total - links, 2 << links
            monomials = sum(math.comb(bits, order) for order in range(min(reach, bits - 1) + 1))
            if reach >= highest and 1 + terms * math.comb(bits + 1, 2) >= monomials:
                yield links, terms


def _attempt(table: Array, links: int, terms: int, random: Random) -> Scheme | None:
    field = field_of(table)
    scheme = Scheme(field)
    monomials = quadratic_monomials(field.bits)
    input_bits = np.array([field.elements >> bit & 1 for bit in range(field.bits)])

    def draw(rows: Array) -> Array:
        return combine(field, np.array([random.randrange(field.size) for _ in rows]), rows)

    chain = list(scheme.inputs)
    for _ in range(links):
        chain.append(scheme.quadratic(draw(monomials), chain[-1]))
    # The last link needs no table, as p would absorb an invertible one.
    *earlier, last = chain
    arguments = [
        scheme.linear(last, *((draw(input_bits), link) for link in earlier)) for _ in range(terms)
    ]
    # The linear terms come last, so that the solver takes them only if it must.
    quadratic_rows = [monomials[:, q.truth] for q in arguments]
    linear_rows = [input_bits[:, link.truth] for link in chain]
    solution = solve(field, np.vstack([field.powers[0], *quadratic_rows, *linear_rows]), table)
    if solution is None:
        return None
    constant, quadratic, linear = np.split(solution, [1, 1 + terms * len(monomials)])
    images = [
        scheme.quadratic(combine(field, coefficients, monomials), q)
        for coefficients, q in zip(quadratic.reshape(terms, -1), arguments, strict=True)
    ]
    maps = [combine(field, row, input_bits) for row in linear.reshape(len(chain), -1)]
    result = scheme.linear(*images, *zip(maps, chain, strict=True), constant=int(constant[0]))
    return scheme.finish(table, result)
