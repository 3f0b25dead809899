"""The files that a command line will replace, known even if the rest of it is wrong."""

from collections.abc import Sequence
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
    parent = click.Context(root, **root.context_settings)
    lenient = root.commands[name].make_context(
        name, rest, parent, resilient_parsing=True, ignore_unknown_options=True
    )
    options = lenient.params
    if name == "assess" and options["out"] and options["overwrite"]:
        return [options["out"] / file for file in ASSESSMENT_FILES]
    # The other commands write through a link.
    return [path.resolve() if path.is_file() else path for path in _written(name, options)]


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
