"""The commands that go from source to a verdict: `assess` and `demo`."""

from pathlib import Path
from typing import Any

import click

import fantomlab
from fantomlab.cli._flags import (
    PATH,
    bench_options,
    flag,
    flags,
    input_options,
    quiet_option,
    target_options,
    typed,
)
from fantomlab.cli._output import json_option, show


@click.command()
@click.argument("target", metavar="TARGET|PLAN.toml")
@click.option("--out", type=PATH, required=True, metavar="DIR", help="For plan, result, report.")
@click.option("--overwrite", is_flag=True, help="Replace a result, or an unfinished run, in DIR.")
@flags("traces", "order", "pairs", "max_distance", "chi_squared", "attack", "window")
@flags("inputs", "fixed", "intermediate", "specific")
@flags("alpha", "rule", "looks", "effect", "level", "power")
@click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler to share the work with.")
@input_options
@target_options
@bench_options
@quiet_option
@json_option
def assess(target: str, quiet: bool, as_json: bool, **options: Any) -> int:
    """Test TARGET for leakage, run the controls, and name the lines that leak.

    An interrupted run resumes when the command is repeated.
    """

    options = typed(options)  # only these may override a plan file
    if options.get("window") and options["window"][1] is None:
        options["window"] = options["window"][0], 1 << 40
    return show(fantomlab.assess(target, progress=not quiet, **options), as_json)


@click.command()
@click.option("--out", type=PATH, default="fantomlab-demo", show_default=True, metavar="DIR")
@flag("seed", "[default: fresh, recorded]")
@quiet_option
@json_option
def demo(out: Path, seed: int | None, quiet: bool, as_json: bool) -> None:
    """Evaluate unprotected, constant-time and masked Fantomas on the emulator."""
    from fantomlab._assessment import run_demo

    result = run_demo(out, seed=seed, progress=not quiet)
    show(result, as_json)


COMMANDS = [assess, demo]
