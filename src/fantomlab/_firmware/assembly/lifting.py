"""Turns object files into a `Listing`.

Machine code is the one form that both compilers and every dialect of assembly come to, with all
macros expanded. Its mapping symbols tell code from data, and its relocations name what it uses.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from elftools.elf.constants import SH_FLAGS

from fantomlab._core import InputError, Site
from fantomlab._firmware.assembly.listing import (
    TARGET,
    Address,
    Data,
    Item,
    Label,
    ListedSection,
    Listing,
    Padding,
    SizeMark,
    Statement,
)
from fantomlab._firmware.assembly.symbols import Symbols
from fantomlab._firmware.build.objects import ObjectFile, Reference
from fantomlab._isa import ALWAYS, CONDITIONS, LR, PC, Decoder, Form, Instruction, Kind
from fantomlab._target import SourceMap

# The numbers of the relocations, from "ELF for the Arm Architecture".
_WORDS, _RELATIVE_WORD = (2, 3, 38), 3
_JUMPS = (10, 30, 51, 102, 103)
_HALVES = {47: "lower16", 48: "upper16"}
_MARKS = (0, 40)
_FLAGS = {"a": SH_FLAGS.SHF_ALLOC, "w": SH_FLAGS.SHF_WRITE, "x": SH_FLAGS.SHF_EXECINSTR}
_MAPPING = re.compile(r"\$([adt])(\..*)?")
_ROW = 16


def lift(objects: Sequence[ObjectFile], core: str, library: Sequence[ObjectFile] = ()) -> Listing:
    """What the objects use of `library` is copied in, under local names."""
    symbols, lifters = Symbols([*objects, *library]), []
    for file in (*objects, *library):
        placed, starts = file.placed()
        sources = SourceMap(placed)
        lifters += [
            _Lifter(file, number, core, symbols, sources, starts[number])
            for number, section in file.allocated.items()
            if not section.name.startswith(".ARM.")  # tables for unwinding the stack
        ]
    # Only now are all labels known.
    sections = {lifter.section(): lifter.file for lifter in lifters if not lifter.is_empty}
    own = [section for section, file in sections.items() if file not in library]
    return Listing(core, _with_copies(own, [*sections][len(own) :]), symbols.declarations)


def _with_copies(own: list[ListedSection], library: list[ListedSection]) -> list[ListedSection]:
    homes = {x: each for each in library for x in each.items if isinstance(x, Label)}
    sections = list(own)
    for section in sections:  # It grows.
        targets = (
            x.target.label for x in section.items if isinstance(x, Statement | Data) and x.target
        )
        sections += dict.fromkeys(
            homes[x] for x in targets if x in homes and homes[x] not in sections
        )
    for label, home in homes.items():
        if label.binding and home in sections:
            label.name, label.binding = f"{label.name}.copy", None
    return sections


class _Lifter:
    """Of one section."""

    def __init__(
        self,
        file: ObjectFile,
        number: int,
        core: str,
        symbols: Symbols,
        sources: SourceMap,
        start: int,
    ) -> None:
        self.file, self._place, self._symbols = file, (file, number), symbols
        self._header, self._sources, self._start = file.sections[number], sources, start
        self._content: bytes = self._header.data()
        self._references = {
            each.address: each
            for each in file.references
            if each.section == number and each.kind not in _MARKS
        }
        own = [symbol for symbol in file.symbols if symbol.section == number]
        kinds = {x.address: found[1] for x in own if (found := _MAPPING.fullmatch(x.name))}
        if not kinds and self._content and any(symbol.is_function for symbol in own):
            raise self._refusal(0, "no symbols tell its code from its data; do not strip it")
        # An assembler may leave a section of only data unmarked, even if that is .text.
        kinds = {0: "d"} | kinds
        self._edges = sorted(kinds)
        self._kinds = [kinds[edge] for edge in self._edges]
        self._decoder = Decoder(core, lambda at, size: self._content[at : at + size])
        self._fixed: dict[int, Statement | Data] = {}
        """The lines, and the words that hold addresses."""
        self._its: set[int] = set()
        """Where ITs are. They are left out, and made anew from the lines' conditions."""
        for kind, (first, stop) in zip(
            self._kinds, pairwise([*self._edges, len(self._content)]), strict=True
        ):
            if kind == "a":
                raise self._refusal(first, "it has ARM code, and a Cortex-M runs only Thumb")
            if kind == "t":
                self._fixed |= {x.address: self._line(x) for x in self._decoded(first, stop)}
        self._fixed |= {at: self._word(each) for at, each in self._references.items()}

    @property
    def is_empty(self) -> bool:
        return not self._content and not self._symbols.at[self._place]

    def _refusal(self, offset: int, reason: str) -> InputError:
        site = self._sources.locate(self._start + offset)
        place = site if site.file else f"{self._header.name} of {self.file.name}"
        return InputError(f"cannot rewrite {place}: {reason}")

    def _is_data(self, offset: int) -> bool:
        inside = 0 <= offset < len(self._content)
        return not inside or self._kinds[bisect_right(self._edges, offset) - 1] == "d"

    def _decoded(self, offset: int, stop: int) -> Iterator[Instruction]:
        while offset < stop:
            instruction = self._decoder.decode(offset)
            if instruction.kind is Kind.UNDEFINED and self._content[offset + 1] >= 0xE8:
                instruction = replace(instruction, size=4)
            if instruction.block:
                self._its.add(offset)
            yield from instruction.block or [instruction]
            offset = (instruction.block or [instruction])[-1].end

    def _line(self, instruction: Instruction) -> Statement:
        site = self._sources.locate(self._start + instruction.address)
        line = Statement(
            text=_without_condition(instruction),
            instruction=instruction,
            source=_own_or_shipped(site) if site.file else None,
        )
        mnemonic, _, operands = line.text.partition(" ")
        reference = self._references.pop(instruction.address, None)
        if instruction.kind is Kind.UNDEFINED or instruction.op == "parity":
            line.text = self._encoding(instruction)
        elif reference and reference.kind in _HALVES:
            line.text = f"{mnemonic} {operands.split(',')[0]}, #:{_HALVES[reference.kind]}:{TARGET}"
            line.target = self._relocated(reference, _signed(instruction.immediates[0], 16))
        elif reference and reference.kind not in _JUMPS:
            raise self._unknown(reference)
        elif instruction.kind is Kind.BRANCH and instruction.immediates:
            line.text = re.sub(r"#\w+$", TARGET, f"{instruction.op} {operands}")
            line.target = self._jump_target(instruction, reference)
        elif instruction.opcode.form is Form.TABLE:
            line.cases = tuple(
                self._symbols.label(self._place, x) for x in self._cases(instruction)
            )
        elif mnemonic.startswith("adr") or re.search(r"\bpc\b", operands):
            self._name_place(line)
        return line

    def _encoding(self, instruction: Instruction) -> str:
        if instruction.in_it_block:
            raise self._refusal(instruction.address, "an IT block holds an unknown instruction")
        code = self._content[instruction.address : instruction.end]
        digits = "".join(code[at : at + 2][::-1].hex() for at in range(0, len(code), 2))
        return f".inst.{'w' if instruction.size == 4 else 'n'} 0x{digits}"

    def _jump_target(self, instruction: Instruction, reference: Reference | None) -> Address:
        to = _signed(instruction.immediates[0], 32)
        if reference is None:
            return Address(self._symbols.branch_label(self._place, to))
        if reference.symbol.name.startswith("__gnu_thumb1_case"):
            raise self._refusal(instruction.address, _COMPUTED)
        return self._relocated(reference, to - instruction.address)

    def _cases(self, instruction: Instruction) -> Iterator[int]:
        """The table lasts until code begins again, but for a padding of zeros."""
        start, width = instruction.end, instruction.opcode.width
        if instruction.rn is not None:
            raise self._refusal(instruction.address, _COMPUTED)
        if not self._is_data(start):
            raise self._refusal(instruction.address, "no table follows its table branch")
        at = start
        while at < len(self._content) and self._is_data(at):
            to = start + 2 * int.from_bytes(self._content[at : at + width], "little")
            if to <= at or self._is_data(to):
                return
            yield to
            at += width

    def _name_place(self, line: Statement) -> None:
        """For an instruction that mentions the program counter."""
        instruction, transfer = line.instruction, line.instruction.transfer
        mnemonic, _, operands = line.text.partition(" ")
        if transfer and instruction.rn is None and instruction.kind is Kind.LOAD:
            if not self._is_data(transfer.offset):
                return  # it reads code, which only serves to pass a public word
            line.text = re.sub(r"\[pc.*", TARGET, f"{mnemonic.removesuffix('.w')} {operands}")
            line.target = self._symbols.address(self._place, transfer.offset)
        elif instruction.kind is Kind.DATA and instruction.op == "mov" and instruction.immediates:
            to = _signed(instruction.immediates[0], 32)
            labels = self._symbols.at[self._place][to & ~1]
            is_entry = any(label.kind == "function" for label in labels)
            if not (self._is_data(to) or is_entry or instruction.outputs == (LR,)):
                raise self._refusal(instruction.address, _COMPUTED)
            line.text = f"adr {operands.split(',')[0]}, {TARGET}"
            line.target = self._symbols.address(self._place, to)
        elif PC in (instruction.rn, instruction.rm) or (instruction.branches and mnemonic == "add"):
            raise self._refusal(instruction.address, _COMPUTED)

    def _word(self, reference: Reference) -> Data:
        if reference.kind not in _WORDS:
            raise self._unknown(reference)
        content = self._content[reference.address : reference.address + 4]
        target = self._relocated(reference, int.from_bytes(content, "little", signed=True))
        return Data(content, target, reference.kind == _RELATIVE_WORD)

    def _relocated(self, reference: Reference, addend: int) -> Address:
        jump, symbol = reference.kind in _JUMPS, reference.symbol
        is_bare = not (jump or symbol.is_global or symbol.is_function)
        if is_bare and symbol.section == self._place[1]:
            self._check_meaning(reference.address, symbol.address + addend)
        return self._symbols.target(self.file, symbol, addend, jump=jump)

    def _check_meaning(self, offset: int, to: int) -> None:
        """An assembler turns `table - 4` into a mere offset, which looks like a place in code."""
        labels = self._symbols.at[self._place]
        near = () if self._is_data(to) else range(to + 1, min(to + _ROW + 1, len(self._content)))
        tables = [x.name for at in near if self._is_data(at) for x in labels.get(at, ()) if x.name]
        if tables and not any(label.name for label in labels.get(to & ~1, ()) if to & 1):
            raise self._refusal(
                offset,
                f"an address just before {tables[0]} may mean that table or the code there; "
                f"make {tables[0]} global, or move it to .rodata",
            )

    def _unknown(self, reference: Reference) -> InputError:
        name = reference.symbol.name or "a place in another section"
        return self._refusal(
            reference.address,
            f"it reaches {name} by a relocation of type {reference.kind}; load that address from "
            "a literal, and build without -fpic",
        )

    def section(self) -> ListedSection:
        header = self._header
        flags = "".join(flag for flag, bit in _FLAGS.items() if header["sh_flags"] & bit)
        kind = header["sh_type"].removeprefix("SHT_").lower()
        alignment = max(header["sh_addralign"], 2 if "x" in flags else 1)
        return ListedSection(
            header.name, flags, kind, [Padding(alignment), *self._items(alignment)]
        )

    def _items(self, alignment: int) -> Iterator[Item]:
        labels = {at: there for at, there in self._symbols.at[self._place].items() if there}
        ends: dict[int, list[SizeMark]] = {}
        for at, there in labels.items():
            for label in filter(self._symbols.sizes.get, there):
                ends.setdefault(at + self._symbols.sizes[label], []).append(SizeMark(label))
        size = len(self._content)
        stops = sorted({*labels, *ends, *self._fixed, *self._edges, size})
        offset, after_code = 0, False
        while True:
            yield from ends.pop(offset, ())
            item = self._fixed.get(offset)
            if after_code and offset < size and self._is_data(offset):
                offset, boundary = self._realigned(offset, [*labels], alignment)
                yield from boundary
                yield from ends.pop(offset, ())
                item = self._fixed.get(offset)
            elif offset and offset % 4 == 0 and any(x.name is None for x in labels.get(offset, ())):
                yield from self._for_adr(labels[offset], alignment)
            yield from labels.pop(offset, ())
            if offset >= size:
                break
            if offset in self._its:
                offset += 2
                continue
            stop = stops[bisect_right(stops, offset)]
            if self._header["sh_type"] != "SHT_NOBITS":
                stop = min(stop, offset + _ROW)
            item = item or Data(self._content[offset:stop])
            yield item
            offset, after_code = offset + item.size, isinstance(item, Statement)
        for offset, there in labels.items():
            if any(label.name is None or label.binding for label in there):
                raise self._refusal(offset, "something points into an instruction or an address")

    def _for_adr(self, labels: list[Label], alignment: int) -> Iterator[Padding]:
        """A 16-bit ADR can only name a function that starts on a word."""
        if alignment >= 4 and any(label.kind == "function" for label in labels):
            yield Padding(4)

    def _realigned(
        self, start: int, labelled: list[int], alignment: int
    ) -> tuple[int, list[Padding]]:
        """Data among code keeps its place within a word, or any larger unit that it may need."""
        stop = next(
            (x for x in self._edges if x > start and not self._is_data(x)), len(self._content)
        )
        inside = [at for at in labelled if start <= at < stop]
        if not inside:
            return start, []
        if min(inside) - start < 4 and not any(self._content[start : min(inside)]):
            start = min(inside)  # what came before was padding
        unit = min(alignment, max(4, *(at & -at for at in inside)))
        return start, [Padding(unit, start % unit)]


_COMPUTED = (
    "it computes an address within code, which any new instruction would falsify; "
    "use labels, or tbb or tbh with pc, and compile C with -fno-jump-tables and without -fpic"
)


def _signed(value: int, bits: int) -> int:
    return value - (value >> bits - 1 << bits)


def _without_condition(instruction: Instruction) -> str:
    if instruction.condition == ALWAYS:
        return instruction.text
    suffix = CONDITIONS[instruction.condition]
    return re.sub(rf"^(\w+){suffix}\b", r"\1", instruction.text)


def _own_or_shipped(site: Site) -> Site:
    # Only the lab's own files have relative names.
    return replace(site, shipped=(site.file or "").startswith("firmware/"))
