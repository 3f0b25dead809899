"""NumPy's .npy: a matrix of traces, or one trace."""

from operator import itemgetter
from pathlib import Path

from numpy.lib import format as npy

from fantomlab._core import InputError
from fantomlab._datasets.exchange.formats.base import Request, TraceSet, as_traces, parsing
from fantomlab._datasets.exchange.formats.data_layout import parse_layout
from fantomlab._datasets.exchange.formats.lazy_arrays import (
    Arrays,
    FileArray,
    LazyArray,
    Mapped,
    columns_of,
)
from fantomlab._datasets.exchange.formats.named import trace_set

NAME = "npy"
OPTIONS = ("traces_in", "variable", "data_layout")
PICKLED = (
    "holds pickled Python objects (as NumPy saves ragged rows), which are never loaded because "
    "they can run code; save a rectangular array of numbers"
)


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(npy.MAGIC_PREFIX)


def open_npy(path: Path, origin: object) -> FileArray | None:
    """The array, still on disk; None if it is pickled."""
    with parsing(origin, "a NumPy array"), path.open("rb") as file:
        major, _ = npy.read_magic(file)
        header = npy.read_array_header_1_0(file) if major == 1 else npy.read_array_header_2_0(file)
        shape, by_column, dtype = header
        start = file.tell()
    if dtype.hasobject:
        return None
    return FileArray.at(path, start, dtype, shape or (1,), by_column=by_column, origin=origin)


def require_npy(path: Path, origin: object) -> FileArray:
    array = open_npy(path, origin)
    if array is None:
        raise InputError(f"{origin} {PICKLED}")
    return array


def members(name: str, array: FileArray) -> dict[str, LazyArray]:
    """The array by its name, or if it holds records, each of their members."""
    if not array.dtype.names:
        return {name: array}
    return {
        f"{name}/{member}".lstrip("/"): Mapped(array, itemgetter(member))
        for member in array.dtype.names
    }


def arrays(path: Path, request: Request) -> Arrays:
    return members(path.stem, require_npy(path, path))


def read(path: Path, request: Request) -> list[TraceSet]:
    array = require_npy(path, path)
    if array.dtype.names:
        if request.data_layout is not None:
            raise InputError(f"--data-layout does not apply to {path}, whose records have names")
        return [trace_set(members("", array), path, request)]
    if request.variable is not None:
        raise InputError(f"--variable does not apply to {path}, which is one array; leave it out")
    table = as_traces(array, path, request)
    if request.data_layout is None:
        return [TraceSet(origin=str(path), traces=table)]
    places = parse_layout(request.data_layout, table.shape[1], "columns", path)
    parts = {name: columns_of(table, span) for name, span in places.items()}
    return [TraceSet(origin=str(path), traces=parts.pop("traces"), fields=parts)]
