"""Text files, however an editor, a spreadsheet or an instrument encoded them."""

from functools import lru_cache
from pathlib import Path
from typing import TextIO

from fantomlab._core.errors import InputError

# Tables of numbers give a detector little to go on, so it gets few encodings to choose from.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SAMPLE_BYTES = 4096
_DOS_END_OF_FILE = b"\x1a"


def encoding_of(head: bytes, sample_bytes: int = _SAMPLE_BYTES) -> str | None:
    """The encoding of a file that starts so, or None if it is not text."""
    # One byte more tells the detector that the sample may end inside a character.
    return _detect(head[: sample_bytes + 1].rstrip(_DOS_END_OF_FILE), sample_bytes)


@lru_cache(maxsize=1)  # A file is first recognised, and then opened.
def _detect(head: bytes, sample_bytes: int) -> str | None:
    import chardet  # Slow to load, and most trace files are binary.

    return chardet.detect(head, max_bytes=sample_bytes, include_encodings=_ENCODINGS)["encoding"]


def open_text(path: Path, sample_bytes: int = _SAMPLE_BYTES) -> TextIO:
    """Open a file of any size, in the encoding that its first bytes show."""
    with path.open("rb") as file:
        encoding = encoding_of(file.read(sample_bytes + 1), sample_bytes)
    if encoding is None:
        raise InputError(f"{path} is not text; save it as UTF-8")
    return path.open(encoding=encoding, errors="replace")


def read_text(path: Path) -> str:
    """A whole file, without its byte-order mark and with "\\n" for every line end."""
    with open_text(path, sample_bytes=1 << 20) as file:
        return file.read()
