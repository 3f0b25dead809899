"""The build cache. Files are named by content and appear whole, so processes need no lock.

An entry's modification time is that of its last use, and each new entry prunes the others.
"""

import hashlib
import os
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from fantomlab._core.errors import FantomlabError

_MOST_BYTES = 512 << 20
_OLDEST = 30 * 24 * 3600
_IN_USE = 3600
"""Seconds for which an entry stays in any case: another process may be about to open it."""
# FANTOMLAB_CACHE may name a folder that already has an `images` of the user's own.
_OWN_NAMES = re.compile(
    r"[0-9a-f]{32}\.(elf|object|host|hex|so|dll|draft)|.+-.+-([0-9a-f]{8}){1,2}\.[cS]"
)


def cache_folder() -> Path:
    if chosen := os.environ.get("FANTOMLAB_CACHE"):
        root = Path(chosen).expanduser()
    else:
        root = platformdirs.user_cache_path("fantomlab", appauthor=False, opinion=False)
    folder = root.absolute() / "images"
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FantomlabError(
            f"cannot write to the build cache {folder} ({error.strerror}); "
            "set FANTOMLAB_CACHE to a writable folder"
        ) from error


def fetch(name: str) -> bytes | None:
    """An entry's content, if it is there. This counts as a use."""
    path = cache_folder() / name
    with suppress(OSError):  # A read-only cache still serves what it has.
        os.utime(path)
    with suppress(OSError):
        return path.read_bytes()
    return None


def store(name: str, content: bytes) -> Path:
    """Put `content` in the cache, unless it is there already."""
    path = cache_folder() / name
    if fetch(name) != content:
        draft = path.with_name(f"{secrets.token_hex(16)}.draft")
        with _writing(path.parent):
            draft.write_bytes(content)
            try:
                draft.replace(path)
            except PermissionError:
                # Windows replaces no open file: another process may have just stored and used it.
                draft.unlink()
                if fetch(name) != content:
                    raise
        _prune(path.parent)
    return path


def fetch_sealed(name: str) -> bytes | None:
    """What `store_sealed` was given, unless it has been damaged."""
    sealed = fetch(name) or b""
    return sealed[32:] if sealed[:32] == hashlib.sha256(sealed[32:]).digest() else None


def store_sealed(name: str, content: bytes) -> None:
    store(name, hashlib.sha256(content).digest() + content)


def cached(name: str, build: Callable[[], bytes]) -> bytes:
    """What `build` gave before under this name."""
    if (content := fetch_sealed(name)) is None:
        store_sealed(name, content := build())
    return content


def _prune(folder: Path) -> None:
    """Keep the most recently used entries that fit. Others may be using or pruning them too."""
    entries = []
    for path in folder.iterdir():
        if _OWN_NAMES.fullmatch(path.name):
            with suppress(OSError):
                status = path.stat()
                entries.append((status.st_mtime, status.st_size, path))
    now, total = time.time(), 0
    for used, size, path in sorted(entries, reverse=True):
        total += size
        if now - used > (_IN_USE if total > _MOST_BYTES else _OLDEST):
            with suppress(OSError):
                if path.stat().st_mtime == used:
                    path.unlink()
