"""The command that joins results in one page."""

from pathlib import Path
from typing import Any

import click

import fantomlab
from fantomlab.cli._flags import PATH
from fantomlab.cli._output import json_option, show


@click.command()
@click.argument("folders", metavar="DIR...", type=PATH, nargs=-1, required=True)
@click.option("--out", type=PATH, required=True, metavar="FILE.html", help="The page to write.")
@click.option("--device", metavar="TEXT", help="What was evaluated; the page's title.")
@click.option("--author", metavar="TEXT")
@click.option("--notes", metavar="TEXT", multiple=True, help="A paragraph. May be repeated.")
@json_option
def report(folders: tuple[Path, ...], out: Path, as_json: bool, **details: Any) -> int:
    """Join the results in each DIR in one page. The exit status is that of the gravest."""
    return show(fantomlab.report(folders, out, **details), as_json)


COMMANDS = [report]
