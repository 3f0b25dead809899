"""Arrays that stay on disk, and are read some rows at a time."""

import math
import mmap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from fantomlab._core import Array, InputError
from fantomlab._datasets.views.rows import LazyRows


class LazyArray(Protocol):
    """What importing needs of an array. NumPy's own will do."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def T(self) -> "LazyArray": ...

    def __getitem__(self, rows: slice, /) -> Array: ...


Arrays = Mapping[str, LazyArray | str]
"""By path, with "/" between levels. A string says why that array cannot be read."""


@dataclass(frozen=True)
class FileArray:
    """An array that lies uncompressed in a file. Build it with `at`, which checks its size."""

    path: Path
    start: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def at(
        cls,
        path: Path,
        start: int,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        *,
        row_bytes: int | None = None,
        by_column: bool = False,
        origin: object = None,
    ) -> "FileArray":
        shape = tuple(map(int, shape))
        strides = [
            dtype.itemsize * math.prod(shape[:axis] if by_column else shape[axis + 1 :])
            for axis in range(len(shape))
        ]
        if row_bytes is not None:
            strides[0] = row_bytes
        end = start
        if math.prod(shape):
            end += dtype.itemsize + sum((n - 1) * s for n, s in zip(shape, strides, strict=True))
        size = path.stat().st_size
        if min(start, *shape, *strides, 0) < 0 or end > size:
            raise InputError(
                f"{origin or path} is truncated, or its header is wrong: it claims "
                f"{' x '.join(map(str, shape))} {dtype.name} values, which need {end} bytes, "
                f"and it has {size}; copy or save it again"
            )
        return cls(path, start, dtype, shape, tuple(strides))

    @property
    def T(self) -> "FileArray":
        return replace(self, shape=self.shape[::-1], strides=self.strides[::-1])

    def __getitem__(self, rows: slice, /) -> Array:
        if not math.prod(self.shape) * self.dtype.itemsize:
            return np.empty(self.shape, self.dtype)[rows]
        # Mapped anew for each read, so that the pages of a huge file do not pile up in memory.
        with self.path.open("rb") as file:
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        whole: Array = np.ndarray(self.shape, self.dtype, memory, self.start, self.strides)
        return np.array(whole[rows], order="C")


@dataclass(frozen=True)
class RowView:
    """The first rows of a table, or a small table in another shape."""

    table: LazyArray
    shape: tuple[int, ...]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.table.dtype

    @property
    def T(self) -> LazyArray:
        return self[:].T

    def __getitem__(self, rows: slice, /) -> Array:
        if self.shape[1:] == self.table.shape[1:] and self.shape[0] <= self.table.shape[0]:
            return self.table[slice(*rows.indices(self.shape[0]))]
        return self.table[:].reshape(self.shape)[rows]


@dataclass(frozen=True)
class ContainerArray:
    """An array in an HDF5 or Zarr container, which `read` indexes as it is stored."""

    read: Callable[[Any], Array]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    transposed: bool = False

    @property
    def T(self) -> "ContainerArray":
        return replace(self, shape=self.shape[::-1], transposed=not self.transposed)

    def __getitem__(self, rows: slice, /) -> Array:
        return self.read((..., rows)).T if self.transposed else self.read(rows)


@dataclass(frozen=True)
class Mapped:
    """A table whose rows pass through a function as they are read."""

    table: LazyArray
    change: Callable[[Array], Array]

    @cached_property
    def _empty(self) -> Array:
        return self.change(np.empty((0, *self.table.shape[1:]), self.table.dtype))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.table.shape[0], *self._empty.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._empty.dtype

    @property
    def T(self) -> LazyArray:
        return self[:].T

    def __getitem__(self, rows: slice, /) -> Array:
        return self.change(self.table[rows])


def columns_of(table: LazyArray, columns: Sequence[int]) -> LazyArray:
    if list(columns) == list(range(table.shape[1])):
        return table
    return Mapped(table, partial(np.take, indices=np.array(columns, np.intp), axis=1))


def row_bytes(table: LazyArray | LazyRows) -> int:
    return math.prod(table.shape[1:]) * table.dtype.itemsize


def in_memory(table: LazyArray) -> Array:
    """A narrow table, which may be cut from one that is too large to be read at once."""
    wide = table.table if isinstance(table, Mapped) else table
    step = max(1, (16 << 20) // max(1, row_bytes(wide)))
    return np.concatenate([table[row : row + step] for row in range(0, table.shape[0], step)])
