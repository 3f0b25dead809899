"""ELF and Intel HEX files, read with suspicion."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from elftools.elf.elffile import ELFFile

from fantomlab._core import InputError
from fantomlab._target.boards import BOARDS, FLASH_BASE, RAM_BASE

_ROUND_MARK = "fantomlab_round_"
_LARGEST_FLASH = max(board.flash_size for board in BOARDS.values())
_DATA, _END, _SEGMENT_BASE, _SEGMENT_START, _LINEAR_BASE, _LINEAR_START = range(6)


@dataclass(frozen=True)
class Executable:
    flash: bytes
    symbols: dict[str, int] = field(default_factory=dict)
    round_marks: frozenset[int] = frozenset()
    bss_end: int = RAM_BASE


def _assemble(pieces: list[tuple[int, bytes]]) -> bytes:
    pieces = [(address, data) for address, data in pieces if data]
    if not pieces:
        raise InputError("it holds no code")
    for address, data in pieces:
        if not FLASH_BASE <= address <= FLASH_BASE + _LARGEST_FLASH - len(data):
            raise InputError(
                f"it loads {len(data)} bytes at {address:#010x}, outside an STM32's flash; "
                f"link it at {FLASH_BASE:#010x}"
            )
    flash = bytearray(b"\xff" * (max(address + len(data) for address, data in pieces) - FLASH_BASE))
    for address, data in pieces:
        flash[address - FLASH_BASE : address - FLASH_BASE + len(data)] = data
    return bytes(flash)


def read_elf(content: bytes) -> Executable:
    try:
        return _read_elf(ELFFile(io.BytesIO(content)), content)
    except InputError:
        raise
    except Exception as error:  # pyelftools raises many kinds on damaged input
        raise InputError(f"it is not a readable ELF file ({error})") from error


def _read_elf(elf: Any, content: bytes) -> Executable:
    if elf["e_machine"] != "EM_ARM" or not elf.little_endian:
        raise InputError(f"it is built for {elf['e_machine']}, not for a little-endian Cortex-M")
    if elf["e_type"] != "ET_EXEC":
        raise InputError("it is not a linked program; pass the .c file, or the final .elf")
    symbols: dict[str, int] = {}
    marks = set()
    for table in elf.iter_sections("SHT_SYMTAB"):
        # Global symbols come last, and so win over local ones of the same name.
        for symbol in table.iter_symbols():
            kind = symbol["st_info"]["type"]
            if symbol.name.startswith(_ROUND_MARK):
                marks.add(symbol["st_value"] & ~1)
            elif symbol.name[:1] not in "$" and kind != "STT_FILE":
                symbols[symbol.name] = symbol["st_value"] & ~int(kind == "STT_FUNC")
    bss = elf.get_section_by_name(".bss")
    bss_end = bss["sh_addr"] + bss["sh_size"] if bss is not None else RAM_BASE
    return Executable(_assemble(list(_loaded(elf, content))), symbols, frozenset(marks), bss_end)


def _loaded(elf: Any, content: bytes) -> Iterator[tuple[int, bytes]]:
    """Sections rather than segments, as objcopy does: a segment may hold the ELF header too."""
    sections = [
        (section["sh_offset"], section["sh_size"])
        for section in elf.iter_sections()
        if section["sh_flags"] & 2 and section["sh_type"] != "SHT_NOBITS"
    ]
    for segment in elf.iter_segments("PT_LOAD"):
        start, length = segment["p_offset"], segment["p_filesz"]
        if length and start + length > len(content):
            raise InputError("it is cut short")
        for offset, size in sections or [(start, length)]:
            if start <= offset < start + length:
                yield segment["p_paddr"] + offset - start, content[offset : offset + size]


def read_hex(content: bytes) -> Executable:
    pieces = []
    base = 0
    for number, line in enumerate(content.removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        line = line.strip()
        if not line:
            continue
        try:
            record = bytes.fromhex(line[1:].decode("ascii"))
        except ValueError:
            record = b""
        if line[:1] != b":" or len(record) < 5 or len(record) != record[0] + 5:
            raise InputError(f"line {number} is not an Intel HEX record")
        if sum(record) % 256:
            raise InputError(f"line {number} has a wrong checksum")
        kind, data = record[3], record[4:-1]
        if kind == _DATA:
            pieces.append((base + int.from_bytes(record[1:3]), data))
        elif kind == _END:
            return Executable(_assemble(pieces))
        elif kind in (_SEGMENT_BASE, _LINEAR_BASE):
            base = int.from_bytes(data) << (4 if kind == _SEGMENT_BASE else 16)
        elif kind not in (_SEGMENT_START, _LINEAR_START):
            raise InputError(f"line {number} has the unknown record type {kind}")
    raise InputError("it is cut short: the Intel HEX end record is missing")


def write_hex(flash: bytes) -> bytes:
    def record(kind: int, address: int, data: bytes) -> str:
        body = struct.pack(">BHB", len(data), address, kind) + data
        return f":{body.hex().upper()}{-sum(body) % 256:02X}\n"

    lines = []
    for offset in range(0, len(flash), 16):
        page, address = divmod(FLASH_BASE + offset, 1 << 16)
        if address == 0:
            lines.append(record(_LINEAR_BASE, 0, page.to_bytes(2)))
        lines.append(record(_DATA, address, flash[offset : offset + 16]))
    return "".join([*lines, record(_END, 0, b"")]).encode()
