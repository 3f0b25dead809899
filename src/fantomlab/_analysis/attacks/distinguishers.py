"""Distinguishers other than correlation, from the same sums."""

from collections.abc import Iterator

import numpy as np

from fantomlab._analysis.attacks.correlations import EVERY, Correlations, strongest
from fantomlab._analysis.attacks.cpa import check_correlations
from fantomlab._core import Floats


def difference_of_means(correlations: Correlations) -> Floats:
    """Kocher, Jaffe and Jun's "Differential Power Analysis".

    A prediction splits the traces into those above and those below its mean. A guess scores the
    sum, over its predictions, of the squared peak difference between the two sets' means, in
    standard deviations of that sample.
    """
    check_correlations(correlations)
    return np.stack(
        [
            np.sum([correlations.peak(each) ** 2 for each in _gaps(correlations, part)], axis=0)
            for part in range(correlations.parts)
        ]
    )


def differences(correlations: Correlations, part: int, guesses: slice = EVERY) -> Floats:
    """(guesses, samples) in the traces' own unit; of several predictions, the largest."""
    return strongest(_gaps(correlations, part, guesses)) * correlations.spread


def _gaps(correlations: Correlations, part: int, guesses: slice = EVERY) -> Iterator[Floats]:
    scale = np.sqrt(correlations.traces) * correlations.coverage
    for sums, sizes in correlations.set_sums(part, guesses):
        above, below = sums / np.maximum(sizes, 1)
        yield (above - below) * scale * sizes.all(axis=0)


def linear_regression(correlations: Correlations) -> Floats:
    """Doget, Prouff, Rivain and Standaert's "Univariate Side Channel Attacks and Leakage Modeling".

    Each sample is regressed on all of a guess's predictions at once, so bits may leak with any
    weight and sign. A guess scores its highest R^2.
    """
    check_correlations(correlations)
    scale = correlations.coverage**2
    return np.stack(
        [(correlations.explained(part) * scale).max(axis=1) for part in range(correlations.parts)]
    )
