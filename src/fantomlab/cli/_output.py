"""One result on standard output, as text or as strict JSON."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from fantomlab._core import Verdict, render

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")

VERDICT_STATUS = {Verdict.NO_LEAK_FOUND: 0, Verdict.LEAK: 3, Verdict.INCONCLUSIVE: 4}


def emit(as_json: bool, fields: dict[str, Any], text: str) -> None:
    # A user's name may hold what the terminal cannot show, and must not cost the verdict.
    encoding = sys.stdout.encoding or "utf-8"
    text = text.encode(encoding, "backslashreplace").decode(encoding)
    click.echo(json.dumps(fields, allow_nan=False) if as_json else text)


def show(result: Any, as_json: bool, plot: Path | None = None) -> int:
    """Print a result and save its figure. The exit status is that of its verdict, if it has one."""
    if plot:
        render("save_figure", result.plot, plot)
    emit(as_json, result.to_json() if as_json else {}, str(result))
    return status_of(result)


def status_of(result: Any) -> int:
    """With a baseline, only what is new or in doubt fails."""
    if baseline := getattr(result, "baseline", None):
        return int(baseline["status"])
    return VERDICT_STATUS[result.verdict] if hasattr(result, "verdict") else 0
