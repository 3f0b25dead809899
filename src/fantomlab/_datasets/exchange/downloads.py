"""The catalogue of public trace sets, and checked downloads from it."""

import hashlib
import http.client
import re
import urllib.parse
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any

import msgspec

from fantomlab._core import (
    FantomlabError,
    InputError,
    check_known,
    progress_bar,
    publish,
    read_text,
    resource,
    staging_folder,
)

_VERSION = 1
_TIMEOUT_SECONDS = 30
_RELATIVE_PATH = re.compile(r"\w[\w.+ -]*(/\w[\w.+ -]*)*")


@dataclass(frozen=True, kw_only=True)
class RemoteFile:
    path: str
    """Below the set's address, and below the folder that it is fetched to."""
    bytes: int
    sha256: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]


@dataclass(frozen=True, kw_only=True)
class PublicSet:
    description: str
    credit: str
    licence: str
    address: str
    files: list[RemoteFile]
    import_arguments: list[str] = field(default_factory=lambda: ["{}"])
    """For `fantomlab import`; "{}" stands for the folder."""

    @property
    def bytes(self) -> int:
        return sum(file.bytes for file in self.files)


class _Catalogue(msgspec.Struct):
    version: int
    sets: dict[str, dict[str, Any]]


def read_catalogue(path: Path | None = None) -> dict[str, PublicSet]:
    path = path or resource("datasets") / "catalogue.toml"
    try:
        catalogue = msgspec.toml.decode(read_text(path), type=_Catalogue)
        if catalogue.version != _VERSION:
            raise ValueError(f"it has version {catalogue.version}, and {_VERSION} is read")
        return {name: _parse_set(name, entry) for name, entry in catalogue.sets.items()}
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise InputError(f"catalogue {path} cannot be read: {error}") from None


def _parse_set(name: str, entry: dict[str, Any]) -> PublicSet:
    check_known("entry", entry, [known.name for known in fields(PublicSet)])
    try:
        found = msgspec.convert(entry, PublicSet)
    except msgspec.ValidationError as error:
        raise ValueError(f"in the set {name}: {error}") from None
    if urllib.parse.urlsplit(found.address).scheme not in ("http", "https"):
        raise ValueError(f"the address of {name} must start with https:// or http://")
    for path in (name, *(file.path for file in found.files)):
        if not _RELATIVE_PATH.fullmatch(path):
            raise ValueError(f"{path!r} must be a plain relative path")
    return found


def fetch(public: PublicSet, folder: Path) -> None:
    """Download what `folder` lacks. A file appears only once its checksum is right."""
    missing = [file for file in public.files if not _is_present(file, folder / file.path)]
    total = sum(file.bytes for file in missing)
    with progress_bar(True, "downloading", total, unit="bytes", delay=1) as bar:
        for file in missing:
            address = f"{public.address.rstrip('/')}/{urllib.parse.quote(file.path)}"
            with staging_folder(folder / file.path) as scratch:
                _download(address, file, scratch / "download", bar.update)
                publish(scratch / "download", folder / file.path)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_present(file: RemoteFile, path: Path) -> bool:
    if path.exists() and (not path.is_file() or _sha256(path) != file.sha256):
        raise InputError(
            f"{path} exists with another checksum, and is never overwritten; move it away"
        )
    return path.exists()


def _download(address: str, file: RemoteFile, path: Path, advance: Callable[[int], object]) -> None:
    size = 0
    try:
        with (
            urllib.request.urlopen(address, timeout=_TIMEOUT_SECONDS) as reply,
            path.open("wb") as out,
        ):
            while size <= file.bytes and (block := reply.read(1 << 16)):
                size += out.write(block)
                advance(len(block))
    except (OSError, http.client.HTTPException, ValueError) as error:
        raise FantomlabError(f"cannot download {address}: {error}; try again later") from error
    if size != file.bytes or _sha256(path) != file.sha256:
        found = "more" if size > file.bytes else f"{size} bytes with SHA-256 {_sha256(path)}"
        raise FantomlabError(
            f"{address} fails its checksum: expected {file.bytes} bytes with SHA-256 "
            f"{file.sha256}, and got {found}; the download was discarded"
        )
