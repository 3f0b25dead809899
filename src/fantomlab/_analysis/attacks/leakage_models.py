"""Leakage models: from (guesses, values) intermediate values to (predictions, guesses, values)."""

from collections.abc import Callable

import numpy as np

from fantomlab._analysis.checks import check_array
from fantomlab._core import Array, users_code

LeakageModel = Callable[[Array], Array]


def sbox_output(sbox: Array) -> Array:
    """The (guesses, values) table of sbox[value XOR guess]."""
    sbox = check_array(sbox, "sbox")
    every = np.arange(len(sbox))
    return np.asarray(sbox[every[:, None] ^ every])


def each_bit(values: Array) -> Array:
    """Every bit as a prediction of its own, for code that keeps the bits in different words."""
    values = check_array(values, "values", least_ndim=0, whole=True)
    return np.stack([(values >> bit) & 1 for bit in range(max(int(values.max()).bit_length(), 1))])


def hamming_weight(values: Array) -> Array:
    """One prediction: the number of set bits."""
    return np.asarray(each_bit(values).sum(axis=0, keepdims=True))


def modelled_leakage(model: LeakageModel, values: Array) -> Array:
    """What a model, which may be a user's, makes of a (guesses, values) table."""
    expected = "It is given a table of whole numbers, and must return a number for each"
    with users_code("the model", expected):
        found = np.asarray(model(values))
        return found if found.dtype.kind in "biuf" else found.astype(np.float64)
