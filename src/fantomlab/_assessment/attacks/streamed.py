"""Attacks that take traces as they come, and can be asked for their scores at any time."""

from typing import Protocol

import numpy as np

from fantomlab._analysis import (
    CPA,
    AttackPoint,
    centred_products,
    each_bit,
    hamming_weight,
    peak_correlation,
    shared_leakage,
)
from fantomlab._assessment.attacks.profile_labels import SboxLabels
from fantomlab._assessment.attacks.profiled import Profile
from fantomlab._core import Array, Floats, spans
from fantomlab._datasets import Batch

PAIR_DISTANCE = 256
_PAIRS_ATTACKED = 256


class StreamedAttack(Protocol):
    name: str
    samples: Array
    """Those that `update` is to be given, ascending."""

    def restart(self) -> None:
        """Forget all traces."""

    def update(self, batch: Batch) -> None:
        """Add traces, with their public inputs."""

    def scores(self) -> Floats:
        """(parts, guesses) for the first round's S-boxes; higher is likelier."""


class StreamedCpa:
    """`cpa` with its defaults: on the samples, or on the centred products of `pairs` of them.

    Those are (n, 2) places in `samples`, whose `means` must then be given too.
    """

    def __init__(
        self,
        point: AttackPoint,
        samples: Array,
        pairs: Array | None = None,
        means: Floats | None = None,
    ) -> None:
        self.name = "order 1" if pairs is None else "order 2"
        self.samples, self._point, self._pairs, self._means = samples, point, pairs, means
        self.restart()

    def restart(self) -> None:
        bitsliced = self._point.cipher.bitsliced
        self._sums = CPA(
            self._point.table(),
            model=each_bit if bitsliced else hamming_weight,
            distinguisher=shared_leakage if bitsliced else peak_correlation,
            threads=1,
        )

    def update(self, batch: Batch) -> None:
        columns = batch.traces
        if self._pairs is not None and self._means is not None:
            means: Array = self._means[self._pairs].astype(np.float32)
            columns = centred_products(columns, self._pairs, means)
        self._sums.update(columns, self._point.values(batch.fields["plaintexts"], batch.tweaks))

    def scores(self) -> Floats:
        return self._sums.compute().scores


class LeakingPairs:
    """Which products of two samples follow the first S-boxes' outputs, by traces with known keys.

    An attacker without such traces has to find the pairs too, and so needs more.
    """

    def __init__(self, point: AttackPoint, noise_free: Batch) -> None:
        outputs = SboxLabels(point, "templates").secret(noise_free)
        # A register of bitsliced code holds one bit of every S-box.
        bitsliced = point.cipher.bitsliced
        weights = each_bit(outputs).sum(axis=2) if bitsliced else hamming_weight(outputs)[0].T
        weights = (weights - weights.mean(axis=1, keepdims=True)).astype(np.float32)
        traces = noise_free.traces.astype(np.float32)
        traces -= traces.mean(axis=0, dtype=np.float64).astype(np.float32)
        self._variances = np.einsum("ns,ns->s", traces, traces) / len(traces)
        pairs, moments = [], []
        for block in spans(traces.shape[1], PAIR_DISTANCE):
            left, right = traces[:, block], traces[:, block.start : block.stop + PAIR_DISTANCE]
            gaps = np.arange(right.shape[1]) - np.arange(left.shape[1])[:, None]
            wanted = (gaps >= 0) & (gaps <= PAIR_DISTANCE)
            pairs.append(block.start + np.argwhere(wanted))
            moments.append([((left * weight[:, None]).T @ right)[wanted] for weight in weights])
        self._pairs, self._moments = np.vstack(pairs), np.abs(np.hstack(moments))

    def best(self, noise: float) -> tuple[Array, Array]:
        """Ascending samples, and (n, 2) places in them: as many pairs for each register."""
        spreads = np.sqrt((self._variances + noise**2)[self._pairs].prod(axis=1))
        strengths = self._moments / np.where(spreads > 0, spreads, np.inf)
        each = min(_PAIRS_ATTACKED // len(strengths), len(spreads))
        pairs = self._pairs[np.unique(np.argpartition(-strengths, each - 1, axis=1)[:, :each])]
        samples = np.unique(pairs)
        return samples, np.searchsorted(samples, pairs)


class StreamedTemplates:
    """The log likelihoods of a profile add up over the traces."""

    name = "templates"

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self.samples = np.arange(max(int(points.max()) for points in profile.points) + 1)
        self.restart()

    def restart(self) -> None:
        self._totals: Floats = np.zeros((1, 1))

    def update(self, batch: Batch) -> None:
        self._totals = self._totals + self._profile.attack(batch, threads=1).scores

    def scores(self) -> Floats:
        return self._totals
