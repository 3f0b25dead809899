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
    """Copy the course's notebooks into DIR.

    Their diagrams and course.py come along. Files that are there already are left as they are.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; the notebooks need a folder")
    course = resource("notebooks")
    copied, kept = [], []
    for source in sorted(course.glob("*.ipynb")):
        if _copy_unless_there(source, folder):
            copied.append(source.name)
        else:
            kept.append(source.name)
    _copy_unless_there(course / "course.py", folder)
    for diagram in course.glob("diagrams/*.svg"):
        _copy_unless_there(diagram, folder / "diagrams")
    text = f"{len(copied)} notebooks copied"
    if kept:
        text += f", {len(kept)} already there"
    emit(as_json, {"copied": copied, "kept": kept}, f"{text}. Open them with: jupyter lab {folder}")


def _copy_unless_there(source: Path, folder: Path) -> bool:
    if (folder / source.name).exists():
        return False
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, folder / source.name)
    return True


COMMANDS = [notebooks]
