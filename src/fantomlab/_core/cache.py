"""The build cache. Files are named by content and appear whole, so processes need no lock."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from fantomlab._core.errors import FantomlabError


def cache_folder() -> Path:
    if chosen := os.environ.get("FANTOMLAB_CACHE"):
        root = Path(chosen).expanduser()
    else:
        root = platformdirs.user_cache_path("fantomlab", appauthor=False, opinion=False)
    folder = root.absolute() / "images"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FantomlabError(
            f"cannot create the build cache {folder} ({error.strerror}); "
            "set FANTOMLAB_CACHE to a writable folder"
        ) from error
    return folder


def store(name: str, content: bytes) -> Path:
    """Put `content` in the cache, unless it is there already."""
    path = cache_folder() / name
    if not path.is_file() or path.read_bytes() != content:
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, name)
            draft.write_bytes(content)
            draft.replace(path)
    return path


def cached(name: str, build: Callable[[], bytes]) -> bytes:
    """What `build` gave before under this name. An entry starts with its hash, to show damage."""
    entry = cache_folder() / name
    sealed = entry.read_bytes() if entry.exists() else b""
    if sealed[:32] == hashlib.sha256(sealed[32:]).digest():
        return sealed[32:]
    content = build()
    store(name, hashlib.sha256(content).digest() + content)
    return content
