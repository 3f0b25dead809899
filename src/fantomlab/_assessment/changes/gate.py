"""What `assess`, `audit` and `timing` do for a build: `baseline` and `sarif`."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from fantomlab._assessment.auditing.result import Audit
from fantomlab._assessment.changes.command import Kept, check_comparable, opened
from fantomlab._assessment.changes.findings import Findings, findings_of
from fantomlab._assessment.changes.result import Changes
from fantomlab._assessment.changes.sarif import sarif_text
from fantomlab._assessment.constant_time.result import TimingReport
from fantomlab._assessment.constant_time.sweep import TimingSweep
from fantomlab._assessment.journal.index import CHECKPOINT, REPORT, replace_file
from fantomlab._assessment.journal.writing import claimed, write_record
from fantomlab._assessment.plan.result import Assessment
from fantomlab._core import (
    ASSESSMENT_FILES,
    InputError,
    check_flag,
    check_sarif_file,
    check_type,
    current_call,
    superseding,
)

Place = str | os.PathLike[str]
_R = TypeVar("_R", Assessment, Audit, TimingReport, TimingSweep)


@dataclass
class BuildGate:
    target: Any
    wants_sarif: bool
    baseline: Any = None
    old: Findings | None = None
    sarif: Callable[[], str] | None = None
    """Gives the text, once there is a result."""
    folder: Path | None = None
    """For the record, unless the caller writes that."""

    def judge(self, result: _R) -> _R:
        """The verdict stays what the tests say. How it compares goes into `baseline`."""
        if self.old or self.wants_sarif:
            result = self._with_findings(result)
        return write_record(result, self.folder) if self.folder else result

    def _with_findings(self, result: _R) -> _R:
        findings = findings_of(result)
        changes: Changes | None = None
        if self.old:
            assert not isinstance(result, TimingSweep)
            changes = _strict(Changes.between(self.old, findings, (self.baseline, result)))
            result = replace(result, baseline=changes.to_json(), **_in_words(changes, result))
        self.sarif = partial(sarif_text, findings, changes, self._anchor(result))
        return result

    def _anchor(self, result: _R) -> str:
        call = current_call()
        if call and call.target_file:
            return call.target_file
        given = getattr(self.target, "path", self.target)
        return os.fspath(given) if isinstance(given, str | os.PathLike) else result.target


def _in_words(changes: Changes, result: Assessment | Audit | TimingReport) -> dict[str, Any]:
    lines = [f"against the baseline: {changes.summary}", *changes.lines("new", "open")]
    notes = [f"against the baseline, {note}" for note in changes.notes]
    if isinstance(result, TimingReport):
        return {"against": (*lines, *notes)}
    return {"reasons": result.reasons + lines, "notes": result.notes + notes}


def _strict(changes: Changes) -> Changes:
    """A baseline accepts lines. A leak without one could be any leak."""
    why = "a baseline cannot accept a leak without a line"
    lineless = [x for x in changes.unchanged if not x.line and x.seen_in != "old"]
    return replace(
        changes,
        unchanged=[leak for leak in changes.unchanged if leak not in lineless],
        undecided=changes.undecided + [replace(leak, why=why) for leak in lineless],
    )


@contextmanager
def gated(
    target: Any,
    baseline: Kept | None,
    sarif: Place | None,
    out: Place | None,
    *,
    timing: bool = False,
) -> Iterator[BuildGate]:
    """The SARIF file is there after the block only if all of it, the record too, succeeded."""
    if sarif is not None:
        check_type("sarif", sarif, str | os.PathLike, "a path")
        check_sarif_file(sarif := Path(sarif).resolve())
    if out is not None:
        check_type("out", out, str | os.PathLike, "a path")
        if sarif is not None:
            _refuse_part_of_record(Path(sarif), Path(out).resolve())
    with superseding([] if sarif is None else [sarif]):
        gate = BuildGate(target, wants_sarif=sarif is not None)
        if baseline is not None:
            _refuse_same_folder(baseline, out)
            gate.baseline = opened("baseline", baseline)
            gate.old = findings_of(gate.baseline)
            check_comparable(gate.baseline, timing=timing)
        if sarif is not None:
            _make_folder(sarif.parent)
        yield gate
        if sarif is not None:
            assert gate.sarif, "the result was not judged"
            replace_file(sarif, gate.sarif().encode(errors="replace"))


@contextmanager
def gated_and_kept(
    target: Any,
    baseline: Kept | None,
    sarif: Place | None,
    out: Place | None,
    overwrite: bool,
    *,
    timing: bool = False,
) -> Iterator[BuildGate]:
    """For a test that has no checkpoints. `judge` then writes the record too."""
    with ExitStack() as stack:
        gate = stack.enter_context(gated(target, baseline, sarif, out, timing=timing))
        if out is not None:
            gate.folder = Path(out)
            if check_flag("overwrite", overwrite):
                stack.enter_context(superseding(Path(out, name) for name in ASSESSMENT_FILES))
            stack.enter_context(claimed(gate.folder, overwrite))
        yield gate


def _refuse_same_folder(baseline: Kept, out: Place | None) -> None:
    record = getattr(baseline, "record", None)
    folder = record.path if record else baseline
    named = out is not None and isinstance(folder, str | os.PathLike)
    if named and os.path.realpath(folder) == os.path.realpath(out):  # type: ignore[arg-type]
        raise InputError(
            f"{out} is the baseline: with the result in its place, the next run would accept "
            "this one's new leaks; choose another folder for out"
        )


def _refuse_part_of_record(sarif: Path, out: Path) -> None:
    if out.is_relative_to(sarif):
        raise InputError(f"{sarif} is a folder that out needs; give sarif a file's name")
    own = (REPORT, "curves*.zip", "plan*.toml", CHECKPOINT, "sources", "sources-[0-9]*")
    if sarif.is_relative_to(out):
        name = sarif.relative_to(out).parts[0]
        if any(fnmatch(name, pattern) for pattern in own):
            raise InputError(f"{name} is a record's own; give sarif another name")


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create {folder} for the SARIF file: {error.strerror}") from None
