"""The HTML report of an assessment."""

import json
from functools import partial

from fantomlab._assessment import Assessment
from fantomlab._report.html import figure_uri

_MOST_FIGURES = 8


def assessment_html(result: Assessment, plan_name: str) -> str:
    shown = result.runs[-_MOST_FIGURES:]
    tests = [(run.name, run.power) for run in shown]
    tests += [(f"Control: {control.name}", control.result) for control in result.controls]
    figures = [(name, figure_uri(partial(t.plot, regions=result.regions))) for name, t in tests]
    figures += [
        (f"Timing: {run.name}", figure_uri(run.timing.plot))
        for run in shown
        if not run.timing.constant
    ]
    if result.attack:
        figures.append(("Attack", figure_uri(partial(result.attack.plot, regions=result.regions))))
    return render(
        "assessment.html",
        result=result,
        figures=figures,
        plan_name=plan_name,
        plan=json.dumps(result.plan, indent=2),
        provenance=json.dumps(result.provenance, indent=2),
    )
