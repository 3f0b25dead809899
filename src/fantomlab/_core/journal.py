"""When and how a result came about: the call that made it, and the record that keeps it."""

import os
import reprlib
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar

_P = ParamSpec("_P")
_R = TypeVar("_R")
_LONGEST_LIST = 16


def now() -> datetime:
    """With this machine's zone."""
    return datetime.now().astimezone()


class Note(NamedTuple):
    """A dated note in a record."""

    date: datetime
    text: str

    def to_json(self) -> dict[str, str]:
        return {"date": self.date.isoformat(timespec="seconds"), "text": self.text}


@dataclass(frozen=True, kw_only=True)
class JournalEntry:
    """What a record says beside its result. One of version 1 has no date, command or curves."""

    path: Path
    date: datetime | None = None
    command: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[Note] = ()
    has_curves: bool = False
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """Each kept file as it was, by its name at the time, which is a finding's `file`."""
    paths: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By the same names, the place of each copy below `source_folder`."""
    source_folder: str = field(default="sources", repr=False)
    target_file: str | None = field(default=None, repr=False)
    """Which of `files` was the target, if one was."""

    @cached_property
    def sources(self) -> Mapping[str, str]:
        """The `files` that are text, with "\\n" for every line end."""
        return {
            name: content.decode("utf-8", "replace").replace("\r\n", "\n").replace("\r", "\n")
            for name, content in self.files.items()
            if not content.startswith((b"\x7fELF", b"!<arch>\n"))
        }


@dataclass
class Invocation:
    """One call of a public function, and the user's files as its builds read them."""

    command: str = field(compare=False)  # Equal results stay equal, however they were asked for.
    date: datetime = field(default_factory=now, compare=False)
    files: dict[str, bytes] = field(default_factory=dict)
    target_file: str | None = None


_call: ContextVar[Invocation | None] = ContextVar("call", default=None)
_command_line: ContextVar[str | None] = ContextVar("command_line", default=None)


def current_call() -> Invocation | None:
    return _call.get()


def note_files(target: Path | None, read: Callable[[], Mapping[str, bytes]]) -> None:
    """Keep a target's files now, since they may be edited before the result is saved.

    `target` is None if it is the lab's own, and only other files are the user's.
    """
    if call := _call.get():
        call.files.update(read())
        if target and not call.target_file:
            call.target_file = Path(os.path.normpath(target)).as_posix()


@contextmanager
def command_line(arguments: Sequence[str]) -> Iterator[None]:
    """Results of the block name this command, and not the Python call behind it."""
    token = _command_line.set(shlex.join(["fantomlab", *map(str, arguments)]))
    try:
        yield
    finally:
        _command_line.reset(token)


def dated(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Let the function's result remember the `Invocation`, for `save`."""

    @wraps(function)
    def call(*arguments: _P.args, **options: _P.kwargs) -> _R:
        if _call.get():  # a step of another call
            return function(*arguments, **options)
        words = [*map(_brief, arguments), *(f"{k}={_brief(v)}" for k, v in options.items())]
        text = f"fantomlab.{function.__qualname__}({', '.join(words)})"
        token = _call.set(made := Invocation(_command_line.get() or text))
        try:
            result = function(*arguments, **options)
        finally:
            _call.reset(token)
        vars(result)["_call"] = made
        return result

    return call


def _brief(value: Any) -> str:
    """An argument as it was typed, or else what it is: traces and devices have no short text."""
    match value:
        case None | str() | int() | float():
            return repr(value)
        case os.PathLike():
            return repr(os.fspath(value))
        case bytes() | range() | slice():
            return repr(value)[:200]
        case list() | tuple() if len(value) <= _LONGEST_LIST:
            items = ", ".join(map(_brief, value))
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        case dict() if len(value) <= _LONGEST_LIST:
            return (
                "{" + ", ".join(f"{reprlib.repr(k)}: {_brief(v)}" for k, v in value.items()) + "}"
            )
    if isinstance(path := getattr(value, "path", None), Path):
        return f"<{type(value).__name__} {path}>"
    return f"<{str(getattr(value, '__name__', type(value).__name__)).strip('<>')}>"
