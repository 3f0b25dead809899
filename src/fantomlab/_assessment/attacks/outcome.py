"""What the outcome of an attack proves about the traces."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from fantomlab._core import Result

_CHANCE = 1e-8
"""Guesses that match a recorded key count if luck is less likely than this."""
_FEWEST_GUESSES = 16
_FAR_BEYOND_NOISE = 1.5
"""Noise passes its own peak in about one attack of eight, but not by this factor."""
_TOO_MANY_FOR_LUCK = 4


@dataclass(frozen=True)
class AttackOutcome:
    verified: bool | None
    parts: int
    clear: int
    """The parts in which one guess leads clearly."""
    certain: int
    """Those of them that are no accident: they match the recorded key, or dwarf the noise."""
    right: int | None
    """Those whose best guess is that of the recorded key, if there is one."""
    guesses: int

    @classmethod
    def of(cls, attack: Result) -> Self:
        """By its JSON, which is all that an old record keeps."""
        facts = attack.to_json()
        rows = facts.get("parts") or []
        ranks = [row["rank"] for row in rows]
        scores = getattr(attack, "scores", None)
        strong = _beyond_noise(attack, len(rows))
        return cls(
            verified=facts["verified"],
            parts=len(rows),
            clear=sum(not row["doubtful"] for row in rows),
            certain=sum(
                not row["doubtful"] and (row["rank"] == 1 or beyond)
                for row, beyond in zip(rows, strong, strict=True)
            ),
            right=None if None in ranks else ranks.count(1),
            guesses=_FEWEST_GUESSES if scores is None else scores.shape[1],
        )

    @property
    def _may_be_luck(self) -> bool:
        return not self.certain and self.clear < _TOO_MANY_FOR_LUCK

    @property
    def leak(self) -> str | None:
        """Why the attack shows a leak, if it does."""
        if self.verified:
            return "the key was recovered, and it fits a ciphertext"
        if self.right is not None:  # Clear leads of wrong guesses are then no proof.
            lucky = special.bdtrc(self.right - 1, self.parts, 1 / self.guesses) if self.right else 1
            if lucky < _CHANCE:
                return f"the attack found {self.right} of the recorded key's {self.parts} parts"
        elif self.verified is None and 2 * self.clear > self.parts and not self._may_be_luck:
            return (
                f"the attack singled out {self.clear} of the key's {self.parts} parts, although "
                "no ciphertext can confirm them"
            )
        return None

    @property
    def doubt(self) -> str | None:
        """Why nothing may pass beside it, although it shows no leak."""
        if self.leak or not self.clear or (4 * self.clear < self.parts and not self.certain):
            return None
        return (
            f"the attack gave no key, yet one guess leads clearly in {self.clear} of {self.parts} "
            "parts; capture more traces, and check the cipher and its mode"
        )


def _beyond_noise(attack: Result, parts: int) -> list[bool]:
    if (curves := getattr(attack, "correlations", None)) is None:
        # A profile's clear leads have already passed a test of their odds.
        return ["profile" in attack.to_json()] * parts
    peaks = np.append(np.abs(curves).max(axis=1), attack.to_json()["noise_peak"])
    if getattr(attack, "_quantity", None) == "correlation":  # which few traces push towards 1
        peaks = np.arctanh(peaks.clip(max=1 - 1e-9))
    return [bool(peak > _FAR_BEYOND_NOISE * peaks[-1]) for peak in peaks[:-1]]
