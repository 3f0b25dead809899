"""The formats that can be read and written."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from fantomlab._core import InputError
from fantomlab._datasets.exchange.formats import (
    chipwhisperer,
    csv,
    hdf5,
    lecroy,
    matlab,
    npy,
    npz,
    tektronix_isf,
    tektronix_wfm,
    trs,
    trs_writer,
    zarr,
)
from fantomlab._datasets.exchange.formats.base import Request, TraceSet, first_bytes
from fantomlab._datasets.exchange.formats.outgoing import Outgoing


class Format(Protocol):
    """A format's module."""

    NAME: str

    @property
    def OPTIONS(self) -> tuple[str, ...]:
        """The fields of `Request` that it heeds."""

    def recognises(self, path: Path, head: bytes) -> bool:
        """`head` is the start of the file, and empty for a folder."""

    def read(self, path: Path, request: Request) -> list[TraceSet]: ...


# The first that recognises a file reads it, so the vaguest come last.
READERS: tuple[Format, ...] = (
    chipwhisperer,
    npy,
    zarr,
    npz,
    hdf5,
    tektronix_wfm,
    tektronix_isf,
    lecroy,
    matlab,
    trs,
    csv,
)

WRITERS: dict[str, Callable[[Outgoing, Path], None]] = {
    ".npz": npz.write,
    ".ets": hdf5.write_ets,
    ".trs": trs_writer.write,
    ".cwp": chipwhisperer.write,
    ".zip": chipwhisperer.write_zip,
}


def head_of(path: Path) -> bytes:
    if path.is_dir():
        return b""
    if not path.is_file():
        fault = "is not a regular file; save it first" if path.exists() else "does not exist"
        raise InputError(f"{path} {fault}")
    try:
        head = first_bytes(path)
    except PermissionError:
        raise InputError(f"{path} cannot be read: permission denied") from None
    if not head:
        raise InputError(f"{path} is empty; copy or save it again")
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the data; run git lfs pull")
    return head


def format_of(path: Path) -> Format | None:
    head = head_of(path)
    return next((reader for reader in READERS if reader.recognises(path, head)), None)
