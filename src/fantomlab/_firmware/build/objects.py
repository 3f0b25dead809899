"""Object files and archives: what they define and use, and which of them a target needs."""

import io
import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from fantomlab._core import InputError
from fantomlab._target import read_attributes

_ARCHIVE = b"!<arch>\n"
_MEMBER = struct.Struct("16s32x10s2x")
_SYMBOL = struct.Struct("<3I2BH")
_LOCAL, _WEAK = 0, 2
_FUNCTION = 2


class Symbol(NamedTuple):
    name: str
    address: int
    """From the start of its section, without the Thumb bit."""
    section: int
    """0 if it is undefined."""
    binding: int
    is_function: bool
    size: int

    @property
    def is_weak(self) -> bool:
        return self.binding == _WEAK

    @property
    def is_global(self) -> bool:
        return self.binding != _LOCAL


class Reference(NamedTuple):
    section: int
    address: int
    kind: int
    """The type of the relocation."""
    symbol: Symbol


class ObjectFile:
    """`frames` is what -fstack-usage wrote, if we compiled it from C."""

    def __init__(self, name: str, content: bytes, frames: str | None = None) -> None:
        self.name, self.content, self.frames = name, content, frames
        if not content.startswith(b"\x7fELF"):
            is_bitcode = content.startswith(b"BC\xc0\xde")
            raise InputError(
                f"{name} holds no machine code; build it without -flto"
                if is_bitcode
                else f"{name} is neither an ELF object file nor an archive of some"
            )
        try:
            self._read(ELFFile(io.BytesIO(content)))
        except InputError:
            raise
        except Exception as error:  # pyelftools raises many kinds on damaged input
            raise InputError(f"{name} is not a readable object file ({error})") from error

    def _read(self, elf: Any) -> None:
        if elf["e_machine"] != "EM_ARM" or not elf.little_endian:
            raise InputError(
                f"{self.name} is built for {elf['e_machine']}, not for a little-endian Cortex-M; "
                "cross-compile it, or pass its sources"
            )
        if elf["e_type"] != "ET_REL":
            raise InputError(f"{self.name} is a linked program; pass it alone, as an .elf file")
        self.sections: list[Any] = list(elf.iter_sections())
        self.symbols: list[Symbol] = []
        # Unpacked here, since pyelftools would take seconds for an archive.
        for table in self._of_type("SHT_SYMTAB"):
            names = self.sections[table["sh_link"]].data()
            for start, value, size, info, _, section in _SYMBOL.iter_unpack(table.data()):
                name = names[start : names.index(0, start)].decode("utf-8", "replace")
                is_function = info & 15 == _FUNCTION
                address = value & ~1 if is_function else value
                self.symbols.append(Symbol(name, address, section, info >> 4, is_function, size))
        self.references = [
            Reference(table["sh_info"], address, info & 0xFF, self.symbols[info >> 8])
            for table in self._of_type("SHT_REL")
            if self.sections[table["sh_info"]]["sh_flags"] & SH_FLAGS.SHF_ALLOC
            for address, info in struct.iter_unpack("<2I", table.data())
        ]
        self.attributes = read_attributes(elf)
        if "__gnu_lto_slim" in self.defined:
            raise InputError(f"{self.name} holds no machine code; build it without -flto")

    def _of_type(self, kind: str) -> Iterator[Any]:
        return (section for section in self.sections if section["sh_type"] == kind)

    @cached_property
    def defined(self) -> dict[str, Symbol]:
        return {each.name: each for each in self.symbols if each.is_global and each.section}

    @property
    def needed(self) -> list[str]:
        return [
            each.name
            for each in self.symbols
            if each.binding not in (_LOCAL, _WEAK) and not each.section
        ]

    @cached_property
    def allocated(self) -> dict[int, Any]:
        """The sections that may end up in memory, by number."""
        return {
            number: section
            for number, section in enumerate(self.sections)
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC
        }

    @property
    def loaded(self) -> dict[int, Any]:
        """Those that are not empty."""
        return {number: each for number, each in self.allocated.items() if each["sh_size"]}

    def placed(self) -> tuple[bytes, dict[int, int]]:
        """A copy whose symbols have distinct addresses, as after linking; and those of sections.

        Its debug information then tells the sections apart.
        """
        sizes = [section["sh_size"] + 4 & ~3 for section in self.allocated.values()]
        starts = dict(zip(self.allocated, accumulate(sizes, initial=4), strict=False))
        content = bytearray(self.content)
        for table in self._of_type("SHT_SYMTAB"):
            for at in range(
                table["sh_offset"], table["sh_offset"] + table["sh_size"], _SYMBOL.size
            ):
                name, value, *others, section = _SYMBOL.unpack_from(content, at)
                _SYMBOL.pack_into(
                    content, at, name, value + starts.get(section, 0), *others, section
                )
        return bytes(content), starts

    @cached_property
    def code(self) -> dict[int, bytes]:
        """By the number of its section."""
        return {
            number: section.data()
            for number, section in self.loaded.items()
            if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR
        }


def read_members(name: str, content: bytes) -> list[ObjectFile] | None:
    """The object files in an archive, in the GNU or the BSD format. None if it is no archive."""
    if content.startswith(b"!<thin>\n"):
        raise InputError(f"{name} is a thin archive; pass its object files, or make it without T")
    if not content.startswith(_ARCHIVE):
        return None
    members, long_names, start = [], b"", len(_ARCHIVE)
    while start < len(content):
        try:
            title, size = _MEMBER.unpack_from(content, start)
            title, size, start = title.rstrip(), int(size), start + _MEMBER.size
            if not 0 <= size <= len(content) - start:
                raise ValueError(size)
            body, start = content[start : start + size], start + size + size % 2
            if title.startswith(b"#1/"):
                title, body = body[: int(title[3:])].rstrip(b"\0"), body[int(title[3:]) :]
        except (struct.error, ValueError):
            raise InputError(f"the archive {name} is damaged or cut short") from None
        if title == b"//":
            long_names = body
        elif title[:1] == b"/" and title[1:].isdigit():
            title = long_names[int(title[1:]) :].partition(b"\n")[0]
        # The others are indexes, or a language's own data.
        if body.startswith((b"\x7fELF", b"BC\xc0\xde")):
            member = title.removesuffix(b"/").decode("utf-8", "replace")
            members.append(ObjectFile(f"{name}({member})", body))
    return members


def with_needed_members(
    objects: Sequence[ObjectFile], members: Sequence[ObjectFile], entries: Iterable[str]
) -> list[ObjectFile]:
    """As a linker chooses, but in any order of the archives: a member comes when it is needed."""
    offered = {name: member for member in reversed(members) for name in member.defined}
    chosen = list(objects)
    defined = {name for each in chosen for name in each.defined}
    wanted = [*entries, *(name for each in chosen for name in each.needed)]
    for name in wanted:  # It grows.
        if name not in defined and name in offered:
            chosen.append(offered[name])
            defined.update(offered[name].defined)
            wanted += offered[name].needed
    return chosen


def definitions(objects: Sequence[ObjectFile]) -> dict[str, ObjectFile]:
    """Which object each global name comes from."""
    found: dict[str, ObjectFile] = {}
    for each in objects:
        for name, symbol in each.defined.items():
            if name not in found or found[name].defined[name].binding == _WEAK != symbol.binding:
                found[name] = each
    return found
