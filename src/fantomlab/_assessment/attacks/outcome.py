"""What the outcome of an attack proves about the traces."""

from dataclasses import dataclass
from typing import Self

from scipy import special

from fantomlab._core import Result

_CHANCE = 1e-8
"""Guesses that match a recorded key count if luck is less likely than this."""
_FEWEST_GUESSES = 16


@dataclass(frozen=True)
class AttackOutcome:
    verified: bool | None
    parts: int
    clear: int
    """The parts in which one guess leads clearly."""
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
        return cls(
            verified=facts["verified"],
            parts=len(rows),
            clear=sum(not row["doubtful"] for row in rows),
            right=None if None in ranks else ranks.count(1),
            guesses=_FEWEST_GUESSES if scores is None else scores.shape[1],
        )

    @property
    def leak(self) -> str | None:
        """Why the attack shows a leak, if it does."""
        if self.verified:
            return "the key was recovered, and it fits a ciphertext"
        if self.right is not None:  # Clear leads of wrong guesses are then no proof.
            lucky = special.bdtrc(self.right - 1, self.parts, 1 / self.guesses) if self.right else 1
            if lucky < _CHANCE:
                return f"the attack found {self.right} of the recorded key's {self.parts} parts"
        elif self.verified is None and 2 * self.clear > self.parts:
            return (
                f"the attack singled out {self.clear} of the key's {self.parts} parts, although "
                "no ciphertext can confirm them"
            )
        return None

    @property
    def doubt(self) -> str | None:
        """Why nothing may pass beside it, although it shows no leak."""
        if self.leak or not self.clear or 4 * self.clear < self.parts:
            return None
        return (
            f"the attack gave no key, yet one guess leads clearly in {self.clear} of {self.parts} "
            "parts; capture more traces, and check the cipher and its mode"
        )
