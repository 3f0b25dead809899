"""Source lines for assembly, stated line by line with `.loc`.

Left to themselves, the assemblers disagree about macros, and clang's misnumbers `.include`.
"""

import os
import re
import string
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from fantomlab._firmware.build.search import file_name, unquoted

_MARKER = re.compile(r'# (\d+) "(.*)"[ \d]*')
_INCLUDE = re.compile(r'\s*\.include\s+"([^"\\]*)"\s*(?:(?:@|//).*|/\*.*\*/\s*)?', re.IGNORECASE)
_PLAIN = frozenset((string.ascii_letters + string.digits + "/._-+ ").encode())
_OWN_LINES = re.compile(r"^\s*\.loc\s+\d", re.MULTILINE)
# The least that leads a reader to the table of lines: one unit of DWARF 4, in assembly language.
_UNIT = """
.section .debug_abbrev, "", %progbits
.Lfantomlab_abbreviations: .byte 1, 0x11, 0, 0x10, 0x17, 0x13, 0x05, 0, 0, 0
.section .debug_line, "", %progbits
.Lfantomlab_lines:
.section .debug_info, "", %progbits
.4byte 14
.2byte 4
.4byte .Lfantomlab_abbreviations
.byte 4, 1
.4byte .Lfantomlab_lines
.2byte 0x8001
.text
"""


def states_its_lines(expanded: str) -> bool:
    """As a compiler's output does."""
    return bool(_OWN_LINES.search(expanded))


def with_lines(expanded: str, find: Callable[[str], list[Path]]) -> str:
    """The preprocessor's output, with what it includes put in. `find` looks for such a file."""
    numbers: dict[str, int] = {}
    body = [
        f".loc {numbers.setdefault(file, len(numbers) + 1)} {line}\n{text}\n"
        for file, line, text in _lines(expanded, "", find, ())
    ]
    return "".join([_UNIT, *(f"{each}\n" for each in file_directives(numbers)), *body])


def file_directives(numbers: Mapping[str, int]) -> list[str]:
    return [f'.file {number} "{escaped(file)}"' for file, number in numbers.items()]


def _lines(
    text: str, file: str, find: Callable[[str], list[Path]], within: tuple[Path, ...]
) -> Iterator[tuple[str, int, str]]:
    number = 0
    for line in text.split("\n"):
        number += 1
        included = _INCLUDE.fullmatch(line)
        path = next(iter(find(included[1])), None) if included else None
        if marker := _MARKER.fullmatch(line):
            file, number = unquoted(marker[2]), int(marker[1]) - 1
            if not Path(file).is_absolute():
                file = f"firmware/{file}"  # as the compiler names the lab's own
        elif path and path not in within:
            content = path.read_text("utf-8", "replace")
            yield from _lines(content, file_name(path), find, (*within, path))
        elif line.strip() and not line.startswith(("#define", "#undef")):
            yield file, number, line


def escaped(name: str) -> str:
    return "".join(chr(x) if x in _PLAIN else f"\\{x:03o}" for x in os.fsencode(name))
