"""From a profiled program to segments in memory, through the build cache."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import llvmlite
import msgspec
import numpy as np
from llvmlite import ir

from fantomlab._core import Array, FantomlabError, fetch_sealed, source_digest, store_sealed
from fantomlab._emulator.lowering.microcode import Op
from fantomlab._emulator.native.lanes import LaneLoop, define_ram_row
from fantomlab._emulator.native.processor import Processor
from fantomlab._emulator.native.segments import ProfiledStep, find_segments
from fantomlab._emulator.native.translation import Translation, Use
from fantomlab._emulator.native.vectors import I32
from fantomlab._target import Board


class Segments(NamedTuple):
    """For the kernel. Positions beyond the arrays have no segment."""

    functions: Array = np.empty(0, np.int64)
    """The address of the segment that starts at each position, or 0."""
    first_use: Array = np.empty(0, np.int64)
    uses: Array = np.empty((0, 3), np.int64)
    """Each segment's `Use`s, if terms are watched. An `Op.JUMP` ends them."""


class _Compiled(msgspec.Struct):
    object_file: bytes
    uses: dict[int, list[Use]]
    """By each segment's start."""


@dataclass(frozen=True)
class Compiler:
    """All that the code depends on, but for the program and its profile."""

    processor: Processor
    board: Board
    weights: tuple[int, ...]
    watched: tuple[bool, ...]

    def cached(self, code: Array, seen: Array) -> tuple[object, Segments] | None:
        """The first must be kept for as long as the segments may run."""
        with suppress(FantomlabError):  # an ELF file runs without any cache
            if content := fetch_sealed(self._entry_name(code, seen)):
                return self._link(msgspec.msgpack.decode(content, type=_Compiled), len(code))
        return None

    def compile(self, code: Array, seen: Array) -> tuple[object, Segments]:
        source, uses = self.translate(code, seen)
        compiled = _Compiled(self.processor.compile(source), uses)
        with suppress(FantomlabError):
            store_sealed(self._entry_name(code, seen), msgspec.msgpack.encode(compiled))
        return self._link(compiled, len(code))

    def translate(self, code: Array, seen: Array) -> tuple[str, dict[int, list[Use]]]:
        module, vector, uses = ir.Module(), ir.VectorType(I32, self.processor.lanes), {}
        define_ram_row(module, self.board, vector)
        table = np.column_stack([np.arange(len(code)), code, seen])
        for segment in find_segments(list(map(ProfiledStep._make, table.tolist())), self.watched):
            out = LaneLoop(module, _name(segment.start), self.board, vector)
            translation = Translation(out, segment, self.processor, self.weights, self.watched)
            translation.translate()
            uses[segment.start] = translation.uses if any(self.watched) else []
        return str(module), uses

    def _link(self, compiled: _Compiled, positions: int) -> tuple[object, Segments]:
        holder, addresses = self.processor.link(compiled.object_file, map(_name, compiled.uses))
        functions, first_use = np.zeros((2, positions), np.int64)
        uses: list[Use] = []
        for (start, own), address in zip(compiled.uses.items(), addresses, strict=True):
            functions[start], first_use[start] = address, len(uses)
            uses += [*own, (Op.JUMP, 0, 0)]
        return holder, Segments(functions, first_use, np.array(uses, np.int64).reshape(-1, 3))

    def _entry_name(self, code: Array, seen: Array) -> str:
        digest = hashlib.sha256(f"{_version()} {self!r} {len(code)}".encode())
        digest.update(code.data)
        digest.update(seen.data)
        return f"{digest.hexdigest()[:32]}.object"


@cache
def _version() -> str:
    return f"{llvmlite.__version__} {source_digest('_emulator', '_isa')}"


def _name(start: int) -> str:
    return f"segment_{start}"
