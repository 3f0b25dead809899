"""A record's result, read back. Nothing in the folder is run, and nothing outside it is read."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from fantomlab._assessment.attacks.archive import read_archive
from fantomlab._assessment.journal.codec import decode
from fantomlab._assessment.journal.first_version import read_first_version
from fantomlab._assessment.journal.index import (
    REPORT,
    RESULT,
    date_of,
    digest,
    first_notes,
    member,
    notes_of,
    read_heads,
)
from fantomlab._assessment.plan.result import Assessment
from fantomlab._core import InputError, JournalEntry, Result

_MOST_BYTES = 2 << 30


def read_record(folder: Path) -> Result:
    """A damaged folder may raise whatever its reader raises."""
    index, summary = read_heads(folder)
    report = folder / REPORT if (folder / REPORT).is_file() else None
    result: Result
    if index is None:
        result = read_first_version(summary, report)
        made = summary["provenance"]
        versions = {"fantomlab": made["fantomlab"], **made.get("versions", {})}
        entry = JournalEntry(path=folder, versions=versions, notes=notes_of(first_notes(folder)))
    else:
        content = _content(folder, index["curves"])
        entry = _entry(folder, index, content)
        result = _result(content, entry)
        if isinstance(result, Assessment) and result.report:  # The folder may have moved.
            result = replace(result, report=report, _first_report=summary.get("report"))
    vars(result)["record"] = entry
    # Use it once, so that a record that is wrong fails now.
    if not str(result) or result.to_json().get("verdict") != summary.get("verdict"):
        raise InputError(f"its {RESULT} does not belong to its curves")
    return result


def _content(folder: Path, curves: dict[str, Any]) -> Any:
    path = member(folder, curves["file"])
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"its {path.name} is over the {_MOST_BYTES >> 30} GiB that load reads")
    data = path.read_bytes()
    if digest(data) != curves["sha256"]:
        raise InputError(f"its {path.name} is damaged")
    return read_archive(data)


def _entry(folder: Path, index: dict[str, Any], content: dict[str, Any]) -> JournalEntry:
    return JournalEntry(
        path=folder,
        date=date_of(index["date"]),
        command=index["command"],
        versions=index["versions"],
        notes=notes_of(index),
        has_curves=True,
        files={str(name): data for name, _, data in content["files"]},
        paths={str(name): str(path) for name, path, _ in content["files"]},
        source_folder=index["source_folder"],
        target_file=content["target_file"],
    )


def _result(content: dict[str, Any], entry: JournalEntry) -> Result:
    try:
        result = decode(content["result"], entry.sources)
    except InputError as error:
        if "snapshot" not in content:
            raise
        logging.getLogger(__name__).warning(
            "%s gives only its text, JSON and picture: %s", entry.path, error
        )
        result = decode(content["snapshot"], entry.sources)
    if not isinstance(result, Result):
        raise InputError("it holds no result")
    return result
