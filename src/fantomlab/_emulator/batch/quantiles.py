"""Turns 16 random bits into a normal variate, which is much faster than drawing one."""

from functools import cache

import numpy as np

from fantomlab._core import Array

UNIT = 4096
"""The quantile at one standard deviation."""
PIECE_BITS, PIECES = 22, 32
"""Of a float32, the bits above these number its piece: half an octave."""
ONE, MIDDLE = 0x3F800000, 1.25
"""The bits below, with the exponent of 1.0 and less this, are a polynomial's argument."""

_COUNT = 1 << 16
_DEGREE = 5
_TRIES, _NUDGE = 1000, 1e-4


def _unrounded() -> Array:
    from scipy.special import ndtri

    return np.asarray(ndtri((np.arange(_COUNT) + 0.5) / _COUNT) * UNIT)


@cache
def normal_quantiles() -> Array:
    """The table that defines the noise."""
    return np.asarray(np.rint(_unrounded()).astype(np.int16))


@cache
def quantile_polynomials() -> Array | None:
    """(degree + 1, PIECES) float32, the highest power first.

    At i + 0.5, by Horner's rule with fused operations, they round to exactly entry i of the table's
    lower half. The upper half mirrors it. Only the compilation of a kernel needs them.
    None if the fit fails, as it might with another BLAS: the kernel then looks up the table.
    """
    exact = _unrounded()[: _COUNT // 2]
    bits = (np.arange(len(exact), dtype=np.float32) + np.float32(0.5)).view(np.int32)
    arguments = (bits & (1 << PIECE_BITS) - 1 | ONE).view(np.float32).astype(np.float64) - MIDDLE
    pieces = (bits >> PIECE_BITS) % PIECES
    polynomials = np.zeros((_DEGREE + 1, PIECES), np.float32)
    try:
        for piece in np.unique(pieces):
            polynomials[:, piece] = _fitted(arguments[pieces == piece], exact[pieces == piece])
    except np.linalg.LinAlgError:
        return None
    return polynomials


def _fitted(arguments: Array, exact: Array) -> Array:
    """Least squares, with more and more weight on the values that round the wrong way."""
    powers, whole = np.vander(arguments, _DEGREE + 1), np.rint(exact)
    aims, weights = exact.copy(), np.ones(len(exact))
    for _ in range(_TRIES):
        fit = np.linalg.lstsq(powers * weights[:, None], aims * weights, rcond=None)[0]
        coefficients, values = fit.astype(np.float32), np.zeros(1, np.float32)
        for coefficient in coefficients.tolist():
            values = (values * arguments + coefficient).astype(np.float32)
        wrong = np.rint(values) != whole
        if not wrong.any():
            return np.asarray(coefficients)
        aims[wrong] += _NUDGE * np.sign(whole - exact)[wrong]
        weights[wrong] += 2
    raise np.linalg.LinAlgError("no polynomial gives the quantiles")
