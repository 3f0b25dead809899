"""All guesses at once, for predictions that depend on value XOR guess.

Their products with the class sums are an XOR convolution, which the Walsh-Hadamard transform does
in 8 additions a guess instead of 256 multiplications.
"""

import numpy as np

from fantomlab._analysis.sums.kernels import compiled
from fantomlab._analysis.sums.lanes import (
    FLOAT_LANES,
    add,
    aligned,
    larger,
    load,
    multiply,
    prefetch,
    repeated,
    smaller,
    store,
    subtract,
)
from fantomlab._core import Floats

_PANEL = 8 * FLOAT_LANES
"""Samples that are read together. They are transformed a vector at a time, in the first cache."""


def extremes(sums: Floats, counts: Floats, mean: Floats, scale: Floats, spectra: Floats) -> Floats:
    """(2, predictions, guesses) the highest and the lowest product over the samples, or 0.

    The products are with (sums - counts * mean) * scale, which is (values, samples), and may lack
    the last values. `spectra` is (predictions, values): the transforms of guess 0's predictions,
    over the number of values.
    """
    count, size = spectra.shape
    kind = np.dtype(np.float64)
    # The odd row keeps the tiles out of each other's cache sets.
    tiles = aligned((_PANEL // FLOAT_LANES + 1, (size + 1) * FLOAT_LANES), kind)
    found = aligned((count, size, 2, FLOAT_LANES), kind)
    _find(sums, counts, mean, scale, spectra, tiles[1:], tiles[0], found)
    lanes = np.ascontiguousarray(found.transpose(2, 3, 0, 1))
    return np.array([lanes[0].max(axis=0), lanes[1].min(axis=0)])


@compiled
def _transform(tile: Floats, size: int) -> None:
    """In place, across the first `size` vectors, two levels at a time."""
    step, end = FLOAT_LANES, size * FLOAT_LANES
    while 4 * step <= end:
        for vector in range(0, end // 4, FLOAT_LANES):
            i = 4 * vector - 3 * (vector & step - 1)
            a, b = load(tile, i), load(tile, i + step)
            c, d = load(tile, i + 2 * step), load(tile, i + 3 * step)
            a, b, c, d = add(a, b), subtract(a, b), add(c, d), subtract(c, d)
            store(tile, i, add(a, c))
            store(tile, i + step, add(b, d))
            store(tile, i + 2 * step, subtract(a, c))
            store(tile, i + 3 * step, subtract(b, d))
        step *= 4
    for i in range(0, end - step, FLOAT_LANES):
        a, b = load(tile, i), load(tile, i + step)
        store(tile, i, add(a, b))
        store(tile, i + step, subtract(a, b))


@compiled
def _find(
    sums: Floats,
    counts: Floats,
    mean: Floats,
    scale: Floats,
    spectra: Floats,
    tiles: Floats,
    work: Floats,
    found: Floats,
) -> None:
    size, width = spectra.shape[1], sums.shape[1]
    for first in range(0, width, _PANEL):
        whole, rest = divmod(min(_PANEL, width - first), FLOAT_LANES)
        for value in range(len(sums)):
            count = repeated(counts[value])
            for index in range(whole):
                j = first + index * FLOAT_LANES
                prefetch(sums, (value + 8) * width + j)
                deviation = subtract(load(sums, value * width + j), multiply(count, load(mean, j)))
                at = index * tiles.shape[1] + value * FLOAT_LANES
                store(tiles, at, multiply(deviation, load(scale, j)))
            for lane in range(FLOAT_LANES if rest else 0):
                j = min(first + whole * FLOAT_LANES + lane, width - 1)  # the last one is repeated
                standardised = (sums[value, j] - counts[value] * mean[j]) * scale[j]
                tiles[whole, value * FLOAT_LANES + lane] = standardised
        for index in range(whole + (rest > 0)):
            tile = tiles[index]
            for value in range(len(sums), size):
                store(tile, value * FLOAT_LANES, repeated(0.0))
            _transform(tile, size)
            for prediction in range(len(spectra)):
                for value in range(size):
                    at, factor = value * FLOAT_LANES, repeated(spectra[prediction, value])
                    store(work, at, multiply(load(tile, at), factor))
                _transform(work, size)
                for guess in range(size):
                    products = load(work, guess * FLOAT_LANES)
                    high = (prediction * size + guess) * 2 * FLOAT_LANES
                    low = high + FLOAT_LANES
                    store(found, high, larger(products, load(found, high)))
                    store(found, low, smaller(products, load(found, low)))
