"""`fantomlab.note`: a remark added to a record later."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from fantomlab._assessment.journal.index import (
    FIRST_NOTES,
    INDEX,
    first_notes,
    json_bytes,
    notes_of,
    read_heads,
    replace_file,
)
from fantomlab._core import FantomlabError, InputError, Note, check_type, now

_PATIENCE = 60


def note(path: str | os.PathLike[str], text: str) -> list[Note]:
    """Add a dated note to the record in a folder, and give all its notes, oldest first.

    Several processes may add notes at once. The record's report stays as it was written.
    """
    check_type("path", path, str | os.PathLike, "text or a path")
    check_note(text)
    folder = Path(path)
    try:
        read_heads(folder)  # before a lock is left in a foreign folder
        with editing_index(folder):
            index, _ = read_heads(folder)
            name = INDEX if index else FIRST_NOTES
            data = index or first_notes(folder)
            data["notes"].append(Note(now(), text).to_json())
            replace_file(folder / name, json_bytes(data))
    except InputError as error:
        raise InputError(f"cannot add a note to {path}: {error}") from None
    except PermissionError as error:
        raise InputError(f"cannot add a note to {path}: {error.strerror}") from None
    return notes_of(data)


def check_note(text: Any, *, optional: bool = False) -> None:
    if optional and text is None:
        return
    check_type("note", text, str, "text")
    if not optional and not text.strip():
        raise InputError("the note is empty; give its text")


@contextmanager
def editing_index(folder: Path) -> Iterator[None]:
    path = folder / ".notes.lock"
    if path.is_symlink():
        raise InputError(f"its {path.name} is a link")
    try:
        with filelock.FileLock(path, timeout=_PATIENCE):
            yield
    except filelock.Timeout:
        raise FantomlabError(f"another process holds {path}; try again") from None
