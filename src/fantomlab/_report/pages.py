"""The HTML reports."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from fantomlab._assessment import TimingSweep
from fantomlab._core import Result, Verdict
from fantomlab._report.document.sections import Section, section
from fantomlab._report.document.verdicts import HEADLINES, opening, overall
from fantomlab._report.html import figure_uri, page

if TYPE_CHECKING:
    from fantomlab._assessment import Comparison, Demo


def report_html(
    sections: Sequence[Section],
    date: datetime,
    *,
    device: str | None = None,
    author: str | None = None,
    notes: Sequence[str] = (),
    generator: str = "fantomlab report",
    plan_name: str | None = None,
) -> str:
    judgements = [each.judgement for each in sections]
    verdict = overall(judgements)
    leaking = [each for each in sections if each.judgement.verdict == Verdict.LEAK]
    places = {line.place for each in leaking for line in each.lines}
    meaning, advice = opening(judgements, len(places) if all(s.lines for s in leaking) else 0)
    targets = list(dict.fromkeys(each.target for each in sections if each.target))
    headline = HEADLINES[verdict]
    if verdict == Verdict.NO_LEAK_FOUND and any(each.assumptions.summary for each in sections):
        headline += " in the code that was judged"
    return page(
        "report.html",
        sections=sections,
        subject=device or (targets[0] if len(targets) == 1 else "Side-channel evaluation"),
        date=date,
        author=author,
        notes=notes,
        verdict=verdict,
        headline=headline,
        meaning=meaning,
        advice=advice,
        generator=generator,
        plan_name=plan_name,
    )


def assessment_html(result: Result, plan_name: str | None = None) -> str:
    """The page in a record's folder. `plan_name` is that of the plan beside it."""
    date = result.record.date if result.record else None
    return report_html(
        [section(result)], date or datetime.now(UTC), generator="fantomlab", plan_name=plan_name
    )


def sweep_html(sweep: TimingSweep) -> str:
    """For a notebook."""
    return page("sweep.html", sweep=sweep)


def comparison_html(comparison: "Comparison") -> str:
    """For a notebook: the table, and the figure of the first noise level."""
    headings, *rows = comparison._table()
    picture = figure_uri(comparison.plot, height=3.4, dpi=100)
    return page("comparison.html", result=comparison, headings=headings, rows=rows, picture=picture)


def demo_html(demo: "Demo", advance: Callable[[], object]) -> str:
    figures = []
    for step in demo.findings:
        if step.draw:
            figures.append((f"{step.target}: {step.test}", figure_uri(step.draw)))
        advance()
    return page("demo.html", demo=demo, figures=figures, date=datetime.now(UTC))
