"""Creating files and folders so that they appear whole or not at all."""

import logging
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fantomlab._core.errors import InputError


def sync_folder(folder: Path) -> None:
    """Make renames in `folder` survive a power cut, where the system offers that."""
    with suppress(OSError):  # Windows and some network file systems cannot sync a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def refuse_existing(path: Path, advice: str = "choose another name") -> None:
    """An empty folder counts as free, since nothing in it can be lost."""
    if path.is_symlink() or (path.exists() and (not path.is_dir() or any(path.iterdir()))):
        raise InputError(f"{path} already exists and is never overwritten; {advice}")


def check_sarif_file(path: Path) -> None:
    """A slip of the hand must not put a SARIF log in the place of a source or a result."""
    if path.suffix.lower() == ".sarif" and not path.is_dir():
        return
    if path.name in ("result.json", "record.json"):
        raise InputError(f"{path.name} is a record's own file; give sarif another name")
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(200)
        if not head or b"sarif-schema" in head:
            return
    if path.exists():
        raise InputError(f"{path} exists and is no SARIF file; give sarif another name")


@contextmanager
def staging_folder(path: Path) -> Iterator[Path]:
    """A scratch folder beside `path`, so on its file system. It is removed afterwards."""
    path = path.resolve()
    folder = path.with_name(f"{path.name[:100]}.partial-{secrets.token_hex(4)}")
    try:
        folder.mkdir(parents=True)
    except (NotADirectoryError, FileExistsError, PermissionError) as error:
        raise InputError(f"cannot create {path}: {error.strerror}; choose another place") from None
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def superseding(paths: Iterable[Path]) -> Iterator[None]:
    """Move aside the files that the block will write anew, and drop them once it has.

    However the block fails, no script then takes an old file for the new one, and none is lost.
    """
    places = {path: path.with_name(f"{path.name}.superseded") for path in paths}
    moved = [path.replace(aside) for path, aside in places.items() if path.is_file()]
    try:
        yield
        for path, aside in places.items():
            if path.is_file():
                aside.unlink(missing_ok=True)
    finally:
        if kept := [str(aside) for aside in moved if aside.exists()]:
            logging.getLogger(__name__).warning("the earlier output is now %s", " and ".join(kept))


def publish(staged: Path, path: Path) -> None:
    """Move a finished file or folder to `path`, unless something has appeared there."""
    refuse_existing(path)
    path = path.resolve()
    if path == Path.cwd():
        raise InputError(f"{path} is the current folder; name a new one inside it")
    if path.is_dir():
        path.rmdir()
    try:
        staged.rename(path)
    except OSError:
        refuse_existing(path)
        raise
    sync_folder(path.parent)
