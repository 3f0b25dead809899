"""Distinguishers other than correlation, from the same per-class sums."""

import numpy as np

from fantomlab._analysis.attacks.cpa import Correlations, check_correlations
from fantomlab._core import Floats


def difference_of_means(correlations: Correlations) -> Floats:
    """Kocher, Jaffe and Jun's "Differential Power Analysis".

    A prediction splits the traces into those above and those below its mean. A guess scores the
    sum, over its predictions, of the squared peak difference between the two sets' means, in
    standard deviations of that sample.
    """
    check_correlations(correlations)
    predictions = correlations.predictions
    margin = 1e-9 * np.abs(predictions).max()
    scores = np.zeros((correlations.parts, predictions.shape[1]))
    for part, score in enumerate(scores):
        counts, segments = correlations.counts(part)
        sums = correlations.deviations(part) * np.sqrt(correlations.traces) * correlations.coverage
        for prediction in predictions[..., : len(counts)]:
            sets = np.array([prediction > margin, prediction < -margin], np.float64)
            sizes = (sets @ counts)[..., segments if counts.shape[1] > 1 else slice(None)]
            above, below = sets @ sums / np.maximum(sizes, 1)
            score += correlations.peak((above - below) * sizes.all(axis=0)) ** 2
    return scores


def linear_regression(correlations: Correlations) -> Floats:
    """Doget, Prouff, Rivain and Standaert's "Univariate Side Channel Attacks and Leakage Modeling".

    Each sample is regressed on all of a guess's predictions at once, so bits may leak with any
    weight and sign. A guess scores its highest R^2.
    """
    check_correlations(correlations)
    return np.stack([_explained(correlations, p).max(axis=1) for p in range(correlations.parts)])


def _explained(correlations: Correlations, part: int) -> Floats:
    """(guesses, samples) R^2, scaled down where only some traces reach."""
    counts, segments = correlations.counts(part)
    deviations = correlations.deviations(part)
    predictions = correlations.predictions[..., : len(counts)].swapaxes(0, 1)
    explained = np.zeros((len(predictions), correlations.width))
    for segment in np.unique(segments):
        weights, columns = counts[:, segment], segments == segment
        centred = predictions - (predictions @ weights / weights.sum())[..., None]
        strengths, directions = np.linalg.eigh(centred * weights @ centred.swapaxes(1, 2))
        strengths = np.where(strengths > 1e-9 * max(strengths.max(), 1e-9), strengths, np.inf)
        orthonormal = directions.swapaxes(1, 2) @ centred / np.sqrt(strengths)[..., None]
        block = deviations[:, columns]
        explained[:, columns] = sum((basis @ block) ** 2 for basis in orthonormal.swapaxes(0, 1))
    return np.asarray(explained * correlations.coverage**2)
