"""Two S-boxes leak alike when their inputs are equal, which gives the XOR of their keys.

After Moradi, Mischke and Eisenbarth, "Correlation-Enhanced Power Analysis Collision Attack": the
mean traces for each known value of one S-box are correlated with those of another, in every order
that a key difference could put them. No leakage model takes part.

What is linear in the bits of the known value is first taken out. That is the handling of the
plaintext and the key addition, which would collide at wrong differences, and leaves the S-box.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fantomlab._analysis.attacks.leakage_models import each_bit
from fantomlab._analysis.sums.class_sums import ClassSums
from fantomlab._core import Array, Floats, InputError

_PLACES = 6
"""The samples of each S-box that are compared with those of the others. More add mostly noise."""
_CHANCE_BITS = 24
"""A group counts if each member has partners that would agree by chance once in 2^24."""
_SWEEPS = 20
_CLEAR_LEAD = 4
"""In standard deviations of the other keys' merits."""


@dataclass(frozen=True)
class MeanTraces:
    """Each part's samples that depend most on its known value, beyond a linear function of it."""

    places: Array
    """(parts, places) sample numbers."""
    evidence: Floats
    """(parts, places) how far that dependence is beyond noise, in standard deviations."""
    means: Floats
    """(parts, values, places) each value's mean times the root of its count.

    The squares of a place add up to the share of it that is no noise.
    """
    counts: Floats
    """(parts, values)"""

    def joined(self, other: "MeanTraces") -> "MeanTraces":
        """The best places of two stretches of the same traces."""
        evidence = np.hstack([self.evidence, other.evidence])
        best = np.argsort(-evidence, axis=1, kind="stable")[:, :_PLACES]
        return MeanTraces(
            np.take_along_axis(np.hstack([self.places, other.places]), best, axis=1),
            np.take_along_axis(evidence, best, axis=1),
            np.take_along_axis(np.dstack([self.means, other.means]), best[:, None], axis=2),
            self.counts,
        )


class ValueMeans:
    """Sums traces by the known value of each part, which is below `values`, a power of two."""

    def __init__(self, values: int, threads: int | None = None) -> None:
        self.values = values
        self._sums = ClassSums(threads=threads)

    def update(self, traces: ArrayLike, values: ArrayLike) -> None:
        self._sums.update(traces, values, None, "values", self.values)

    def merge(self, other: "ValueMeans") -> None:
        self._sums.merge(other._sums)

    def compute(self) -> tuple[MeanTraces, Floats]:
        """Also gives the (parts, samples) evidence at every sample."""
        from scipy import linalg

        sums = self._sums
        sums.require_traces()
        (parts, seen, samples), total = sums.shape, sums.squares()
        places = np.tile(np.arange(min(samples, _PLACES)), (parts, 1))
        means = np.zeros((parts, self.values, places.shape[1]))
        counts, evidence = np.zeros((parts, self.values)), np.zeros((parts, samples))
        linear = np.vstack([np.ones(seen), each_bit(np.arange(seen))]).T
        for part in range(parts):
            counts[part, :seen] = sums.counts(part)[0][:, 0]
            roots = np.sqrt(counts[part, :seen, None])
            own, basis = sums.deviations(part) / np.maximum(roots, 1), linalg.orth(linear * roots)
            used = np.count_nonzero(roots) - basis.shape[1]
            spare = sums.traces - np.count_nonzero(roots)
            if used < 1 or spare < 1:
                continue
            within = np.maximum(total - np.einsum("vs,vs->s", own, own), 1e-9 * total)
            own -= basis @ (basis.T @ own)
            between = np.einsum("vs,vs->s", own, own)
            between[between <= 1e-12 * total] = 0
            ratio = between / used / np.where(between > 0, within / spare, np.inf)
            evidence[part] = _deviates(ratio, used, spare)
            best = places[part] = np.argsort(-evidence[part], kind="stable")[:_PLACES]
            shares = 1 - 1 / np.maximum(ratio[best], 1)
            scales = np.sqrt(shares / np.where(shares > 0, between[best], 1))
            means[part, :seen] = own[:, best] * scales
        if np.count_nonzero(counts, axis=1).max() < 2:
            raise InputError(
                f"all {sums.traces:,} traces have the same input; a collision needs it to vary"
            )
        kept = MeanTraces(places, np.take_along_axis(evidence, places, axis=1), means, counts)
        return kept, evidence


def _deviates(ratio: Floats, used: int, spare: int) -> Floats:
    """F ratios as normal deviates. They keep their order where the tail underflows."""
    chance = special.fdtrc(used, spare, ratio)
    beyond = np.where(chance < 1e-300, np.log1p(ratio), 0)
    return np.asarray(-special.ndtri(np.clip(chance, 1e-300, 0.5)) + beyond)


def shared_values(counts: Floats) -> Floats:
    """(parts, parts, differences) how many inputs both S-boxes would have had."""
    from scipy import linalg

    walsh = linalg.hadamard(counts.shape[1], np.float64)
    spectra = (counts > 0) @ walsh
    return np.asarray(np.rint((spectra[:, None] * spectra) @ walsh / len(walsh)))


def pair_scores(means: Floats, counts: Floats) -> Floats:
    """(parts, parts, differences) from the (parts, values, places) means of `MeanTraces`.

    A score is the sum, over all pairs of the two parts' places, of the squared correlation, less
    what chance gives. Pairs at which the S-boxes do different things add only noise.
    """
    from scipy import linalg

    parts, values, _ = means.shape
    walsh, seen = linalg.hadamard(values, np.float64), np.count_nonzero(counts, axis=1)
    spectra, shared = walsh @ means, shared_values(counts)
    weights = (means**2).sum(axis=(1, 2))
    scores = np.zeros((parts, parts, values))
    for i, j in combinations(range(parts), 2):
        if not weights[i] * weights[j]:
            continue
        products = (spectra[i][:, :, None] * spectra[j][:, None]).reshape(values, -1)
        squares = ((walsh @ products / values) ** 2).sum(axis=1) / (weights[i] * weights[j])
        chance = np.maximum(shared[i, j], 1) / (seen[i] * seen[j])
        scores[i, j] = scores[j, i] = np.where(shared[i, j] > 0, squares / chance - 1, 0)
    return scores


@dataclass(frozen=True)
class Collisions:
    """The key, up to one value that is added to every part."""

    anchor: int
    """The part that agrees best with the others."""
    offsets: Array
    """(parts,) each part's key XOR that of `anchor`."""
    scores: Floats
    """(parts, offsets), given the offsets of all other parts."""
    anchor_keys: Array
    """All of them, the likeliest first."""
    anchor_key_leads: bool
    """Whether the first of those stands out."""
    linked: Array
    """(parts,) whether it is in the largest group whose pairs, each by itself, agree."""
    too_few_values: Array
    """(parts,) whether there are differences at which it cannot collide with most others."""
    places: Array
    """(parts,)"""


def find_collisions(traces: MeanTraces, table: Array) -> Collisions:
    """`table` holds the (guesses, values) S-box outputs, and only orders `anchor_keys`."""
    means, counts = traces.means, traces.counts
    pairs, (parts, values) = pair_scores(means, counts), counts.shape
    offsets = _agreeing_offsets(pairs)
    # A pair that cannot collide at its true difference may agree with others on a wrong one.
    testable = shared_values(counts).all(axis=2)
    partners = (pairs.argmax(axis=2) == offsets[:, None] ^ offsets) & (pairs.max(axis=2) > 0)
    linked = _largest_group(partners & testable, round(_CHANCE_BITS / np.log2(values)))
    anchor = int(np.lexsort((_agreement(pairs, offsets).sum(axis=1), linked))[-1])
    offsets = offsets ^ offsets[anchor]
    merits = _anchor_key_merits(means, counts, offsets, table)
    order = np.argsort(-merits, kind="stable")
    lead = merits[order[0]] - merits[order[1]]
    return Collisions(
        anchor=anchor,
        offsets=offsets,
        scores=np.stack([_votes(own, offsets) for own in pairs]),
        anchor_keys=order,
        anchor_key_leads=bool(lead > _CLEAR_LEAD * merits[order[1:]].std()),
        linked=linked,
        too_few_values=2 * testable.sum(axis=1) <= parts,
        places=traces.places[np.arange(parts), _colliding_places(means, offsets)],
    )


def _votes(pairs: Floats, offsets: Array) -> Floats:
    """For each offset of one part, from its (parts, differences) scores."""
    differences = offsets[:, None] ^ np.arange(pairs.shape[1])
    return np.asarray(np.take_along_axis(pairs, differences, axis=1).sum(axis=0))


def _agreement(pairs: Floats, offsets: Array) -> Floats:
    """(parts, parts) scores at these offsets."""
    return np.take_along_axis(pairs, (offsets[:, None] ^ offsets)[..., None], axis=2)[..., 0]


def _agreeing_offsets(pairs: Floats) -> Array:
    """Those that agree best with all pairs at once, so that a wrong pair is outvoted."""
    parts, _, values = pairs.shape

    def grown_from(first: int) -> Array:
        offsets, tally = np.zeros(parts, int), pairs[first].copy()
        placed = np.arange(parts) == first
        while not placed.all():
            part = int(np.where(placed, -np.inf, tally.max(axis=1)).argmax())
            offsets[part], placed[part] = tally[part].argmax(), True
            tally += pairs[part][:, np.arange(values) ^ offsets[part]]
        for _ in range(_SWEEPS):
            before = offsets.copy()
            for part in range(parts):
                offsets[part] = _votes(pairs[part], offsets).argmax()
            if np.array_equal(before, offsets):
                break
        return offsets

    return max(map(grown_from, range(parts)), key=lambda found: _agreement(pairs, found).sum())


def _largest_group(partners: Array, fewest: int) -> Array:
    """Any tree of pairs can be satisfied, so only pairs that close a triangle count."""
    from scipy.sparse import csgraph

    while True:
        steps = partners.astype(int)
        kept = partners & (steps @ steps >= fewest - 1)
        if np.array_equal(kept, partners):
            break
        partners = kept
    groups = csgraph.connected_components(partners)[1]
    return np.asarray((groups == np.bincount(groups).argmax()) & partners.any(axis=1))


def _colliding_places(means: Floats, offsets: Array) -> Array:
    """(parts,) which of each part's places is most like those of the others."""
    parts, values, places = means.shape
    lined_up = np.hstack(
        [own[np.arange(values) ^ d] for own, d in zip(means, offsets, strict=True)]
    )
    squares = ((lined_up.T @ lined_up) ** 2).reshape(parts, places, parts, places).sum(axis=3)
    squares[np.arange(parts), :, np.arange(parts)] = 0
    return np.asarray(squares.sum(axis=2).argmax(axis=1))


def _anchor_key_merits(means: Floats, counts: Floats, offsets: Array, table: Array) -> Floats:
    """For each key of the anchor, how well the means then follow the bits of `table`.

    Collisions cannot tell them apart. This matters only if no ciphertext can.
    """
    bits = each_bit(table).astype(np.float64)
    merits = np.zeros(len(table))
    for own, count, offset in zip(means, counts, offsets, strict=True):
        fits = ((bits @ (own * np.sqrt(count)[:, None])) ** 2).sum(axis=(0, 2))
        merits += fits[np.arange(len(table)) ^ offset]
    return merits
