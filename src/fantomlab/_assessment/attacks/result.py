"""From scores to a checked key, and what every attack's result says about it."""

from dataclasses import dataclass
from typing import Any

from fantomlab._analysis import (
    AttackPoint,
    KeyRank,
    key_rank,
    search_keys,
    tied_guesses,
    top_guesses,
)
from fantomlab._assessment.attacks.search import KeySearch
from fantomlab._assessment.attacks.source import AttackedTraces
from fantomlab._core import (
    Array,
    BytesLike,
    Floats,
    Result,
    as_bytes,
    progress_bar,
)

_TIES_SHOWN = 8


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AttackResult(Result):
    key: bytes
    """The verified key, or else the best guess."""
    verified: bool | None
    """Whether the key encrypts a recorded plaintext to its ciphertext; None without such a pair."""
    keys_tried: int
    """How many keys were checked, in order of score."""
    scores: Floats
    """(S-boxes, guesses); an S-box takes a byte of the key in AES, a column in an LS-design."""
    traces: int
    source: str
    steps: list[dict[str, Any]]
    """The preprocessing, with the settings that it chose."""
    _point: AttackPoint

    _json = "key verified keys_tried ties traces cipher round source steps"

    @property
    def cipher(self) -> str:
        return self._point.cipher.name

    @property
    def round(self) -> str:
        return self._point.round

    @property
    def ties(self) -> dict[int, list[int]]:
        """For each S-box whose top score is shared, the guesses that share it."""
        return tied_guesses(self.scores)

    def rank(self, key: BytesLike) -> KeyRank:
        """Bounds on how many keys score at least as well as this one."""
        known = as_bytes(key, "key", self._point.cipher.key_size)
        return key_rank(self.scores, self._point.guesses(known))

    def _more_json(self) -> dict[str, Any]:
        return {"ties": [{"sbox": part, "guesses": tied} for part, tied in self.ties.items()]}

    def __str__(self) -> str:
        if self.verified is None:
            missing = "ciphertext" if self.round == "first" else "plaintext"
            headline = f"best guess {self.key.hex()}: not verified, as there is no {missing}"
        elif self.verified:
            rank = f" (candidate {self.keys_tried:,})" if self.keys_tried > 1 else ""
            headline = f"key {self.key.hex()}: verified against a ciphertext{rank}"
        else:
            others = f", as are the next {self.keys_tried - 1:,}" if self.keys_tried > 1 else ""
            headline = f"no key found: best guess {self.key.hex()} is wrong{others}"
        where = ", last round" if self.round == "last" else ""
        lines = [
            headline,
            f"  {self.cipher}{where}, {self.traces:,} {self.source} traces, {self._method()}",
        ]
        for step in self.steps:
            settings = [f"{k} {v}" for k, v in step.items() if k != "step" and v is not None]
            lines.append(f"  after {step['step']}: {', '.join(settings)}")
        for part, tied in self.ties.items():
            shown = " ".join(f"{guess:02x}" for guess in tied[:_TIES_SHOWN])
            more = " ..." if len(tied) > _TIES_SHOWN else ""
            lines.append(f"  S-box {part}: {len(tied)} guesses tie ({shown}{more})")
        return "\n".join(lines)

    def _method(self) -> str:
        raise NotImplementedError


def conclude(
    data: AttackedTraces, point: AttackPoint, scores: Floats, search: int
) -> dict[str, Any]:
    """The fields of an `AttackResult` but `traces`, after trying up to `search` keys."""
    guesses = top_guesses(scores).argmax(axis=1)
    verified, tried = None, 0
    if (known := data.known) is not None:
        first = {name: array[0] for name, array in known.fields.items()}
        keys = KeySearch(
            point.cipher, first["plaintexts"], first["ciphertexts"], first.get("tweaks")
        )
        verified, tried = keys.first_fit(point.keys(guesses[None])) is not None, 1
        if not verified and search > 1:
            with progress_bar(data.workers.progress, "key search", search, unit="keys") as bar:

                def counted(band: Array) -> int | None:
                    bar.update(len(band))
                    return keys.first_fit(point.keys(band))

                found, tried = search_keys(scores, counted, search)
            verified, guesses = found is not None, guesses if found is None else found
    return {
        "key": point.keys(guesses).tobytes(),
        "verified": verified,
        "keys_tried": tried,
        "scores": scores,
        "source": data.info.source,
        "steps": data.info.steps,
        "_point": point,
    }
