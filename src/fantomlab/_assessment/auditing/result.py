"""The result of `audit`."""

from dataclasses import dataclass
from typing import Any

from fantomlab._assessment.auditing.terms import TermAudit
from fantomlab._assessment.leakage.leak import Leak
from fantomlab._core import Result, Verdict


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Audit(Result):
    verdict: Verdict
    reasons: list[str]
    notes: list[str]
    """Warnings, and what the verdict does not cover."""
    target: str
    seed: int
    tested: TermAudit
    settings: dict[str, Any]
    source: str = "emulated"

    _json = "verdict reasons notes target source seed leaks"
    _figure = "plot_audit"

    @property
    def leaks(self) -> list[Leak]:
        """In the order of execution, but those in the user's own code first."""
        return self.tested.leaks

    @property
    def smallest_bias(self) -> float:
        return self.tested.smallest_bias

    def _more_json(self) -> dict[str, Any]:
        return {**self.tested.to_json(), "settings": self.settings}

    def __str__(self) -> str:
        lines = [f"{self.verdict}: {self.target}, {self.source}, seed {self.seed}"]
        lines += [f"  {reason}" for reason in self.reasons]
        if self.tested.runs:
            lines.append(f"  audit: {self.tested.extent}")
        places: dict[str, list[Leak]] = {}
        for leak in self.leaks:
            places.setdefault(leak.describe(), []).append(leak)
        for place, leaks in places.items():
            lines.append(place)
            if leaks[0].source:
                lines.append(f"    {leaks[0].source}")
            lines += [
                f"  {leak.address:#010x} `{leak.instruction}`{leak.within}: {leak.cause}"
                for leak in leaks
            ]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])
