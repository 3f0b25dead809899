"""A program as instructions, data and labels. No item knows its address, so any may be inserted."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from fantomlab._core import Site
from fantomlab._isa import ALWAYS, Decoder, Instruction
from fantomlab._target import Image

TARGET = "<target>"
"""Stands for a line's `target` in its text."""
_LONGEST_IT = 4


@dataclass(eq=False)
class Label:
    name: str | None = None
    """None for one that is numbered when it is written."""
    binding: str | None = None
    """ "global" or "weak"."""
    kind: str | None = None
    """ "function" or "object"."""


class Address(NamedTuple):
    label: Label
    offset: int = 0


class Remark(NamedTuple):
    """Of a change to a line."""

    means: str
    text: str


@dataclass(eq=False, kw_only=True)
class Statement:
    text: str
    """Without its condition."""
    instruction: Instruction
    """As it was last built, or as it is expected to be."""
    target: Address | None = None
    cases: tuple[Label, ...] = ()
    """The table of a TBB or TBH."""
    source: Site | None = None
    notes: tuple[Remark, ...] = ()
    added: bool = False
    identity: object = field(default_factory=object)
    """Shared with its changed copies."""

    @property
    def needs_it(self) -> bool:
        return self.instruction.condition != ALWAYS and self.instruction.op != "b"

    @property
    def size(self) -> int:
        table = len(self.cases) * (2 if self.instruction.op == "tbh" else 1)
        return self.instruction.size + table + table % 2


@dataclass(eq=False)
class Data:
    content: bytes
    target: Address | None = None
    """If it is a word with an address."""
    relative: bool = False
    """Whether that word holds the distance from itself."""

    @property
    def size(self) -> int:
        return len(self.content)


@dataclass(eq=False)
class Padding:
    to: int
    skip: int = 0
    """Bytes that follow the boundary."""


@dataclass(eq=False)
class SizeMark:
    """Of a function or an object, whose size is stated here."""

    label: Label


@dataclass(eq=False)
class It:
    conditions: list[int]


Item = Statement | Data | Label | Padding | SizeMark


@dataclass(eq=False)
class ListedSection:
    name: str
    flags: str
    kind: str
    """ "progbits", "nobits" or the like."""
    items: list[Item]

    @property
    def is_code(self) -> bool:
        return "x" in self.flags

    def written(self) -> Iterator[Item | It]:
        """With an IT before each run of conditional lines, which still test the flags in turn."""
        run: list[Statement] = []
        for item in (*self.items, None):
            if run and not _continues(run, item):
                yield It([line.instruction.condition for line in run])
                yield from run
                run = []
            if isinstance(item, Statement) and item.needs_it:
                run.append(item)
            elif item:
                yield item


def _continues(run: list[Statement], item: Item | None) -> bool:
    if not isinstance(item, Statement) or not item.needs_it or run[-1].instruction.branches:
        return False
    same_test = item.instruction.condition // 2 == run[0].instruction.condition // 2
    return same_test and len(run) < _LONGEST_IT


@dataclass(eq=False)
class Listing:
    core: str
    sections: list[ListedSection]
    declarations: list[str]
    """Of the symbols that lie in no section."""

    @property
    def lines(self) -> Iterator[Statement]:
        return (x for section in self.sections for x in section.items if isinstance(x, Statement))

    def place(self, image: Image) -> dict[int, Statement]:
        """Decode the lines anew from an image of the marked text. Gives those in it, by address."""
        decoder, placed = Decoder(image.core, image.read), {}
        for number, section in enumerate(self.sections):
            if (address := image.symbols.get(section_mark(number))) is None:
                continue
            governed: list[Instruction] = []
            for item in section.written():
                if isinstance(item, It):
                    governed, address = list(decoder.decode(address).block), address + 2
                elif isinstance(item, Statement):
                    item.instruction = governed.pop(0) if governed else decoder.decode(address)
                    placed[address] = item
                if isinstance(item, Statement | Data):
                    address += item.size
                elif isinstance(item, Padding):
                    address += -address % item.to + item.skip
        return placed


def section_mark(number: int) -> str:
    return f"fantomlab_section_{number}"
