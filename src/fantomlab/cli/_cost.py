"""`fantomlab cost`."""

from typing import Any

import click

import fantomlab
from fantomlab.cli._bench_options import timing_model_options
from fantomlab.cli._output import emit, json_option
from fantomlab.cli._target_options import target_options


@click.command()
@click.argument("target")
@click.option(
    "--operation",
    type=click.Choice(["encrypt", "decrypt", "cbc-encrypt", "cbc-decrypt", "ctr"]),
    help="[default: encrypt; ctr for multi-block variants]",
)
@target_options
@timing_model_options
@json_option
def cost(target: str, as_json: bool, **options: Any) -> None:
    """Count the cycles, flash, RAM and random bytes of one call of TARGET."""

    figures = fantomlab.cost(target, **options)
    emit(as_json, figures.to_json(), str(figures))


COMMANDS = [cost]
