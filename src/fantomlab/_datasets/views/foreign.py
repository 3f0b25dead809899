"""The arrays that users hold: in memory, mapped from a file, or in a container such as HDF5."""

import mmap
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._core import Array, InputError, as_array
from fantomlab._datasets.source import BATCH_BYTES, rows_in
from fantomlab._datasets.views.rows import LazyRows, Rows, Selected, as_numbers, as_slice, runs

_BYTES_WORTH_A_SEEK = 64 << 10
_BYTES_MAPPED_AT_ONCE = 32 << 20
_Reading = Callable[[LazyRows], Array]


def lazy(array: Any, name: str) -> LazyRows:
    """`array` is not read, unless it is a list or the like."""
    if isinstance(array, LazyRows):
        return array
    if isinstance(array, np.ma.MaskedArray) and np.any(array.mask):
        raise InputError(f"{name} has masked entries, which would count as data; fill or drop them")
    if isinstance(array, np.memmap) and isinstance(_root(array).base, mmap.mmap):
        return _Mapped(array) if array.mode != "c" else InMemory(array)
    stored = hasattr(array, "chunks") and isinstance(getattr(array, "dtype", None), np.dtype)
    return _Contained(array, name) if stored else InMemory(as_array(array, name))


class InMemory(LazyRows):
    def __init__(self, array: Array) -> None:
        self._array = np.asarray(array)
        self.shape, self.dtype = array.shape, array.dtype.newbyteorder("=")

    def take(self, rows: Rows) -> Array:
        if isinstance(rows, range):
            return np.array(self._array[as_slice(rows)], self.dtype, order="C")
        return np.ascontiguousarray(self._array[rows], self.dtype)

    def portable(self, rows: Rows) -> LazyRows:
        return InMemory(self._array[as_slice(rows) if isinstance(rows, range) else rows])

    def stretch(self, row: int, start: int, stop: int) -> Array:
        return np.array(self._array[row, start:stop], self.dtype)


def _root(array: Any) -> Any:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


class _Mapped(InMemory):
    """A memory map that shares its pages with the file."""

    def __init__(self, array: Array) -> None:
        super().__init__(array)
        self._root = _root(array)

    def take(self, rows: Rows) -> Array:
        if isinstance(rows, range) and rows.step == 1:
            return self._released(super().take(rows))
        # The system maps a row's neighbours with it, so scattered rows would map the whole file.
        numbers, out = as_numbers(rows), self._empty(len(rows))
        for places in runs(numbers * self.row_bytes // _BYTES_MAPPED_AT_ONCE):
            out[places] = self._released(super().take(numbers[places]))
        return out

    def stretch(self, row: int, start: int, stop: int) -> Array:
        return self._released(super().stretch(row, start, stop))

    def _released(self, found: Array) -> Array:
        if sys.platform != "win32":
            self._root.base.madvise(mmap.MADV_DONTNEED)  # or the pages pile up in this process
        return found

    def portable(self, rows: Rows) -> LazyRows:
        root = self._root
        if root.filename is None:
            return super().portable(rows)
        if root.mode != "r":
            root.flush()
        start = root.offset + self._array.ctypes.data - root.ctypes.data
        place = _InFile(Path(root.filename), start, self._array.strides)
        return Selected(_Reopened(place, self.shape, self._array.dtype), rows)


class _Contained(LazyRows):
    """An array of h5py, Zarr or Dask. All of those take slices, and are slow with lists."""

    def __init__(self, array: Any, name: str) -> None:
        self._array, self._name = array, name
        self.shape, self.dtype = tuple(array.shape or ()), array.dtype.newbyteorder("=")

    def take(self, rows: Rows) -> Array:
        if isinstance(rows, range) and rows.step == 1:
            return self._read(as_slice(rows)) if rows else self._empty(0)
        numbers, out = as_numbers(rows), self._empty(len(rows))
        order = np.argsort(numbers, kind="stable")
        ascending = numbers[order]
        far = np.diff(ascending) * self.row_bytes > _BYTES_WORTH_A_SEEK
        if self._array.chunks:  # a chunk is unpacked whole, for any row of it
            far &= np.diff(ascending // np.max(self._array.chunks[0])) > 0
        far |= np.diff(ascending // rows_in(BATCH_BYTES, self.row_bytes)) > 0
        for places in np.split(order, np.flatnonzero(far) + 1) if len(rows) else ():
            first, last = int(numbers[places[0]]), int(numbers[places[-1]])
            out[places] = self._read(slice(first, last + 1))[numbers[places] - first]
        return out

    def portable(self, rows: Rows) -> LazyRows:
        if not type(self._array).__module__.startswith("h5py"):
            return super().portable(rows)
        path = Path(self._array.file.filename).absolute()
        # A file that is open for writing is locked, and one in memory has no name.
        if self._array.file.mode != "r" or not path.is_file():
            return InMemory(self.take(rows))
        return Selected(_Reopened(_InHdf5(path, self._array.name), self.shape, self.dtype), rows)

    def stretch(self, row: int, start: int, stop: int) -> Array:
        return self._read((row, slice(start, stop)))

    def _read(self, index: slice | tuple[int, slice]) -> Array:
        try:
            return np.ascontiguousarray(self._array[index], self.dtype)
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(
                f"cannot read {self._name} from their file ({error}); it must stay open for as "
                "long as they are used, so save() them first if it cannot"
            ) from None


@dataclass(frozen=True)
class _InFile:
    path: Path
    start: int
    strides: tuple[int, ...]

    def read(self, how: _Reading, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        memory = np.memmap(self.path, mode="r")
        return how(_Mapped(np.ndarray(shape, dtype, memory, self.start, self.strides)))


@dataclass(frozen=True)
class _InHdf5:
    path: Path
    name: str

    def read(self, how: _Reading, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        import h5py

        with h5py.File(self.path, "r") as file:
            return how(_Contained(file[self.name], self.name))


class _Reopened(LazyRows):
    """An array as a worker finds it: by the name of its file."""

    def __init__(
        self, place: _InFile | _InHdf5, shape: tuple[int, ...], stored: np.dtype[Any]
    ) -> None:
        self._place, self._stored = place, stored
        self.shape, self.dtype = shape, stored.newbyteorder("=")

    def take(self, rows: Rows) -> Array:
        return self._read(lambda array: array.take(rows))

    def stretch(self, row: int, start: int, stop: int) -> Array:
        return self._read(lambda array: array.stretch(row, start, stop))

    def _read(self, how: _Reading) -> Array:
        try:
            return self._place.read(how, self.shape, self._stored)
        except OSError as error:
            raise InputError(
                f"a worker cannot read {self._place.path} ({error.strerror or error}); every "
                "worker must see the file under that name"
            ) from None
