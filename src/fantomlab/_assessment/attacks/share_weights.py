"""A profiled attack on Boolean masking of any order, fast enough for millions of traces.

With the masks known, it learns to estimate the weight of each byte of each share of plaintext XOR
key, and of the XOR of any two shares, which shows where one overwrites the other. Counting a bit
as +1 or -1, an XOR is a product. So the product of estimates that hold each share just once
follows the unmasked byte, and its correlation with a plaintext bit has the sign of the key bit.

That is the first term of the likelihood that `profile(method="shares")` sums over all sharings,
and nearly all of it while one trace tells little. That method knows only single shares.
"""

from functools import cache
from itertools import combinations

import numpy as np

from fantomlab._analysis import AttackPoint, hamming_weight
from fantomlab._core import Array, Floats, spans
from fantomlab._datasets import Batch

_SIGNIFICANT_DEVIATE = 5.0
_RIDGE = 1e-4
_ROWS_AT_ONCE = 4096

_Group = tuple[int, ...]
"""One share, or two."""


class ShareWeights:
    """Learns from traces with recorded shares. The key must be as long as a block."""

    name = "shares"

    def __init__(self, point: AttackPoint, known: Batch) -> None:
        shares = known.fields["plaintext_shares"] ^ known.fields["key_shares"]
        count, self._shares, self._size = shares.shape
        groups = [group for n in (1, 2) for group in combinations(range(self._shares), n)]
        values = np.hstack([np.bitwise_xor.reduce(shares[:, group], axis=1) for group in groups])
        signs = 1 - hamming_weight(values)[0].astype(np.float32) / 4  # the mean of a byte's
        signs -= signs.mean(axis=0)

        centre = known.traces.mean(axis=0).astype(np.float32)
        moments, variances = np.zeros((len(centre), signs.shape[1])), np.zeros(len(centre))
        for rows in spans(count, _ROWS_AT_ONCE):
            centred = known.traces[rows] - centre
            moments += centred.T @ signs[rows] / count
            variances += np.einsum("ns,ns->s", centred, centred) / count
        chance = np.sqrt(variances[:, None] * signs.var(axis=0) / count)
        # Thousands of samples that do not leak would otherwise drown the few that do.
        moments[np.abs(moments) <= _SIGNIFICANT_DEVIATE * chance] = 0
        leaking = np.flatnonzero(moments.any(axis=1))
        self.samples = leaking if len(leaking) else np.zeros(1, np.int64)

        self._centre = centre[self.samples]
        centred = known.traces.take(self.samples, axis=1) - self._centre
        covariance = (centred.T @ centred / count).astype(np.float64)
        covariance += np.diag(_RIDGE * (1 + variances[self.samples]))
        by_group = moments[self.samples].reshape(len(self.samples), len(groups), self._size)
        seen = by_group.any(axis=(0, 2))
        self._groups = [group for group, leaks in zip(groups, seen, strict=True) if leaks]
        slopes = np.linalg.solve(covariance, by_group[:, seen].reshape(len(self.samples), -1))
        self._slopes = slopes.astype(np.float32)

        single_bits = np.packbits(np.eye(8 * self._size, dtype=np.uint8), axis=1)
        masks = point.guesses(single_bits) ^ point.guesses(np.zeros_like(single_bits))
        self._holds = masks[..., None] & np.arange(len(point.table())) != 0
        """(key bits, parts, guesses) whether a guess has the bit set."""
        self.restart()

    def restart(self) -> None:
        self._odds: Floats = np.zeros((self._size, 8))
        """For each key bit, the log odds that it is 0."""

    def update(self, batch: Batch) -> None:
        found = (batch.traces - self._centre) @ self._slopes
        by_group = found.reshape(len(batch), len(self._groups), self._size).swapaxes(0, 1)
        estimates = dict(zip(self._groups, by_group, strict=True))

        @cache
        def of_xor(shares: _Group) -> Array:
            """(traces, bytes) summed over the ways to cut `shares` into groups."""
            total = np.full((len(batch), self._size), not shares, np.float32)
            for group, estimate in estimates.items():
                if shares and group[0] == shares[0] and group[-1] in shares:
                    total += estimate * of_xor(tuple(s for s in shares if s not in group))
            return total

        unmasked = of_xor(tuple(range(self._shares))).T.copy()
        of_xor.cache_clear()  # it refers to itself, and would keep its arrays for long
        bits = np.unpackbits(batch.fields["plaintexts"].T[..., None], axis=2)
        self._odds += 2 * (unmasked[:, None] @ (1 - 2 * bits.astype(np.float32)))[:, 0]

    def scores(self) -> Floats:
        return -np.tensordot(self._odds.ravel(), self._holds, 1)
