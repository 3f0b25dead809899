"""A `Listing` as text that the GNU assembler and clang's both take."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import PurePosixPath

from fantomlab._core import Site, printable
from fantomlab._firmware.assembly.inlining import Inlining
from fantomlab._firmware.assembly.listing import (
    TARGET,
    Address,
    Data,
    It,
    Item,
    Label,
    ListedSection,
    Listing,
    Padding,
    SizeMark,
    Statement,
    section_mark,
)
from fantomlab._firmware.build.assembly_lines import file_directives
from fantomlab._isa import ALWAYS, CONDITIONS

_PLAIN_NAME = re.compile(r"[A-Za-z_.][\w.$]*", re.ASCII)
_COMMENT_COLUMN = 44
_LONGEST_QUOTE = 100


def write(listing: Listing, head: Sequence[str] = (), *, marked: bool = False) -> str:
    """`head` comes first, as it is. `marked` adds the symbols that `Listing.place` needs."""
    writer = _Writer(listing)
    if marked and not writer.files:  # or leaks would be given the lines of this text
        writer.files["unknown"] = 1
    body = [
        text
        for number, section in enumerate(listing.sections)
        for text in writer.section(section, section_mark(number) if marked else None)
    ]
    has_fpu = any(line.instruction.opcode.needs_fpu for line in listing.lines)
    modes = [".syntax unified", ".thumb", *[".fpu fpv4-sp-d16"] * has_fpu]
    directives = [*modes, *file_directives(writer.files), *listing.declarations]
    unit = [comment("The rest is debug information."), *writer.inlining.tables(writer.files)]
    return "\n".join(
        [*head, *(f"    {x}" for x in directives), *body, "", *(unit if writer.files else ()), ""]
    )


def comment(text: str) -> str:
    """Whatever the text holds, it stays a comment."""
    return f"/* {re.sub(r'(?<=[*])(?=/)|(?<=/)(?=[*])', ' ', printable(text))} */"


class _Writer:
    def __init__(self, listing: Listing) -> None:
        self._numbers = count(1)
        self._names = {
            item: f".L{next(self._numbers)}"
            for section in listing.sections
            for item in section.items
            if isinstance(item, Label) and item.name is None
        }
        sites = (
            x for line in listing.lines if line.source for x in (line.source, *line.source.callers)
        )
        names = dict.fromkeys(site.file for site in sites if site.file)
        self.files = {name: number for number, name in enumerate(names, 1)}
        self.inlining = Inlining()
        self._quotes: dict[tuple[str | None, int | None], str] = {}
        self._stated = ""

    def section(self, section: ListedSection, mark: str | None) -> Iterator[str]:
        yield f'\n    .section {_quoted(section.name)}, "{section.flags}", %{section.kind}'
        self._stated = ""
        for number, item in enumerate(section.written()):
            yield from self._item(item, section)
            if mark and not number and section.is_code:  # behind its alignment
                yield f"{mark}:"
        if label := self.inlining.move_to(None):
            yield f"{label}:"

    def _item(self, item: Item | It, section: ListedSection) -> Iterator[str]:
        match item:
            case Statement():
                yield from self._line(item)
            case It(conditions):
                pattern = "".join("t" if each == conditions[0] else "e" for each in conditions)
                yield f"    {'i' + pattern:<8}{CONDITIONS[conditions[0]]}"
            case Label():
                name = self._name(item)
                if item.binding:
                    yield f"    .{item.binding} {name}"
                if item.kind:
                    yield f"    .type {name}, %{item.kind}"
                if item.kind == "function":
                    yield "    .thumb_func"
                yield f"{name}:"
            case SizeMark(label):
                yield f"    .size {self._name(label)}, . - {self._name(label)}"
            case Padding(to, skip):
                yield f"    .p2align {to.bit_length() - 1}"
                if skip:
                    yield f"    .zero {skip}"
            case Data():
                yield f"    {self._data(item, section)}"

    def _data(self, data: Data, section: ListedSection) -> str:
        if data.target:
            return f".word {self._expression(data.target)}{' - .' * data.relative}"
        if section.kind == "nobits":
            return f".zero {data.size}"
        if section.is_code and data.size == 4:
            return f".word {int.from_bytes(data.content, 'little'):#010x}"
        return f".byte {', '.join(f'{byte:#04x}' for byte in data.content)}"

    def _line(self, line: Statement) -> Iterator[str]:
        yield from self._source(line.source)
        mnemonic, _, operands = line.text.partition(" ")
        if (condition := line.instruction.condition) != ALWAYS:
            name, dot, suffix = mnemonic.partition(".")
            mnemonic = name + CONDITIONS[condition] + dot + suffix
        if line.target:
            place = self._expression(line.target)
            is_half = ":" in operands and line.target.offset
            operands = operands.replace(TARGET, f"({place})" if is_half else place)
        text = f"    {mnemonic:<7} {operands}".rstrip()
        notes = "; ".join(note.text for note in line.notes)
        yield f"{text:<{_COMMENT_COLUMN - 1}} {comment(notes)}" if notes else text
        if line.cases:
            table, width = f".L{next(self._numbers)}", line.instruction.opcode.width
            yield f"{table}:"
            for case in line.cases:
                yield f"    .{'byte' if width == 1 else '2byte'} ({self._name(case)} - {table}) / 2"
            yield "    .p2align 1"

    def _source(self, site: Site | None) -> Iterator[str]:
        label = self.inlining.move_to(site)
        stated = f".loc {self.files[site.file]} {site.line}" if site and site.file else ".loc 1 0"
        if not self.files or (stated == self._stated and not label):
            return
        self._stated, stated = stated, f"{stated}; {label}:" if label else stated
        if site is None or site.file is None:
            yield f"    {stated}"
            return
        if (place := (site.file, site.line)) not in self._quotes:
            quote = (site.text() or "")[:_LONGEST_QUOTE]
            text = f"{PurePosixPath(site.file).name}:{site.line}  {' '.join(quote.split())}"
            self._quotes[place] = comment(text.rstrip())
        yield f"    {stated:<23} {self._quotes[place]}"

    def _name(self, label: Label) -> str:
        return self._names[label] if label.name is None else _quoted(label.name)

    def _expression(self, target: Address) -> str:
        return self._name(target.label) + (f"{target.offset:+}" if target.offset else "")


def _quoted(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else '"' + re.sub(r'["\\\n]', "_", name) + '"'
