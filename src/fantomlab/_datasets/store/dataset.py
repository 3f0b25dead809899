"""Reading a dataset."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._core import Array
from fantomlab._datasets.batch import Batch
from fantomlab._datasets.source import INFO_NAMES, Info
from fantomlab._datasets.store.chunks import ChunkedArray, DamagedDatasetError
from fantomlab._datasets.store.header import Header
from fantomlab._datasets.views.rows import LazyRows, Rows, as_numbers, runs
from fantomlab._datasets.views.view import View


class StoredArray(LazyRows):
    """The committed rows of an array on disk. Indexing reads, checks and returns NumPy arrays."""

    def __init__(
        self, chunks: ChunkedArray, shape: tuple[int, ...], lengths: "StoredArray | None" = None
    ) -> None:
        self.shape = shape
        self.dtype = np.dtype(chunks.dtype.name)
        self.chunk_rows = chunks.rows
        self._chunks = chunks
        self._lengths = lengths
        self._recent: tuple[int, Array] | None = None
        self._checked: dict[tuple[int, int], tuple[int, int]] = {}
        """The size and time that a chunk's file had when it passed its checksum."""

    def __repr__(self) -> str:
        return f"<{self._chunks.folder.name} on disk: {self.shape} {self.dtype}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredArray, (self._chunks, self.shape, self._lengths)

    def take(self, rows: Rows) -> Array:
        if isinstance(rows, range) and rows.step == 1:
            return self._read(rows.start, rows.start + len(rows))
        numbers, out = as_numbers(rows), self._empty(len(rows))
        chunks, within = np.divmod(numbers, self.chunk_rows)
        for places in runs(chunks):
            out[places] = self._pick(int(chunks[places[0]]), within[places])
        return out

    def stretch(self, row: int, start: int, stop: int) -> Array:
        chunks, out = self._chunks, np.zeros(stop - start, self.dtype)
        (place, within), width = divmod(row, chunks.rows), chunks.chunk_shape[1]
        if self._lengths is not None:  # chunks of nothing but padding are never written
            stop = min(stop, int(self._lengths[row]))
        for first in range(start - start % width, stop if start < stop else 0, width):
            low, high = max(start, first), min(stop, first + width)
            chunk = self._checked_once(place, first // width)
            out[low - start : high - start] = chunk[within, low - first : high - first]
        return out

    def _pick(self, row: int, within: Array) -> Array:
        if self.shape[1:] > self._chunks.chunk_shape[1:]:  # the rows go on in further chunks
            return self._chunk_rows(row)[within]
        return np.asarray(self._checked_once(row, 0)[(within, *map(slice, self.shape[1:]))])

    def _checked_once(self, row: int, column: int) -> Array:
        """Shuffled batches each need a little of every chunk, so a chunk is checked only once."""
        chunks, stamp = self._chunks, None
        with suppress(FileNotFoundError), chunks.chunk_path(row, column).open("rb") as file:
            status = os.fstat(file.fileno())
            stamp = status.st_size, status.st_mtime_ns
            if self._checked.get((row, column)) == stamp:
                return np.memmap(file, chunks.dtype, "r", shape=chunks.chunk_shape)
        found = chunks.read_chunk(row, column)
        if stamp:
            self._checked[row, column] = stamp
        return found

    def _read(self, start: int, stop: int) -> Array:
        chunks = self._chunks
        out = np.empty((stop - start, *self.shape[1:]), chunks.dtype)
        position = start
        while position < stop:
            row, skip = divmod(position, chunks.rows)
            count = min(chunks.rows - skip, stop - position)
            part = out[position - start : position - start + count]
            if part.shape == chunks.chunk_shape:
                chunks.read_chunk(row, out=part)
            else:
                part[:] = self._chunk_rows(row)[skip : skip + count]
            position += count
        return out.astype(self.dtype, copy=False)

    def _chunk_rows(self, row: int) -> Array:
        """All rows of one row of chunks. The last one read is kept, for row-by-row loops."""
        recent = self._recent
        if recent is None or recent[0] != row:
            recent = self._recent = row, self._assemble(row)
        return recent[1]

    def _assemble(self, row: int) -> Array:
        chunks = self._chunks
        if self._lengths is None:
            return chunks.read_chunk(row)
        columns = chunks.chunk_shape[1]
        if self.shape[1] <= columns:
            return chunks.read_chunk(row)[:, : self.shape[1]]
        # Chunks that would hold nothing but padding are never written.
        longest = int(self._lengths[row * chunks.rows : (row + 1) * chunks.rows].max())
        out = np.zeros((chunks.rows, self.shape[1]), chunks.dtype)
        for start in range(0, max(longest, 1), columns):
            part = out[:, start : start + columns]
            part[:] = chunks.read_chunk(row, start // columns)[:, : part.shape[1]]
        return out


class Dataset(View):
    """The traces that were committed when the dataset was opened. See `open_dataset`.

    `traces` stays on disk and is indexed like a NumPy array. The other per-trace arrays are
    loaded on first use, are read-only, and are None where the dataset does not have them.
    """

    traces: StoredArray
    """(traces, samples) in the ADC's own type; zero past each trace's length."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        header = self._header = Header.read(Path(path))
        self.settings: dict[str, Any] = header.settings
        stored = {name: value for name, value in vars(header).items() if name in INFO_NAMES}
        super().__init__(self._open_arrays(), Info(**stored))

    def _open_arrays(self) -> dict[str, StoredArray]:
        count, samples = self._header.committed, self._header.samples
        if count:
            layout = {
                name: ChunkedArray.open(self.path / name, count, samples if name == "traces" else 0)
                for name in self._header.arrays
            }
        else:
            layout = {
                "traces": ChunkedArray(self.path / "traces", np.dtype("<i2"), (1, 1)),
                "lengths": ChunkedArray(self.path / "lengths", np.dtype("<i8"), (1,)),
            }
        traces = layout.pop("traces")
        arrays = {
            name: StoredArray(chunks, (count, *chunks.chunk_shape[1:]))
            for name, chunks in layout.items()
        }
        return {"traces": StoredArray(traces, (count, samples), arrays["lengths"]), **arrays}

    def __repr__(self) -> str:
        return f"<Dataset {self.path}: {len(self)} {self.source} traces of {self.samples} samples>"

    def to_scared(self, *, pad: bool = False) -> Any:
        """A trace header set for scared, which reads from disk as it goes.

        Traces of unequal length are refused unless `pad` allows zeros after them.
        """
        from fantomlab._datasets.exchange.scared import trace_header_set

        return trace_header_set(self, pad=pad)

    @property
    def batch_size(self) -> int:
        fit, chunk = super().batch_size, self.traces.chunk_rows
        return fit // chunk * chunk or fit

    def _batch(self, rows: slice) -> Batch:
        batch = super()._batch(rows)
        if len(batch) and batch.lengths.max() > self.samples:
            raise DamagedDatasetError(
                f"dataset {self.path} is damaged: it claims {self.samples} samples, but holds a "
                f"trace of {batch.lengths.max()}; restore its zarr.json from a copy"
            )
        return batch

    def verify(self) -> None:
        """Read everything, which raises at the first chunk that is damaged or missing."""
        for _ in self.batches():
            pass


def open_dataset(path: str | os.PathLike[str]) -> Dataset:
    """Open a dataset for reading. This is safe while a capture is still writing to it."""
    return Dataset(path)
