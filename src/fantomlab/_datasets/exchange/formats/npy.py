"""NumPy's .npy: a matrix of traces, or one trace."""

from pathlib import Path

from numpy.lib import format as npy

from fantomlab._core import InputError
from fantomlab._datasets.exchange.formats.base import Request, TraceSet, as_traces, parsing
from fantomlab._datasets.exchange.formats.lazy_arrays import FileArray
from fantomlab._datasets.exchange.formats.named import Arrays

NAME = "npy"
OPTIONS = ("traces_in",)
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


def arrays(path: Path, request: Request) -> Arrays:
    return {path.stem: require_npy(path, path)}


def read(path: Path, request: Request) -> list[TraceSet]:
    return [TraceSet(origin=str(path), traces=as_traces(require_npy(path, path), path, request))]
