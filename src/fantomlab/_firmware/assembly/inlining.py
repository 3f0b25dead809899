"""Debug information on what was inlined where, since `only` and `allow` go by that."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import NamedTuple

from fantomlab._core import Site
from fantomlab._firmware.build.assembly_lines import escaped

_RANGES_A_ROW = 4
# DWARF 4. The abbreviations are of a unit, a function, and an inlined call.
_HEAD = """\
    .section .debug_abbrev, "", %progbits
.Labbreviations:
    .byte 1, 0x11, 1, 0x10, 0x17, 0x13, 0x05, 0x11, 0x01, 0, 0
    .byte 2, 0x2e, 1, 0x03, 0x08, 0, 0
    .byte 3, 0x1d, 1, 0x03, 0x08, 0x58, 0x06, 0x59, 0x06, 0x55, 0x17, 0, 0, 0
    .section .debug_line, "", %progbits
.Llines:
    .section .debug_info, "", %progbits
    .4byte .Lunit_end - .Lunit
.Lunit:
    .2byte 4; .4byte .Labbreviations; .byte 4, 1; .4byte .Llines; .2byte 0x8001; .4byte 0"""


class _Call(NamedTuple):
    function: str
    file: str | None = None
    line: int | None = None
    """Both are of the call, if it was inlined."""


_Chain = tuple[_Call, ...]


class Inlining:
    """Follows the lines of a listing, in the order in which they are written."""

    def __init__(self) -> None:
        self._labels = (f".Li{number}" for number in count(1))
        self._chain: _Chain = ()
        self._starts: list[str] = []
        self._ranges: dict[_Chain, list[tuple[str, str]]] = {}

    def move_to(self, site: Site | None) -> str | None:
        """A label to put before the line, if one is needed. None also ends a section."""
        chain: _Chain = ()
        if site and site.callers:
            names = [each.function for each in (site, *site.callers)]
            calls = [_Call(x, y.file, y.line) for x, y in zip(names, site.callers, strict=False)]
            chain = (_Call(names[-1]), *reversed(calls))
        if chain == self._chain:
            return None
        label = next(self._labels)
        while self._chain != chain[: len(self._chain)]:
            self._ranges[self._chain].append((self._starts.pop(), label))
            self._chain = self._chain[:-1]
        while self._chain != chain:
            self._chain = chain[: len(self._chain) + 1]
            self._ranges.setdefault(self._chain, [])
            self._starts.append(label)
        return label

    def tables(self, files: Mapping[str, int]) -> Iterator[str]:
        numbers = {chain: number for number, chain in enumerate(self._ranges)}
        below: dict[_Chain, list[_Chain]] = {}
        for chain in self._ranges:
            below.setdefault(chain[:-1], []).append(chain)

        def entries(parent: _Chain) -> Iterator[str]:
            for chain in below.get(parent, ()):
                function, file, line = chain[-1]
                text = f'    .byte {3 if parent else 2}; .asciz "{escaped(function)}"'
                place = f"; .4byte {files.get(file or '', 0)}, {line or 0}, .Lr{numbers[chain]}"
                yield text + place * bool(parent)
                yield from entries(chain)
            yield "    .byte 0"

        yield from (_HEAD, *entries(()), ".Lunit_end:")
        yield '    .section .debug_ranges, "", %progbits'
        for chain, ranges in self._ranges.items():
            if len(chain) > 1:
                pairs = [*map(", ".join, ranges), "0, 0"]
                yield f".Lr{numbers[chain]}:"
                for first in range(0, len(pairs), _RANGES_A_ROW):
                    yield f"    .4byte {', '.join(pairs[first : first + _RANGES_A_ROW])}"
