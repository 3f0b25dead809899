"""`fantomlab list` and `fantomlab build`."""

from pathlib import Path
from typing import Any

import click

from fantomlab._core import InputError
from fantomlab._target import BOARDS, DEFAULT_BOARD
from fantomlab.cli._flags import flag, target_options
from fantomlab.cli._output import emit, json_option


@click.command("list")
@json_option
def list_command(as_json: bool) -> int:
    """List the targets that ship with the lab."""
    from fantomlab._catalogue import host_only_sources
    from fantomlab._firmware import list_targets

    targets, host_targets = list_targets(), sorted(host_only_sources())
    lines = [*targets, *(f"{name}  (--board host)" for name in host_targets)]
    fields = {"targets": targets, "host_targets": host_targets, "boards": list(BOARDS)}
    emit(as_json, fields, "\n".join(lines))
    return 0


def built_files(out: Path, name: str, board: str | None) -> list[Path]:
    stem = Path(name.replace("/", "-")).stem
    return [out / f"{stem}-{board or DEFAULT_BOARD}.{suffix}" for suffix in ("elf", "hex")]


@click.command()
@click.argument("target")
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), required=True, metavar="DIR"
)
@target_options
@flag("protocol")
@json_option
def build(target: str, out: Path, as_json: bool, **options: Any) -> int:
    """Build TARGET, and write its .elf and .hex files."""
    from fantomlab._firmware import load_target

    image = load_target(target, **options)
    elf, hex_file = built_files(out, image.name, image.board.name)
    try:
        out.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"--out must be a folder, but {out} is below a file") from None
    hex_file.write_bytes(image.hex.read_bytes())
    written = [hex_file]
    if image.elf_content:
        elf.write_bytes(image.elf_content)
        written.insert(0, elf)
    fields = {
        "elf": str(elf) if image.elf_content else None,
        "hex": str(hex_file),
        "sha256": image.sha256,
        "flash_bytes": len(image.flash),
        "provenance": image.provenance,
    }
    summary = (
        f"{image.name} for {image.board.name}: {len(image.flash)} bytes, SHA-256 {image.sha256}"
    )
    emit(as_json, fields, "\n".join([summary, *map(str, written)]))
    return 0


COMMANDS = [list_command, build]
