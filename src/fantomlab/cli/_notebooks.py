"""The `notebooks` command."""

import shutil
from pathlib import Path

import click

from fantomlab._core import InputError, resource
from fantomlab.cli._flags import PATH
from fantomlab.cli._output import emit, json_option


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@json_option
def notebooks(folder: Path, as_json: bool) -> None:
    """Copy the lab notebooks into DIR. Those already there are left as they are."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; the notebooks need a folder")
    folder.mkdir(parents=True, exist_ok=True)
    copied, kept = [], []
    for source in sorted(resource("notebooks").glob("*.ipynb")):
        if (folder / source.name).exists():
            kept.append(source.name)
        else:
            shutil.copyfile(source, folder / source.name)
            copied.append(source.name)
    text = f"{len(copied)} notebooks copied"
    if kept:
        text += f", {len(kept)} already there"
    emit(as_json, {"copied": copied, "kept": kept}, f"{text}. Open them with: jupyter lab {folder}")


COMMANDS = [notebooks]
