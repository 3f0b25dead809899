"""All that a report says about one result."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from fantomlab._analysis import SnrResult, TimingResult
from fantomlab._assessment import (
    Assessment,
    Assumptions,
    AttackResult,
    Audit,
    CacheAttackResult,
    Changes,
    Leak,
    Repair,
    SecretUse,
    TimingReport,
    TimingSweep,
    TvlaResult,
)
from fantomlab._core import FantomlabError, JournalEntry, Result, revision_notes
from fantomlab._report.document.lines import Line, leaking_lines
from fantomlab._report.document.pictures import MOST_PEAKS, Picture, linked_strip, picture, strip
from fantomlab._report.document.tables import Rows, tables
from fantomlab._report.document.verdicts import Judgement, assumptions_of, judge
from fantomlab._report.figures.traces import plot_trace
from fantomlab._report.html import in_place_of_figure

_MOST_RUNS_DRAWN = 8
_KINDS = {
    Assessment: "Leakage assessment",
    Audit: "Audit of instructions",
    Repair: "Repair",
    TvlaResult: "Leakage test (TVLA)",
    SnrResult: "Signal-to-noise ratio",
    AttackResult: "Attack",
    CacheAttackResult: "Cache attack",
    TimingReport: "Timing test",
    TimingResult: "Timing test",
    TimingSweep: "Timing test of several builds",
}
_HOW_TO_READ = "Where the curve leaves the dashed lines, the two classes of traces differ."
_TRACE = "One power trace: what the device draws during one operation."


@dataclass(frozen=True)
class Section:
    kind: str
    target: str | None
    source: str | None
    model_revision: int | None
    judgement: Judgement
    record: JournalEntry | None
    reasons: list[str]
    notes: list[str]
    lines: list[Line]
    leading: list[Picture]
    """Those that come before the lines."""
    further: list[Picture]
    assessment: Assessment | None
    sweep: TimingSweep | None
    assumptions: Assumptions
    text: str | None
    """What the result prints, if no table says the same."""
    tables: list[tuple[str, Rows]]

    @property
    def title(self) -> str:
        return f"{self.kind}: {self.target}" if self.target else self.kind

    @property
    def peaks(self) -> set[int]:
        """The lines that a peak links to."""
        return {peak.line.number for each in self.leading for peak in each.peaks}


def section(result: Result) -> Section:
    facts, record = result.to_json(), result.record
    lines = leaking_lines(_findings(result), result)
    assessment = result if isinstance(result, Assessment) else None
    leading: list[Picture] = []
    further: list[Picture] = []
    if record and not record.has_curves:
        leading = [Picture("This result was saved without its curves, so it has no figures.")]
    elif assessment:
        leading, further = _assessment_pictures(assessment, lines)
    else:
        leading = _own_picture(result)
    notes = [*(facts.get("warnings") or ()), *(facts.get("notes") or ())]
    judged = result.results[1] if isinstance(result, Changes) else result
    revision = getattr(judged, "model_revision", None)
    notes += [note for note in revision_notes(revision) if note not in "".join(notes)]
    reasons = list(facts.get("reasons") or filter(None, [facts.get("reason")]))
    if isinstance(result, Audit):
        reasons.append(f"tested: {result.tested.extent}")
    return Section(
        kind=_kind(result),
        target=_text(facts.get("target")),
        source=_text((facts if judged is result else judged.to_json()).get("source")),
        model_revision=revision,
        judgement=judge(result),
        record=record,
        reasons=reasons,
        notes=notes,
        lines=lines,
        leading=leading,
        further=further,
        assessment=assessment,
        sweep=result if isinstance(result, TimingSweep) else None,
        assumptions=assumptions_of(result),
        text=None if isinstance(result, Assessment | Audit | TimingSweep) else str(result),
        tables=_tables(facts),
    )


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _kind(result: Result) -> str:
    known = next((name for kind, name in _KINDS.items() if isinstance(result, kind)), None)
    if hasattr(result, "picture"):  # a record that keeps only its text and figure
        return "Stored result"
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", type(result).__name__.removesuffix("Result"))
    return known or words.capitalize()


def _findings(result: Result) -> Sequence[Leak | SecretUse]:
    if isinstance(result, TimingSweep):
        return [finding.uses[0] for finding in result.findings]
    if isinstance(result, TimingReport):
        return result.secrets.uses if result.secrets else ()
    return result.leaks if isinstance(result, Assessment | Audit | Repair) else ()


def _own_picture(result: Result) -> list[Picture]:
    if sentence := in_place_of_figure(result):
        return [Picture(sentence)]
    if type(result).plot is Result.plot and not hasattr(result, "_figure"):
        return []
    try:
        return [picture(_HOW_TO_READ if isinstance(result, TvlaResult) else "", result.plot)]
    except FantomlabError:  # It has nothing to draw, and its text says why.
        return []


def _assessment_pictures(
    result: Assessment, lines: list[Line]
) -> tuple[list[Picture], list[Picture]]:
    leading, further, regions = [], [], result.regions
    if result.trace is not None:
        unit = "model units" if result.source == "emulated" else "as recorded"
        title = f"The first {result.source} trace"
        draw = partial(plot_trace, result.trace, title, regions, unit=unit)
        leading.append(strip(_TRACE, draw, 2.3))
    runs = sorted(result.runs, key=lambda run: (run.leaks, run.power.max_abs_t), reverse=True)
    runs, unlinked = runs[:_MOST_RUNS_DRAWN], lines[:MOST_PEAKS]
    for run in runs:
        draw = partial(run.power.plot, regions=regions)
        # Runs may take different paths, so a line's sample holds only in the run that gave it.
        own = [line for line in unlinked if len(result.runs) == 1 or _gave(run.power, line.leak)]
        unlinked = [line for line in unlinked if line not in own]
        but = f" But {run._excuse}." if run._excuse else ""
        if run is runs[0] or (own and run.leaks):
            caption = f"Test: {run.name}. {_HOW_TO_READ}{but}"
            leading.append(linked_strip(caption, run.power, draw, own))
        else:
            further.append(strip(f"Test: {run.name}.{but}", draw))
    further += [
        picture(f"Time: {run.name}.", run.timing.plot)
        for run in runs
        if run.timing and not run.timing.constant
    ]
    if result.attack:
        draw = partial(result.attack.plot, regions=regions)
        shown = strip(f"Attack: {result.attack_finding}.", draw)
        (further if runs else leading).append(shown)
    further += [
        strip(
            f"Control, {control.name}: {control.finding}.",
            partial(control.result.plot, regions=regions),
        )
        for control in result.controls
        if not control.name.startswith("checks")  # They have no curve of their own.
    ]
    return leading, further


def _gave(test: TvlaResult, leak: Leak | None) -> bool:
    if leak is None or not leak.samples:
        return False
    column = leak.samples[-1] - test.window[0]
    on_curve = 0 <= column < test.t.shape[1] and leak.t in test.t[:, column]
    return on_curve or any(x.t == leak.t and list(x.samples) == leak.samples for x in test.leaks)


def _tables(facts: dict[str, Any]) -> list[tuple[str, Rows]]:
    titles = {"plan": "Plan", "settings": "Settings", "provenance": "Provenance"}
    return [
        table
        for name, title in titles.items()
        if isinstance(facts.get(name), dict)
        for table in tables(title, facts[name])
    ]
