"""A firmware image, and all that is known about it."""

import hashlib
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from fantomlab._core import InputError, Site, store
from fantomlab._target.boards import INLINE_GENERATORS, RAM_BASE, Board
from fantomlab._target.declaration import declaration_of
from fantomlab._target.dwarf import SourceMap, function_starts
from fantomlab._target.formats import write_hex
from fantomlab._target.signature import Signature

_source_map = lru_cache(maxsize=8)(SourceMap)


@dataclass(frozen=True, kw_only=True)
class Target:
    """A function under test, wherever it runs."""

    name: str
    signature: Signature
    cipher: str | None
    """The reference model that it should agree with."""


@dataclass(frozen=True, kw_only=True)
class Image(Target):
    board: Board
    core: str
    has_harness: bool
    """False for a foreign image, which is taken to have the stock `k` and `p` commands."""
    flash: bytes = field(repr=False)
    """The contents of flash, from its start."""
    preloaded: tuple[tuple[int, bytes], ...] = field(default=(), repr=False)
    """(address, contents) of what is in RAM before anything runs."""
    ram_code: tuple[range, ...] = field(default=(), repr=False)
    """The parts of that which hold instructions. A stub is the first."""
    entry: int | None = None
    """Where a stub calls into a foreign ELF file. Such an image neither boots nor has a UART."""
    constructors: tuple[int, ...] = field(default=(), repr=False)
    """The functions to run once before that."""
    elf: Path | None = field(compare=False)
    symbols: dict[str, int] = field(default_factory=dict, repr=False, compare=False)
    """Addresses, with the Thumb bit cleared."""
    round_marks: frozenset[int] = field(default=frozenset(), repr=False)
    stack_limit: int = RAM_BASE
    """The lowest legal stack pointer."""
    provenance: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    protocol: str | None = None
    """The SimpleSerial version; None for a foreign image, which has to be asked."""
    build_id: bytes | None = None
    """What the running firmware reports, to show that it is this image."""
    elf_content: bytes | None = field(default=None, repr=False, compare=False)
    """Kept, so that lines stay right if the file is rebuilt during a campaign."""

    @cached_property
    def sha256(self) -> str:
        """Of flash. That of our own images says all, and for any other call the rest is added."""
        digest = hashlib.sha256(self.flash)
        if self.entry is not None:
            # Without the functions' names: the stub has their addresses.
            call = declaration_of(self.signature)
            memory = self.board.flash, self.board.ram, self.preloaded, self.constructors
            digest.update(repr((memory, call["arg"], call.get("setup_arg"))).encode())
        return digest.hexdigest()

    @cached_property
    def hex(self) -> Path:
        """Intel HEX of exactly `flash`, as the programmer wants it."""
        if self.entry is not None:
            raise InputError(f"{self.name} is a call into an ELF file, and no firmware for a board")
        return store(f"{self.sha256[:32]}.hex", write_hex(self.flash, self.board.flash.start))

    @cached_property
    def has_parity_instruction(self) -> bool:
        """Whether it declares the custom instruction of firmware/include/parity.h."""
        return b"fantomlab parity\0" in self.flash

    @cached_property
    def direct_rng(self) -> str | None:
        """The generator, if it is one with which the target may read the RNG itself."""
        marked = (
            name for name in INLINE_GENERATORS if f"fantomlab {name}\0".encode() in self.flash
        )
        return next(marked, None)

    @cached_property
    def function_starts(self) -> frozenset[int]:
        """Empty without an ELF file."""
        return function_starts(self.elf_content) if self.elf_content else frozenset()

    @cached_property
    def _sorted_starts(self) -> list[int]:
        return sorted(self.function_starts)

    def function_number(self, address: int) -> int:
        """Equal for the addresses of one function."""
        return bisect_right(self._sorted_starts, address)

    @property
    def code(self) -> tuple[range, ...]:
        """Where its instructions can be."""
        return self.board.flash[: len(self.flash) & ~1], *self.ram_code

    @property
    def stack_top(self) -> int:
        """The stack pointer at reset."""
        if self.entry is not None:
            return self.symbols["__target_stack_top"]
        return int.from_bytes(self.flash[:4], "little")

    def read(self, address: int, size: int) -> bytes:
        """From flash or from what is preloaded. It is cut short where those end."""
        if address in self.board.flash:
            offset = address - self.board.flash.start
            size = min(size, self.board.flash.stop - address)
            return bytes(self.flash[offset : offset + size]).ljust(size, b"\xff")
        for start, contents in self.preloaded:
            if 0 <= address - start < len(contents):
                return contents[address - start : address - start + size]
        return b""

    @property
    def statics(self) -> range:
        """The addresses of the target's static variables, if the image has our harness."""
        if not self.has_harness:
            return range(0)
        buffers = min(self.symbols["harness_job"], self.symbols["harness_output"])
        start = self.symbols.get("__target_variables_start", RAM_BASE)
        return range(start, self.symbols.get("__target_variables_end", buffers))

    def locate(self, address: int, instruction: str = "", calls: Sequence[int] = ()) -> Site:
        """The function and source line of the instruction at `address`.

        `calls` are the addresses of the calls under way since the trigger rose, outermost first.
        """
        # Our harness makes the first.
        inside = calls[1:] if self.has_harness else calls
        called_from = tuple(self.locate(call) for call in reversed(inside))
        address &= ~1
        if self.entry is not None and address in self.ram_code[0]:
            site = Site(function="harness_start", address=address, shipped=True)
        elif self.elf_content is None:
            site = Site(function=f"{address:#010x}", address=address)
        else:
            site = self._marked(_source_map(self.elf_content).locate(address))
        return replace(site, instruction=instruction, called_from=called_from)

    def _marked(self, site: Site) -> Site:
        # In our own builds, only the lab's files have relative names.
        ours = self.has_harness and self.entry is None
        shipped = ours and (site.file or "").startswith("firmware/")
        return replace(site, shipped=shipped, callers=tuple(map(self._marked, site.callers)))
