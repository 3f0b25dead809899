"""Welch's statistic from each class's mean and variance, and tails that do not underflow."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fantomlab._core import Array, Floats

_ROUNDING = 1e-13  # a variance this small beside the sums it came from is zero
_SMALLEST_P = 1e-290


class Estimate(NamedTuple):
    """The quantity that a test averages, in one class."""

    size: Array
    mean: Floats
    variance: Floats
    """Without Bessel's correction."""
    scale: Floats
    """Size of the mean squares that were subtracted to give `variance`."""


class Welch(NamedTuple):
    t: Floats
    """Infinite if both classes are constant and differ; 0 if they agree or are too small."""
    dof: Floats
    score: Floats
    """The same difference over its standard error if the labels meant nothing.

    Welch's t explodes when a small or discrete class is nearly constant by chance. The score
    does not, so a leak must show in both.
    """


def welch(a: Estimate, b: Estimate, *, bessel: bool = True) -> Welch:
    usable = (a.size >= 2) & (b.size >= 2)
    n0, n1 = np.maximum(a.size, 2.0), np.maximum(b.size, 2.0)
    v0, v1 = (np.where(c.variance > _ROUNDING * c.scale, c.variance, 0.0) for c in (a, b))
    difference = a.mean - b.mean
    rounding = (v0 + v1 == 0) & (difference**2 <= _ROUNDING * (a.scale + b.scale))
    difference = np.where(usable & ~rounding, difference, 0.0)
    e0, e1 = (v0 / (n0 - 1), v1 / (n1 - 1)) if bessel else (v0 / n0, v1 / n1)
    total = n0 + n1
    unlabelled = v0 / n1 + v1 / n0 + difference**2 / total
    with np.errstate(divide="ignore", invalid="ignore"):
        share = e0 / (e0 + e1)
        return Welch(
            np.where(difference == 0, 0.0, difference / np.sqrt(e0 + e1)),
            np.where(
                e0 + e1 > 0, 1 / (share**2 / (n0 - 1) + (1 - share) ** 2 / (n1 - 1)), total - 2
            ),
            np.where(difference == 0, 0.0, difference / np.sqrt(unlabelled)),
        )


def critical_value(level: float, dof: ArrayLike = np.inf) -> Floats:
    """The |t| whose two-sided p is `level`."""
    if np.ndim(dof) == 0 and np.isinf(dof):
        return np.asarray(-special.ndtri(level / 2))
    distinct, places = np.unique(dof, return_inverse=True)
    return np.asarray(-special.stdtrit(distinct, level / 2)[places].reshape(np.shape(dof)))


def minus_log10_p(t: ArrayLike, dof: ArrayLike = np.inf) -> Floats:
    """-log10 of the two-sided p of t: Student's tails, or normal ones for infinite `dof`."""
    size, dof = np.abs(np.asarray(t, float)), np.asarray(dof, float)
    with np.errstate(all="ignore"):
        p = 2 * special.stdtr(dof, -size)
        # The leading term of the incomplete beta function, where p itself underflows.
        far = (
            -dof / 2 * np.log1p(size**2 / dof)
            + np.log1p(dof / size**2) / 2
            - np.log(dof / 2)
            - special.betaln(dof / 2, 0.5)
        )
        student = np.where(p > _SMALLEST_P, np.log(p), far)
    log_p = np.where(np.isinf(dof), np.log(2) + special.log_ndtr(-size), student)
    return np.asarray(-log_p / np.log(10))


def chi_squared_log_p(statistic: Floats, dof: Array) -> Floats:
    """Natural logarithm of the upper tail; 0 where `dof` is 0."""
    a, x = np.maximum(dof, 1) / 2, statistic / 2
    with np.errstate(all="ignore"):
        p = special.gammaincc(a, x)
        far = a * np.log(x) - x - special.gammaln(a) - np.log(x + 1 - a)
        return np.where(dof > 0, np.where(p > _SMALLEST_P, np.log(p), far), 0.0)


def normal_deviate(log_p: Floats) -> Floats:
    """The |z| that has this two-sided p."""
    return np.asarray(np.abs(special.ndtri_exp(log_p - np.log(2))))
