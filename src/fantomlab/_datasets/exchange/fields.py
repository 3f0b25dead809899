"""Plaintexts, keys and the like, from the shapes and types in which people keep them."""

import logging
import math
import re
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from fantomlab._core import Array, Bytes, InputError, as_bytes, encoding_of
from fantomlab._datasets.exchange.formats import hdf5, matlab, npy, npz
from fantomlab._datasets.exchange.formats.base import Request
from fantomlab._datasets.exchange.formats.hex_text import read_blocks, read_labels
from fantomlab._datasets.exchange.formats.lazy_arrays import LazyArray
from fantomlab._datasets.exchange.formats.named import field_in
from fantomlab._datasets.exchange.formats.registry import head_of
from fantomlab._datasets.exchange.formats.strings import raw_rows, texts_of
from fantomlab._target import MOST_SHARES

_SCALARS = ("groups", "lengths", "cycles")
_BLOCK_SIZES = (8, 12, 16, 24, 32)
_LONGEST_KEY = 64
_MAX_FIELD_BYTES = 1024


def read_field(path: Path, role: str, count: int | None, request: Request) -> LazyArray:
    """The file given for one field of `count` traces: an array in any container, or text."""
    head = head_of(path)
    for container in (npy, npz, hdf5, matlab):
        if container.recognises(path, head):
            return field_in(container.arrays(path, request), role, path)
    if not head or encoding_of(head) is None:
        raise InputError(f"{path} must hold the {role} as hex text, .npy, .npz, .mat or HDF5")
    return read_labels(path) if role == "groups" else read_blocks(path, role, count, request)


def read_inputs(path: Path, role: str, size: int) -> Bytes:
    """All the blocks of `size` bytes in any file that `import --plaintexts` takes."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as cleanup:
        request = Request(scratch=Path(scratch), cleanup=cleanup)
        try:
            table = read_field(path, role, None, request)
        except InputError as error:  # Only `import` has that option.
            cure = "; write each block as hex digits without spaces, or save the array as .npy"
            raise InputError(re.sub("; say --base .*", cure, str(error))) from None
        raw = raw_rows(table)
        values = (table if raw is None else raw)[:]
    if not values.size:
        raise InputError(f"{path} holds no {role}")
    blocks = field_rows(values, role, path)
    if blocks.size == max(blocks.shape) and blocks.ndim == 2 and not blocks.size % size:
        blocks = blocks.reshape(-1, size)
    if blocks.shape[1:] != (size,):
        raise InputError(
            f"the {role} in {path} have shape {blocks.shape}, and each needs a row of {size} bytes"
        )
    for text in request.notices:
        logging.getLogger(__name__).warning("%s", text)
    return blocks


def _cut_into_rows(
    table: LazyArray, role: str, origin: object, count: int, request: Request
) -> LazyArray:
    """Bytes in one row or one column: one for each trace, a block for each, or a single block."""
    total, one_row = math.prod(table.shape), len(table.shape) == 2 and table.shape[0] == 1
    shared = role in ("keys", "tweaks")
    if total == count and count not in _BLOCK_SIZES and not (shared and one_row):
        return table[:].reshape(count, 1)
    size, rest = divmod(total, count)
    if count > 1 and not rest and size in _BLOCK_SIZES and not (shared and total <= _LONGEST_KEY):
        request.notice(f"the {total} bytes in {origin} were cut into {count} {role} of {size}")
        return table[:].reshape(count, size)
    return table[:].reshape(1, total) if total <= _MAX_FIELD_BYTES else table


def one_per_trace(
    table: LazyArray, role: str, origin: object, traces: tuple[int, int], request: Request
) -> LazyArray:
    """`table` with a row for each of the (traces, samples), or the reason why it has not."""
    count, samples = traces
    shape = table.shape
    if role in _SCALARS:
        if len(shape) == 2 and shape[0] == 1:
            table = table.T
    elif (raw := raw_rows(table)) is not None:
        table = raw
    elif table.dtype.kind not in "SUO" and len(shape) <= 2 and math.prod(shape) == max(shape) > 1:
        # A column with a byte for each of 16 traces is not one block.
        if shape != (count, 1) or role in ("keys", "tweaks"):
            table = _cut_into_rows(table, role, origin, count, request)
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
        blocks = [as_bytes(text, name) for text in texts_of(values)]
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
