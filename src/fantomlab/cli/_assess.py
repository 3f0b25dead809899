"""The commands that go from source to a verdict: `assess`, `audit`, `repair` and `demo`."""

from pathlib import Path
from typing import Any

import click

import fantomlab
from fantomlab.cli._flags import (
    PATH,
    bench_options,
    ci_options,
    cycle_options,
    flag,
    flags,
    input_options,
    plot_option,
    quiet_option,
    record_options,
    target_options,
    threads_option,
    typed,
)
from fantomlab.cli._output import json_option, show


@click.command()
@click.argument("target", metavar="TARGET|PLAN.toml|DATASET")
@click.option("--out", type=PATH, required=True, metavar="DIR", help="For plan, result, report.")
@click.option("--overwrite", is_flag=True, help="Replace a result, or an unfinished run, in DIR.")
@click.option("--note", metavar="TEXT", help="Kept with the result.")
@ci_options
@flag("keep_going")
@flags("traces", "order", "pairs", "max_distance", "chi_squared", "attack", "window")
@flags("inputs", "vary", "fixed", "intermediate", "specific")
@flags("alpha", "rule", "looks", "effect", "level", "power", "audit", "unused", "randomised")
@flag("only")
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
@click.argument("target", metavar="TARGET|PLAN.toml")
@flags("model", "weights")
@click.option("--runs", type=int, metavar="N", help="[default: 130,560; fewer if they are long]")
@flag("alpha", "False-alarm rate of all tests together. [default: 1e-5]")
@flags("unused", "randomised", "only")
@record_options
@ci_options
@input_options
@target_options
@cycle_options
@threads_option
@quiet_option
@json_option
def audit(target: str, quiet: bool, as_json: bool, **options: Any) -> int:
    """Test each leakage term of each instruction of TARGET by itself, and list all that leak.

    It runs on the emulator, without noise, over many secrets and public inputs.
    """
    return show(fantomlab.audit(target, progress=not quiet, **typed(options)), as_json)


@click.command()
@click.argument("target", metavar="TARGET|PLAN.toml")
@click.option("--out", type=PATH, required=True, metavar="FILE.S", help="The repaired assembly.")
@click.option("--overwrite", is_flag=True, help="Replace FILE even if it is not generated code.")
@flags("model", "weights")
@click.option("--runs", type=int, metavar="N", help="Of the first and last audit, as for `audit`.")
@flags("unused", "randomised")
@input_options
@target_options
@cycle_options
@threads_option
@plot_option
@quiet_option
@json_option
def repair(target: str, plot: Path | None, quiet: bool, as_json: bool, **options: Any) -> int:
    """Rewrite the masked code of TARGET so that no two shares meet in the core.

    The verdict is that of an audit of the new file. A flaw in the masking itself is named, and
    gives status 3.
    """
    return show(fantomlab.repair(target, progress=not quiet, **typed(options)), as_json, plot)


@click.command()
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@plot_option
@json_option
def diff(old: Path, new: Path, plot: Path | None, as_json: bool) -> int:
    """List the leaks that are new, fixed and unchanged between the results in OLD and NEW.

    The status is 3 if a leak is new, and 4 if a new one is not ruled out.
    """
    changes = fantomlab.diff(old, new)
    show(changes, as_json, plot)
    return changes.status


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


COMMANDS = [assess, audit, repair, diff, demo]
