"""Leaking lines, with the code around them."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from fantomlab._assessment import Leak, SecretUse
from fantomlab._core import Result, Site, plural

_CONTEXT_LINES, _WIDEST_LINE = 2, 400
_MOST_EXCERPTS = 20
_STEERED = {
    "branch": "a secret decides this branch",
    "address": "a secret decides this address",
    "latency": "a secret decides how long this takes",
}


@dataclass(frozen=True)
class _Finding:
    instruction: str
    cause: str
    measure: str


@dataclass(frozen=True)
class Line:
    number: int
    """Its place in the list, from 1."""
    place: str
    site: Site
    code: list[tuple[int, str]]
    """Numbered lines of source."""
    evidence: list[_Finding]
    leak: Leak | None
    """The first on this line, if it was found in power."""


def leaking_lines(found: Sequence[Leak | SecretUse], result: Result) -> list[Line]:
    """One for each source line, in the order given. The first ones get their context."""
    record = result.record
    # The files as they were at the run, since they may have been edited since.
    files = getattr(record or vars(result).get("_call"), "files", {})
    by_place: dict[str, list[Leak | SecretUse]] = {}
    for each in found:
        by_place.setdefault(_own(each).place, []).append(each)
    lines = []
    for number, (first, *others) in enumerate(by_place.values(), 1):
        site, leak = _own(first), first if isinstance(first, Leak) else None
        place = site.place
        if record and site.file and site.file in record.paths and not site.shipped:
            place = f"{record.paths[site.file]}:{site.line}"
        content = files.get(site.file or "") or site.file_content()
        code = _excerpt(site, content, _CONTEXT_LINES if number <= _MOST_EXCERPTS else 0)
        if not code and leak and leak.source and leak.line:
            code = [(leak.line, leak.source)]
        evidence = [_evidence(each) for each in (first, *others)]
        lines.append(Line(number, place, site, code, evidence, leak))
    return lines


def _own(found: Leak | SecretUse) -> Site:
    return found if isinstance(found, Leak) else found.own


def _excerpt(site: Site, content: bytes | None, around: int) -> list[tuple[int, str]]:
    lines = [line.decode("utf-8", "replace") for line in (content or b"").splitlines()]
    if not site.line or not 0 < site.line <= len(lines):
        return []
    first = max(site.line - around, 1)
    shown = [
        line.expandtabs(4).rstrip() if len(line) <= _WIDEST_LINE else f"{line[:_WIDEST_LINE]} ..."
        for line in lines[first - 1 : site.line + around]
    ]
    return list(enumerate(textwrap.dedent("\n".join(shown)).split("\n"), first))


def _evidence(found: Leak | SecretUse) -> _Finding:
    instruction = f"{found.address:08x}  {found.instruction}"
    if isinstance(found, SecretUse):
        cause = _STEERED.get(found.kind, found.kind)
        return _Finding(instruction, cause, f"up to {plural(found.times, 'time')} in a run")
    measures = [found.test]
    if found.t != found.z:
        measures.append(f"|t| {abs(found.t):.1f}" if math.isfinite(found.t) else "certain")
    if found.z:
        measures.append(f"z {found.z:.1f}")
    if found.samples:
        measures.append(f"sample {' and '.join(map(str, found.samples))}")
    measures.append(plural(found.points, "leaking point"))
    return _Finding(instruction + found.within, found.cause, ", ".join(measures))
