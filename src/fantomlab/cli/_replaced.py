"""The files that a command line will replace, known even if the rest of it is wrong."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import click

from fantomlab._core import ASSESSMENT_FILES, InputError
from fantomlab.cli._firmware import built_files
from fantomlab.cli._flags import PLOT_SUFFIXES
from fantomlab.cli._masking import check_replaceable

_SOURCE_SUFFIXES = {"mask": (".c", ".S"), "mask-sbox": (".c",)}


def replaced_files(root: click.Group, arguments: Sequence[str]) -> list[Path]:
    name, *rest = arguments or [""]
    if name not in root.commands or {"-h", "--help"} & set(rest):
        return []
    if name == "assess":
        return _of_an_assessment(rest)
    parent = click.Context(root, **root.context_settings)
    lenient = root.commands[name].make_context(
        name, rest, parent, resilient_parsing=True, ignore_unknown_options=True
    )
    options = lenient.params
    # These commands write through a link.
    return [path.resolve() if path.is_file() else path for path in _written(name, options)]


def _of_an_assessment(arguments: Sequence[str]) -> list[Path]:
    """Not by the parser, for which a flag that lacks its value swallows `--out`."""
    words = [part for each in arguments for part in re.split("(?<=^--out)=", each)]
    folders = [folder for flag, folder in pairwise(words) if flag == "--out"]
    if not folders or "--overwrite" not in words:
        return []
    return [Path(folders[-1], file) for file in ASSESSMENT_FILES]


def _written(command: str, options: dict[str, Any]) -> Sequence[Path]:
    out, plot = options.get("out"), options.get("plot")
    if plot and plot.suffix.lower() in PLOT_SUFFIXES:
        return [plot]
    if out and command == "build" and options["target"]:
        target = Path(options["target"])
        return built_files(
            out, target.name if target.suffix else options["target"], options["board"]
        )
    if out and command in _SOURCE_SUFFIXES and out.suffix in _SOURCE_SUFFIXES[command]:
        try:
            check_replaceable(out, options["overwrite"])
        except InputError:
            return []
        return [out]
    return []
