"""The commands on kept results: `runs` and `note`."""

from pathlib import Path

import click

import fantomlab
from fantomlab.cli._flags import PATH
from fantomlab.cli._output import emit, json_option


@click.command()
@click.argument("folder", type=PATH, default=".", metavar="[DIR]")
@json_option
def runs(folder: Path, as_json: bool) -> None:
    """List the records below DIR, oldest first.

    Damaged and foreign folders are named and skipped.
    """
    journal = fantomlab.runs(folder)
    emit(as_json, journal.to_json(), str(journal))


@click.command()
@click.argument("folder", type=PATH, metavar="RECORD")
@click.argument("text")
@json_option
def note(folder: Path, text: str, as_json: bool) -> None:
    """Add a dated note to the record in a folder."""
    notes = [each.to_json() for each in fantomlab.note(folder, text)]
    emit(as_json, {"path": str(folder), "notes": notes}, f"added note {len(notes)} to {folder}")


COMMANDS = [runs, note]
