"""PRESENT-80, whose S-box is the composition of two quadratic permutations."""

import itertools

import numpy as np

from fantomlab._masking.polynomial.crv import crv
from fantomlab._masking.polynomial.field import degree, get_field, quadratic_monomials
from fantomlab._masking.polynomial.scheme import Scheme
from fantomlab._masking.polynomial.source import Frame
from fantomlab._masking.polynomial.targets import PolynomialTarget

SBOX = np.array([int(digit, 16) for digit in "c56b90ad3ef84712"], np.uint8)


def f_after_g() -> Scheme:
    """S = F(G(x)). G's bits are sought among functions quadratic both in x and in S(x)."""
    forms = np.zeros((1, 16), np.uint8)
    for monomial in quadratic_monomials(4):
        forms = np.vstack([forms, forms ^ monomial])
    inverse = np.argsort(SBOX)
    bits = [form for form in forms if form.sum() == 8 and degree(form[inverse]) <= 2]
    tables = (a | b << 1 | c << 2 | d << 3 for a, b, c, d in itertools.combinations(bits, 4))
    g = next(g for g in tables if len(set(g)) == 16 and degree(SBOX[np.argsort(g)]) <= 2)
    scheme = Scheme(get_field(4))
    inner = scheme.quadratic(g, scheme.inputs[0])
    return scheme.finish(SBOX, scheme.quadratic(SBOX[np.argsort(g)], inner))


def original_crv() -> Scheme:
    """With two ISW products, as Goudarzi and Rivain measure it."""
    return crv(SBOX, powers_by_isw=True)


_WHOLE, _EXPANDED = Frame("present80", 8, 10), Frame("present80", 8, 256)
TARGETS = {
    "present80/fg": PolynomialTarget(_WHOLE, f_after_g),
    "present80/fg-parallel": PolynomialTarget(_WHOLE, f_after_g),
    "present80/crv": PolynomialTarget(_WHOLE, original_crv),
    "present80/crv-parallel": PolynomialTarget(_WHOLE, original_crv),
    "present80_expanded/fg-parallel": PolynomialTarget(_EXPANDED, f_after_g),
    "present80_expanded/crv-parallel": PolynomialTarget(_EXPANDED, original_crv),
}
