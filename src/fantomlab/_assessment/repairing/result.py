"""The result of a repair."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from fantomlab._assessment.auditing.result import Audit
from fantomlab._assessment.leakage.leak import Leak
from fantomlab._core import Modelled, Record, Site, Verdict

_MEANS = {
    "swap": "with swapped operands",
    "reorder": "moved",
    "rename": "with another register",
    "split": "from split transfers",
    "clear": "added as clears",
    "reach": "for reaching further",
}
_MOST_LISTED = 8


@dataclass(frozen=True, kw_only=True)
class Mend(Site, Record):
    """A line of the repaired file that is new or changed, at the source line that it serves."""

    means: str
    """ "swap", "reorder", "rename", "split", "clear" or "reach"."""
    reason: str

    _json = "means reason instruction function file line"


@dataclass(frozen=True, kw_only=True)
class Covered(Record):
    """How much of a function the audit's runs reached."""

    function: str
    instructions: int
    ran: int
    not_run: tuple[Site, ...] = ()
    """Where each stretch begins that no run took, if any run came to the function."""

    _json = "function instructions ran not_run"

    def _more_json(self) -> dict[str, Any]:
        return {"not_run": [site.brief() for site in self.not_run]}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Repair(Modelled):
    """What `repair` changed, and what that cost."""

    verdict: Verdict
    """That of `after`."""
    target: str
    out: str
    model: str
    before: Audit
    """The audit of the original."""
    after: Audit
    """Of the written file, on inputs that no mend was chosen for."""
    cycles_before: int
    """Of one call of the original."""
    cycles_after: int
    """Of one call of the written file."""
    changes: list[Mend]
    paths: list[Covered]
    checked_calls: int
    """On so many inputs the outputs are those of the original."""
    notes: list[str]
    source: str = "emulated"

    _json = (
        "verdict reasons notes target out source model cycles_before cycles_after leaks changes "
        "paths checked_calls before after"
    )
    _figure = "plot_repair"

    @property
    def leaks(self) -> list[Leak]:
        """Those that remain."""
        return self.after.leaks

    @property
    def reasons(self) -> list[str]:
        return self.after.reasons

    def __str__(self) -> str:
        growth = 100 * (self.cycles_after / self.cycles_before - 1)
        counts = Counter(change.means for change in self.changes)
        changes = [f"{counts[means]:,} {text}" for means, text in _MEANS.items() if counts[means]]
        lines = [
            f"{self.verdict}: {self.target}, repaired as {self.out}, under {self.model}, "
            f"{self.source}, seed {self.before.seed}",
            f"  before: {self.cycles_before:,} cycles; {self.before.reasons[0]}",
            f"  after: {self.cycles_after:,} cycles ({growth:+.1f} %); {'; '.join(self.reasons)}",
            f"  audit: {self.after.tested.extent}",
            f"  instructions changed: {', '.join(changes) or 'none'}",
            f"  outputs: those of the original in {self.checked_calls:,} calls",
            *self._paths(),
            *self.after._leak_lines(),
        ]
        notes = self._with_revision_notes([*self.notes, *self.after.notes])
        return "\n".join([*lines, *(f"Note: {note}" for note in notes)])

    def _paths(self) -> list[str]:
        ran = [each for each in self.paths if each.ran]
        counts = [f"{x.function} ({x.ran:,} of {x.instructions:,} instructions)" for x in ran]
        missed = [str(site) for each in ran for site in each.not_run]
        missed += [each.function for each in self.paths if not each.ran]
        lines = [f"  ran: {_some(counts)}"]
        return lines + [
            f"  not reached by the call, so neither tested nor mended: {_some(missed)}"
        ] * bool(missed)


def _some(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    more = f", and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more
