"""Ghost peaks: a wrong guess that leads clearly, on the leakage of another value.

Among the few guesses of a 4-bit S-box, one resembles almost any function of the input by chance.
It then explains only a small share of what the input does to its best sample.
"""

import numpy as np
from scipy import special

from fantomlab._core import Array, Floats

MOST_GUESSES = 16
_FAIR_SHARE = 0.5
_CHANCE = 1e-3


def misfits(samples: Floats, predictions: Floats, inputs: Array) -> bool:
    """The F test for lack of fit, of a line through the predictions. All are (n,)."""
    _, classes, counts = np.unique(inputs, return_inverse=True, return_counts=True)
    between, within = len(counts) - 2, len(samples) - len(counts)
    samples, predictions = samples - samples.mean(), predictions - predictions.mean()
    if between < 1 or within < 1 or not predictions.any():
        return False
    means = np.bincount(classes, samples) / counts
    noise = ((samples - means[classes]) ** 2).sum() / within
    fitted = (samples @ predictions) ** 2 / (predictions @ predictions)
    missed = counts @ means**2 - fitted
    significant = missed > between * noise * special.fdtri(between, within, 1 - _CHANCE)
    return bool(significant and fitted < _FAIR_SHARE * (fitted + missed - between * noise))
