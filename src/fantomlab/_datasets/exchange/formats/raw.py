"""Samples with no header, whose type and number the user states."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._core import InputError
from fantomlab._datasets.exchange.formats.base import Request, TraceSet, first_bytes
from fantomlab._datasets.exchange.formats.data_layout import parse_layout
from fantomlab._datasets.exchange.formats.lazy_arrays import FileArray, LazyArray
from fantomlab._datasets.store.chunks import SAMPLE_TYPES

NAME = "raw"
OPTIONS = ("dtype", "samples", "data_layout")
HINT = "if it holds raw samples, give --dtype and --samples"
_TYPES = (*SAMPLE_TYPES, "float16")
_LINES_OF_NUMBERS = re.compile(rb"(?m)^(?:[0-9+-][-+0-9.,;eE \t]*\r?\n){3}")


def sample_type(dtype: Any) -> np.dtype[Any]:
    """Little-endian, unless it says otherwise."""
    try:
        found: np.dtype[Any] = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        found = np.dtype(object)
    # C's int and float have 32 bits, and NumPy's have 64.
    if found.name not in _TYPES or (isinstance(dtype, str) and not re.search(r"\d", dtype)):
        raise InputError(
            f"--dtype must be one of {', '.join(_TYPES)}, or a code such as '>i2' for "
            f"big-endian samples, not {dtype!r}"
        )
    return found if found.byteorder == ">" else found.newbyteorder("<")


def recognises(path: Path, head: bytes) -> bool:
    """Nothing in such a file says what it is."""
    return False


def read(path: Path, request: Request) -> list[TraceSet]:
    assert request.dtype is not None
    dtype, size = request.dtype, path.stat().st_size
    head = first_bytes(path, 4096)
    if _LINES_OF_NUMBERS.search(head) and not re.search(rb"[\x00-\x08]", head):
        raise InputError(f"{path} is a table in text; --dtype is for raw bytes, so leave it out")
    stated = sum(map(int, re.findall(r":\s*([0-9]{1,9})", request.data_layout or "")))
    if re.search(r"(?i)(samples|traces?)\s*:", request.data_layout or ""):
        raise InputError(
            "in --data-layout write samples with no size; --samples gives their number"
        )
    samples = request.samples or max(1, (size - stated) // dtype.itemsize)
    record = stated + samples * dtype.itemsize
    if size % record:
        raise InputError(
            f"{path} has {size} bytes, which is no whole number of traces of {record} bytes "
            f"({samples} {dtype.name} samples); check --dtype and --samples, or whether the file "
            "is truncated or has a header"
        )
    places = parse_layout(request.data_layout or "samples", record, "bytes", path)
    count = size // record
    traces = FileArray.at(
        path, places.pop("traces").start, dtype, (count, samples), row_bytes=record
    )
    fields: dict[str, LazyArray] = {
        name: FileArray.at(path, span.start, np.dtype("u1"), (count, len(span)), row_bytes=record)
        for name, span in places.items()
    }
    if request.samples is None:
        request.notice("each file was read as one trace; if it holds several, give --samples")
    return [TraceSet(origin=str(path), traces=traces, fields=fields)]
