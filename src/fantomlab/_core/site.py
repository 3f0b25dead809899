"""A place in a target's code."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import lru_cache
from itertools import starmap
from pathlib import Path
from typing import Any, Self

from fantomlab._core.resources import resource

_LARGEST_SOURCE = 16 << 20
_COMPILER_LIBRARIES = (
    "/compiler_rt/",
    "/libgcc/",
    "/newlib/",
    "/lib/std/",
    "/rustc/",
    "/compiler-builtins",
)
_SOURCE_SUFFIXES = {
    ".c",
    ".h",
    ".s",
    ".inc",
    ".i",
    ".asm",
    ".mac",
    ".cc",
    ".cpp",
    ".hpp",
    ".rs",
    ".zig",
}


@dataclass(frozen=True, kw_only=True)
class Site:
    """Without debug information, `file` and `line` are None. Findings extend this class."""

    function: str
    file: str | None = None
    line: int | None = None
    shipped: bool = field(default=False, repr=False)
    """Whether the file is the lab's own, and so lies below its firmware folder."""
    address: int = 0
    instruction: str = ""
    """An inlining caller has neither address nor instruction."""
    callers: tuple["Site", ...] = field(default=(), repr=False)
    """The calls through which this code was inlined, innermost first."""
    called_from: tuple["Site", ...] = field(default=(), repr=False)
    """The real calls that were under way, innermost first. Each has its own `callers`."""
    kept: Mapping[str, str] | None = field(default=None, repr=False, compare=False)
    """In a loaded record, the text of its sources by `file`. The disk is then never read."""
    inlined_from: Sequence[str] = field(init=False, compare=False)
    """The callers, in words."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "inlined_from", tuple(map(str, self.callers)))

    @classmethod
    def at(cls, site: "Site", **details: Any) -> Self:
        """A finding at `site`."""
        return cls(**_place_of(site), **details)

    @property
    def stack(self) -> tuple["Site", ...]:
        """This place and all that led to it, inlined or called, innermost first."""
        return tuple(starmap(_framed, self._frames()))

    @property
    def own(self) -> "Site":
        """The innermost place in the user's own code, or else this one."""
        own = next((each for each in self._frames() if each[0].in_users_file), None)
        return _framed(*(own or next(self._frames())))

    def _frames(self) -> Iterator[tuple["Site", tuple["Site", ...], tuple["Site", ...]]]:
        """Each place of the stack, with the `callers` and `called_from` that it has there."""
        for depth, call in enumerate((self, *self.called_from)):
            for index, place in enumerate((call, *call.callers)):
                yield place, call.callers[index:], self.called_from[depth:]

    def brief(self) -> dict[str, Any]:
        """The place, for JSON."""
        return {"function": self.function, "file": self.file, "line": self.line}

    def describe(self) -> str:
        """The user's own line, then the library code below it, then its callers."""
        stack, own = self.stack, self.own
        inner = [place._name for place in reversed(stack[: stack.index(own)])]
        text = f"{own}, through {' and '.join(inner)}" if inner else str(own)
        return ", called from ".join([text, *map(str, own.called_from)])

    @property
    def in_users_file(self) -> bool:
        if self.file is None or self.shipped:
            return False
        return not any(folder in self.file for folder in _COMPILER_LIBRARIES)

    @property
    def _name(self) -> str:
        return f"{self.function} ({self.place})" if self.file else self.function

    @property
    def place(self) -> str:
        """FILE:LINE, from the current or the home folder if the file lies below one."""
        if not self.file:
            return f"{self.address:#010x}"
        # As text, since this is asked thousands of times and making a Path is slow.
        here, home = os.getcwd(), os.path.expanduser("~")  # noqa: PTH109, PTH111
        return f"{_shortened(self.file, here, home)}:{self.line}"

    def __str__(self) -> str:
        return ", inlined in ".join([self._name, *map(str, self.callers)])

    def text(self) -> str | None:
        """The source line, stripped; None if the file is not on this machine."""
        if self.file is None or not self.line:
            return None
        if self.kept is not None:
            lines = self.kept[self.file].split("\n") if self.file in self.kept else []
        else:
            content = self.file_content()
            lines = [line.decode("utf-8", "replace") for line in (content or b"").splitlines()]
        return lines[self.line - 1].strip() if 0 < self.line <= len(lines) else None

    def file_content(self) -> bytes | None:
        """The whole source file; None if it is not on this machine."""
        if self.file is None:
            return None
        if self.kept is not None:
            return self.kept[self.file].encode() if self.file in self.kept else None
        path = Path(self.file)
        if self.shipped:
            path = resource("firmware").parent / path
        try:
            # An image names any file that it likes, and the line may end up in a report.
            if path.suffix.lower() not in _SOURCE_SUFFIXES or not path.is_file():
                return None
            return path.read_bytes() if path.stat().st_size <= _LARGEST_SOURCE else None
        except OSError:
            return None


_FIELDS = [part.name for part in fields(Site) if part.init]


def _place_of(site: Site) -> dict[str, Any]:
    return {name: getattr(site, name) for name in _FIELDS}


def _framed(place: Site, callers: tuple[Site, ...], called_from: tuple[Site, ...]) -> Site:
    values = _place_of(place)
    values.update(callers=callers, called_from=called_from)
    return Site(**values)


@lru_cache(1024)
def _shortened(file: str, here: str, home: str) -> str:
    path = Path(file)
    for folder, prefix in ((here, ""), (home, "~/")):
        if path.is_relative_to(folder):
            return prefix + path.relative_to(folder).as_posix()
    return path.as_posix()
