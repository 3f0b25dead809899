"""Reading a dataset."""

import operator
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._core import Array, Floats, InputError, ordered_map, spans
from fantomlab._datasets.batch import Batch
from fantomlab._datasets.source import Info, Recorded, Source
from fantomlab._datasets.store.chunks import ChunkedArray, DamagedDatasetError
from fantomlab._datasets.store.header import Header

_READING_THREADS = 2


class StoredArray:
    """The committed rows of an array on disk. Indexing reads, checks and returns NumPy arrays."""

    def __init__(
        self, chunks: ChunkedArray, shape: tuple[int, ...], lengths: "StoredArray | None" = None
    ) -> None:
        self.shape = shape
        self.dtype = np.dtype(chunks.dtype.name)
        self.ndim = len(shape)
        self._chunks = chunks
        self._lengths = lengths
        self._recent: tuple[int, Array] | None = None

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{self._chunks.folder.name} on disk: {self.shape} {self.dtype}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self._read(0, len(self)), dtype)

    def __getitem__(self, index: Any) -> Array:
        rows, *rest = (index or (slice(None),)) if isinstance(index, tuple) else (index,)
        if rows is Ellipsis:
            rows, rest = slice(None), [Ellipsis, *rest]
        if isinstance(rows, slice):
            span = range(*rows.indices(len(self)))
            if span.step == 1 and not rest:
                return self._read(span.start, span.start + len(span))
            return self._gather(np.arange(span.start, span.stop, span.step), rest)
        wanted = self._row_numbers(rows)
        found: Array
        if wanted.ndim == 0:
            found = self._read(int(wanted), int(wanted) + 1)[(0, *rest)]
        elif wanted.ndim == 1 and not any(np.ndim(part) for part in rest):
            found = self._gather(wanted, rest)
        else:
            found = self._gather(wanted.ravel(), [])
            found = found[(np.arange(wanted.size).reshape(wanted.shape), *rest)]
        return found

    def _row_numbers(self, rows: Any) -> Array:
        wanted = np.asarray(rows)
        if wanted.dtype == bool and wanted.shape == (len(self),):
            return np.flatnonzero(wanted)
        if wanted.size and wanted.dtype.kind not in "iu":
            raise IndexError(f"choose traces by integers, a slice or {len(self)} booleans")
        wanted = wanted.astype(np.int64)
        outside = wanted[(wanted < -len(self)) | (wanted >= len(self))]
        if outside.size:
            raise IndexError(f"trace {outside[0]} is outside a dataset of {len(self)} traces")
        return np.where(wanted < 0, wanted + len(self), wanted)

    def _gather(self, rows: Array, rest: list[Any]) -> Array:
        """Chunk by chunk, so that a few columns of a huge dataset take little memory."""
        row_shape = self._read(0, 0)[(slice(None), *rest)].shape[1:]
        out = np.empty((len(rows), *row_shape), self.dtype)
        order = np.argsort(rows, kind="stable")
        edges = np.flatnonzero(np.diff(rows[order] // self._chunks.rows)) + 1
        for places in np.split(order, edges) if len(rows) else ():
            first, last = int(rows[places[0]]), int(rows[places[-1]])
            out[places] = self._read(first, last + 1)[(slice(None), *rest)][rows[places] - first]
        return out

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


class _StoredFields(Mapping[str, Array]):
    """Each is loaded on first use, and is read-only."""

    def __init__(self, arrays: Mapping[str, StoredArray]) -> None:
        self._arrays, self._loaded = arrays, dict[str, Array]()

    def __getitem__(self, name: str) -> Array:
        if name not in self._loaded:
            self._loaded[name] = self._arrays[name][:]
            self._loaded[name].flags.writeable = False
        return self._loaded[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._arrays if name not in ("traces", "lengths"))

    def __len__(self) -> int:
        return len(self._arrays) - 2


class _Field:
    """The field of this attribute's name, or None. One that is set stands in for the stored one."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, data: "Dataset | None", owner: type) -> Any:
        return self if data is None else data.fields.get(self._name)

    def __set__(self, data: "Dataset", value: Any) -> None:
        array: Any = None if value is None else np.asarray(value)
        if array is not None and array.shape[:1] != (len(data),):
            raise InputError(f"{self._name} needs a row for each of the {len(data)} traces")
        data._assigned[self._name] = array
        arrays = data._arrays | {self._name: array}
        data._arrays = {name: part for name, part in arrays.items() if part is not None}
        data.fields = _StoredFields(data._arrays)


class Dataset(Recorded):
    """The traces that were committed when the dataset was opened. See `open_dataset`.

    `traces` stays on disk and is indexed like a NumPy array. The other per-trace arrays are
    loaded on first use, are read-only, and are None where the dataset does not have them.
    """

    plaintexts = _Field()
    ciphertexts = _Field()
    keys = _Field()
    tweaks = _Field()
    groups = _Field()
    cycles = _Field()
    plaintext_shares = _Field()
    key_shares = _Field()
    mask_seeds = _Field()

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        header = self._header = Header.read(Path(path))
        self.cipher: str | None = header.cipher
        self.source: str = header.source
        """One of "emulated", "measured" and "imported"."""
        self.scale: float = header.scale
        self.offset: float = header.offset
        self.limits: tuple[float, float] | None = header.limits
        """The stored values at which the ADC clips, if known."""
        self.provenance: dict[str, Any] = header.provenance
        self.settings: dict[str, Any] = header.settings
        self._arrays = self._open_arrays()
        self.traces: StoredArray = self._arrays["traces"]
        """(traces, samples) in the ADC's own type; zero past each trace's length."""
        self.fields = _StoredFields(self._arrays)
        self._assigned: dict[str, Array | None] = {}

    @property
    def samples(self) -> int:
        return self._header.samples

    @property
    def info(self) -> Info:  # type: ignore[override]
        names = ("source", "cipher", "scale", "offset", "limits", "provenance")
        return Info(**{name: getattr(self, name) for name in names})

    def _open_arrays(self) -> dict[str, StoredArray]:
        count = len(self)
        if count:
            layout = {
                name: ChunkedArray.open(
                    self.path / name, count, self.samples if name == "traces" else 0
                )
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
        return {"traces": StoredArray(traces, (count, self.samples), arrays["lengths"]), **arrays}

    def __len__(self) -> int:
        return self._header.committed

    def __repr__(self) -> str:
        return f"<Dataset {self.path}: {len(self)} {self.source} traces of {self.samples} samples>"

    @cached_property
    def lengths(self) -> Array:
        """(traces,) samples in each trace."""
        return _StoredFields(self._arrays)["lengths"]

    def values(self, start: int = 0, stop: int | None = None) -> Floats:
        """Traces start..stop-1 as float64 in the source's units; NaN past a trace's length."""
        values = self.traces[start:stop].astype(np.float64)
        values *= self.scale
        values += self.offset
        values[np.arange(self.samples) >= self._arrays["lengths"][start:stop][:, None]] = np.nan
        return values

    def batches(
        self, rows: int | None = None, *, start: int = 0, stop: int | None = None
    ) -> Iterator[Batch]:
        """Traces start..stop-1 in order, `rows` at a time (default: about 16 MB of samples).

        Every batch is `samples` wide. The next two are read while the caller works.
        """
        rows = self.batch_size if rows is None else operator.index(rows)
        if rows < 1:
            raise InputError(f"rows must be at least 1, not {rows}")
        start, stop, _ = slice(start, stop).indices(len(self))
        return self.read(range(start, stop), rows)

    def to_scared(self, *, pad: bool = False) -> Any:
        """A trace header set for scared, which reads from disk as it goes.

        Traces of unequal length are refused unless `pad` allows zeros after them.
        """
        from fantomlab._datasets.exchange.scared import trace_header_set

        return trace_header_set(self, pad=pad)

    @property
    def batch_size(self) -> int:
        fit, chunk = super().batch_size, self.traces._chunks.rows
        return fit // chunk * chunk or fit

    def read(self, rows: range, size: int, threads: int | None = None) -> Iterator[Batch]:
        parts = spans(rows.stop, size, rows.start)
        return ordered_map(self._batch, parts, _READING_THREADS, ahead=_READING_THREADS)

    def for_worker(self, rows: range) -> tuple[Source, range]:
        light = Dataset(self.path.resolve())  # without the fields that are loaded
        for name, array in self._assigned.items():
            setattr(light, name, array)
        return light, rows

    def _batch(self, rows: slice) -> Batch:
        batch = Batch.of({name: array[rows] for name, array in self._arrays.items()})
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
