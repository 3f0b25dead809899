"""The table of numbers in a text file, told apart from the titles and settings around it."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fantomlab._core import Floats, InputError
from fantomlab._datasets.exchange.formats.base import Request
from fantomlab._datasets.exchange.formats.dialect import (
    MEANT_AS_NUMBER,
    Dialect,
    choose_dialect,
    refuse_ambiguous_grouping,
)
from fantomlab._datasets.exchange.formats.lazy_arrays import FileArray
from fantomlab._datasets.exchange.formats.text import Line, numbered_lines, quoted

_SAMPLE_LINES = 400
_SAMPLE_CHARACTERS = 1 << 20
_BLOCK_CELLS = 1 << 16
_HEX_BLOCK = re.compile(r"(?=.*[a-dfA-DF])((0x)?[0-9a-fA-F]{2}[ ,;]{0,2}){8,64}")


class NoTableError(InputError):
    """The text has no numbers in rows."""


@dataclass(frozen=True)
class NumberTable:
    values: FileArray
    """(rows, columns) float64"""
    columns: tuple[int, ...]
    """Where each stands among the cells of a line."""
    headings: list[list[str]]
    """For each column, the cells above it, top down: its name and perhaps its unit."""
    heading_rows: list[list[str]]
    """The same, with the cells above everything else."""
    settings: dict[str, str]
    """Labels around the table, in lower case, and the cell to the right of each."""
    first_line: int
    text_columns: tuple[int, ...]
    """The other places that hold something in the rows."""

    def column(self, column: int) -> Floats:
        values: Floats = self.values.T[column : column + 1][0]
        return values

    def name_above(self, place: int) -> str:
        """The heading of any place in a line, or ""."""
        names = self.heading_rows[0] if self.heading_rows else []
        return names[place].strip() if place < len(names) else ""


def read_table(path: Path, request: Request) -> NumberTable:
    return TextTable(path, request).read()


class TextTable:
    """The first lines of a file, from which a reader decides how to read it all."""

    def __init__(self, path: Path, request: Request) -> None:
        self.path, self._request = path, request
        self.sample = _take_sample(numbered_lines(path))
        # Titles and settings come first, so the later lines show what the data look like.
        body = [line for line in self.sample if not _is_comment(line[1])]
        self._body = body = body[len(body) // 2 :]
        if body and all(_HEX_BLOCK.fullmatch(text.strip()) for _, text in body[-3:]):
            raise InputError(
                f"{path} holds hex bytes, not samples; give it as --plaintexts or --ciphertexts"
            )
        self.dialect = choose_dialect(self.sample, body, path, request.decimal)
        self._rows = [self.dialect.split(text) for _, text in body]
        self._patterns = Counter(self.dialect.numeric_columns(text) for _, text in body)
        widths = Counter(len(_trimmed(cells)) for cells in self._rows)
        self.width = max(widths, key=lambda width: (widths[width], width), default=0)
        """The cells that most rows have."""

    def cells(self, index: int) -> list[str]:
        """Those of one of the first lines, even if it is written as a comment."""
        text = self.sample[index][1].lstrip("#% ")
        return [cell.strip() for cell in _trimmed(self.dialect.split(text))]

    def locate(self, heading: int = -1, aside: Collection[int] = ()) -> tuple[tuple[int, ...], int]:
        """The columns of numbers, and the first line of the sample that has them."""
        patterns = Counter[tuple[int, ...]]()
        for pattern, count in self._patterns.items():
            if kept := tuple(column for column in pattern if column not in aside):
                patterns[kept] += count
        if patterns:
            columns = max(patterns, key=lambda each: (patterns[each], each[0] == 0, len(each)))
            for index, (_, text) in enumerate(self.sample[heading + 1 :], heading + 1):
                if set(columns) <= set(self.dialect.numeric_columns(text)) and not _is_comment(
                    text
                ):
                    return columns, index
        body = self._body
        seen = f"line {body[0][0]} is {quoted(body[0][1])}" if body else "it is empty"
        raise NoTableError(f"{self.path} holds no table of numbers: {seen}")

    def heading_rows(self, columns: tuple[int, ...], start: int) -> list[list[str]]:
        above = [self.dialect.split(text.lstrip("#% ")) for _, text in self.sample[:start][-2:]]
        return _heading_rows(above, self.dialect, columns)

    def read(self, heading: int = -1, aside: Collection[int] = ()) -> NumberTable:
        """`heading` is a line of the sample that is known to be one; `aside` are not numbers."""
        sample, dialect, path = self.sample, self.dialect, self.path
        columns, start = self.locate(heading, aside)
        refuse_ambiguous_grouping(self._body, dialect, columns, path, self._request.decimal)
        before = sample[start - 2][1] if start > 1 else ""
        if heading >= 0:
            heading_rows = [self.cells(heading)]
            for index in range(heading + 1, start):
                if are_units(self.cells(index)):
                    heading_rows.append(self.cells(index))
                elif not _is_comment(sample[index][1]):
                    raise _bad_row(sample[index], dialect, columns, path)
            heading_rows = [row + [""] * (columns[-1] + 1 - len(row)) for row in heading_rows]
        elif start and _is_broken_row(sample[start - 1][1], dialect, columns, before):
            raise _bad_row(sample[start - 1], dialect, columns, path)
        else:
            heading_rows = self.heading_rows(columns, start)
        named = max([*(len(_trimmed(row)) for row in heading_rows), *(i + 1 for i in aside), 0])
        spill = self._request.scratch_file()
        with spill.open("wb") as file:
            lines = itertools.dropwhile(lambda line: line < sample[start], numbered_lines(path))
            for block in _convert(lines, dialect, columns, named, path, self._request):
                block.tofile(file)
        shape = (spill.stat().st_size // (8 * len(columns)), len(columns))
        if shape[0] == 1 and len(columns) + len(aside) < max(3, len(self.cells(start)) - 1):
            raise InputError(
                f"{path} is truncated, or no table: only line {sample[start][0]} has data"
            )
        # Some scopes write their settings to the left of the first rows, and those are no column.
        early = (dialect.split(text) for _, text in sample[start:] if not _is_comment(text))
        filled = {
            i for row in early for i, cell in enumerate(row) if i > columns[0] and cell.strip()
        }
        filled |= {i for row in self._rows for i, cell in enumerate(row) if cell.strip()}
        return NumberTable(
            values=FileArray.at(spill, 0, np.dtype(np.float64), shape),
            columns=columns,
            headings=[[row[column].strip() for row in heading_rows] for column in columns],
            heading_rows=heading_rows,
            settings={
                label.strip().lower(): value.strip()
                for _, text in sample[: start + 30]
                for label, value in itertools.pairwise(dialect.split(text)[:8])
                if label[:1].isalpha()
            },
            first_line=sample[start][0],
            text_columns=tuple(sorted(filled - set(columns))),
        )

    def cells_in(self, table: NumberTable, columns: Collection[int]) -> Iterator[Line]:
        """Some cells of each of the table's rows, as they are written, with spaces between."""
        lines = (
            (number, self.dialect.split(text))
            for number, text in numbered_lines(self.path)
            if number >= table.first_line and not _is_comment(text)
        )
        for number, cells in itertools.islice(lines, table.values.shape[0]):
            yield number, " ".join(cells[i].strip() for i in columns if i < len(cells))


def _take_sample(lines: Iterator[Line]) -> list[Line]:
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


def _is_broken_row(text: str, dialect: Dialect, columns: tuple[int, ...], above: str = "") -> bool:
    """Whether a line next to the table was meant as one of its rows, and not as a title."""
    cells = [cell.strip() for cell in dialect.split(text)]
    if _is_comment(text) or (columns[0] and len(cells) <= columns[-1]):
        return False
    first, *others = (cells[column] for column in columns if column < len(cells))
    if MEANT_AS_NUMBER.fullmatch(first) or (first in ("-", "+") and not others):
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


def are_units(cells: list[str]) -> bool:
    return all(cell in ("", "-") or _is_unit(cell) for cell in cells)


def _convert(
    lines: Iterator[Line],
    dialect: Dialect,
    columns: tuple[int, ...],
    named_columns: int,
    path: Path,
    request: Request,
) -> Iterator[Floats]:
    """NumPy reads the numbers. Lines are looked at one by one only to tell what stopped it."""
    rows = (line for line in lines if line[1][0].isalnum() or not _is_comment(line[1]))
    footer: Line | None = None
    while block := list(itertools.islice(rows, max(1, _BLOCK_CELLS // len(columns)))):
        values = None if footer else _load(block, dialect, columns, named_columns, path)
        if values is not None:
            yield values
            continue
        for line in block:
            if (values := _load([line], dialect, columns, named_columns, path)) is None:
                if _is_broken_row(line[1], dialect, columns):
                    raise _bad_row(line, dialect, columns, path)
                footer = footer or line
            elif footer:
                raise _bad_row(footer, dialect, columns, path)
            else:
                yield values
    if footer is not None:
        request.notice(f"text after the table was passed over, from {quoted(footer[1])}")


def _load(
    lines: Iterable[Line], dialect: Dialect, columns: tuple[int, ...], named: int, path: Path
) -> Floats | None:
    """None unless every line has a number in each of the columns."""
    rows, after = [], max(columns[-1] + 1, named)
    for number, text in lines:
        cells = dialect.split(text)
        if len(cells) <= columns[-1] or not cells[columns[0]].strip():
            return None
        if len(cells) > after and dialect.number(cells[after]) is not None:
            raise InputError(
                f"the rows of {path} are ragged: line {number} has more than the "
                f"{len(columns)} numbers of the others; correct or remove that line"
            )
        rows.append(dialect.with_points("\t".join([cells[i].strip() for i in columns])))
    try:
        values: Floats = np.loadtxt(rows, delimiter="\t", comments=None, ndmin=2)
    except ValueError:
        return None
    return values if values.shape == (len(rows), len(columns)) else None


def _bad_row(line: Line, dialect: Dialect, columns: tuple[int, ...], path: Path) -> InputError:
    cells = _trimmed(dialect.split(line[1]))
    wrong = (i for i in columns if i >= len(cells) or dialect.number(cells[i]) is None)
    column = next(wrong, columns[0])
    if column >= len(cells):
        return InputError(
            f"{path} is truncated or ragged: line {line[0]} ({quoted(line[1])}) ends before "
            f"column {column + 1}, and the others have {columns[-1] + 1}; correct that line"
        )
    return InputError(
        f"line {line[0]} of {path} has {quoted(cells[column])} in column {column + 1}, where the "
        f"others have a number with {dialect.decimal!r} as its decimal mark; correct that line"
    )
