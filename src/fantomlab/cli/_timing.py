"""The commands `timing` and `cache-attack`."""

import logging
from pathlib import Path
from typing import Any

import click

import fantomlab
from fantomlab._core import InputError
from fantomlab.cli._flags import (
    PATH,
    PLOT_SUFFIXES,
    bench_options,
    flag,
    input_options,
    quiet_option,
    target_options,
    typed,
)
from fantomlab.cli._output import VERDICT_STATUS, emit, json_option, show


@click.command()
@click.argument("target", metavar="TARGET|CSV")
@click.option(
    "--measurements",
    type=int,
    metavar="N",
    help="[default: 20,000 emulated, 10,000 on a board, 500,000 on the host]",
)
@click.option(
    "--vary",
    type=click.Choice(["both", "plaintext", "key"]),
    help="What is random in class 1. [default: both]",
)
@click.option("--fixed", metavar="HEX", help="Class 0's plaintext. [default: drawn from the seed]")
@click.option("--evict", is_flag=True, help="Host: flush the tables before each run.")
@click.option("--decimal", type=click.Choice([".", ","]), help="CSV: the decimal mark.")
@click.option("--plot", type=PATH, metavar="FILE", help="PNG, SVG or PDF.")
@input_options
@target_options
@bench_options
@quiet_option
@json_option
def timing(target: str, plot: Path | None, quiet: bool, as_json: bool, **options: Any) -> int:
    """Test whether the time, branches or addresses of TARGET depend on its secrets.

    --board host times native code on this computer. A CSV has a class and a time on each line.
    """
    if plot and (plot.suffix.lower() not in PLOT_SUFFIXES or not plot.parent.is_dir()):
        raise InputError(
            f"plot must be a .png, .svg or .pdf file in an existing folder, not {plot}"
        )

    result = fantomlab.timing(target, progress=not quiet, **typed(options))
    emit(as_json, result.to_json(), str(result))
    if plot and result.times:
        result.figure().savefig(plot, dpi=100)
    elif plot:
        logging.getLogger(__name__).warning("%s was not written: there are no timings", plot)
    return VERDICT_STATUS[result.verdict]


@click.command("cache-attack")
@click.argument("target")
@click.option("--line-bytes", default=1, metavar="N", help="[default: 1, exact addresses]")
@click.option(
    "--observer",
    type=click.Choice(["access", "layer"]),
    default="access",
    show_default=True,
    help="Sees the line of each load, or the set of lines that each L layer touches.",
)
@click.option("--encryptions", default=1, show_default=True, metavar="N")
@click.option(
    "--shared-key/--unshared-key", default=True, help="Masked: split the key, or not. [default: do]"
)
@click.option("--first-share-only", is_flag=True, help="Masked: watch only the first share.")
@click.option(
    "--search-bits", default=24, show_default=True, metavar="N", help="Try up to 2^N keys."
)
@flag("seed")
@flag("key", "The victim's. [default: drawn from the seed]")
@target_options
@json_option
def cache_attack(target: str, as_json: bool, **options: Any) -> None:
    """Recover the key of a table-based LS-design from emulated address traces."""

    show(fantomlab.cache_attack(target, **options), as_json)


COMMANDS = [timing, cache_attack]
