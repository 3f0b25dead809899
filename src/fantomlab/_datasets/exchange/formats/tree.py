"""The files inside a folder or a zip archive. No name can lead outside it."""

import posixpath
import re
import shutil
import zipfile
from pathlib import Path

from fantomlab._core import InputError
from fantomlab._datasets.exchange.formats.base import Request, parsing

ZIP_MAGIC = b"PK\x03\x04"


def zip_members(path: Path) -> dict[str, zipfile.ZipInfo]:
    with parsing(path, "a zip archive"), zipfile.ZipFile(path) as archive:
        return {
            posixpath.normpath(member.filename.replace("\\", "/")): member
            for member in archive.infolist()
            if not member.is_dir() and not member.filename.startswith("__MACOSX/")
        }


class Tree:
    def __init__(self, root: Path, request: Request) -> None:
        self.root = root
        self._request = request
        self._members = None if root.is_dir() else zip_members(root)

    def label(self, name: str) -> str:
        return str(self.root / name)

    def file(self, name: str) -> Path | None:
        """Where `name` can be read, or None if it is absent. Archives unpack to scratch names."""
        inside = posixpath.normpath(name.replace("\\", "/"))
        escapes = bool(re.match(r"/|\.\.(/|$)|[A-Za-z]:", inside)) or "\0" in inside
        if not escapes and self._members is None:
            escapes = not (self.root / inside).resolve().is_relative_to(self.root.resolve())
        if escapes:
            raise InputError(
                f"{name!r} leads outside {self.root}, and is not followed; "
                "copy the file in and refer to it there"
            )
        if self._members is None:
            return self.root / inside if (self.root / inside).is_file() else None
        return self._unpack(self._members[inside]) if inside in self._members else None

    def require(self, name: str) -> Path:
        path = self.file(name)
        if path is None:
            raise InputError(f"{self.label(name)} is missing; copy the whole project again")
        return path

    def _unpack(self, member: zipfile.ZipInfo) -> Path:
        label = self.label(member.filename)
        self._request.require_room(member.file_size, f"unpacking {label}")
        path = self._request.scratch_file()
        with (
            parsing(label, "a member of a zip archive"),
            zipfile.ZipFile(self.root) as archive,
            archive.open(member) as packed,
            path.open("wb") as unpacked,
        ):
            shutil.copyfileobj(packed, unpacked, 1 << 20)
        return path
