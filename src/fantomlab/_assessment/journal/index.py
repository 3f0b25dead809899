"""A record's two small files: record.json, and the result.json that it describes."""

import hashlib
import json
import os
from datetime import datetime
from pathlib import Path
from typing import Any

from fantomlab._core import ASSESSMENT_FILES, RESULT_VERSION, InputError, Note, Verdict, read_text

RESULT, REPORT = ASSESSMENT_FILES
INDEX = "record.json"
FIRST_NOTES = "record-notes.json"
CHECKPOINT = "checkpoint.npz"
FORMAT = "fantomlab record"
RECORD_VERSION = 2
"""Version 1 is a folder without record.json. New fields need no new version."""

_LARGEST_JSON = 256 << 20
_INDEX_FIELDS = {
    **{"date": str, "kind": str, "command": str, "versions": dict, "notes": list},
    **{"result_sha256": str, "curves": dict, "source_folder": str, "sources": dict},
}
_FIRST_FIELDS = {
    **{"verdict": str, "target": str, "reasons": list, "leaks": list, "runs": list},
    **{"controls": list, "plan": dict, "provenance": dict},
}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def json_digest(data: Any) -> str:
    """The same after a checkout or an editor has changed line ends or indentation."""
    return digest(json.dumps(data, sort_keys=True).encode())


def json_bytes(data: Any) -> bytes:
    return (json.dumps(data, indent=1, allow_nan=False) + "\n").encode()


def replace_file(path: Path, content: bytes) -> None:
    """In one step, so that a reader finds the old file or the new one."""
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    scratch.unlink(missing_ok=True)
    try:
        with scratch.open("xb") as file:
            file.write(content)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def member(folder: Path, name: Any) -> Path:
    """A plain file in the folder itself: a stranger's record must not lead anywhere else."""
    if not isinstance(name, str) or Path(name).name != name:
        raise InputError(f"it names {name!r}, which is outside the folder")
    path = folder / name
    if os.path.islink(path):  # noqa: PTH114 - never raises, whatever the name
        raise InputError(f"its {name} is a link")
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"its {name} is missing")
    return path


def read_json(folder: Path, name: str) -> dict[str, Any]:
    try:
        path = member(folder, name)
        if path.stat().st_size > _LARGEST_JSON:
            raise InputError(f"its {name} is over {_LARGEST_JSON >> 20} MB")
        try:
            data = json.loads(path.read_bytes())
        except UnicodeError:
            data = json.loads(read_text(path))
    except OSError as error:
        raise InputError(f"its {name} cannot be read ({error.strerror})") from None
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"its {name} is no valid JSON ({error})") from None
    if not isinstance(data, dict):
        raise InputError(f"its {name} is not fantomlab's")
    return data


def read_index(folder: Path) -> dict[str, Any]:
    index = read_json(folder, INDEX)
    if index.get("format") != FORMAT:
        raise InputError(f"its {INDEX} is not fantomlab's")
    _check(index, INDEX, RECORD_VERSION, _INDEX_FIELDS)
    try:
        date_of(index["date"])
        notes_of(index)
    except (ValueError, LookupError, TypeError, OverflowError):
        raise InputError(f"its {INDEX} has a damaged date or note") from None
    return index


def read_heads(folder: Path) -> tuple[dict[str, Any] | None, dict[str, Any]]:
    """record.json, unless it is of version 1, and result.json. No curve is read."""
    if not os.path.lexists(folder / RESULT):
        if (folder / CHECKPOINT).exists() or (folder / f"{RESULT}.superseded").exists():
            raise InputError("its run is unfinished, or has failed")
        raise InputError(f"it has no {RESULT}")
    result = read_json(folder, RESULT)
    if not os.path.lexists(folder / INDEX):
        if not result.keys() >= _FIRST_FIELDS.keys():
            raise InputError(f"it has no {INDEX}, and its {RESULT} is not that of an assessment")
        _check(result, RESULT, RESULT_VERSION, _FIRST_FIELDS)
        if result["verdict"] not in list(Verdict):
            raise InputError(f"its {RESULT} has the unknown verdict {result['verdict']!r}")
        return None, result
    index = read_index(folder)
    if json_digest(result) != index["result_sha256"]:
        raise InputError(f"its {RESULT} has changed since it was recorded")
    curves = member(folder, index["curves"].get("file"))
    if curves.stat().st_size != index["curves"].get("bytes"):
        raise InputError(f"its {curves.name} is damaged")
    return index, result


def date_of(text: str) -> datetime:
    date = datetime.fromisoformat(text)
    if date.tzinfo is None:
        raise ValueError("no zone")
    return date


def notes_of(index: dict[str, Any]) -> list[Note]:
    if not all(isinstance(note["text"], str) for note in index["notes"]):
        raise TypeError("no text")
    return [Note(date_of(note["date"]), note["text"]) for note in index["notes"]]


def _check(data: dict[str, Any], name: str, newest: int, expected: dict[str, Any]) -> None:
    version = data.get("version")
    if type(version) is int and version > newest:
        raise InputError(
            f"its {name} has version {version}, from a later release; update fantomlab"
        )
    if version != newest:
        raise InputError(f"its {name} has no valid version")
    if wrong := [key for key, kind in expected.items() if not isinstance(data.get(key), kind)]:
        raise InputError(f"its {name} has no valid {wrong[0]}")


def first_notes(folder: Path) -> dict[str, Any]:
    """The notes of a version 1 folder, which has no record.json to hold them."""
    if not os.path.lexists(folder / FIRST_NOTES):
        return {"format": FORMAT, "version": 1, "notes": []}
    data = read_json(folder, FIRST_NOTES)
    if data.get("format") != FORMAT:
        raise InputError(f"its {FIRST_NOTES} is not fantomlab's")
    _check(data, FIRST_NOTES, 1, {"notes": list})
    try:
        notes_of(data)
    except (ValueError, LookupError, TypeError):
        raise InputError(f"its {FIRST_NOTES} has a damaged note") from None
    return data
