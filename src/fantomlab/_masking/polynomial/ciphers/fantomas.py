"""Fantomas, with its S-box taken as a table like any other."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fantomlab._ciphers import FANTOMAS_LBOX, get_cipher
from fantomlab._core import Array
from fantomlab._masking.graph.gates import byte_tables
from fantomlab._masking.polynomial.crv import crv
from fantomlab._masking.polynomial.decomposition import decomposition
from fantomlab._masking.polynomial.scheme import Scheme
from fantomlab._masking.polynomial.source import Frame
from fantomlab._masking.polynomial.targets import PolynomialTarget


def _sbox(method: Callable[[Array], Scheme]) -> Scheme:
    return method(get_cipher("fantomas").sbox)


_LOW, _HIGH = np.array(byte_tables(FANTOMAS_LBOX), np.uint16)
_FRAME = Frame("fantomas", tables={"l_low": _LOW, "l_high": _HIGH})
TARGETS = {
    f"fantomas/{method.__name__}{suffix}": PolynomialTarget(_FRAME, partial(_sbox, method))
    for method in (crv, decomposition)
    for suffix in ("", "-parallel")
}
