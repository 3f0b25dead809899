"""The table of numbers in a text file, told apart from the titles and settings around it."""

import csv
import itertools
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from fantomlab._core import InputError
from fantomlab._datasets.exchange.formats.base import Request
from fantomlab._datasets.exchange.formats.lazy_arrays import FileArray
from fantomlab._datasets.exchange.formats.text import numbered_lines, quoted

_SAMPLE_LINES = 400
_SAMPLE_CHARACTERS = 1 << 20
_GROUPED = r"[+-]?[1-9]\d{0,2}(?:%s\d{3})+"
_HEX_BLOCK = re.compile(r"(?=.*[a-dfA-DF])((0x)?[0-9a-fA-F]{2}[ ,;]{0,2}){8,64}")
# With the ways in which spreadsheets and people spoil a number: (1.5), 1.5-, 3 mV, 1e-, n/a.
_MEANT_AS_NUMBER = re.compile(
    r"\(?[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d*)?([)-]| ?[mun\u03bc]?[vas])?"
    r"|[-+]?(nan|inf)|#[a-z/0]+[!?]|#{3,}|#?n/?a|null",
    re.IGNORECASE,
)

_Line = tuple[int, str]


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    """A space stands for any run of white space."""
    decimal: str
    thousands: bool = False
    """Whether the other mark may group digits, which only the user can vouch for."""

    def split(self, line: str) -> list[str]:
        if self.delimiter == " ":
            return line.replace('"', " ").split()
        if '"' in line:
            try:
                return next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))
            except csv.Error:
                pass
        return line.split(self.delimiter)

    def number(self, cell: str) -> float | None:
        other = "," if self.decimal == "." else "."
        if other in cell:
            grouped = _GROUPED % re.escape(other) + rf"({re.escape(self.decimal)}\d+)?"
            if not self.thousands or not re.fullmatch(grouped, cell.strip()):
                return None
            cell = cell.replace(other, "")
        if "_" in cell or (self.decimal == "," and cell.endswith(",")):
            return None
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            return None

    def numeric_columns(self, line: str) -> tuple[int, ...]:
        """The columns that hold a number, or a spoiled one."""
        return tuple(
            column
            for column, cell in enumerate(self.split(line))
            if self.number(cell) is not None or _MEANT_AS_NUMBER.fullmatch(cell.strip())
        )


@dataclass(frozen=True)
class NumberTable:
    values: FileArray
    """(rows, columns) float64"""
    headings: list[list[str]]
    """For each column, the cells above it, top down: its name and perhaps its unit."""
    settings: dict[str, str]
    """Labels around the table, in lower case, and the cell to the right of each."""
    first_line: int


def read_table(path: Path, request: Request) -> NumberTable:
    lines = numbered_lines(path)
    sample = _take_sample(lines)
    # Titles and settings come first, so the later lines show what the data look like.
    body = [line for line in sample if not _is_comment(line[1])]
    body = body[len(body) // 2 :]
    if body and all(_HEX_BLOCK.fullmatch(text.strip()) for _, text in body[-3:]):
        raise InputError(
            f"{path} holds hex bytes, not samples; give it as --plaintexts or --ciphertexts"
        )
    dialect = _choose_dialect(sample, body, path, request.decimal)
    patterns = Counter(found for _, text in body if (found := dialect.numeric_columns(text)))
    if not patterns:
        seen = f"line {body[0][0]} is {quoted(body[0][1])}" if body else "it is empty"
        raise InputError(f"{path} is text, but holds no table of numbers: {seen}")
    columns = max(patterns, key=lambda pattern: (patterns[pattern], pattern[0] == 0, len(pattern)))
    _refuse_ambiguous_grouping(body, dialect, columns, path, request.decimal)
    start = next(
        index
        for index, (_, text) in enumerate(sample)
        if set(columns) <= set(dialect.numeric_columns(text)) and not _is_comment(text)
    )
    before = sample[start - 2][1] if start > 1 else ""
    if start and _is_broken_row(sample[start - 1][1], dialect, columns, before):
        raise _bad_row(sample[start - 1], dialect, columns, path)
    above = [dialect.split(text.lstrip("#% ")) for _, text in sample[:start]]
    heading_rows = _heading_rows(above, dialect, columns)
    named = max((len(_trimmed(row)) for row in heading_rows), default=0)
    spill = request.scratch_file()
    with spill.open("wb") as file:
        rows = itertools.chain(sample[start:], lines)
        for block in _convert(rows, dialect, columns, named, path, request):
            block.tofile(file)
    shape = (spill.stat().st_size // (8 * len(columns)), len(columns))
    if shape[0] == 1 and len(columns) < max(3, len(_trimmed(dialect.split(sample[start][1]))) - 1):
        raise InputError(f"{path} is truncated, or no table: only line {sample[start][0]} has data")
    return NumberTable(
        values=FileArray.at(spill, 0, np.dtype(np.float64), shape),
        headings=[[row[column].strip() for row in heading_rows] for column in columns],
        settings={
            label.strip().lower(): value.strip()
            for _, text in sample[: start + 30]
            for label, value in itertools.pairwise(dialect.split(text)[:8])
            if label[:1].isalpha()
        },
        first_line=sample[start][0],
    )


def _take_sample(lines: Iterator[_Line]) -> list[_Line]:
    sample, characters = [], 0
    for line in lines:
        sample.append(line)
        characters += len(line[1])
        if len(sample) >= _SAMPLE_LINES or (characters > _SAMPLE_CHARACTERS and len(sample) >= 8):
            break
    return sample


def _is_comment(text: str) -> bool:
    # Spreadsheets write their errors, such as #N/A, with the same first character.
    return bool(re.match(r"\s*(#(?![A-Z/0]+[!?]|N/A|#+\s*([,;\t]|$))|%|//)", text))


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((i + 1 for i, cell in enumerate(cells) if cell.strip()), default=0)]


def _choose_dialect(
    sample: list[_Line], body: list[_Line], path: Path, decimal: str | None
) -> Dialect:
    """The dialect under which the most digits are parts of numbers."""
    texts = [text[:2000] for _, text in body[-40:]]

    def digits(dialect: Dialect) -> int:
        cells = (cell for text in texts for cell in dialect.split(text))
        return sum(sum(map(str.isdigit, c)) for c in cells if dialect.number(c) is not None)

    comma_is_taken = decimal == "," and not any('"' in text for text in texts)
    delimiters = ";\t| " if comma_is_taken else ",;\t| "
    dialects = [
        Dialect(delimiter, mark, thousands=decimal is not None)
        for delimiter in delimiters
        for mark in decimal or ".,"
    ]
    scores = {dialect: digits(dialect) for dialect in dialects}
    best = max(scores, key=lambda dialect: scores[dialect])
    one_column = Dialect(";", ",")
    if best.delimiter != "," or scores.get(one_column, -1) < scores[best]:
        return best
    pairs = [line for line in body if re.fullmatch(r"\s*[+-]?\d+,\d+([eE][+-]?\d+)?\s*", line[1])]
    if not pairs:
        return one_column if scores[one_column] > scores[Dialect(",", ".")] else best
    # "3,28" is one number or two. A heading of two cells, or a counter in front, says two.
    headings = [text for _, text in sample if not one_column.numeric_columns(text)]
    counts = [int(text.partition(",")[0]) for _, text in pairs]
    counting = len(counts) >= 4 and counts == list(range(counts[0], counts[0] + len(counts)))
    if counting or (headings and re.fullmatch(r"[^,]*,[^,\s][^,]*", headings[-1])):
        return best
    if any(re.search(r"^\s*-0,|,0\d", text) for _, text in sample):  # No integer is written so.
        return one_column
    raise InputError(
        f"line {pairs[0][0]} of {path} is {quoted(pairs[0][1])}, which is one number with a "
        "decimal comma or two columns; say which with --decimal , or --decimal ."
    )


def _refuse_ambiguous_grouping(
    body: list[_Line], dialect: Dialect, columns: tuple[int, ...], path: Path, decimal: str | None
) -> None:
    """1,024 beside 987 is more likely a thousand than a one."""
    cells = [
        (number, cell.strip())
        for number, text in body
        for column, cell in enumerate(dialect.split(text)[:64])
        if column in columns[:64]
    ]
    marked = [(number, cell) for number, cell in cells if dialect.decimal in cell]
    grouped = re.compile(_GROUPED % re.escape(dialect.decimal))
    if decimal or not marked or not all(grouped.fullmatch(cell) for _, cell in marked):
        return
    if dialect.decimal == "," or dialect.delimiter == ";":
        raise InputError(
            f"line {marked[0][0]} of {path} has {marked[0][1]!r}, whose mark may be decimal or "
            "group thousands; name the decimal mark with --decimal , or --decimal ."
        )


def _is_broken_row(text: str, dialect: Dialect, columns: tuple[int, ...], above: str = "") -> bool:
    """Whether a line next to the table was meant as one of its rows, and not as a title."""
    cells = [cell.strip() for cell in dialect.split(text)]
    if _is_comment(text) or (columns[0] and len(cells) <= columns[-1]):
        return False
    first, *others = (cells[column] for column in columns if column < len(cells))
    if _MEANT_AS_NUMBER.fullmatch(first) or (first in ("-", "+") and not others):
        return True
    numbers = [cell for cell in others if dialect.number(cell) is not None]
    # Channels and columns are often headed 1, 2, 3.
    if any(numbers == [str(start + i) for i in range(len(numbers))] for start in (0, 1)):
        return False
    under_heading = above.lower().lstrip('" ').startswith("time")
    return not first or len(numbers) >= 3 or under_heading or bool(re.search(r"\d[.,]\d", first))


def _heading_rows(
    above: list[list[str]], dialect: Dialect, columns: tuple[int, ...]
) -> list[list[str]]:
    """The one or two lines just above the table that name its columns and give their units."""
    rows: list[list[str]] = []
    for cells in reversed(above[-2:]):
        if dialect.delimiter == " ":  # Keep "Time (s)" in one cell.
            cells = re.findall(r"\S+(?: [(\[]\S*[)\]])?", " ".join(cells))
            if len(cells) != columns[-1] + 1:
                break
        if len(cells) <= columns[-1] or not cells[columns[-1]].strip():
            break
        rows.insert(0, cells)
        if not all(_is_unit(cells[column]) for column in columns[1:] or columns):
            break
    return rows


def _is_unit(cell: str) -> bool:
    unit = r"[(\[].*[)\]]|[mkunp\u00b5\u03bc]?[vaws]|(volt|amp|ampere|second)s?"
    return bool(re.fullmatch(unit, cell.strip().lower()))


def _convert(
    lines: Iterable[_Line],
    dialect: Dialect,
    columns: tuple[int, ...],
    named_columns: int,
    path: Path,
    request: Request,
) -> Iterator["array[float]"]:
    block = array("d")
    footer: _Line | None = None
    after = columns[-1] + 1
    for line in lines:
        cells = dialect.split(line[1])
        row = [dialect.number(cells[i]) for i in columns] if len(cells) >= after else [None]
        if None in row or (not line[1][0].isalnum() and _is_comment(line[1])):
            if _is_broken_row(line[1], dialect, columns):
                raise _bad_row(line, dialect, columns, path)
            if not _is_comment(line[1]):
                footer = footer or line
            continue
        if footer is not None:
            raise _bad_row(footer, dialect, columns, path)
        if len(cells) > after >= named_columns and dialect.number(cells[after]) is not None:
            raise InputError(
                f"the rows of {path} are ragged: line {line[0]} has more than the "
                f"{len(columns)} numbers of the others; correct or remove that line"
            )
        block.fromlist(cast("list[float]", row))
        if len(block) >= 1 << 17:
            yield block
            block = array("d")
    if footer is not None:
        request.notice(f"text after the table was passed over, from {quoted(footer[1])}")
    yield block


def _bad_row(line: _Line, dialect: Dialect, columns: tuple[int, ...], path: Path) -> InputError:
    cells = _trimmed(dialect.split(line[1]))
    column = next(i for i in columns if i >= len(cells) or dialect.number(cells[i]) is None)
    if column >= len(cells):
        return InputError(
            f"{path} is truncated or ragged: line {line[0]} ({quoted(line[1])}) ends before "
            f"column {column + 1}, and the others have {columns[-1] + 1}; correct that line"
        )
    return InputError(
        f"line {line[0]} of {path} has {quoted(cells[column])} in column {column + 1}, where the "
        f"others have a number with {dialect.decimal!r} as its decimal mark; correct that line"
    )
