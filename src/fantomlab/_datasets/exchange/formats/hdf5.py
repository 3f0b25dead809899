"""HDF5: eShard's .ets, the ASCAD layout, MATLAB 7.3, and any file of plain arrays."""

import math
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._core import Array, import_extra
from fantomlab._datasets.exchange.formats.base import Request, TraceSet, parsing
from fantomlab._datasets.exchange.formats.description import DESCRIPTION, Description
from fantomlab._datasets.exchange.formats.lazy_arrays import ContainerArray, LazyArray
from fantomlab._datasets.exchange.formats.named import trace_set
from fantomlab._datasets.exchange.formats.names import SINGULAR
from fantomlab._datasets.exchange.formats.outgoing import Outgoing

NAME = "hdf5"
OPTIONS = ("variable", "traces_in")
_MAGIC = b"\x89HDF\r\n\x1a\n"


def recognises(path: Path, head: bytes) -> bool:
    return any(head.startswith(_MAGIC, start) for start in (0, 512, 1024, 2048))


def _open(path: Path) -> Any:
    return import_extra("h5py", "formats").File(path, "r", locking=False)


def _read_part(path: Path, name: str, member: str | None, index: Any) -> Array:
    with parsing(path, "HDF5"), _open(path) as file:
        if member is None:
            return np.asarray(file[name][index])
        # h5py indexes the records only, and not the arrays inside them.
        records = file[name].fields(member)
        return np.asarray(records[index] if isinstance(index, slice) else records[:][index])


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


def arrays(path: Path, request: Request) -> dict[str, LazyArray | str]:
    h5py = import_extra("h5py", "formats")
    found: dict[str, LazyArray | str] = {}

    def note(name: str, array: Any) -> None:
        if not isinstance(array, h5py.Dataset) or not array.shape or name.startswith("#"):
            return
        matlab_class = array.attrs.get("MATLAB_class")
        if matlab_class == b"char":
            if min(array.shape) > 1:
                request.notice(f"{name} is a matrix of characters, and was not imported")
            return
        if fault := _fault(array):
            found[name] = fault
        elif array.dtype.names:
            for member in array.dtype.names:
                kind = array.dtype[member]
                shape = (*array.shape, *kind.shape)
                read_member = partial(_read_part, path, name, member)
                found[f"{name}/{member}"] = ContainerArray(read_member, shape, kind.base)
        else:
            stored = ContainerArray(partial(_read_part, path, name, None), array.shape, array.dtype)
            # MATLAB writes its matrices column by column.
            found[name] = stored if matlab_class is None else stored.T

    # Visiting follows neither soft links nor links to other files.
    with parsing(path, "HDF5"), _open(path) as file:
        file.visititems(note)
    return found


def _settings(file: Any) -> dict[str, Any]:
    """The attributes and the arrays without a shape, by path."""
    found = {}

    def keep(name: str, holder: Any, key: Any) -> None:
        with suppress(OSError, TypeError):  # h5py has no type for some.
            value = np.asarray(holder[key])
            if value.dtype.kind in "biufSU" and value.size:
                item: Any = value.item() if value.size == 1 else value
                is_text = isinstance(item, bytes) and item.decode("latin-1").isprintable()
                found[name.lstrip("/")] = item.decode("latin-1") if is_text else item

    def note(name: str, item: Any) -> None:
        if name.startswith("#"):
            return
        for key in item.attrs:
            if not key.startswith("MATLAB_"):
                keep(f"{name}/{key}", item.attrs, key)
        if getattr(item, "shape", None) == () and not item.is_virtual and not item.external:
            keep(name, item, ())

    note("", file)
    file.visititems(note)
    return found


def read(path: Path, request: Request) -> list[TraceSet]:
    with parsing(path, "HDF5"), _open(path) as file:
        settings = _settings(file)
    description = Description.parse(settings.pop(DESCRIPTION, ""))
    return [trace_set(arrays(path, request), path, request, settings, description)]


def write_ets(data: Outgoing, path: Path) -> None:
    # Through a Python file, a full disk is an ordinary OSError.
    with path.open("x+b") as raw, import_extra("h5py", "formats").File(raw, "w") as file:
        file.attrs[DESCRIPTION] = data.description
        if (rate := data.info.sample_rate) is not None:
            file.attrs["sample_rate"] = rate
        metadata = file.create_group("metadata")
        metadata.attrs["source"] = data.info.source
        for name, array in data.arrays.items():
            group = file if name == "traces" else metadata
            stored = group.create_dataset(data.label(name, SINGULAR), array.shape, array.dtype)
            start = 0
            for block in data.blocks(name):
                stored[start : start + len(block)] = block
                start += len(block)
