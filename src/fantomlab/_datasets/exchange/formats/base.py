"""What a format's reader is given, and what it hands back."""

import errno
import itertools
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._core import FantomlabError, InputError
from fantomlab._datasets.exchange.formats.description import Description
from fantomlab._datasets.exchange.formats.lazy_arrays import LazyArray, RowView

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


@dataclass(kw_only=True)
class TraceSet:
    """The traces of one file, or of one segment of a project. It keeps no file open."""

    origin: str
    """The file, as messages name it."""
    traces: LazyArray
    fields: dict[str, LazyArray] = field(default_factory=dict)
    """Per-trace arrays, under the names that the dataset will give them."""
    scale: float = 1.0
    offset: float = 0.0
    limits: list[float] | None = None
    details: dict[str, Any] = field(default_factory=dict)
    """What the file says of itself: "unit", "channel", "sample_interval" (seconds), and so on."""
    description: Description | None = None
    """What fantomlab's own export left in the file."""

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
    dtype: np.dtype[Any] | None = None
    samples: int | None = None
    header: bool | None = None
    base: int | None = None
    ragged: bool = False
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


def as_traces(table: LazyArray, origin: object, request: Request) -> LazyArray:
    """A matrix with one trace a row. A vector, either way up, is one trace."""
    shape = table.shape
    if len(shape) not in (1, 2):
        raise InputError(
            f"{origin} holds an array of shape {shape}; traces must be (traces, samples), or a "
            "single trace; reshape it"
        )
    if len(shape) == 1 or (shape[1] == 1 and request.traces_in is None):
        return RowView(table, (1, shape[0]))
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


def first_bytes(path: Path, count: int = 1 << 16) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def text_of(field: bytes) -> str:
    """A zero-terminated string in an instrument's header."""
    return field.partition(b"\0")[0].decode("latin-1").strip()


def short_float(single: float) -> float:
    """A float32 as the number that was meant: 1e-9, and not 9.99999971718e-10."""
    return float(str(np.float32(single)))


def some_names(names: Iterable[object], most: int = 8) -> str:
    """A few names, for a message."""
    items = [str(name) for name in names]
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more or "none"
