"""What the headings of a table in text say about its columns."""

import re

import numpy as np

from fantomlab._core import Floats, InputError
from fantomlab._datasets.exchange.formats.base import Request
from fantomlab._datasets.exchange.formats.names import BYTE_ROLES, SECONDS, role_of
from fantomlab._datasets.exchange.formats.number_table import NumberTable, TextTable, are_units
from fantomlab._datasets.exchange.formats.text import quoted

MOST_CHANNELS = 8
_TIME_NAME = re.compile(
    r"(x|t|x-axis|n|no\.?|nr\.?|#|i|id|idx|index|sequence|sample ?(number|no\.?|index)|"
    r"(\w+[ _])?(time|zeit|temps|tiempo|tempo)(stamp|[ _].*)?|in s)"
)
SIGNAL_NAME = re.compile(r"(ch|c\d|channel|kanal|ampl|volt|power|current|math|ref|value).*|m?[va]")
_ROW_NUMBER = re.compile(r"n|no|nr|i|id|idx|index|unnamed|trace(_(id|no|number|index))?")
_CHANNEL_TOO = re.compile(r"(inputs?|outputs?|cts?|pts?)")
_ABOUT_A_TRACE = re.compile(r"(label|class|mask|share|nonce|iv|seed|desync)(e?s)?")


def name_of(headings: list[str]) -> str:
    return re.sub(r"\s*[(\[].*", "", headings[0].lower()).strip() if headings else ""


def unit_of(headings: list[str]) -> str:
    if len(headings) > 1:
        return headings[-1].strip("()[] ")
    bracketed = re.search(r"[(\[](.*)[)\]]", headings[0]) if headings else None
    return bracketed[1] if bracketed else ""


def is_named_time(headings: list[str]) -> bool:
    name, unit = name_of(headings), unit_of(headings).lower()
    if unit in SECONDS or name in SECONDS:
        return True
    return bool(_TIME_NAME.fullmatch(name)) and not SIGNAL_NAME.fullmatch(unit)


def is_ramp(values: Floats) -> bool:
    """Evenly spaced, up to the digits that were printed."""
    if len(values) < 3 or not np.isfinite(values).all() or values[0] == values[-1]:
        return False
    steps = np.diff(values) * np.sign(values[-1] - values[0])
    line = np.linspace(values[0], values[-1], len(values))
    slack = max(0.01 * abs(values[-1] - values[0]), steps.max() if len(values) > 50 else 0)
    return bool(
        steps.min() >= 0 and np.count_nonzero(steps) >= 2 and np.abs(values - line).max() <= slack
    )


def axis_columns(table: NumberTable) -> list[int]:
    """Columns of times or row numbers: by their headings, or else by their even steps."""
    width = table.values.shape[1]
    named = [column for column in range(width) if is_named_time(table.headings[column])]
    ramps = [
        column
        for column in range(width if width <= MOST_CHANNELS else 2)
        if column not in named
        and not SIGNAL_NAME.fullmatch(name_of(table.headings[column]))
        and is_ramp(table.column(column))
    ]
    if len(named) + len(ramps) == width > 1:
        ramps = ramps[:-1]  # A signal can be a ramp too.
    return sorted(named + ramps)


def stem_of(heading: str) -> str:
    """What plaintext_0, "Plaintext[1]" and "plaintext (hex)" have in common. Of a number, ""."""
    text = re.sub(r"\d+([.,]\d+)?(e[-+]?\d+)?", "", heading.lower())
    words = re.findall(r"[^\W_]+", text)
    kept = [word for word in words if word not in ("hex", "dec", "byte", "bytes", "b")]
    return "_".join(kept or words)


def role_in(heading: str) -> str | None:
    """The bytes or the group that a column of this name holds."""
    role = role_of(re.sub(r"_?(hex|bytes?|id)$", "", stem_of(heading)))
    return role if role in (*BYTE_ROLES, "groups") else None


def is_metadata(heading: str, *, surely: bool = False) -> bool:
    """`surely` passes over the names that a scope's channel may have too."""
    stem = stem_of(heading)
    if surely and _CHANNEL_TOO.fullmatch(stem):
        return False
    return bool(role_in(heading) or _ABOUT_A_TRACE.fullmatch(stem))


def is_row_number(heading: str) -> bool:
    return bool(_ROW_NUMBER.fullmatch(re.sub(r"\W+", "_", heading.lower()).removesuffix("_0")))


def _counts(text: TextTable, cells: list[str]) -> bool:
    """Whether they are 0, 1, 2 and so on, or three or more from 1."""
    numbers = [text.dialect.number(cell) for cell in cells]
    start = 1 if numbers[2:] and numbers[0] == 1 else 0
    return numbers == list(range(start, start + len(numbers)))


def heading_with_fields(text: TextTable, *, in_rows: bool) -> int | None:
    """The line that names a column of metadata. Unless `in_rows`, that must show what a row is."""
    if not in_rows and text.width <= MOST_CHANNELS:
        return None
    for index in range(len(text.sample) - 1):
        cells, below = text.cells(index), text.cells(index + 1)
        if are_units(below) and index + 2 < len(text.sample):
            below = text.cells(index + 2)
        if len(cells) < text.width or all(text.dialect.number(cell) is None for cell in below):
            continue
        numbers = [cell for cell in cells if text.dialect.number(cell) is not None]
        words = {stem_of(cell): cell for cell in cells if text.dialect.number(cell) is None}
        for stem in map(stem_of, below):  # A word that the next line repeats is a value.
            words.pop(stem, None)
        times = [c for c in words.values() if is_named_time([c]) and not is_row_number(c)]
        if in_rows or not times:
            named = any(map(is_metadata, words.values()))
        else:  # A scope's channels may be called input and output, and have a label.
            named = any(role_in(cell) and is_metadata(cell, surely=True) for cell in words.values())
        # pandas numbers the columns of a matrix, also when a named one is added.
        if named or (len(numbers) >= 4 and any(words) and _counts(text, numbers)):
            return index
        if 2 * len(numbers) > len(cells):
            break
    return None


def heading_of_numbers(text: TextTable, aside: set[int], request: Request) -> int | None:
    """The first row of numbers, if it only counts the columns, as pandas writes 0,1,2."""
    columns, start = text.locate(aside=aside)
    if request.header is False or text.heading_rows(columns, start):
        return None
    cells = text.cells(start)
    if request.header:
        return start
    # Written with a fraction, a few such numbers are like the samples below them.
    plain = len(cells) > 4 or all(map(str.isdigit, cells))
    if start + 1 == len(text.sample) or not plain or not _counts(text, cells):
        return None
    if len(cells) > 4:
        request.notice("the first row numbers the columns, and was read as their heading")
        return start
    below = (text.cells(index) for index in range(start, len(text.sample)))
    found = (text.dialect.number(row[0]) for row in below if row)
    first = np.array([number for number in found if number is not None])
    if is_ramp(first) and first[1] != first[0]:
        return None  # It is the first row of an axis.
    line = f"line {text.sample[start][0]} of {text.path} is {quoted(text.sample[start][1])}"
    if len(cells) == 1 and (first == first.round()).all() and first[1:].min(initial=1) <= 0:
        request.notice("the first line, 0, was read as a sample; if it is a heading, say --header")
        return None
    raise InputError(
        f"{line}, which may be samples or a heading that numbers the columns, as pandas writes "
        "it; say which with --no-header or --header"
    )
