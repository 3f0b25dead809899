"""`fantomlab.collision`: the key from S-boxes that leak alike, with no leakage model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fantomlab._analysis import (
    AttackPoint,
    Collisions,
    KeyRank,
    StepLike,
    ValueMeans,
    Window,
    find_collisions,
    key_rank,
    search_keys,
)
from fantomlab._assessment.attacks.conclusion import conclude
from fantomlab._assessment.attacks.cpa import first_traces
from fantomlab._assessment.attacks.known_keys import require_one_key
from fantomlab._assessment.attacks.naming import either_naming
from fantomlab._assessment.attacks.points import attack_point, known_blocks
from fantomlab._assessment.attacks.result import AttackResult
from fantomlab._assessment.attacks.search import KeySearch
from fantomlab._assessment.attacks.source import AttackedTraces, filled
from fantomlab._assessment.run.fold import Workers
from fantomlab._assessment.run.inputs import Data
from fantomlab._ciphers import Cipher
from fantomlab._core import (
    Array,
    BytesLike,
    Floats,
    InputError,
    check_threads,
    dated,
    listing,
    progress_bar,
    spans,
)
from fantomlab._datasets import Batch
from fantomlab._options import DEFAULT_SEARCH, CpaOptions, check_keywords

_SAMPLES_PER_PASS = 2048
_KEYS_AT_A_TIME = 1 << 18


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CollisionResult(AttackResult):
    """A guess scores how well its S-box then collides with all the others, at their best."""

    differences: Array
    """(S-boxes,) each one's key XOR that of S-box 0."""
    places: Array
    """(S-boxes,) the sample at which each is most like the others."""
    evidence: Floats
    """(S-boxes, samples) standard deviations by which a sample depends on that S-box.

    Column j is sample `window[0]` + j.
    """
    window: Window
    _found: Collisions

    _figure = "plot_collision"
    _json = "differences places window"

    def rank(self, key: BytesLike) -> KeyRank:
        """Bounds on this key's place among all. Those with its differences count as tied."""
        found, right, values = self._found, self._right(key), self.scores.shape[1]
        others = np.arange(len(right)) != found.anchor
        rank = key_rank(found.scores[others], (right ^ right[found.anchor])[others])
        return KeyRank((rank.lower - 1) * values + 1, rank.upper * values, True)

    def _weak(self) -> Array:
        return np.asarray(~self._found.linked | (not self._found.anchor_key_leads))

    def _doubt(self) -> str:
        if self._found.linked.all():
            return "the differences are clear, but not which key has them; record a ciphertext"
        return "too few pairs of S-boxes agree; capture more traces"

    def _method(self) -> str:
        return "by collisions"

    def _remarks(self) -> list[str]:
        lines = [
            f"differences to S-box 0: {' '.join(f'{each:02x}' for each in self.differences)}",
            f"at samples {' '.join(map(str, self.places))}",
        ]
        if not self.verified and len(loose := np.flatnonzero(~self._found.linked)):
            lines.append(f"S-boxes that collide clearly with no group of others: {listing(loose)}")
        if self.verified is None:
            lines.append(
                f"{self.scores.shape[1]} keys have these differences; the one shown is that "
                "under which the samples best follow the S-box's bits"
            )
        if not self.verified and len(few := np.flatnonzero(self._found.too_few_values)):
            lines.append(
                f"warning: the inputs of some S-boxes ({listing(few)}) take too few values to "
                "collide at every difference; use random inputs, and more of them"
            )
        return lines


@dated
@either_naming
def collision(
    source: Data,
    *,
    cipher: str | Cipher | None = None,
    round: str = "first",
    decrypt: bool | None = None,
    traces: int | None = None,
    window: Window | None = None,
    steps: Sequence[StepLike] = (),
    search: int = DEFAULT_SEARCH,
    threads: int | None = None,
    cluster: Any = None,
    progress: bool = False,
) -> CollisionResult:
    """Recover the key from the "first" or "last" round's S-boxes, if they all leak alike.

    It finds each S-box's samples, and the differences between their keys from the inputs at which
    they leak the same. Each choice of differences leaves one S-box's key open. Up to `search` keys
    are tried against the ciphertexts. The other arguments are those of `cpa`.
    """
    check_keywords(CpaOptions, locals())
    workers = Workers(check_threads(threads), cluster, progress)
    data = AttackedTraces(first_traces(source, traces), steps, window=window, workers=workers)
    point = attack_point(data, cipher, round, decrypt)
    guesses, values = point.table().shape
    if guesses != values or point.parts < 2:
        fault = (
            "these inputs feed one" if point.parts < 2 else f"those of {point.cipher.name} differ"
        )
        raise InputError(f"a collision needs the same S-box in two places, and {fault}; use cpa")
    require_one_key(data)
    found, evidence, count = _scan(data, point)
    keys = KeySearch.among(point.cipher, data.head) if point.searchable else None
    best, tried = _search(keys, point, found, search, progress) if keys else (None, 0)
    common = found.anchor_keys[0] if best is None else best[found.anchor]
    scores = _scores(found, common)

    def again(fewer: AttackedTraces) -> Floats:
        """A verified key settles the common value, as it would have with fewer traces."""
        own = _scan(fewer, point)[0]
        return _scores(own, own.anchor_keys[0] if best is None else best[own.anchor])

    # The search is done. `conclude` checks its outcome, which need not be the top of the scores.
    chosen = found.offsets ^ common if best is None else best
    outcome = conclude(data, point, np.eye(values)[chosen], 1, again=again)
    outcome.update(scores=scores, keys_tried=tried)
    return CollisionResult(
        **outcome,
        traces=count,
        differences=chosen ^ chosen[0],
        places=data.window[0] + found.places,
        evidence=evidence,
        window=data.window,
        _found=found,
    )


def _scores(found: Collisions, common: int) -> Floats:
    """By guess, if the anchor's is `common`."""
    return found.scores[:, np.arange(found.scores.shape[1]) ^ common]


def _scan(data: AttackedTraces, point: AttackPoint) -> tuple[Collisions, Floats, int]:
    """Also gives the evidence at every sample, and the trace count."""
    window, table, evidence, kept = np.arange(*data.window), point.table(), [], None
    new = partial(ValueMeans, len(table), data.workers.threads)
    for span in spans(len(window), _SAMPLES_PER_PASS):
        sums = data.fold("means", new, partial(_feed, point, window[span], data.filler))
        piece, own = sums.compute()
        piece = replace(piece, places=piece.places + span.start)
        kept = piece if kept is None else kept.joined(piece)
        evidence.append(own)
    assert kept is not None
    return find_collisions(kept, table), np.hstack(evidence), int(kept.counts[0].sum())


def _feed(point: AttackPoint, samples: Array, filler: Array, sums: Any, batch: Batch) -> None:
    values = point.values(known_blocks(point, batch), batch.tweaks)
    sums.update(filled(batch, samples, filler), values)


def _search(
    keys: KeySearch, point: AttackPoint, found: Collisions, budget: int, progress: bool
) -> tuple[Array | None, int]:
    """The guesses that fit, and how many keys were tried. The best differences always are."""
    commons, open_keys = found.anchor_keys.astype(np.uint8), 1 << point.open_bits
    each, fitting, tried = len(commons) * open_keys, None, 0

    def check(band: Array) -> int | None:
        nonlocal fitting, tried
        offsets = np.insert(band, found.anchor, 0, axis=1)
        for rows in spans(len(band) * len(commons), _KEYS_AT_A_TIME // open_keys):
            choice, common = np.divmod(np.arange(rows.start, rows.stop), len(commons))
            guesses = offsets[choice] ^ commons[common, None]
            candidates = point.completions(guesses) if open_keys > 1 else point.keys(guesses)
            hit = keys.first_fit(candidates)
            tried += len(candidates) if hit is None else hit + 1
            bar.update(len(candidates))
            if hit is not None:
                fitting = guesses[hit // open_keys]
                return int(choice[hit // open_keys])
        return None

    with progress_bar(progress, "key search", max(budget, each), unit="keys") as bar:
        search_keys(np.delete(found.scores, found.anchor, axis=0), check, max(budget // each, 1))
    return fitting, tried
