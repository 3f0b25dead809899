"""ELF and Intel HEX files, read with suspicion."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from fantomlab._core import InputError
from fantomlab._target.boards import BOARDS, FLASH_BASE, RAM_BASE

_ROUND_MARK = "fantomlab_round_"
_THUMB_BIT = 1


@dataclass(frozen=True)
class Executable:
    flash: bytes
    base: int
    """The address of that."""
    symbols: dict[str, int] = field(default_factory=dict)
    round_marks: frozenset[int] = frozenset()
    bss_end: int = RAM_BASE


def _assemble(pieces: list[tuple[int, bytes]]) -> tuple[bytes, int]:
    """The contents of flash, and its address on the boards for which they can be."""
    pieces = [(address, data) for address, data in pieces if data]
    if not pieces:
        raise InputError("it holds no code")
    fitting = memories = [board.flash for board in BOARDS.values()]
    for address, data in pieces:
        fitting = [each for each in fitting if each.start <= address <= each.stop - len(data)]
        if not fitting:
            bases = " or ".join(dict.fromkeys(f"{each.start:#010x}" for each in memories))
            raise InputError(
                f"it loads {len(data)} bytes at {address:#010x}, outside a board's flash; "
                f"link it at {bases}, or name a function of it with --call"
            )
    base = fitting[0].start
    flash = bytearray(b"\xff" * (max(address + len(data) for address, data in pieces) - base))
    for address, data in pieces:
        flash[address - base : address - base + len(data)] = data
    return bytes(flash), base


@contextmanager
def opened_elf(content: bytes) -> Iterator[Any]:
    """A linked program for ARM. Damage that shows while it is read raises `InputError`."""
    try:
        elf = ELFFile(io.BytesIO(content))
        if elf["e_machine"] != "EM_ARM" or not elf.little_endian:
            raise InputError(
                f"it is built for {elf['e_machine']}, not for a little-endian Cortex-M"
            )
        if elf["e_type"] != "ET_EXEC":
            raise InputError("it is not a linked program; pass the .c file, or the final .elf")
        yield elf
    except InputError:
        raise
    except Exception as error:  # pyelftools raises many kinds on damaged input
        raise InputError(f"it is not a readable ELF file ({error})") from error


@lru_cache(maxsize=4)
def read_elf(content: bytes) -> Executable:
    with opened_elf(content) as elf:
        bss = elf.get_section_by_name(".bss")
        bss_end = bss["sh_addr"] + bss["sh_size"] if bss is not None else RAM_BASE
        return Executable(*_assemble(list(_loaded(elf, content))), *read_symbols(elf), bss_end)


def read_symbols(elf: Any) -> tuple[dict[str, int], frozenset[int]]:
    """Addresses by name, and those of the round marks."""
    symbols: dict[str, int] = {}
    marks = set()
    for table in elf.iter_sections("SHT_SYMTAB"):
        # Global symbols come last, and so win over local ones of the same name.
        for symbol in table.iter_symbols():
            kind = symbol["st_info"]["type"]
            if symbol.name.startswith(_ROUND_MARK):
                marks.add(symbol["st_value"] & ~_THUMB_BIT)
            elif symbol.name[:1] not in "$" and kind != "STT_FILE":
                address = symbol["st_value"]
                symbols[symbol.name] = address & ~_THUMB_BIT if kind == "STT_FUNC" else address
    return symbols, frozenset(marks)


def _loaded(elf: Any, content: bytes) -> Iterator[tuple[int, bytes]]:
    """Sections rather than segments, as objcopy does: a segment may hold the ELF header too."""
    sections = [
        (section["sh_offset"], section["sh_size"])
        for section in elf.iter_sections()
        if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section["sh_type"] != "SHT_NOBITS"
    ]
    for segment in elf.iter_segments("PT_LOAD"):
        start, length = segment["p_offset"], segment["p_filesz"]
        if length and start + length > len(content):
            raise InputError("it is cut short")
        for offset, size in sections or [(start, length)]:
            if start <= offset < start + length:
                yield segment["p_paddr"] + offset - start, content[offset : offset + size]


def read_hex(content: bytes) -> Executable:
    """Record by record, since `bincopy.BinFile` names no line and accepts a file with no end."""
    import bincopy

    pieces = []
    base = 0
    for number, line in enumerate(content.splitlines(), 1):
        record = "".join(line.decode("utf-8-sig", "replace").split())
        if not record:
            continue
        try:
            kind, address, _, data = bincopy.unpack_ihex(record)
        except (bincopy.Error, ValueError) as error:
            if str(error).startswith("expected crc"):
                raise InputError(f"line {number} has a wrong checksum") from None
            raise InputError(f"line {number} is not an Intel HEX record") from None
        if kind == bincopy.IHEX_DATA:
            pieces.append((base + address, data))
        elif kind == bincopy.IHEX_END_OF_FILE:
            return Executable(*_assemble(pieces))
        elif kind == bincopy.IHEX_EXTENDED_SEGMENT_ADDRESS:
            base = int.from_bytes(data) << 4
        elif kind == bincopy.IHEX_EXTENDED_LINEAR_ADDRESS:
            base = int.from_bytes(data) << 16
        elif kind > bincopy.IHEX_START_LINEAR_ADDRESS:
            raise InputError(f"line {number} has the unknown record type {kind}")
    raise InputError("it is cut short: the Intel HEX end record is missing")


def write_hex(flash: bytes, base: int = FLASH_BASE) -> bytes:
    import bincopy

    image = bincopy.BinFile()
    image.add_binary(flash, base)
    return str(image.as_ihex(number_of_data_bytes=16)).encode()
