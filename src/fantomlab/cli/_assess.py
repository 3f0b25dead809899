"""The commands that go from source to a verdict: `assess` and `demo`."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import fantomlab
from fantomlab.cli._analysis import parse_window
from fantomlab.cli._bench_options import bench_options, input_options, quiet_option
from fantomlab.cli._output import VERDICT_STATUS, emit, json_option
from fantomlab.cli._target_options import target_options

_FOLDER = click.Path(path_type=Path)


@click.command()
@click.argument("target", metavar="TARGET|PLAN.toml")
@click.option("--out", type=_FOLDER, required=True, metavar="DIR", help="For plan, result, report.")
@click.option("--overwrite", is_flag=True, help="Replace a result, or an unfinished run, in DIR.")
@click.option("--traces", type=int, metavar="N", help="In each run. [default: 100,000 emulated]")
@click.option("--order", type=int, metavar="K", help="Test orders 1 to K. [default: 1]")
@click.option("--pairs", is_flag=True, help="Also test all pairs of samples.")
@click.option("--max-distance", type=int, metavar="N", help="Only pairs this close.")
@click.option("--chi-squared", is_flag=True, help="Also compare whole distributions.")
@click.option("--attack/--no-attack", default=True, help="Try CPA if the cipher is known.")
@click.option("--window", metavar="A:B", callback=parse_window, help="Only these samples.")
@click.option(
    "--inputs",
    multiple=True,
    metavar="KIND",
    help="fixed-vs-random, fixed-vs-random-key or semi-fixed. [default: the first two]",
)
@click.option("--fixed", multiple=True, metavar="HEX", help="A fixed plaintext. May be repeated.")
@click.option("--intermediate", metavar="NAME", help="The state that semi-fixed inputs hold.")
@click.option("--specific", multiple=True, metavar="NAME:bitN", help="Classes by an inner value.")
@click.option("--alpha", type=float, help="False-alarm rate of the whole plan. [default: 1e-5]")
@click.option("--rule", type=click.Choice(["corrected", "classic", "two-set"]))
@click.option("--looks", type=int, metavar="N", help="Decide this often; 1 never stops early.")
@click.option("--effect", type=float, help="The smallest effect to find, in standard deviations.")
@click.option("--level", type=int, help="An effect in the style of ISO/IEC 17825 level 3 or 4.")
@click.option("--power", type=float, help="The chance of finding that effect. [default: 0.95]")
@click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler to share the work with.")
@input_options
@target_options
@bench_options
@quiet_option
@json_option
@click.pass_context
def assess(
    context: click.Context, /, target: str, quiet: bool, as_json: bool, **options: Any
) -> int:
    """Test TARGET for leakage, run the controls, and name the lines that leak.

    An interrupted run resumes when the command is repeated.
    """

    # Only what was typed may override a plan file.
    typed = {
        name: value
        for name, value in options.items()
        if context.get_parameter_source(name) is not ParameterSource.DEFAULT
    }
    if typed.get("window") and typed["window"][1] is None:
        typed["window"] = typed["window"][0], 1 << 40
    result = fantomlab.assess(target, progress=not quiet, **typed)
    emit(as_json, result.to_json(), str(result))
    return VERDICT_STATUS[result.verdict]


@click.command()
@click.option("--out", type=_FOLDER, default="fantomlab-demo", show_default=True, metavar="DIR")
@click.option("--seed", type=int, help="[default: fresh, recorded]")
@quiet_option
@json_option
def demo(out: Path, seed: int | None, quiet: bool, as_json: bool) -> None:
    """Evaluate unprotected, constant-time and masked Fantomas on the emulator."""
    from fantomlab._assessment import run_demo

    result = run_demo(out, seed=seed, progress=not quiet)
    emit(as_json, result.to_json(), str(result))


COMMANDS = [assess, demo]
