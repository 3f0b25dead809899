"""From batches to chunks: what is stored, in which types, and how it is cut."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._core import Array, InputError, as_bytes
from fantomlab._datasets.batch import Batch
from fantomlab._datasets.store.chunks import (
    FIELD_TYPES,
    MOST_CHUNK_ITEMS,
    SAMPLE_TYPES,
    ChunkedArray,
)
from fantomlab._datasets.store.header import ARRAY_NAME, ARRAYS

Rows = dict[str, Array]

_TRACE_CHUNK_BYTES = 4 << 20
_TRACE_CHUNK_ROWS = 1 << 13
_TRACE_CHUNK_COLUMNS = 1 << 22
_FIELD_CHUNK_BYTES = 1 << 18
_FIELD_CHUNK_ROWS = 1 << 14
_COUNTS = ("lengths", "cycles")
_DIMENSIONS = {"lengths": 1, "cycles": 1, "groups": 1, "plaintext_shares": 3, "key_shares": 3}


def stored_rows(batch: Batch) -> Rows:
    """A checked copy of a batch, as wide as its longest trace and with its padding zeroed."""
    rows: Rows = {}
    arrays = batch.arrays
    for name in dict.fromkeys([*(name for name in ARRAYS if name in arrays), *arrays]):
        array = np.asarray(arrays[name])
        if name not in ARRAYS:
            check_field(name, array.dtype, array.shape)
            if array.size:
                rows[name] = np.array(array, array.dtype.newbyteorder("<"), order="C")
            continue
        dimensions = _DIMENSIONS.get(name, 2)
        if array.ndim != dimensions:
            raise InputError(f"{name} must have {dimensions} dimensions, not shape {array.shape}")
        if name == "traces":
            rows[name] = array
        elif name in _COUNTS:
            if array.dtype.kind not in "iu":
                raise InputError(f"{name} must be integers, not {array.dtype}")
            rows[name] = array.astype("<i8")
        elif array.size:  # A cipher with no tweak has tweaks of no bytes.
            rows[name] = as_bytes(array.view(np.uint8) if array.dtype == bool else array, name)
            rows[name] = rows[name].copy()
    batch.check_rows()
    if len(batch):
        rows["traces"] = _without_padding(rows["traces"], rows["lengths"])
    return rows


def check_field(name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    """Refuse a field that the store cannot hold."""
    if not re.search(ARRAY_NAME, name):
        raise InputError(
            "a field's name must be up to 64 lower-case letters, digits and _, starting with a "
            f"letter, not {name!r}"
        )
    if dtype.name not in FIELD_TYPES:
        raise InputError(f"{name} must be booleans or numbers of up to 64 bits, not {dtype}")
    if not shape or math.prod(shape[1:]) > MOST_CHUNK_ITEMS:
        raise InputError(
            f"{name} must have a row of up to {MOST_CHUNK_ITEMS} values for each trace, "
            f"not shape {shape}"
        )


def version_for(layout: dict[str, ChunkedArray]) -> int:
    """The oldest that can hold these arrays. In version 1, any further field is rows of bytes."""
    bytes_only = all(
        array.dtype == np.uint8 and len(array.chunk_shape) == (3 if name.endswith("_shares") else 2)
        for name, array in layout.items()
        if name not in ARRAYS
    )
    return 1 if bytes_only else 2


def _without_padding(traces: Array, lengths: Array) -> Array:
    if traces.dtype.name not in SAMPLE_TYPES:
        raise InputError(f"traces must be integers, float32 or float64, not {traces.dtype}")
    shortest, longest = int(lengths.min()), int(lengths.max())
    if shortest < 0 or longest > traces.shape[1]:
        raise InputError(
            f"lengths must lie in 0..{traces.shape[1]}, but span {shortest}..{longest}"
        )
    traces = np.array(traces[:, :longest], traces.dtype.newbyteorder("<"), order="C")
    traces[:, shortest:][np.arange(shortest, longest) >= lengths[:, None]] = 0
    return traces


def check_same_kinds(rows: Rows, kinds: dict[str, tuple[np.dtype[Any], tuple[int, ...]]]) -> None:
    """Refuse rows whose arrays differ in name, type or row shape from the dataset's."""
    if rows.keys() != kinds.keys():
        raise InputError(
            f"every batch must have the same arrays: the dataset has {', '.join(kinds)}, "
            f"and this batch has {', '.join(rows)}"
        )
    for name, (dtype, shape) in kinds.items():
        array = rows[name]
        if array.dtype != dtype:
            raise InputError(f"the dataset's {name} are {dtype}, but this batch has {array.dtype}")
        if name != "traces" and array.shape[1:] != shape:
            raise InputError(
                f"the dataset's {name} have shape {shape} each, but this batch has "
                f"{array.shape[1:]}"
            )


def plan_layout(path: Path, pending: Sequence[Rows]) -> dict[str, ChunkedArray]:
    """Chunk shapes, fixed at the first commit. Longer traces later add columns of chunks."""
    layout = {}
    for name, array in pending[0].items():
        if name == "traces":
            longest = max(rows[name].shape[1] for rows in pending)
            ragged = any(rows["lengths"].min() < longest for rows in pending)
            headroom = longest // 8 if ragged else 0
            row_shape: tuple[int, ...] = (min(max(1, longest + headroom), _TRACE_CHUNK_COLUMNS),)
            size, most = _TRACE_CHUNK_BYTES, _TRACE_CHUNK_ROWS
        else:
            row_shape, size, most = array.shape[1:], _FIELD_CHUNK_BYTES, _FIELD_CHUNK_ROWS
        count = min(most, max(1, size // (math.prod(row_shape) * array.itemsize)))
        layout[name] = ChunkedArray(path / name, array.dtype, (count, *row_shape))
    return layout


def chunks_of(array: ChunkedArray, parts: list[Array], row: int) -> Iterator[tuple[Path, Array]]:
    """The chunks that hold `parts`, which follow each other from the start of chunk row `row`."""
    pieces: list[Array] = []
    filled = 0
    for part in parts:
        while len(part):
            piece, part = part[: array.rows - filled], part[array.rows - filled :]
            pieces.append(piece)
            filled += len(piece)
            if filled == array.rows:
                yield from _chunk_row(array, pieces, row)
                pieces, filled, row = [], 0, row + 1
    if pieces:
        yield from _chunk_row(array, pieces, row)


def _chunk_row(array: ChunkedArray, pieces: list[Array], row: int) -> Iterator[tuple[Path, Array]]:
    if pieces[0].shape == array.chunk_shape:
        yield array.chunk_path(row), pieces[0]
        return
    pieces = [piece.reshape(len(piece), math.prod(piece.shape[1:])) for piece in pieces]
    columns = math.prod(array.chunk_shape[1:])
    for start in range(0, max(1, *(piece.shape[1] for piece in pieces)), columns):
        chunk = np.zeros((array.rows, columns), array.dtype)
        filled = 0
        for piece in pieces:
            part = piece[:, start : start + columns]
            chunk[filled : filled + len(part), : part.shape[1]] = part
            filled += len(part)
        yield array.chunk_path(row, start // columns), chunk
