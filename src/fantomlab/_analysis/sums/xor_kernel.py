"""All guesses at once, for predictions that depend on value XOR guess.

Their products with the class sums are an XOR convolution, which the Walsh-Hadamard transform does
in 8 additions a guess instead of 256 multiplications.
"""

import numpy as np

from fantomlab._analysis.sums.kernels import compiled
from fantomlab._core import Floats

_TILE = 32


@compiled
def _transform(tile: Floats) -> None:
    """In place, across the rows of a flattened (2^k, _TILE) array."""
    half = _TILE
    while half < len(tile):
        for start in range(0, len(tile), 2 * half):
            low, high = tile[start : start + half], tile[start + half : start + 2 * half]
            for i in range(half):
                a, b = low[i], high[i]
                low[i], high[i] = a + b, a - b
        half *= 2


@compiled
def extremes(sums: Floats, spectra: Floats) -> Floats:
    """(2, predictions, guesses) the highest and the lowest product over the samples, or 0.

    `sums` is (values, samples), and may lack the last values. `spectra` is (predictions, values):
    the transforms of guess 0's predictions, over the number of values.
    """
    count, size = spectra.shape
    tile, work = np.zeros(size * _TILE), np.zeros(size * _TILE)
    found = np.zeros((2, count, size))
    for first in range(0, sums.shape[1], _TILE):
        for i in range(len(tile)):
            tile[i] = 0
        for value in range(len(sums)):
            row, into = sums[value, first : first + _TILE], tile[value * _TILE :]
            for i in range(len(row)):
                into[i] = row[i]
        _transform(tile)
        for prediction in range(count):
            for value in range(size):
                row, into = tile[value * _TILE :], work[value * _TILE :]
                factor = spectra[prediction, value]
                for i in range(_TILE):
                    into[i] = row[i] * factor
            _transform(work)
            for guess in range(size):
                row = work[guess * _TILE :]
                highest, lowest = found[0, prediction, guess], found[1, prediction, guess]
                beyond = 0
                for i in range(_TILE):
                    beyond += (row[i] > highest) | (row[i] < lowest)
                if beyond:
                    for i in range(_TILE):
                        highest, lowest = max(highest, row[i]), min(lowest, row[i])
                    found[0, prediction, guess], found[1, prediction, guess] = highest, lowest
    return found
