"""Where the compiler and the assembler look for the files that a source pulls in."""

import codecs
import os
import re
from pathlib import Path

from fantomlab._core import cache_folder, resource

_ENTERED = re.compile(r'^# \d+ "(.*)" 1( 3)?(?: 4)?$', re.MULTILINE)
_PULLED_IN = re.compile(r'\.(include|incbin)(?:\s|\\t)*\\?"([^"\n]*?)\\?"', re.IGNORECASE)


def is_users(source: Path) -> bool:
    """Neither shipped nor generated: it may read any file, so no key can stand for it.

    The preprocessor does not see `.include` or `.incbin`, and clang's lists of dependencies omit
    them. Nor could a list show a new file that takes the place of one on it.
    """
    return source.is_absolute() and source.parent != cache_folder()


def working_folder(source: Path) -> Path:
    """The assembler looks here first, so for a user's source it must hold no file of theirs."""
    firmware = resource("firmware")
    return firmware if is_users(source) else firmware.parent


def shipped(path: str, source: Path) -> str:
    """A `path` below the firmware folder, from the working folder."""
    return path if is_users(source) else f"firmware/{path}"


def beside(source: Path, toolchain: str) -> tuple[str, ...]:
    """Flags that let `.include` and `.incbin` find files from the folder of a user's source."""
    if not is_users(source):
        return ()
    if toolchain == "zig" and source.suffix.lower() == ".c":
        # Inline assembly shares the headers' search path, on which this folder must come last.
        return ("-isystem", str(source.parent))
    return ("-Xassembler", f"-I{source.parent}")


def files_read(source: Path, expanded: str) -> dict[str, bytes]:
    """The user's files that went into a source, by the names that debug information gives them.

    The preprocessor's output, `expanded`, marks the headers. What the assembler reads is found by
    its directives, so a name that an assembler macro puts together is missed.
    """
    paths = [source]
    for quoted, system in _ENTERED.findall(expanded):
        path = Path(os.fsdecode(codecs.escape_decode(os.fsencode(quoted))[0]))
        # `beside` makes system headers of the user's. The lab's own have relative names.
        near = path.is_relative_to(source.parent) and "ziglang" not in path.parts
        if path.is_absolute() and (near or not system):
            paths.append(path)
    files = {_name(path): path.read_bytes() for path in dict.fromkeys(paths) if path.is_file()}
    texts, scanned = [expanded], set()
    while texts:
        for directive, name in _PULLED_IN.findall(texts.pop()):
            path = source.parent / name
            if _name(path) not in scanned and os.path.isfile(path):  # noqa: PTH113 - never raises
                scanned.add(_name(path))
                files[_name(path)] = content = path.read_bytes()
                if directive.lower() == "include":
                    texts.append(content.decode("utf-8", "replace"))
    return files


def _name(path: Path) -> str:
    return Path(os.path.normpath(path)).as_posix()
