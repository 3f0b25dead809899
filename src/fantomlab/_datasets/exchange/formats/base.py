"""What a format's reader is given, and what it hands back."""

import errno
import itertools
import math
import mmap
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from fantomlab._core import Array, FantomlabError, InputError

MAX_SAMPLES = 1 << 27
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


class Table(Protocol):
    """An array that may still be on disk, and is read some rows at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def T(self) -> "Table": ...

    def __getitem__(self, rows: slice, /) -> Array: ...


@dataclass(kw_only=True)
class TraceSet:
    """The traces of one file, or of one segment of a project. It keeps no file open."""

    origin: str
    """The file, as messages name it."""
    traces: Table
    fields: dict[str, Table] = field(default_factory=dict)
    """Per-trace arrays, under the names that `Batch` gives them."""
    scale: float = 1.0
    offset: float = 0.0
    limits: list[float] | None = None
    details: dict[str, Any] = field(default_factory=dict)
    """What the file says of itself: "unit", "channel", "sample_interval" (seconds), and so on."""
    description: str | None = None
    """The text that fantomlab's own export left in the file."""

    def __len__(self) -> int:
        return self.traces.shape[0]


@dataclass(kw_only=True)
class Request:
    """The user's answers to what a file leaves open, and room to unpack it."""

    scratch: Path
    cleanup: ExitStack
    channel: str | None = None
    variable: str | None = None
    traces_in: str | None = None
    data_layout: str | None = None
    decimal: str | None = None
    notices: dict[str, None] = field(default_factory=dict)
    workers: dict[str, "subprocess.Popen[str]"] = field(default_factory=dict)
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def notice(self, text: str) -> None:
        """Said once, however many files give cause for it."""
        self.notices[text] = None

    def scratch_file(self) -> Path:
        return self.scratch / f"unpacked-{next(self._numbers)}"

    def require_room(self, size: int, what: str) -> None:
        free = shutil.disk_usage(self.scratch).free
        if size > free:
            raise InputError(f"{what} would take {size} bytes, and only {free} are free there")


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
        return FileArray(self.path, self.start, self.dtype, self.shape[::-1], self.strides[::-1])

    def __getitem__(self, rows: slice, /) -> Array:
        if not math.prod(self.shape) * self.dtype.itemsize:
            return np.empty(self.shape, self.dtype)[rows]
        # Mapped anew for each read, so that the pages of a huge file do not pile up in memory.
        with self.path.open("rb") as file:
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        whole: Array = np.ndarray(self.shape, self.dtype, memory, self.start, self.strides)
        return np.array(whole[rows], order="C")


@dataclass(frozen=True)
class View:
    """The first rows of a table, or a vector as a single row."""

    table: Table
    shape: tuple[int, ...]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.table.dtype

    @property
    def T(self) -> Table:
        return self[:].T

    def __getitem__(self, rows: slice, /) -> Array:
        if self.shape[1:] == self.table.shape[1:]:
            return self.table[slice(*rows.indices(self.shape[0]))]
        return self.table[:].reshape(self.shape)[rows]


def as_traces(table: Table, origin: object, request: Request) -> Table:
    """A matrix with one trace a row. A vector, either way up, is one trace."""
    shape = table.shape
    if len(shape) not in (1, 2):
        raise InputError(
            f"{origin} holds an array of shape {shape}; traces must be (traces, samples), or a "
            "single trace; reshape it"
        )
    if len(shape) == 1 or (shape[1] == 1 and request.traces_in is None):
        return View(table, (1, shape[0]))
    return table.T if request.traces_in == "columns" else table


@contextmanager
def parsing(origin: object, kind: str) -> Iterator[None]:
    """Turn whatever a third-party reader raises on a broken file into one line."""
    try:
        yield
    except FantomlabError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            raise
        reason = " ".join(str(error).split())[:160] or type(error).__name__
        raise InputError(
            f"{origin} is truncated or damaged: it cannot be read as {kind} ({reason}); "
            "copy or save it again"
        ) from error


def text_of(field: bytes) -> str:
    """A zero-terminated string in an instrument's header."""
    return field.partition(b"\0")[0].decode("latin-1").strip()


def listing(names: Iterable[object], most: int = 8) -> str:
    """A few names, for a message."""
    items = [str(name) for name in names]
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more or "none"
