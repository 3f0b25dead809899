"""Keeps every branch and literal within reach, after lines have been inserted.

No cure here needs a register or touches a flag. Distances are upper bounds, since the assembler
chooses the encodings.
"""

from dataclasses import replace

from fantomlab._firmware.assembly.listing import (
    Address,
    Data,
    It,
    Item,
    Label,
    ListedSection,
    Listing,
    Padding,
    Remark,
    Statement,
)
from fantomlab._firmware.assembly.spelling import jumping, loading, under_condition
from fantomlab._isa import ALWAYS, Kind

_AHEAD = 4
"""Of the program counter."""
_BY_CBZ, _BY_TBB = range(-2, 127), range(511)
_BY_CONDITION, _BY_BRANCH = range(-256, 255), range(-2048, 2047)
"""With 16 bits."""
_BY_LITERAL, _BY_WIDE_LITERAL = range(-2, 1019), range(-4090, 4091)
_BY_DOUBLE_LITERAL = range(-1018, 1019)


def keep_in_reach(listing: Listing) -> None:
    for line in listing.lines if listing.core == "m0" else ():
        if (
            line.instruction.kind is not Kind.UNDEFINED
            and "m0" not in line.instruction.opcode.wide_on
        ):
            line.instruction = replace(line.instruction, size=2)
    for section in listing.sections:
        while section.is_code and _Layout(section, listing.core).mend_one():
            pass


def _noted(line: Statement, like: Statement, text: str) -> Statement:
    return replace(line, source=like.source, notes=(*line.notes, Remark("reach", text)))


class _Layout:
    def __init__(self, section: ListedSection, core: str) -> None:
        self._items, self._is_narrow = section.items, core == "m0"
        self._offsets: dict[Item | It, int] = {}
        offset = 0
        for item in section.written():
            self._offsets[item] = offset
            if isinstance(item, Padding):
                offset += max(item.to - 2, 0) + item.skip
            elif isinstance(item, It | Data | Statement):
                offset += 2 if isinstance(item, It) else item.size

    def _distance(self, line: Statement, label: Label) -> int:
        return self._offsets[label] - self._offsets[line] - _AHEAD

    def _reach(self, line: Statement) -> range | None:
        """That of its present encoding. None if that reaches all of flash."""
        instruction = line.instruction
        is_short = self._is_narrow or instruction.size == 2
        if instruction.op in ("cbz", "cbnz"):
            return _BY_CBZ
        if instruction.op == "b" and is_short:
            return _BY_BRANCH if instruction.condition == ALWAYS else _BY_CONDITION
        if instruction.transfer and instruction.transfer.multiple:
            return _BY_DOUBLE_LITERAL
        if instruction.transfer or line.text.startswith("adr"):
            return _BY_LITERAL if is_short else _BY_WIDE_LITERAL
        return None

    def _falls_short(self, line: Statement) -> bool:
        if line.instruction.op == "tbb":
            return any(self._distance(line, case) not in _BY_TBB for case in line.cases)
        if not line.target or line.target.label not in self._offsets:
            return False
        reach = self._reach(line)
        distance = self._distance(line, line.target.label) + line.target.offset
        return reach is not None and distance not in reach

    def mend_one(self) -> bool:
        """False if all is within reach."""
        short = [
            item for item in self._items if isinstance(item, Statement) and self._falls_short(item)
        ]
        # The assembler widens these by itself.
        widened = [x for x in short if x.size == 2 and x.instruction.op not in ("cbz", "cbnz")]
        if widened and not self._is_narrow:
            for line in widened:
                line.instruction = replace(line.instruction, size=4)
        elif short and short[0].cases:
            self._widen_table(short[0])
        elif short and short[0].instruction.kind is Kind.BRANCH:
            self._jump_further(short[0])
        elif short:
            self._bring_literals([x for x in short if x.instruction.kind in (Kind.LOAD, Kind.DATA)])
        return bool(short)

    def _widen_table(self, line: Statement) -> None:
        line.text = line.text.replace("tbb", "tbh").replace("]", ", lsl #1]")
        line.instruction = replace(line.instruction, op="tbh")
        line.notes += (Remark("reach", "its cases are now too far for tbb"),)

    def _jump_further(self, line: Statement) -> None:
        assert line.target is not None
        old, label, over = line.instruction, line.target.label, Label()
        if old.op == "b" and old.condition == ALWAYS:
            onward = _noted(jumping(label), line, "a stop for a branch that no longer reaches")
            line.target = Address(over)
            self._insert_island(line, label, _BY_BRANCH, [over, onward])
            return
        if old.op == "b":
            opposite = jumping(over, condition=old.condition ^ 1)
        else:
            opposite = jumping(over, "cbnz" if old.op == "cbz" else "cbz", on=old.rn)
        opposite = replace(opposite, notes=line.notes, added=line.added)
        at = self._items.index(line)
        self._items[at : at + 1] = [
            _noted(opposite, line, "inverted, since it no longer reaches"),
            replace(jumping(label), source=line.source),
            over,
        ]

    def _bring_literals(self, lines: list[Statement]) -> None:
        """Gives the first a pool nearby, which also serves the others that are on the way there."""
        first, pool = lines[0], list[Item]([Padding(4)])
        assert first.target is not None
        label, reach = first.target.label, self._reach(first) or _BY_LITERAL
        at = self._island_place(first, label, reach)
        on_the_way = range(self._offsets[first], self._offsets[self._items[at]])
        near = [x for x in lines[1:] if self._offsets[x] in on_the_way][: reach.stop // 32]
        for line in (first, *near):
            assert line.target is not None
            copy = Label()
            pool += [copy, *self._literal(line, line.target)]
            if line.instruction.kind is Kind.DATA:
                load = loading(line.instruction.outputs[0], copy)
                line.text = load.text
                line.instruction = under_condition(load, line.instruction.condition).instruction
            line.target = Address(copy)
            line.notes += (Remark("reach", "from a nearer literal"),)
        self._insert_island(first, label, reach, pool)

    def _literal(self, line: Statement, target: Address) -> list[Data]:
        """Whole words with what the line loads; for an ADR, with the address."""
        if (transfer := line.instruction.transfer) is None:
            return [Data(bytes(4), target)]
        size, skip, copies = transfer.width * len(transfer.registers), target.offset, []
        for item in self._items[self._items.index(target.label) :]:
            if isinstance(item, Data) and size > 0:
                copies.append(replace(item, content=item.content[skip : skip + size]))
                size, skip = size - copies[-1].size, max(skip - item.size, 0)
        padding = -sum(each.size for each in copies) % 4
        return [each for each in (*copies, Data(bytes(padding))) if each.size]

    def _island_place(self, line: Statement, towards: Label, reach: range) -> int:
        """Before a line that is half the reach away, which leaves room for later changes."""
        step = 1 if self._distance(line, towards) >= 0 else -1
        start = self._items.index(line)
        best = start + max(step, 0)
        for at in range(start + step, self._items.index(towards), step):
            if abs(self._offsets[self._items[at]] - self._offsets[line]) > reach.stop // 2:
                break
            best = at if isinstance(self._items[at], Statement) else best
        return best

    def _insert_island(
        self, line: Statement, towards: Label, reach: range, items: list[Item]
    ) -> None:
        at, over = self._island_place(line, towards, reach), Label()
        neighbour = self._items[at]
        skip = _noted(
            jumping(over),
            neighbour if isinstance(neighbour, Statement) else line,
            "skips what has been brought within reach",
        )
        self._items[at:at] = [skip, *items, over]
