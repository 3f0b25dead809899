"""The result of `diff`."""

from dataclasses import dataclass
from typing import Any

from fantomlab._assessment.changes.findings import Findings, LeakingLine
from fantomlab._assessment.changes.matching import STATES, sort_leaks
from fantomlab._core import Result, Verdict, plural, printable, revision_notes

_SHOWN = 10
_LEAK_STATUS, _INCONCLUSIVE_STATUS = 3, 4


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Changes(Result):
    """How the leaks of two results differ."""

    new: list[LeakingLine]
    """Leaks of the new run alone."""
    fixed: list[LeakingLine]
    """Leaks of the old run alone."""
    unchanged: list[LeakingLine]
    """Leaks of both."""
    undecided: list[LeakingLine]
    """Those that one run lists and the other could have missed, and those without a line."""
    exempt: list[LeakingLine]
    """Those of the new run that are out of scope or allowed. They are neither new nor fixed."""
    doubts: list[str]
    """Why the new run could have missed a new leak."""
    notes: list[str]
    results: tuple[Any, Any]
    """The old and the new one."""

    _json = "status summary new fixed unchanged undecided doubts notes exempt"
    _figure = "plot_changes"

    @classmethod
    def between(cls, old: Findings, new: Findings, results: tuple[Any, Any]) -> "Changes":
        notes = _notes(old, new)
        return cls(**sort_leaks(old, new), doubts=new.doubts, notes=notes, results=results)

    @property
    def open(self) -> list[LeakingLine]:
        """The undecided leaks that the new result has."""
        return [leak for leak in self.undecided if leak.seen_in != "old"]

    @property
    def status(self) -> int:
        """The exit status: 3 if a leak is new, 4 if one may be, and else 0."""
        if self.new:
            return _LEAK_STATUS
        return _INCONCLUSIVE_STATUS if self.open or self.doubts else 0

    @property
    def summary(self) -> str:
        text = plural(len(self.new), "new leak") if self.new else "no new leak"
        if self.status == _INCONCLUSIVE_STATUS:
            text = "a new leak is not ruled out"
        if self.unchanged:
            verb = "remains" if len(self.unchanged) == 1 else "remain"
            text += f", {plural(len(self.unchanged), 'old leak')} {verb}"
        counts = (("fixed", self.fixed), ("undecided", self.undecided), ("exempt", self.exempt))
        return ", ".join([text, *(f"{len(leaks):,} {name}" for name, leaks in counts if leaks)])

    def _more_json(self) -> dict[str, Any]:
        old, new = self.results
        return {
            "old_verdict": old.verdict,
            "new_verdict": new.verdict,
            "old_model_revision": getattr(old, "model_revision", None),
            "new_model_revision": getattr(new, "model_revision", None),
        }

    def lines(self, *states: str) -> list[str]:
        lines = []
        for name in states:
            leaks = getattr(self, name)
            state = "undecided" if name == "open" else name
            lines += [printable(f"{state}: {leak}") for leak in leaks[:_SHOWN]]
            if len(leaks) > _SHOWN:
                lines.append(f"{state}: and {len(leaks) - _SHOWN:,} more")
        return lines + [f"doubt: {doubt}" for doubt in self.doubts]

    def __str__(self) -> str:
        old, new = self.results
        lines = [f"{self.summary} (old: {old.verdict}; new: {new.verdict})"]
        lines += [f"  {line}" for line in self.lines(*STATES)]
        return "\n".join(lines + [f"Note: {note}" for note in self.notes])


def _notes(old: Findings, new: Findings) -> list[str]:
    notes = []
    if old.target != new.target:
        notes.append(f"the targets are {old.target} and {new.target}")
    if differences := old.reach.differences(new.reach):
        notes.append(f"the runs differ in {', '.join(differences)}")
    if old.reach.other_model(new.reach):
        notes.append(
            "under another model, the same code has other leaks; run the old code again under "
            "the new run's model"
        )
    notes += [f"the new run: {note}" for note in revision_notes(new.reach.revision)]
    if old.reach.same_program(new.reach):
        return [*notes, "the image is the same in both runs"]
    counts = old.reach.traces, new.reach.traces
    if all(counts) and counts[0] != counts[1]:
        notes.append(f"the runs took {counts[0]:,} and {counts[1]:,} traces")
    if old.reach.key and new.reach.key and old.reach.key != new.reach.key:
        notes.append(
            "the runs have different keys, and so different t-values; give both one --seed"
        )
    if old.leaks and new.leaks and old.reach.runs and not (old.reach.audit and new.reach.audit):
        notes.append("without an audit in both runs, a second leak on a leaking line does not show")
    for name, each in (("old", old), ("new", new)):
        stopped = any(run.leaks for run in each.reach.runs) and not each.reach.thorough
        if stopped and each.origin == "emulated" and each.reach.image and not each.reach.audit:
            notes.append(f"the {name} run ended at its first leak; --keep-going lists them all")
        if each.verdict == Verdict.LEAK and any(x.line for x in each.leaks) and not each.sources:
            notes.append(f"the {name} result has no copy of its sources: lines are matched by text")
    return notes
