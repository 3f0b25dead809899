"""What a verdict covers: which builds, which functions, and which leaks are allowed."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypedDict

from fantomlab._core import InputError, check_choice, check_flag, check_known, check_whole
from fantomlab._options.option import Option, as_read

SWEPT_OPTIONS = ("toolchain", "opt", "core")
"""Those of the build for which `timing` takes several values."""
LEAK_KINDS = ("power", "timing", "branch", "address", "latency")
_ENTRY_KEYS = ("function", "file", "line", "kind", "callees", "reason")


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _functions(name: str, value: Any) -> list[str]:
    names = [value] if isinstance(value, str) else as_read(value)
    if not (isinstance(names, list) and names and all(map(_is_text, names))):
        raise InputError(f"{name} must be the name of a function or a list of them, not {value!r}")
    parts = [part.strip() for each in names for part in each.split(",")]
    if not all(parts):
        raise InputError(f"{name} must be names with one comma between them, not {value!r}")
    return list(dict.fromkeys(parts))


def _entries(name: str, value: Any) -> list[dict[str, Any]]:
    entries = as_read(value)
    if not (isinstance(entries, list) and all(isinstance(each, dict) for each in entries)):
        raise InputError(f"{name} must be a list of tables, [[{name}]] in a plan, not {value!r}")
    for number, entry in enumerate(entries, 1):
        try:
            _check_entry(entry)
        except InputError as error:
            raise InputError(f"{name} entry {number}: {error}") from None
    return entries


def _check_entry(entry: Mapping[str, Any]) -> None:
    check_known("key", entry, _ENTRY_KEYS)
    if not _is_text(entry.get("reason")):
        raise InputError('it needs a reason, such as reason = "the seed is public"')
    for key in ("function", "file"):
        if key in entry and not _is_text(entry[key]):
            raise InputError(f"{key} must be a name, not {entry[key]!r}")
    if "line" in entry:
        check_whole("line", entry["line"], 1)
        if "file" not in entry:
            raise InputError("a line needs its file")
    elif "function" not in entry:
        raise InputError("it needs a function, or a file and a line")
    if "kind" in entry:
        check_choice("kind", entry["kind"], LEAK_KINDS)
    check_flag("callees", entry.get("callees", False))


class NarrowingOptions(TypedDict, total=False):
    """docs/reference/scoping.md explains each."""

    only: Annotated[
        Sequence[str] | None,
        Option(
            "Judge only this function, with what it calls. May be repeated.",
            None,
            "FUNCTION",
            convert=_functions,
        ),
    ]
    allow: Annotated[
        Sequence[Mapping[str, Any]] | None,
        Option("Known leaks that may pass, each with a reason.", convert=_entries),
    ]
