"""How a table in text separates its cells and writes its numbers."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from fantomlab._core import InputError
from fantomlab._datasets.exchange.formats.text import Line, quoted

_GROUPED = r"[+-]?[1-9]\d{0,2}(?:%s\d{3})+"
# With the ways in which spreadsheets and people spoil a number: (1.5), 1.5-, 3 mV, 1e-, n/a.
MEANT_AS_NUMBER = re.compile(
    r"\(?[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d*)?([)-]| ?[mun\u03bc]?[vas])?"
    r"|[-+]?(nan|inf)|#[a-z/0]+[!?]|#{3,}|#?n/?a|null",
    re.IGNORECASE,
)

_OTHER_MARK = str.maketrans(".,", ",.")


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

    def with_points(self, cells: str) -> str:
        """Cells between tabs, with their numbers written as NumPy reads them."""
        if self.decimal == ",":
            cells = cells.translate(_OTHER_MARK)
        if self.thousands and "," in cells:
            grouped = rf"(?<![^\s]){_GROUPED % ','}(\.\d+)?(?![^\s])"
            cells = re.sub(grouped, lambda number: number[0].replace(",", ""), cells)
        return cells

    def number(self, cell: str) -> float | None:
        if "_" in cell or not cell.isascii() or cell.endswith(","):
            return None
        try:
            return float(self.with_points(cell))
        except ValueError:
            return None

    def numeric_columns(self, line: str) -> tuple[int, ...]:
        """The columns that hold a number, or a spoiled one."""
        return tuple(
            column
            for column, cell in enumerate(self.split(line))
            if self.number(cell) is not None or MEANT_AS_NUMBER.fullmatch(cell.strip())
        )


def choose_dialect(
    sample: list[Line], body: list[Line], path: Path, decimal: str | None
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


def refuse_ambiguous_grouping(
    body: list[Line], dialect: Dialect, columns: tuple[int, ...], path: Path, decimal: str | None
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
