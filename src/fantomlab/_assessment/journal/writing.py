"""`Result.save`: a result becomes a record. result.json comes last, so it marks a whole one."""

import json
import logging
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import filelock

from fantomlab._assessment.attacks.archive import archive_bytes
from fantomlab._assessment.journal.codec import Encoder, UnstorableError
from fantomlab._assessment.journal.index import (
    CHECKPOINT,
    FORMAT,
    INDEX,
    RECORD_VERSION,
    REPORT,
    RESULT,
    date_of,
    digest,
    json_bytes,
    json_digest,
    member,
    notes_of,
    read_index,
    replace_file,
)
from fantomlab._assessment.journal.kinds import NAMES
from fantomlab._assessment.journal.notes import check_note, editing_index
from fantomlab._assessment.journal.plans import drop_copy_plan, plan_files
from fantomlab._assessment.journal.sources import free_name, gather, untouched_copy, write_copy
from fantomlab._assessment.journal.summary import ShownResult
from fantomlab._assessment.plan.result import Assessment
from fantomlab._core import (
    ASSESSMENT_FILES,
    InputError,
    Invocation,
    JournalEntry,
    Note,
    Result,
    Site,
    __version__,
    check_flag,
    check_type,
    current_call,
    now,
    render,
    superseding,
)

_R = TypeVar("_R", bound=Result)
_LIBRARIES = ("numpy", "scipy", "numba", "unicorn", "capstone")


def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def save_result(
    result: Result, folder: str | os.PathLike[str], note: str | None, overwrite: bool
) -> Path:
    check_type("folder", folder, str | os.PathLike, "text or a path")
    check_note(note, optional=True)
    path, overwrite = Path(folder), check_flag("overwrite", overwrite)
    if result.record and result.record.date is None:
        raise InputError(f"a record of version 1 cannot be saved anew; copy {result.record.path}")
    if (path / CHECKPOINT).exists():
        raise InputError(f"{path} holds an unfinished assessment; choose another folder")
    if result.record:  # with the notes that were added since
        with suppress(InputError):
            _refresh_notes(result, result.record)
    with claimed(path, overwrite):
        write_record(result, path, note=note)
    return path


@contextmanager
def claimed(folder: Path, overwrite: bool) -> Iterator[None]:
    """Hold a folder for one writer, with any earlier verdict moved aside."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; the results need a folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (NotADirectoryError, FileExistsError, PermissionError) as error:
        raise InputError(
            f"cannot create {folder}: {error.strerror}; choose another place"
        ) from None
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another assessment is writing to {folder}") from None
    try:
        taken = [name for name in ASSESSMENT_FILES if (folder / name).exists()]
        if taken and not overwrite and not (folder / CHECKPOINT).exists():
            raise InputError(
                f"{folder} already holds {taken[0]}; choose another folder, or use --overwrite"
            )
        _refuse_foreign_index(folder / INDEX)
        # Those that lie beside a checkpoint, or that another process has just written.
        with superseding(folder / name for name in taken):
            yield
    finally:
        lock.release()


def write_record(
    result: _R, folder: Path, *, note: str | None = None, given: Path | None = None
) -> _R:
    """Write into a `claimed` folder, and give the result its `record`.

    `given` is the file that the user ran, which is never replaced.
    """
    content, sites = _encoded(result)
    entry = _entry(result, folder, sites)
    notes = [*entry.notes, *([Note(now().replace(microsecond=0), note)] if note else [])]
    curves_name, source_folder = _places(folder)
    entry = replace(entry, notes=notes, source_folder=source_folder)
    texts = plan_files(result, entry, given) if isinstance(result, Assessment) else {}

    for site in sites:  # The files may have been edited since the run.
        vars(site)["kept"] = entry.sources
    earlier = result.record
    vars(result)["record"] = entry
    try:
        html = render("assessment_html", result, next(iter(texts), None))
        kept = [[name, entry.paths[name], data] for name, data in entry.files.items()]
        content |= {"files": kept, "target_file": entry.target_file}
        curves = archive_bytes({"kind": "record", "version": RECORD_VERSION, **content})
        summary = json_bytes(result.to_json())
        copies = {entry.paths[name]: data for name, data in entry.files.items()}
        assert entry.date is not None
        index = {
            "format": FORMAT,
            "version": RECORD_VERSION,
            "kind": content["result"]["$kind"],
            "date": entry.date.isoformat(timespec="microseconds"),
            "command": entry.command,
            "versions": entry.versions,
            "notes": [each.to_json() for each in entry.notes],
            "result_sha256": json_digest(json.loads(summary)),
            "curves": {"file": curves_name, "bytes": len(curves), "sha256": digest(curves)},
            "source_folder": source_folder,
            "sources": {name: digest(data) for name, data in sorted(copies.items())},
        }
        write_copy(folder / source_folder, copies)
        replace_file(folder / curves_name, curves)
        with editing_index(folder):
            replace_file(folder / INDEX, json_bytes(index))
        drop_copy_plan(folder)
        for name, data in (
            texts | {REPORT: html.encode(errors="replace"), RESULT: summary}
        ).items():
            replace_file(folder / name, data)
    except BaseException:
        vars(result)["record"] = earlier
        raise
    return result


def _refresh_notes(result: Result, entry: JournalEntry) -> None:
    index = read_index(entry.path)
    if date_of(index["date"]) == entry.date:
        vars(result)["record"] = replace(entry, notes=notes_of(index))


def _refuse_foreign_index(path: Path) -> None:
    """An empty or damaged one of ours may be replaced."""
    if os.path.lexists(path):
        head = path.read_bytes()[:4096].replace(b"\0", b"") if path.is_file() else b"?"
        if head and FORMAT.encode() not in head:
            raise InputError(
                f"{path} is not fantomlab's and is never overwritten; choose another folder"
            )


def _encoded(result: Result) -> tuple[dict[str, Any], list[Site]]:
    """With a snapshot, if the objects cannot be stored, or cannot be made on every machine."""
    encoder = Encoder()
    try:
        content = {"result": encoder.encode(result)}
    except UnstorableError as error:
        if type(result) in NAMES:
            logging.getLogger(__name__).warning("only text, JSON and picture are kept: %s", error)
        return {"result": Encoder().encode(ShownResult.of(result))}, encoder.sites
    if encoder.own_cipher:
        content["snapshot"] = Encoder().encode(ShownResult.of(result))
    return content, encoder.sites


def _entry(result: Result, folder: Path, sites: list[Site]) -> JournalEntry:
    if result.record:
        return replace(result.record, path=folder)
    call = (
        vars(result).get("_call") or current_call() or Invocation(f"{type(result).__name__}.save()")
    )
    files, paths = gather(call.files, sites)
    return JournalEntry(
        path=folder,
        date=call.date,
        command=call.command,
        versions={"fantomlab": __version__, **library_versions()},
        has_curves=True,
        files=files,
        paths=paths,
        target_file=call.target_file,
    )


def _places(folder: Path) -> tuple[str, str]:
    """For the curves and the sources: those of the earlier record, or else free ones."""
    curves = sources = None
    with suppress(InputError):
        index = read_index(folder)
        sources = untouched_copy(folder, index)
        path = member(folder, index["curves"].get("file"))
        if path.match("curves*.zip") and digest(path.read_bytes()) == index["curves"].get("sha256"):
            curves = path.name
    return curves or free_name(folder, "curves", ".zip"), sources or free_name(folder, "sources")
