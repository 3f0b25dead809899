"""One array of the store: plain Zarr 3, each chunk raw little-endian bytes and a CRC-32C.

Chunks are read and written here rather than through the zarr package, which takes a missing
chunk for fill values and does not flush to disk. Any Zarr 3 reader can open the result.
"""

import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from fantomlab._core import Array, InputError

METADATA = "zarr.json"
SAMPLE_TYPES = (
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    "float32",
    "float64",
)
FIELD_TYPES = (*SAMPLE_TYPES, "bool", "float16", "complex64", "complex128")
MOST_CHUNK_ITEMS = 1 << 28
_FILL_VALUES = {"b": False, "c": [0, 0]}
_CODECS = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]
_KEY_ENCODING = {"name": "default", "configuration": {"separator": "."}}
_CHECKSUM_BYTES = 4


class DamagedDatasetError(InputError):
    """Part of a dataset is missing, or is not what was written."""


def bytes_of(chunk: Array) -> memoryview:
    return chunk.reshape(-1).view(np.uint8).data


def checksum(chunk: Array) -> bytes:
    raw: Any = chunk.reshape(-1).view(np.uint8)
    return int(google_crc32c.value(raw)).to_bytes(_CHECKSUM_BYTES, "little")


@dataclass(frozen=True)
class ChunkedArray:
    """Where an array's chunks are. Only `traces` is ever cut along its second axis."""

    folder: Path
    dtype: np.dtype[Any]
    chunk_shape: tuple[int, ...]

    @classmethod
    def open(cls, folder: Path, committed: int, columns: int = 0) -> "ChunkedArray":
        try:
            metadata = json.loads((folder / METADATA).read_bytes())
            chunk_shape = tuple(metadata["chunk_grid"]["configuration"]["chunk_shape"])
            sound = (
                metadata["data_type"] in (SAMPLE_TYPES if columns else FIELD_TYPES)
                and metadata["codecs"] == _CODECS
                and metadata["chunk_key_encoding"] == _KEY_ENCODING
                and metadata["shape"][0] >= committed
                and (not columns or metadata["shape"][1] >= columns)
                and len(chunk_shape) == len(metadata["shape"])
                and all(type(size) is int and size > 0 for size in chunk_shape)
                and math.prod(chunk_shape) <= MOST_CHUNK_ITEMS
            )
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            sound = False
        if not sound:
            raise DamagedDatasetError(
                f"dataset {folder.parent} is damaged: {folder.name}/{METADATA} is missing or "
                "does not fit the dataset; restore it from a copy"
            )
        return cls(folder, np.dtype(metadata["data_type"]).newbyteorder("<"), chunk_shape)

    @property
    def rows(self) -> int:
        """Rows in a chunk."""
        return self.chunk_shape[0]

    def metadata(self, shape: tuple[int, ...]) -> dict[str, Any]:
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(shape),
            "data_type": self.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.chunk_shape}},
            "chunk_key_encoding": _KEY_ENCODING,
            "fill_value": _FILL_VALUES.get(self.dtype.kind, 0),
            "codecs": _CODECS,
            "attributes": {},
        }

    def chunk_path(self, row: int, column: int = 0) -> Path:
        position = (row, column, *[0] * len(self.chunk_shape))[: len(self.chunk_shape)]
        return self.folder / ".".join(["c", *map(str, position)])

    def read_chunk(self, row: int, column: int = 0, *, out: Array | None = None) -> Array:
        """A whole chunk, checked. `out` must be contiguous and of the chunk's shape."""
        path = self.chunk_path(row, column)
        chunk = np.empty(self.chunk_shape, self.dtype) if out is None else out
        try:
            with path.open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                file.readinto(bytes_of(chunk))
                stored = file.read(_CHECKSUM_BYTES)
        except FileNotFoundError:
            fault = "is missing"
        else:
            if size != chunk.nbytes + _CHECKSUM_BYTES:
                fault = f"has {size} bytes instead of {chunk.nbytes + _CHECKSUM_BYTES}"
            elif stored != checksum(chunk):
                fault = "fails its checksum"
            else:
                return chunk
        raise DamagedDatasetError(
            f"dataset {self.folder.parent} is damaged: chunk {self.folder.name}/{path.name} "
            f"(from trace {row * self.rows}) {fault}; restore it from a copy, or capture again"
        )
