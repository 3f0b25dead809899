"""A text table with a class and a time on each line."""

import logging
import re
import tempfile
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fantomlab._core import Array, Floats, InputError, encoding_of
from fantomlab._datasets.exchange.formats.base import Request, first_bytes
from fantomlab._datasets.exchange.formats.number_table import NumberTable, read_table
from fantomlab._datasets.exchange.formats.text import numbered_lines, quoted

_CLASS_HEADING = re.compile(r"(class(es)?|klasse|group|label)( ?id)?")
_CLASS_WORD = re.compile(rf"\b{_CLASS_HEADING.pattern}\s*([,;\t|\"]|$)")
_TIME_HEADING = re.compile(
    r"\b(time|times|timings?|duration|latency|elapsed|cycles|ticks|[mun]s)\b"
)
_UNIT = re.compile(r"\b(cycles|ticks|[mun\u03bc]?s)\b")
_CLASS_WORDS = {"fixed": "0", "fix": "0", "false": "0", "random": "1", "rnd": "1", "true": "1"}
_CLASS_CELL = re.compile(rf"(?<![^\s,;|\"])({'|'.join(_CLASS_WORDS)})(?![^\s,;|\"])", re.IGNORECASE)
_TWO_WHOLE_NUMBERS = re.compile(r"\s*([01],\d+|\d+,[01])\s*")


class Timings(NamedTuple):
    times: Floats
    classes: Array
    unit: str


def read_timings(path: Path, *, decimal: str | None = None) -> Timings:
    """Columns are found by their headings, or else by their contents; others are passed over.

    A class is one of two numbers, of which the lower is class 0, or "fixed" or "random".
    """
    if not path.is_file():
        fault = "is no file" if path.exists() else "does not exist"
        raise InputError(f"timing file {path} {fault}")
    if encoding_of(first_bytes(path)) is None:
        raise InputError(f"{path} is not text; give a target, or a CSV of class and time")
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as cleanup:
        plain = Path(scratch, "timings")
        only_pairs = _write_in_numbers(path, plain)
        # "0,1000" is no decimal number here: a line needs two.
        mark = decimal or ("." if only_pairs else None)
        request = Request(scratch=Path(scratch), cleanup=cleanup, decimal=mark)
        try:
            table = read_table(plain, request)
        except InputError as error:
            raise InputError(str(error).replace(str(plain), str(path))) from None
        values = np.array(table.values[:])
    for notice in request.notices:
        logging.getLogger(__name__).warning(notice)

    _refuse_lost_row(table, path)
    class_column, time_column = _choose_columns(table, values, path)
    labels, times = values[:, class_column], values[:, time_column]
    names = np.unique(labels)
    if len(names) != 2 or not np.isfinite(names).all():
        shown = ", ".join(f"{name:g}" for name in names[:5])
        if len(names) > 5:
            shown += ", ..."
        found = "only one class" if len(names) == 1 else "the classes"
        raise InputError(f"{path} has {found} {shown}; the test compares exactly two, as 0 and 1")
    if len(bad := np.flatnonzero(~np.isfinite(times) | (times < 0))):
        raise InputError(
            f"row {bad[0] + 1} of the table in {path} has the time {times[bad[0]]:g}; "
            "times must be finite and not negative, so remove it"
        )
    classes = (labels == names[1]).astype(np.uint8)
    if len(classes) > 20 and np.count_nonzero(np.diff(classes)) == 1:
        logging.getLogger(__name__).warning(
            "%s has one class after the other; if they were measured so, drift looks like a leak",
            path,
        )
    unit = _UNIT.search(_heading(table, time_column))
    return Timings(times, classes, unit[0] if unit else "units")


def _write_in_numbers(path: Path, copy: Path) -> bool:
    """Copy the lines to the same line numbers, with classes as digits.

    Returns whether most are two whole numbers around a comma.
    """
    written = pairs = lines = 0
    with copy.open("w", encoding="utf-8") as file:
        for number, line in numbered_lines(path):
            if len(words := _CLASS_CELL.findall(line)) == 1 and re.search(r"\d", line):
                line = _CLASS_CELL.sub(_CLASS_WORDS[words[0].lower()], line)
            file.write("\n" * (number - written - 1) + line + "\n")
            written, lines = number, lines + 1
            if _TWO_WHOLE_NUMBERS.fullmatch(line):
                pairs += 1
    return 2 * pairs > lines


def _refuse_lost_row(table: NumberTable, path: Path) -> None:
    """A spoiled first row would pass for a title."""
    above = list(takewhile(lambda line: line[0] < table.first_line, numbered_lines(path)))
    heading = next((n for n, text in above if _CLASS_WORD.search(text.lower())), table.first_line)
    for number, text in above:
        if number > heading and re.search(r"[,;\t|]\s*\d[\d.,]*\s*$|^\s*\d[\d.]*[,;\t|]", text):
            raise InputError(
                f"line {number} of {path} ({quoted(text)}) is no class and time; correct that line"
            )


def _heading(table: NumberTable, column: int) -> str:
    return " ".join(table.headings[column]).lower().replace("_", " ").strip()


def _choose_columns(table: NumberTable, values: Floats, path: Path) -> tuple[int, int]:
    columns = range(values.shape[1])
    if len(columns) < 2:
        line = next(text for number, text in numbered_lines(path) if number == table.first_line)
        raise InputError(
            f"{path} has one column of numbers, as in {quoted(line)}; each line needs a class "
            "(0 or 1, fixed or random) and a time, with no unit or space inside"
        )
    named = [i for i in columns if _CLASS_HEADING.match(_heading(table, i))]
    binary = [i for i in columns if np.isin(values[:, i], (0, 1)).mean() > 0.9]
    class_column = _only(named or binary, "class", path)
    others = [i for i in columns if i != class_column]
    named = [i for i in others if _TIME_HEADING.search(_heading(table, i))]
    exact = [i for i in named if _heading(table, i) == "time"]
    uncounted = [i for i in others if len(others) == 1 or (np.diff(values[:, i]) != 1).any()]
    return class_column, _only(exact or named or uncounted, "time", path)


def _only(columns: list[int], what: str, path: Path) -> int:
    if len(columns) != 1:
        found = f"{len(columns)} columns that could" if columns else "no column that seems to"
        raise InputError(f"{path} has {found} hold the {what}; head just one of them `{what}`")
    return columns[0]
