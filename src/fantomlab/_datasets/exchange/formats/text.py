"""The lines of a table in text, freed of an editor's or a spreadsheet's typography."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path

from fantomlab._core import InputError, open_text

_MAX_LINE = 1 << 26
_TYPOGRAPHY = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\u221e": "inf"} | dict.fromkeys("\ufeff\u200b", "")
)

Line = tuple[int, str]


def numbered_lines(path: Path) -> Iterator[Line]:
    """Lines that hold more than separators, with their numbers as an editor shows them."""
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
            if len(line) == _MAX_LINE:
                raise InputError(
                    f"line {number} of {path} exceeds {_MAX_LINE} characters; use .npy"
                )
            if not line.isascii():
                line = unicodedata.normalize("NFKC", line).translate(_TYPOGRAPHY)
            if line.strip(' \t\n,;|"\x1a'):
                yield number, line.rstrip("\n\x1a")


def quoted(text: str) -> str:
    """Part of a user's file, for a message."""
    text = text.strip()
    return repr(text if len(text) <= 50 else text[:47] + "...")
