"""HDF5: eShard's .ets, the ASCAD layout, MATLAB 7.3, and any file of plain arrays."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._core import Array, import_extra
from fantomlab._datasets.exchange.formats.base import Request, Table, TraceSet, parsing
from fantomlab._datasets.exchange.formats.named import DESCRIPTION, SINGULAR, trace_set
from fantomlab._datasets.exchange.formats.outgoing import Outgoing

NAME = "hdf5"
OPTIONS = ("variable", "traces_in")
_MAGIC = b"\x89HDF\r\n\x1a\n"


def recognises(path: Path, head: bytes) -> bool:
    return any(head.startswith(_MAGIC, start) for start in (0, 512, 1024, 2048))


def _open(path: Path) -> Any:
    return import_extra("h5py", "formats").File(path, "r", locking=False)


@dataclass(frozen=True)
class _Stored:
    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    member: str | None = None
    transposed: bool = False

    @property
    def T(self) -> "_Stored":
        return replace(self, shape=self.shape[::-1], transposed=not self.transposed)

    def __getitem__(self, rows: slice, /) -> Array:
        with parsing(self.path, "HDF5"), _open(self.path) as file:
            array = file[self.name]
            if self.member is not None:
                array = array.fields(self.member)
                return np.asarray(array[:].T[rows] if self.transposed else array[rows])
            return np.asarray(array[..., rows].T if self.transposed else array[rows])


def _fault(array: Any) -> str | None:
    if array.is_virtual or array.external:
        return "refers to other files, which are not followed; save the values in this file"
    if array.dtype.kind == "O" and array.dtype.metadata.get("vlen") not in (str, bytes):
        return "is ragged, or holds references; save a rectangular array of numbers"
    if array.chunks:
        needed = math.prod(-(-n // c) for n, c in zip(array.shape, array.chunks, strict=True))
        written = array.id.get_num_chunks() >= needed
    else:
        written = array.id.get_storage_size() > 0 or not array.size
    if not written:
        return (
            f"claims shape {array.shape}, but part of it was never written; "
            "resize it to the rows that were"
        )
    return None


def arrays(path: Path, request: Request) -> dict[str, Table | str]:
    h5py = import_extra("h5py", "formats")
    found: dict[str, Table | str] = {}

    def note(name: str, array: Any) -> None:
        if not isinstance(array, h5py.Dataset) or not array.shape or name.startswith("#"):
            return
        matlab_class = array.attrs.get("MATLAB_class")
        if matlab_class == b"char":
            return
        if fault := _fault(array):
            found[name] = fault
        elif array.dtype.names:
            for member in array.dtype.names:
                kind = array.dtype[member]
                shape = (*array.shape, *kind.shape)
                found[f"{name}/{member}"] = _Stored(path, name, shape, kind.base, member)
        else:
            stored = _Stored(path, name, array.shape, array.dtype)
            # MATLAB writes its matrices column by column.
            found[name] = stored if matlab_class is None else stored.T

    # Visiting follows neither soft links nor links to other files.
    with parsing(path, "HDF5"), _open(path) as file:
        file.visititems(note)
    return found


def read(path: Path, request: Request) -> list[TraceSet]:
    found = trace_set(arrays(path, request), path, request)
    with parsing(path, "HDF5"), _open(path) as file:
        description = file.attrs.get(DESCRIPTION)
    found.description = description if isinstance(description, str) else None
    return [found]


def write_ets(data: Outgoing, path: Path) -> None:
    # Through a Python file, a full disk is an ordinary OSError.
    with path.open("x+b") as raw, import_extra("h5py", "formats").File(raw, "w") as file:
        file.attrs[DESCRIPTION] = data.description
        metadata = file.create_group("metadata")
        metadata.attrs["source"] = data.dataset.source
        for name, array in data.arrays.items():
            group = file if name == "traces" else metadata
            stored = group.create_dataset(SINGULAR.get(name, name), array.shape, array.dtype)
            start = 0
            for block in data.blocks(name):
                stored[start : start + len(block)] = block
                start += len(block)
