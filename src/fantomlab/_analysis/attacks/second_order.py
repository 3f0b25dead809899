"""Centred products of sample pairs, and a search for the pairs that needs no key.

After Prouff, Rivain and Bévan, "Statistical Analysis of Second Order Differential Power Analysis".
"""

from collections.abc import Callable

import numpy as np

from fantomlab._analysis.sums.class_sums import ClassSums
from fantomlab._core import Array, Floats, spans

_STEPS_PER_SIGMA = 32
_LARGEST_FACTOR = 181  # its square fits an int16
_PAIRS_PER_PASS = 1024


def centred_products(traces: Array, pairs: Array, means: Floats) -> Floats:
    """(n, pairs) products of the two samples of each pair, less their (pairs, 2) `means`."""
    left = traces.take(pairs[:, 0], axis=1) - means[:, 0]
    left *= traces.take(pairs[:, 1], axis=1) - means[:, 1]
    return np.asarray(left)


def scan_pairs(
    traces: Array, judge: Callable[[Array], Floats], firsts: int, max_distance: int
) -> tuple[Array, Floats]:
    """(pairs, 2) samples, the earlier below `firsts`, and (parts + 1, pairs) evidence for each.

    `judge` gives that from (n, pairs) products.
    """
    width = traces.shape[1]
    factors = np.empty(traces.shape, np.int16)
    for columns in spans(width, 128):
        centred = traces[:, columns] - traces[:, columns].mean(axis=0, dtype=np.float64)
        spread = centred.std(axis=0)
        centred *= _STEPS_PER_SIGMA / np.where(spread > 0, spread, np.inf)
        factors[:, columns] = np.rint(centred).clip(-_LARGEST_FACTOR, _LARGEST_FACTOR)

    runs = [(gap, min(firsts, width - gap)) for gap in range(min(max_distance + 1, width))]
    pairs = np.vstack([np.arange(count)[:, None] + [0, gap] for gap, count in runs])
    evidence, group = [], []
    for gap, count in runs:
        group.append(factors[:, :count] * factors[:, gap : gap + count])
        if sum(part.shape[1] for part in group) >= _PAIRS_PER_PASS or gap == runs[-1][0]:
            products = group[0] if len(group) == 1 else np.hstack(group)
            evidence.append(judge(products))
            group = []
    return pairs, np.hstack(evidence)


def class_evidence(products: Array, values: Array, threads: int | None) -> Floats:
    """(parts + 1, pairs) evidence that (n, pairs) products depend on (n, parts) known values.

    If two samples hold the shares of a function of a known value, their product's mean depends on
    that value, whatever the key. The evidence is that dependence, in standard deviations of pure
    noise: for each part alone, and last for all together, as bitsliced code leaks.
    """
    sums = ClassSums(threads=threads)
    sums.update(products, values, None, "values", int(values.max()) + 1)
    sums.require_traces()
    variance = sums.squares() / (sums.traces - 1)
    excess, freedom = np.zeros((values.shape[1], len(variance))), np.zeros(values.shape[1])
    for part in range(len(excess)):
        between = sums.squares_between(part)
        freedom[part] = np.count_nonzero(sums.counts(part)[0][:, 0]) - 1
        excess[part] = between / np.where(variance > 0, variance, np.inf) - freedom[part]
    excess, freedom = np.vstack([excess, excess.sum(axis=0)]), np.append(freedom, freedom.sum())
    return np.asarray(excess / np.sqrt(2 * np.maximum(freedom, 1))[:, None])


def best_pairs(evidence: Floats, count: int, *, together: bool) -> Array:
    """Indices of about `count` pairs: the best for all parts `together`, or for each part."""
    rows = evidence[-1:] if together else evidence[:-1]
    best = np.argsort(-rows, axis=1, kind="stable")[:, : max(count // len(rows), 1)]
    return np.asarray(np.unique(best))
