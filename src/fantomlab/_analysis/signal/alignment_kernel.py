"""The inner loop of alignment by least absolute difference."""

import numpy as np

from fantomlab._analysis.sums.kernels import compiled
from fantomlab._core import Array


@compiled
def sliding_difference(block: Array, pattern: Array) -> Array:
    """(traces, places) sums of absolute differences between `pattern` and each stretch."""
    sums = np.zeros((block.shape[0], block.shape[1] - len(pattern) + 1), np.float32)
    for row in range(sums.shape[0]):
        totals = sums[row]
        for offset in range(len(pattern)):
            stretch, wanted = block[row, offset:], pattern[offset]
            for place in range(len(totals)):
                totals[place] += abs(stretch[place] - wanted)
    return sums
