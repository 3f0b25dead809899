"""The HTML reports."""

import json
from collections.abc import Callable
from functools import partial

from fantomlab._assessment import Assessment, Demo
from fantomlab._report.html import figure_uri, page

_MOST_FIGURES = 8


def assessment_html(result: Assessment, plan_name: str) -> str:
    shown = result.runs[-_MOST_FIGURES:]
    tests = [(run.name, run.power) for run in shown]
    tests += [(f"Control: {control.name}", control.result) for control in result.controls]
    figures = [(name, figure_uri(partial(t.plot, regions=result.regions))) for name, t in tests]
    figures += [
        (f"Time: {run.name}", figure_uri(run.timing.plot))
        for run in shown
        if not run.timing.constant
    ]
    if result.attack:
        figures.append(("Attack", figure_uri(partial(result.attack.plot, regions=result.regions))))
    return page(
        "assessment.html",
        result=result,
        figures=figures,
        plan_name=plan_name,
        plan=json.dumps(result.plan, indent=2),
        provenance=json.dumps(result.provenance, indent=2),
    )


def demo_html(demo: Demo, advance: Callable[[], object]) -> str:
    figures = []
    for step in demo.findings:
        if step.draw:
            figures.append((f"{step.target}: {step.test}", figure_uri(step.draw)))
        advance()
    return page("demo.html", demo=demo, figures=figures)
