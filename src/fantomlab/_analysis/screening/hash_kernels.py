"""The compiled loops that hash. Import this lazily: Numba is slow to load."""

import numpy as np

from fantomlab._analysis.sums.kernels import compiled
from fantomlab._core import Array


@compiled
def hash_traces(words: Array, rows: Array, lengths: Array, factors: Array, out: Array) -> None:
    """A random linear form of each trace. `words` are the samples' bits, as unsigned integers."""
    last = len(rows) - 1
    # The factors are larger than most samples, so four traces share each reading of them.
    for i in range(0, len(rows), 4):
        group = i, min(i + 1, last), min(i + 2, last), min(i + 3, last)
        common = min(lengths[i], lengths[group[1]], lengths[group[2]], lengths[group[3]])
        a, b, c, d = rows[i], rows[group[1]], rows[group[2]], rows[group[3]]
        w = x = y = z = np.uint64(0)
        for j in range(np.uint64(common)):
            w += _folded(words[a, j]) * factors[j]
            x += _folded(words[b, j]) * factors[j]
            y += _folded(words[c, j]) * factors[j]
            z += _folded(words[d, j]) * factors[j]
        for k, total in zip(group, (w, x, y, z)):  # noqa: B905
            for j in range(np.uint64(common), np.uint64(lengths[k])):
                total += _folded(words[rows[k], j]) * factors[j]
            out[k] = total + np.uint64(lengths[k])


@compiled
def _folded(word: int) -> np.uint64:
    """A float's low bits may all be 0."""
    return np.uint64(word) ^ np.uint64(word) >> np.uint64(32)


@compiled
def scramble(numbers: Array) -> None:
    """Replaces each number n by output n of SplitMix64."""
    for i in range(len(numbers)):
        z = (numbers[i] + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        numbers[i] = z ^ z >> np.uint64(31)
