"""NumPy's .npz, and its unzipped twin: a folder of .npy files named for what they hold."""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from fantomlab._core import Array
from fantomlab._datasets.exchange.formats.base import Request, TraceSet
from fantomlab._datasets.exchange.formats.description import DESCRIPTION, Description
from fantomlab._datasets.exchange.formats.lazy_arrays import LazyArray
from fantomlab._datasets.exchange.formats.named import trace_set
from fantomlab._datasets.exchange.formats.names import role_of
from fantomlab._datasets.exchange.formats.npy import PICKLED, members, open_npy
from fantomlab._datasets.exchange.formats.outgoing import Outgoing
from fantomlab._datasets.exchange.formats.tree import ZIP_MAGIC, Tree, zip_members

NAME = "npz"
OPTIONS = ("variable", "traces_in")


def _names(path: Path) -> list[str]:
    names = [file.name for file in sorted(path.iterdir())] if path.is_dir() else zip_members(path)
    return [name.removesuffix(".npy") for name in names if name.endswith(".npy")]


def recognises(path: Path, head: bytes) -> bool:
    if path.is_dir():
        return any(role_of(name) == "traces" for name in _names(path))
    return head.startswith(ZIP_MAGIC) and bool(_names(path))


def arrays(path: Path, request: Request) -> dict[str, LazyArray | str]:
    tree = Tree(path, request)
    found: dict[str, LazyArray | str] = {}
    for name in _names(path):
        array = open_npy(tree.require(f"{name}.npy"), tree.label(f"{name}.npy"))
        found |= {name: PICKLED} if array is None else members(name, array)
    return found


def read(path: Path, request: Request) -> list[TraceSet]:
    named = arrays(path, request)
    noted, description = named.pop(DESCRIPTION, ""), None
    if not isinstance(noted, str) and noted.shape == (1,):
        description = Description.parse(noted[:][0])
    return [trace_set(named, path, request, description=description)]


def write_npy(
    file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any], blocks: Iterable[Array]
) -> None:
    header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(file, header)
    for block in blocks:
        file.write(block.tobytes())


def write(data: Outgoing, path: Path) -> None:
    if DESCRIPTION in data.arrays:
        data.leave_out(DESCRIPTION, "the file's description has that name")
    with zipfile.ZipFile(path, "x") as archive:
        for name, array in data.arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                write_npy(file, array.shape, array.dtype, data.blocks(name))
        with archive.open(f"{DESCRIPTION}.npy", "w") as file:
            npy.write_array(file, np.array(data.description), allow_pickle=False)
