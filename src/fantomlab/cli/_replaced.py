"""The files that a command line will replace, known even if the rest of it is wrong."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import click

from fantomlab._core import ASSESSMENT_FILES, InputError, check_replaceable, check_sarif_file
from fantomlab.cli._firmware import built_files
from fantomlab.cli._flags import PLOT_SUFFIXES

_OF_A_TEST = ("--out", "--baseline", "--sarif")
_SOURCE_SUFFIXES = {"mask": (".c", ".S"), "mask-sbox": (".c",), "repair": (".S",)}


def replaced_files(root: click.Group, arguments: Sequence[str]) -> list[Path]:
    name, *rest = arguments or [""]
    if name not in root.commands or {"-h", "--help"} & set(rest):
        return []
    own = _of_a_test(rest) if name in ("assess", "audit", "timing") else []
    if name == "assess":
        return own
    parent = click.Context(root, **root.context_settings)
    lenient = root.commands[name].make_context(
        name, rest, parent, resilient_parsing=True, ignore_unknown_options=True
    )
    options = lenient.params
    # These commands write through a link.
    return own + [path.resolve() if path.is_file() else path for path in _written(name, options)]


def _of_a_test(arguments: Sequence[str]) -> list[Path]:
    """Not by the parser, for which a flag that lacks its value swallows `--out`."""
    words = [part for each in arguments for part in _split(each)]
    last = {flag: Path(value) for flag, value in pairwise(words) if flag in _OF_A_TEST}
    out, baseline, sarif = (last[x].resolve() if x in last else None for x in _OF_A_TEST)
    files = []
    if out and "--overwrite" in words and out != baseline:
        files += [last["--out"] / file for file in ASSESSMENT_FILES]
    if sarif:
        with suppress(InputError):
            check_sarif_file(sarif)
            files.append(sarif)
    return files


def _split(word: str) -> list[str]:
    flag, equals, value = word.partition("=")
    return [flag, value] if equals and flag in _OF_A_TEST else [word]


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
        inputs = [options.get("target"), *(options.get("sources") or ())]
        return [] if any(x and Path(x).resolve() == out.resolve() for x in inputs) else [out]
    return []
