"""Lines of text, however an editor or a spreadsheet encoded them."""

import codecs
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from fantomlab._core import InputError

MAX_LINE = 1 << 26
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_TYPOGRAPHY = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\u221e": "inf"} | dict.fromkeys("\ufeff\u200b", "")
)


def encoding_of(head: bytes) -> str | None:
    """None if these are not the first bytes of a text."""
    encoding = next((name for mark, name in _MARKS if head.startswith(mark)), None)
    if encoding is None and b"\0" in head:
        even, odd = head[0::2].count(0), head[1::2].count(0)
        if max(even, odd) < 0.4 * len(head):
            return None
        encoding = "utf-16-le" if odd > even else "utf-16-be"
    if encoding is None:
        try:
            codecs.getincrementaldecoder("utf-8")().decode(head)
            encoding = "utf-8"
        except UnicodeDecodeError:
            encoding = "cp1252"
    return None if re.search("[\0-\x08\x0e-\x19]", head.decode(encoding, "replace")) else encoding


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Lines that hold more than separators, with their numbers as an editor shows them."""
    with path.open("rb") as raw:
        encoding = encoding_of(raw.read(4096))
    with path.open(encoding=encoding or "utf-8", errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise InputError(f"line {number} of {path} exceeds {MAX_LINE} characters; use .npy")
            if not line.isascii():
                line = unicodedata.normalize("NFKC", line).translate(_TYPOGRAPHY)
            if line.strip(' \t\n,;|"\x1a'):
                yield number, line.rstrip("\n\x1a")


def quoted(text: str) -> str:
    """Part of a user's file, for a message."""
    text = text.strip()
    return repr(text if len(text) <= 50 else text[:47] + "...")
