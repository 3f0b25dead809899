"""The labels of some object files, and what their relocations point at."""

import re
from collections import defaultdict
from collections.abc import Sequence

from fantomlab._firmware.assembly.listing import Address, Label
from fantomlab._firmware.build.objects import ObjectFile, Symbol, definitions

_ABSOLUTE, _COMMON = 0xFFF1, 0xFFF2
_UNNAMED = re.compile(r"|\.L.*|\$[adt](\..*)?")

Place = tuple[ObjectFile, int]
"""A section, by its number."""


class Symbols:
    def __init__(self, objects: Sequence[ObjectFile]) -> None:
        self.at: dict[Place, dict[int, list[Label]]] = defaultdict(lambda: defaultdict(list))
        self.sizes: dict[Label, int] = {}
        self.declarations: list[str] = []
        self._globals: dict[str, Label] = {}
        self._locals: dict[tuple[ObjectFile, Symbol], Label] = {}
        owners = definitions(objects)
        taken = {x.name for file in objects for x in file.symbols if x.is_global}
        needed = {name for file in objects for name in file.needed}
        for file in objects:
            for symbol in file.symbols:
                if not symbol.is_global:
                    self._add_local(file, symbol, taken)
                elif owners.get(symbol.name) is file:
                    self._add_global(file, symbol)
                elif symbol.name not in owners and symbol.name not in needed | {*self._globals}:
                    self.declarations.append(f".weak {self._named(symbol.name).name}")

    def _named(self, name: str) -> Label:
        return self._globals.setdefault(name, Label(name))

    def _add_global(self, file: ObjectFile, symbol: Symbol) -> None:
        label, name = self._named(symbol.name), symbol.name
        label.binding = "weak" if symbol.is_weak else "global"
        if symbol.section == _COMMON:
            self.declarations.append(f".comm {name}, {symbol.size}, {symbol.address}")
        elif symbol.section == _ABSOLUTE:
            self.declarations += [f".{label.binding} {name}", f".set {name}, {symbol.address:#x}"]
        else:
            self._put(label, file, symbol)

    def _add_local(self, file: ObjectFile, symbol: Symbol, taken: set[str]) -> None:
        if symbol.section not in file.allocated or _UNNAMED.fullmatch(symbol.name):
            return
        name, copies = symbol.name, 1
        while name in taken:  # by a static of another file
            copies += 1
            name = f"{symbol.name}.{copies}"
        taken.add(name)
        self._locals[file, symbol] = Label(name)
        self._put(self._locals[file, symbol], file, symbol)

    def _put(self, label: Label, file: ObjectFile, symbol: Symbol) -> None:
        label.kind = "function" if symbol.is_function else "object" if symbol.size else None
        self.at[file, symbol.section][symbol.address].append(label)
        if symbol.size:
            self.sizes[label] = symbol.size

    def label(self, place: Place, offset: int, *, of_function: bool = False) -> Label:
        """An assembler sets the lowest bit of a function's address, so others avoid its label."""
        there = self.at[place][offset]
        usable = [x for x in there if x.binding != "weak" and (x.kind == "function") == of_function]
        if not usable:
            there.append(Label())
        return usable[0] if usable else there[-1]

    def branch_label(self, place: Place, offset: int) -> Label:
        is_function = any(
            x.kind == "function" and x.binding != "weak" for x in self.at[place][offset]
        )
        return self.label(place, offset, of_function=is_function)

    def target(self, file: ObjectFile, symbol: Symbol, addend: int, *, jump: bool) -> Address:
        """Offsets within code will change, so each place there gets a label of its own."""
        place, offset = (file, symbol.section), symbol.address + addend
        # As in a loop that steps its pointer first, an address may lie just before a table.
        is_before = addend < 0 and not (jump or symbol.is_function)
        if symbol.section not in file.code or not addend or is_before:
            if symbol.is_global:
                return Address(self._named(symbol.name), addend)
            if (file, symbol) in self._locals:
                return Address(self._locals[file, symbol], addend)
        if symbol.section not in file.code:
            start = max(
                (at for at, there in self.at[place].items() if there and at <= offset), default=0
            )
            return Address(self.label(place, start), offset - start)
        if jump:
            return Address(self.branch_label(place, offset))
        return self.address(place, offset | symbol.is_function)

    def address(self, place: Place, offset: int) -> Address:
        """Of something in a section of code. It is odd for a jump, and may lie outside a table."""
        file, section = place
        start = min(max(offset & ~1, 0), len(file.code[section]))
        return Address(self.label(place, start), offset - start)
