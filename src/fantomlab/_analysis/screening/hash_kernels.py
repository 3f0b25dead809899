"""The compiled loops that hash. Import this lazily: Numba is slow to load."""

import numpy as np

from fantomlab._analysis.sums.kernels import compiled
from fantomlab._core import Array


@compiled
def hash_traces(words: Array, rows: Array, lengths: Array, factors: Array, out: Array) -> None:
    """A random linear form of each trace. `words` are the samples' bits, as unsigned integers."""
    for i in range(len(rows)):
        trace, total = words[rows[i]], np.uint64(lengths[i])
        for j in range(np.uint64(lengths[i])):
            word = np.uint64(trace[j])
            total += (word ^ word >> np.uint64(32)) * factors[j]  # a float's low bits may all be 0
        out[i] = total


@compiled
def scramble(numbers: Array) -> None:
    """Replaces each number n by output n of SplitMix64."""
    for i in range(len(numbers)):
        z = (numbers[i] + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        numbers[i] = z ^ z >> np.uint64(31)
