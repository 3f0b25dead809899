"""An attack's outcome part by part."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fantomlab._analysis import top_guesses
from fantomlab._core import Array, Floats, plain

_TIE = 1e-9
FEWEST_FOR_A_SPREAD = 8
_MANY_GUESSES = 128
_CLEAR_LEAD = 3
_COLUMNS = ("part", "best", "score", "runner_up", "margin", "known", "rank")


def places(scores: Floats, right: Array) -> Array:
    """(parts,) each right guess's rank, from 1. A tie counts against it."""
    own = scores[np.arange(len(scores)), right][:, None]
    return np.asarray((scores >= own - _TIE * np.abs(own)).sum(axis=1))


def narrow_leads(scores: Floats) -> Array:
    """(parts,) whether the best guess leads by few standard deviations of the other scores.

    Under a wrong model, a wrong guess often leads by one or two. Among few guesses, the right one
    has close neighbours, and seldom leads by more.
    """
    if scores.shape[1] < FEWEST_FOR_A_SPREAD:
        return np.zeros(len(scores), bool)
    others = np.sort(scores, axis=1)[:, :-1]
    spreads = np.array([row[np.isfinite(row)].std() if row[-1] > -np.inf else 0 for row in others])
    clear = _CLEAR_LEAD if scores.shape[1] >= _MANY_GUESSES else 1
    return np.asarray(scores.max(axis=1) - others[:, -1] < clear * spreads)


@dataclass(frozen=True, repr=False)
class PartTable:
    """A sequence of one dictionary a part, which prints as a table."""

    rows: list[dict[str, Any]]

    @classmethod
    def of(cls, scores: Floats, right: Array | None, doubtful: list[int]) -> "PartTable":
        ranks = None if right is None else places(scores, right)
        rows = []
        for part, (own, best) in enumerate(zip(scores, top_guesses(scores).argmax(1), strict=True)):
            behind = [int(guess) for guess in np.argsort(-own, kind="stable")[:2] if guess != best]
            rows.append(
                {
                    "part": part,
                    "best": int(best),
                    "score": float(own[best]),
                    "runner_up": behind[0] if behind else None,
                    "margin": max(float(own[best] - own[behind[0]]), 0.0) if behind else None,
                    "known": None if right is None else int(right[part]),
                    "rank": None if ranks is None else int(ranks[part]),
                    "doubtful": part in doubtful,
                }
            )
        return cls(rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: int) -> dict[str, Any]:
        return self.rows[part]

    def to_json(self) -> list[dict[str, Any]]:
        return list(plain(self.rows))

    def __repr__(self) -> str:
        styles = dict(zip(_COLUMNS, ("d", "02x", "#.4g", "02x", "#.4g", "02x", ","), strict=True))
        columns = [
            [name.replace("_", "-"), *(format(row[name], style) for row in self.rows)]
            for name, style in styles.items()
            if self.rows[0][name] is not None
        ]
        aligned = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        marks = ["", *("doubtful" if row["doubtful"] else "" for row in self.rows)]
        return "\n".join("  ".join(line).rstrip() for line in zip(*aligned, marks, strict=True))
