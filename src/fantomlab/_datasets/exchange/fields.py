"""Plaintexts, keys and the like, from the shapes and types in which people keep them."""

import math
from pathlib import Path

import numpy as np

from fantomlab._core import Array, InputError, as_bytes, encoding_of
from fantomlab._datasets.exchange.formats import hdf5, matlab, npy, npz
from fantomlab._datasets.exchange.formats.base import Request
from fantomlab._datasets.exchange.formats.hex_text import read_blocks, read_labels
from fantomlab._datasets.exchange.formats.lazy_arrays import LazyArray
from fantomlab._datasets.exchange.formats.named import field_in
from fantomlab._datasets.exchange.formats.registry import head_of
from fantomlab._target import MOST_SHARES

_SCALARS = ("groups", "lengths", "cycles")
_BLOCK_SIZES = (8, 12, 16, 24, 32)
_MAX_FIELD_BYTES = 1024


def read_field(path: Path, role: str, request: Request) -> LazyArray:
    """The file given for one field: an array in any container, or text."""
    head = head_of(path)
    for container in (npy, npz, hdf5, matlab):
        if container.recognises(path, head):
            return field_in(container.arrays(path, request), role, path)
    if not head or encoding_of(head) is None:
        raise InputError(f"{path} must hold the {role} as hex text, .npy, .npz, .mat or HDF5")
    return read_labels(path) if role == "groups" else read_blocks(path, role, request)


def one_per_trace(
    table: LazyArray, role: str, origin: object, count: int, samples: int
) -> LazyArray:
    """`table` with a row for each of `count` traces, or the reason why it has not."""
    shape, textual = table.shape, table.dtype.kind in "SUO"
    if role in _SCALARS:
        if len(shape) == 2 and shape[0] == 1:
            table = table.T
    elif not textual and shape[1:] in ((), (1,)) and 1 < shape[0] <= _MAX_FIELD_BYTES:
        if shape[0] == count and count not in _BLOCK_SIZES:
            table = table[:].reshape(count, 1)
        else:
            table = table[:].reshape(1, -1)
    elif len(shape) == 2 and shape[1] == count and count not in _BLOCK_SIZES:
        table = table.T if shape[0] in _BLOCK_SIZES else table
    found = table.shape[0]
    if found == 1 and role in ("keys", "tweaks"):
        table = np.broadcast_to(table[:], (count, *table.shape[1:]))
    elif found != count:
        hint = "if each column is a trace, say --traces-in columns" if found == samples else None
        raise InputError(
            f"there are {count} traces but {found} {role} in {origin}; "
            f"{hint or 'each trace needs exactly one'}"
        )
    rows, dimensions = (MOST_SHARES, 3) if role.endswith("_shares") else (1, 2)
    largest = 1 if role in _SCALARS else rows * _MAX_FIELD_BYTES
    if len(table.shape) > dimensions or math.prod(table.shape[1:]) > largest:
        expected = (
            "one number" if role in _SCALARS else f"one row of up to {_MAX_FIELD_BYTES} bytes"
        )
        raise InputError(f"the {role} in {origin} have shape {shape}; each trace needs {expected}")
    return table


def field_rows(values: Array, role: str, origin: object) -> Array:
    """Some rows of a field, in the type and shape that `Batch` has for it."""
    name = f"the {role} in {origin}"
    if values.dtype.kind in "SUO" and role not in _SCALARS:
        texts = [v.decode("latin-1") if isinstance(v, bytes) else str(v) for v in values.ravel()]
        blocks = [as_bytes(text, name) for text in texts]
        if len({len(block) for block in blocks}) > 1:
            raise InputError(f"{name} are of different lengths; they must all be alike")
        return np.array(blocks).reshape(len(values), -1)
    if values.dtype == np.int8 and role not in _SCALARS:
        values = values.view(np.uint8)  # Java's and C's signed bytes.
    if values.dtype.kind not in "iufb":
        raise InputError(f"{name} must be whole numbers, not {values.dtype}")
    most = 2**53 if role in ("lengths", "cycles") else 255
    if values.dtype != np.uint8:
        numbers = values.astype(np.float64)
        wrong = ~((numbers >= 0) & (numbers <= most) & (numbers == np.floor(numbers)))
        if wrong.any():
            raise InputError(f"{name} must be whole numbers in 0..{most}, not {values[wrong][0]}")
    values = values.astype(np.uint8 if most == 255 else np.int64)
    if role in _SCALARS:
        return values.reshape(len(values))
    return values if values.ndim > 1 else values[:, None]
