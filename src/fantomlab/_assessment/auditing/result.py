"""The results of an audit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fantomlab._assessment.leakage.leak import Leak
from fantomlab._assessment.narrowing.result import Assumptions, Exemption
from fantomlab._core import Modelled, Record, Verdict, plural


@dataclass(frozen=True, kw_only=True)
class TermAudit(Record):
    """What the statistics of an audit found. Its controls are apart."""

    leaks: list[Leak] = field(default_factory=list)
    exempt: tuple[Exemption, ...] = field(default=(), repr=False)
    """The leaks that do not count."""
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    terms: list[str] = field(default_factory=list)
    runs: int = 0
    secrets: int = 0
    """How many values of them were tried."""
    public_values: int = 0
    instructions: int = 0
    tests: int = 0
    alpha: float = 0
    threshold: float = math.inf
    """The z-value of the corrected level."""
    smallest_bias: float = 0.5
    """In the instructions that most runs reach."""
    smallest_bias_anywhere: float = 0.5
    one_path: bool = True
    """Whether all runs with the same public inputs executed the same instructions."""
    strongest: list[tuple[int, float]] = field(default_factory=list, repr=False)
    """Each instruction's address, and its largest z-value if that is above 3."""
    by_secret: dict[str, dict[int, float]] = field(default_factory=dict, repr=False)
    """For each of several secrets, the z-values at the leaks' addresses if it alone varies."""

    _json = (
        "terms runs secrets public_values instructions tests alpha threshold smallest_bias "
        "smallest_bias_anywhere leaks"
    )

    @property
    def finding(self) -> str:
        if not self.leaks:
            which = "instruction that counts" if self.exempt else "instruction"
            return f"no term of any {which} depends on the secrets"
        lines = plural(len({leak.place for leak in self.leaks}), "line")
        return f"the audit found {plural(len(self.leaks), 'leak')} on {lines}"

    @property
    def extent(self) -> str:
        if not self.runs:
            return "nothing was tested"
        text = (
            f"{plural(len(self.terms), 'term')} of {plural(self.instructions, 'instruction')}, "
            f"{self.tests:,} tests, over {self.runs:,} runs with {self.secrets:,} secrets"
        )
        if self.public_values:
            text += f" and {self.public_values:,} public values"
        text += f"; a bit biased by {100 * self.smallest_bias:.1f} % would show"
        if self.smallest_bias_anywhere > 1.2 * self.smallest_bias:
            text += f", or by {100 * self.smallest_bias_anywhere:.1f} % on the rarest path"
        return text


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Audit(Modelled):
    """What `audit` found."""

    verdict: Verdict
    """ "leak", "no-leak-found" or "inconclusive"."""
    reasons: list[str]
    """Why, in words."""
    notes: list[str]
    """Warnings, and what the verdict does not cover."""
    target: str
    seed: int
    tested: TermAudit
    settings: dict[str, Any]
    source: str = "emulated"
    doubts: Sequence[str] = ()
    """What makes a pass inconclusive, or would have, had nothing leaked."""
    baseline: dict[str, Any] | None = None
    """If one was given, the JSON of the `diff` against it. Its "status" is the exit status."""
    assumptions: Assumptions = field(default_factory=Assumptions)
    """What the verdict takes on trust: declarations, the scope and allowed leaks."""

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
        compared = {"baseline": self.baseline} if self.baseline else {}
        assumed = {"assumptions": self.assumptions} if self.assumptions else {}
        return {**self.tested.to_json(), "settings": self.settings, **assumed, **compared}

    def __str__(self) -> str:
        lines = [f"{self.verdict}: {self.target}, {self.source}, seed {self.seed}"]
        lines += [f"  {reason}" for reason in self.reasons]
        if self.tested.runs:
            lines.append(f"  audit: {self.tested.extent}")
        notes = self._with_revision_notes(self.notes)
        return "\n".join([*lines, *self._leak_lines(), *(f"Note: {note}" for note in notes)])

    def _leak_lines(self) -> list[str]:
        lines: list[str] = []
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
        return lines + self.assumptions.lines()
