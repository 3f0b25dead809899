"""`fantomlab prove` and `fantomlab mask`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fantomlab._core import InputError, Verdict, check_replaceable
from fantomlab.cli._output import VERDICT_STATUS, emit, json_option

if TYPE_CHECKING:
    from fantomlab._masking import Circuit


def _load(name: str) -> "Circuit":
    from fantomlab._masking import load_circuit

    with redirect_stdout(sys.stderr):  # the user's file may print
        return load_circuit(name)


@click.command()
@click.argument("circuit")
@click.option(
    "--model",
    type=click.Choice(["bit", "register"]),
    default="register",
    show_default=True,
    help="What one probe reads.",
)
@json_option
def prove(circuit: str, model: str, as_json: bool) -> int:
    """Decide the probing security of CIRCUIT at every order.

    CIRCUIT is a cipher's name, FILE.py or FILE.py:NAME; the file is run. An attack gives status 3.
    """
    from fantomlab import masking

    proof = masking.prove(_load(circuit), model=model)
    emit(as_json, proof.to_json(), str(proof))
    return 0 if proof.secure else VERDICT_STATUS[Verdict.LEAK]


@click.command()
@click.argument("circuit")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    metavar="FILE",
    help="FILE.c for portable C, FILE.S for hardened Thumb-2.",
)
@click.option("--shares", type=int, metavar="N", help="[default: 2 in assembly, any in C]")
@click.option("--bitsliced", is_flag=True, help="Assembly for eight blocks at once.")
@click.option(
    "--no-tables", is_flag=True, help="Linear maps by shifts and masks, for a core with a cache."
)
@click.option("--overwrite", is_flag=True, help="Replace FILE even if it is not generated code.")
@json_option
def mask(
    circuit: str,
    out: Path,
    shares: int | None,
    bitsliced: bool,
    no_tables: bool,
    overwrite: bool,
    as_json: bool,
) -> int:
    """Compile CIRCUIT to a masked target, with the refreshes that it needs.

    CIRCUIT is a cipher's name, FILE.py or FILE.py:NAME; the file is run.
    """
    from fantomlab import masking

    if out.suffix not in (".c", ".S"):
        raise InputError(f"--out must end in .c for C or in .S for assembly, not {out.name}")
    check_replaceable(out, overwrite)
    if bitsliced and out.suffix == ".c":
        raise InputError(f"--bitsliced gives assembly, so --out must end in .S, not {out.name}")
    if out.suffix == ".c":
        source = masking.emit_c(_load(circuit), shares=shares, tables=not no_tables)
    else:
        shares = 2 if shares is None else shares
        source = masking.emit_assembly(
            _load(circuit), shares=shares, bitsliced=bitsliced, tables=not no_tables
        )
    out.write_text(source, encoding="utf-8", newline="\n")
    lines = source.count("\n")
    summary = f"{out}: {lines:,} lines, for {shares or 'any number of'} shares"
    emit(as_json, {"source": str(out), "shares": shares, "lines": lines}, summary)
    return 0


COMMANDS = [prove, mask]
