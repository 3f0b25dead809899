"""`fantomlab mask-sbox`."""

import re
from pathlib import Path

import click

from fantomlab._core import InputError, check_replaceable
from fantomlab.cli._output import emit, json_option


def _parse_table(text: str) -> list[int]:
    items = re.split(r"\s*,\s*|\s+", text.strip().strip("[]{}()").strip().removesuffix(",").strip())
    if len(items) == 1 and re.fullmatch(r"[0-9a-fA-F]{16}|([0-9a-fA-F]{2}){16,}", items[0]):
        digits = items[0]
        return (
            [int(digit, 16) for digit in digits] if len(digits) == 16 else [*bytes.fromhex(digits)]
        )
    for item in items:
        if not re.fullmatch(r"0[xX][0-9a-fA-F]+|0|[1-9][0-9]{0,9}", item):
            raise InputError(
                f"cannot read {item[:40]!r} in TABLE; write numbers, as in 12,5,6 or 0xc,0x5,0x6, "
                "or one string of hex digits, as in c56b90ad3ef84712"
            )
    return [int(item, 0) for item in items]


@click.command("mask-sbox")
@click.argument("table")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), required=True, metavar="FILE.c"
)
@click.option("--method", default="crv", show_default=True, help="crv or decomposition.")
@click.option(
    "--multiplication",
    help="For crv: binary, explog, karatsuba, halftable or fulltable. "
    "[default: fulltable up to 6 bits, then explog]",
)
@click.option(
    "--parallel/--serial",
    default=True,
    show_default=True,
    help="Several S-boxes a register, or one.",
)
@click.option("--overwrite", is_flag=True, help="Replace FILE.c even if it is not generated code.")
@json_option
def mask_sbox(
    table: str,
    out: Path,
    method: str,
    multiplication: str | None,
    parallel: bool,
    overwrite: bool,
    as_json: bool,
) -> int:
    """Write a masked target for an S-box of 4 to 8 bits: TABLE[block ^ key] on 16 bytes.

    TABLE is a list of numbers, such as 12,5,6,... or 0xc,0x5,0x6,..., or one string of hex digits:
    one an entry for 4 bits, and otherwise two.
    """
    from fantomlab._masking import emit_sbox

    if out.suffix != ".c":
        raise InputError(f"--out must end in .c, not {out.name}")
    check_replaceable(out, overwrite)
    entries = _parse_table(table)
    source = emit_sbox(entries, method=method, multiplication=multiplication, parallel=parallel)
    out.write_text(source, encoding="utf-8", newline="\n")
    bits, lines = len(entries).bit_length() - 1, source.count("\n")
    summary = f"{out}: {lines:,} lines, an S-box of {bits} bits for any number of shares"
    emit(as_json, {"source": str(out), "bits": bits, "method": method, "lines": lines}, summary)
    return 0


COMMANDS = [mask_sbox]
