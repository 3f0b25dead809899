"""Arrays of strings, which hold bytes as they are or as hex text."""

import re
from collections.abc import Iterable

import numpy as np

from fantomlab._core import Array, Bytes
from fantomlab._datasets.exchange.formats.lazy_arrays import LazyArray, Mapped

_SAMPLE_ROWS = 4096
_HEX = re.compile(r"\s*(?:0x)?((?:[0-9a-f]{2} ?)+)\s*", re.IGNORECASE)


def texts_of(values: Array) -> list[str]:
    return [v.decode("latin-1") if isinstance(v, bytes) else str(v) for v in values.ravel()]


def _is_text(texts: list[str], width: int) -> bool:
    if not any(texts) or any(re.search(r"[\x00-\x08\x0e-\x1f\x7f-\x9f]", text) for text in texts):
        return False
    # Blocks of letters are met too. Each fills its string, and too many to be slips are not hex.
    blocks = width in (8, 16) and {len(text) for text in texts} <= {0, width}
    return not blocks or 4 * sum(not _HEX.fullmatch(text) for text in texts) <= len(texts)


def raw_rows(table: LazyArray) -> LazyArray | None:
    """Strings of a fixed width as rows of bytes, unless they are text."""
    dtype = table.dtype
    if dtype.kind not in "SV" or dtype.names or table.shape[1:] not in ((), (1,)):
        return None
    if dtype.kind == "S" and _is_text(texts_of(table[:_SAMPLE_ROWS]), dtype.itemsize):
        return None
    # The buffer keeps the zeros at the end, which NumPy drops from a string.
    return Mapped(
        table, lambda rows: np.frombuffer(rows.tobytes(), np.uint8).reshape(-1, dtype.itemsize)
    )


def hex_rows(values: Array | Iterable[str]) -> Bytes | None:
    """Rows of bytes, if all the strings are hex of one length, and cannot be decimal numbers."""
    if isinstance(values, np.ndarray):
        if values.dtype.kind not in "SUO" or values.size != len(values):
            return None
        values = texts_of(values)
    blocks, sizes, letters = bytearray(), set(), False
    for text in values:
        if not (match := _HEX.fullmatch(text)):
            return None
        blocks += (block := bytes.fromhex(match[1]))
        sizes.add(len(block))
        letters = letters or bool(re.search("(?i)[a-fx]", text))
    if len(sizes) != 1 or not letters:
        return None
    return np.frombuffer(blocks, np.uint8).reshape(-1, sizes.pop())
