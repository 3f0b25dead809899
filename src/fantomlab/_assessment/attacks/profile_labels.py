"""The values that a profile learns: those at a cipher's S-boxes, or a user's own."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from fantomlab._analysis import (
    AttackPoint,
    EstimatorModel,
    RoundModel,
    TemplateModel,
    combine_shares,
    sbox_output,
)
from fantomlab._assessment.attacks.points import known_blocks
from fantomlab._assessment.attacks.source import AttackedTraces
from fantomlab._assessment.leakage.groups import OwnClasses
from fantomlab._core import Array, Floats, InputError, plural
from fantomlab._datasets import Batch

FittedModel = TemplateModel | RoundModel | EstimatorModel

ON_INPUTS = ("shares", "propagation")
"""The methods that learn the inputs of the first S-boxes."""
_MOST_VALUES = 256
_MOST_PARTS = 256


@dataclass(frozen=True)
class SboxLabels:
    """The values that are profiled, and how they follow from a guess."""

    point: AttackPoint
    method: str

    @property
    def parts(self) -> int:
        return self.point.parts

    @property
    def classes(self) -> int:
        return self.point.classes

    def table(self) -> Array:
        """(guesses, known values) the label of an attacked trace."""
        if self.method in ON_INPUTS:
            return sbox_output(np.arange(len(self.point.cipher.sbox)))
        return self.point.table()

    def known(self, batch: Batch) -> Array:
        blocks = known_blocks(self.point, batch)
        if self.method == "shares":
            return self.point.cipher.to_sbox_values(blocks)
        return self.point.values(blocks, batch.tweaks)

    def secret(self, batch: Batch) -> Array:
        """(n, S-boxes) labels of profiling traces."""
        guesses = self.point.guesses(batch.required("keys", "profiling"))
        return np.asarray(self.table()[guesses, self.known(batch)], np.uint8)

    def profiled(self, batch: Batch) -> Array:
        """`secret`, or (n, shares * S-boxes) its shares."""
        if self.method != "shares":
            return self.secret(batch)
        if batch.plaintext_shares is None or batch.key_shares is None:
            raise InputError(
                "profiling on shares needs the shares of plaintext and key, and these traces "
                "have none; capture them from a masked target, or use method 'templates'"
            )
        shares = self.point.cipher.to_sbox_values(batch.plaintext_shares ^ batch.key_shares)
        return shares.reshape(len(batch), -1)

    def posteriors(self, model: FittedModel, traces: Array) -> Floats:
        """(S-boxes, traces, labels) logs."""
        logs = model.log_probabilities(traces)
        if self.method != "shares":
            return logs
        return combine_shares(logs.reshape(-1, self.parts, *logs.shape[1:]))


@dataclass(frozen=True, eq=False)
class OwnLabels:
    """Whatever the user labelled the traces with. An attack must be told what a guess predicts."""

    counts: Array
    """(parts, values) how often each label occurred."""
    point = None

    @property
    def parts(self) -> int:
        return len(self.counts)

    @property
    def classes(self) -> int:
        return int(self.counts.shape[1])

    def posteriors(self, model: FittedModel, traces: Array) -> Floats:
        """(parts, traces, labels) logs.

        Labels such as weights are not uniform. The offset credits no model for knowing that.
        """
        logs = model.log_probabilities(traces)
        shares = (self.counts / self.counts.sum(axis=1, keepdims=True))[:, None]
        typical = special.logsumexp(logs, axis=2, b=shares, keepdims=True)
        return np.asarray(logs - typical - np.log(self.classes))


def read_labels(source: OwnClasses, parts: int | None, batch: Batch) -> Array:
    """(n, parts)"""
    labels, count = np.asarray(source.of(batch.fields, len(batch))), len(batch)
    fits = labels.ndim in (1, 2) and 0 < labels.size <= count * _MOST_PARTS
    if not fits or labels.dtype.kind not in "biuf":
        raise InputError(
            f"labels must be numbers of shape (n,) or (n, up to {_MOST_PARTS} parts), for n = "
            f"{count} traces, not {labels.dtype} of shape {labels.shape}"
        )
    labels = labels.reshape(count, -1)
    if parts not in (None, labels.shape[1]):
        raise InputError(f"labels gave {plural(parts or 0, 'part')}, and then {labels.shape[1]}")
    if len(bad := labels[~np.isin(labels, np.arange(_MOST_VALUES))]):
        raise InputError(f"labels must be whole numbers from 0 to {_MOST_VALUES - 1}, not {bad[0]}")
    return labels.astype(np.uint8)


def count_labels(source: OwnClasses, data: AttackedTraces) -> OwnLabels:
    """The values are those of as many bits as the highest label has."""
    parts = read_labels(source, None, data.head).shape[1]
    counts = np.zeros((parts, _MOST_VALUES), np.int64)
    for batch in data.batches("labels"):
        for count, labels in zip(counts, read_labels(source, parts, batch).T, strict=True):
            count += np.bincount(labels, minlength=_MOST_VALUES)
    highest = int(np.flatnonzero(counts.any(axis=0))[-1])
    return OwnLabels(counts[:, : max(1 << highest.bit_length(), 2)])
