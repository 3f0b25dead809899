"""Zarr groups of other programs, such as the projects announced for ChipWhisperer 7."""

import json
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._core import Array, InputError
from fantomlab._datasets.exchange.formats.base import Request, TraceSet, parsing
from fantomlab._datasets.exchange.formats.lazy_arrays import ContainerArray, LazyArray, RowView
from fantomlab._datasets.exchange.formats.named import trace_set
from fantomlab._datasets.exchange.formats.tree import ZIP_MAGIC, Tree, zip_members
from fantomlab._datasets.store.header import FORMAT

NAME = "zarr"
OPTIONS = ("variable", "traces_in")
_GROUP_FILES = {"zarr.json", ".zgroup"}
# A store names the code that decodes it, and pickle is among the choices.
_SAFE_CODECS = {
    *("blosc", "bytes", "bz2", "crc32c", "delta", "gzip", "lz4", "sharding_indexed", "shuffle"),
    *("transpose", "zlib", "zstd", "regular", "default", "v2"),
}


def recognises(path: Path, head: bytes) -> bool:
    if path.is_dir():
        return any((path / name).is_file() for name in _GROUP_FILES)
    return head.startswith(ZIP_MAGIC) and not _GROUP_FILES.isdisjoint(zip_members(path))


def _local_folder(path: Path, request: Request) -> Path:
    tree = Tree(path, request)
    if path.is_dir():
        for file in path.rglob("*"):
            tree.file(file.relative_to(path).as_posix())  # Refuses links that lead outside.
        return path
    folder = request.scratch_file()
    for name in zip_members(path):
        unpacked = tree.require(name)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        unpacked.rename(folder / name)
    return folder


def _as_table(array: Any, origin: Path) -> LazyArray | str:
    metadata = json.dumps(array.metadata.to_dict() | {"attributes": None}, default=str)
    unknown = set(re.findall(r'"(?:id|name)": "([^"]*)"', metadata)) - _SAFE_CODECS
    if unknown or array.dtype.kind not in "iufb":
        return f"needs {', '.join(unknown) or array.dtype}, which is not read; save plain numbers"
    if array.size and not array.nchunks_initialized:
        return f"claims shape {array.shape}, but was never written"

    def read_part(index: Any) -> Array:
        with parsing(origin, "Zarr"):
            return np.asarray(array[index])

    return ContainerArray(read_part, array.shape, array.dtype)


def read(path: Path, request: Request) -> list[TraceSet]:
    import zarr

    with parsing(path, "Zarr"), warnings.catch_warnings(action="ignore"):
        store = zarr.storage.LocalStore(_local_folder(path, request), read_only=True)
        group = zarr.open_group(store, mode="r", use_consolidated=False)
        attributes: dict[str, Any] = dict(group.attrs)
        if attributes.get("format") == FORMAT:
            raise InputError(f"{path} is a fantomlab dataset already; use it as a folder")
        named = {
            name: _as_table(array, path)
            for name, array in group.members(max_depth=None)
            if isinstance(array, zarr.Array) and array.shape
        }
    for name, table in list(named.items()):
        # ChipWhisperer allocates ahead, and says in attributes which arrays and rows are in use.
        if isinstance(about := attributes.get(name), dict) and not about.get("exists", True):
            del named[name]
        elif type(count := attributes.get("len")) is int and not isinstance(table, str):
            if not 0 <= count <= table.shape[0]:
                raise InputError(f"{path} claims {count} traces, but has {table.shape[0]} {name}")
            named[name] = RowView(table, (count, *table.shape[1:]))
    return [trace_set(named, path, request, attributes)]
