"""The build cache. Files are named by content and appear whole, so processes need no lock."""

import os
import sys
import tempfile
from pathlib import Path

from fantomlab._core.errors import FantomlabError


def cache_folder() -> Path:
    if chosen := os.environ.get("FANTOMLAB_CACHE"):
        root = Path(chosen).expanduser()
    elif sys.platform == "win32":
        root = Path(os.environ.get("LOCALAPPDATA") or Path.home()) / "fantomlab"
    elif sys.platform == "darwin":
        root = Path.home() / "Library" / "Caches" / "fantomlab"
    else:
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fantomlab"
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
