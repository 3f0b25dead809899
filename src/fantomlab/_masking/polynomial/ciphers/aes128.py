"""AES-128, whose S-box is an affine map of the inverse in GF(256)."""

import numpy as np

from fantomlab._ciphers import Aes128
from fantomlab._masking.graph.gates import byte_tables
from fantomlab._masking.polynomial.field import MULTIPLICATIONS, get_field
from fantomlab._masking.polynomial.scheme import Scheme
from fantomlab._masking.polynomial.source import Frame
from fantomlab._masking.polynomial.targets import PolynomialTarget

SBOX = Aes128.sbox


def rivain_prouff() -> Scheme:
    """With Grosso, Prouff and Standaert's chain: x^254 = (x^2 ((x^5)^5)^5)^2."""
    field = get_field(8)
    scheme = Scheme(field)
    (x,), power = scheme.inputs, field.powers
    x25 = scheme.quadratic(power[5], scheme.quadratic(power[5], x))
    # A square root in the third table spares the squaring of x.
    fourth_root = scheme.product(x, scheme.quadratic(power[128][power[5]], x25))
    affine = SBOX[field.inverses[power[4]]]
    result = scheme.linear((affine ^ affine[0], fourth_root), constant=int(affine[0]))
    return scheme.finish(SBOX, result)


def kim_hong_lim() -> Scheme:
    """In GF(16)[y] / (y^2 + y + c), where 1 / (h y + h + s) = (h y + s) / (c h^2 + h s + s^2)."""
    large, small = get_field(8), get_field(4)
    root = np.flatnonzero(large.powers[4] ^ large.elements == 1)[0]  # of GF(16)'s modulus
    embedded = np.array(byte_tables(tuple(large.powers[:4, root]))[0], np.uint8)
    y = np.flatnonzero(large.powers[16] ^ large.elements == 1)[0]  # its conjugate is y + 1
    c = embedded.tolist().index(large.products[y, y] ^ y)
    high, low = embedded[large.elements >> 4], embedded[large.elements & 15]
    byte_of_pair = large.products[y, high] ^ low

    scheme = Scheme(small, split=np.argsort(byte_of_pair ^ high).astype(np.uint8))
    (h, s), square = scheme.inputs, small.powers[2]
    norm = scheme.linear(scheme.product(h, s), (small.products[c, square], h), (square, s))
    seventh = scheme.product(norm, scheme.quadratic(small.powers[6], norm))
    inverse = scheme.linear((square, seventh))
    outputs = scheme.product(h, inverse), scheme.product(s, inverse)
    return scheme.finish(SBOX, *outputs, join=SBOX[large.inverses[byte_of_pair]])


_WHOLE, _EXPANDED = Frame("aes128"), Frame("aes128", key_size=176)
TARGETS = {
    "aes128/rp": PolynomialTarget(_WHOLE, rivain_prouff),
    **{
        f"aes128/rp-{name}": PolynomialTarget(_WHOLE, rivain_prouff, name)
        for name in MULTIPLICATIONS
    },
    "aes128/rp-parallel": PolynomialTarget(_WHOLE, rivain_prouff),
    "aes128/khl": PolynomialTarget(_WHOLE, kim_hong_lim),
    "aes128/khl-parallel": PolynomialTarget(_WHOLE, kim_hong_lim),
    "aes128_expanded/khl-parallel": PolynomialTarget(_EXPANDED, kim_hong_lim),
    "aes128_expanded/rp-ht-parallel": PolynomialTarget(_EXPANDED, rivain_prouff, "halftable"),
    "aes128_expanded/rp-el-parallel": PolynomialTarget(_EXPANDED, rivain_prouff, "explog"),
}
