"""Blocks of straight code, and which registers and flags are live between them.

Calls within the listing are followed, since a compiler or a programmer may keep a value in any
register that the callee leaves alone. Everything outside is held to the procedure call standard.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from fantomlab._firmware.assembly.listing import Data, Label, ListedSection, Listing, Statement
from fantomlab._isa import ALWAYS, LR, S0, SP, Instruction, Kind


def mask_of(registers: Iterable[int | None]) -> int:
    return sum({1 << number for number in registers if number is not None})


_N, _Z, _C, _V = (1 << bit for bit in range(60, 64))
FLAGS = _N | _Z | _C | _V
_EVERYTHING = (1 << 64) - 1
_TESTED = (_Z, _C, _N, _V, _C | _Z, _N | _V, _N | _V | _Z, 0)
"""By half the number of a condition."""
_ALWAYS_LIVE = mask_of([SP, *range(S0, S0 + 32)])
_ARGUMENTS = mask_of(range(4))
_CLOBBERED = _ARGUMENTS | mask_of([12, LR]) | FLAGS
_RETURNED = mask_of([0, 1, *range(4, 12)])
_SUMS = ("add", "adc", "sub", "sbc", "rsb", "cmp", "cmn")
_GENERATORS = ("random_word", "harness_rng")
"""They take no argument."""


class Use(NamedTuple):
    """Of registers and flags, as masks."""

    reads: int
    writes: int
    kills: int
    """What it surely overwrites."""

    @classmethod
    def of(cls, instruction: Instruction) -> "Use":
        if instruction.kind in (Kind.OTHER, Kind.UNDEFINED) or instruction.special:
            return cls(_EVERYTHING, _EVERYTHING, 0)
        transfer = instruction.transfer
        stored = transfer.registers if transfer and instruction.kind is Kind.STORE else ()
        reads = mask_of([instruction.rn, instruction.rm, *instruction.accumulators, *stored])
        if instruction.op in ("pld", "pli", "hint"):  # whose operands the decoder drops
            reads = _EVERYTHING
        if instruction.op in ("adc", "sbc") or instruction.shift[0] == "rrx":
            reads |= _C
        writes = kills = mask_of(instruction.written)
        if instruction.sets_flags:
            kills |= FLAGS if instruction.op in _SUMS else _N | _Z
            writes |= kills | _C
        if instruction.condition != ALWAYS:
            return cls(reads | _TESTED[instruction.condition // 2], writes, 0)
        return cls(reads, writes, kills)

    def before(self, live: int) -> int:
        return live & ~self.kills | self.reads


@dataclass(eq=False)
class BasicBlock:
    """Lines that are entered only at the first. A call ends a block."""

    section: ListedSection
    lines: list[Statement]
    function: str
    is_marked: bool = False
    """Whether it ends in a branch over data that nothing names, as that of `lab_secret`."""
    following: "BasicBlock | None" = None
    live: int = 0
    """After its last line. For a call, that is on entering the callee."""
    return_slot: int | None = None
    """Before its first line, how far above the stack pointer the return address is saved."""
    _needs: int = field(default=0, init=False)

    def replace(self, lines: list[Statement], after: Iterable[Statement] = ()) -> None:
        start = self.section.items.index(self.lines[0])
        self.section.items[start : start + len(self.lines)] = [*lines, *after]
        self.lines = lines


def is_call(instruction: Instruction) -> bool:
    return instruction.op in ("bl", "blx")


def _returns(instruction: Instruction) -> bool:
    if instruction.loads_pc:
        return instruction.rn == SP
    return instruction.kind is Kind.BRANCH and instruction.rm == LR and not is_call(instruction)


def slot_after(slot: int | None, instruction: Instruction) -> int | None:
    """Follows `BasicBlock.return_slot` through an instruction."""
    transfer = instruction.transfer
    if SP not in instruction.written or (instruction.branches and instruction.condition != ALWAYS):
        return slot
    if instruction.condition != ALWAYS:
        return None
    if transfer and SP not in transfer.registers:
        step = transfer.writeback or 0
        if slot is None and step < 0 and LR in transfer.registers:
            return 4 * transfer.registers.index(LR)
    elif instruction.op in ("add", "sub") and instruction.rn == SP and instruction.immediates:
        step = instruction.immediates[0] * (1 if instruction.op == "add" else -1)
    else:
        return None
    return None if slot is None or slot < step else slot - step


class Flow:
    def __init__(self, listing: Listing) -> None:
        self.blocks: list[BasicBlock] = []
        self._at: dict[Label, BasicBlock] = {}
        self._taken: set[Label] = set()
        """Those whose address is used as a value."""
        self._pointers: dict[Label, Label] = {}
        """What the word at a label points at."""
        for section in listing.sections:
            self._cut(section)
        self._callers: dict[BasicBlock, list[BasicBlock]] = {}
        for block in self.blocks:
            if is_call(block.lines[-1].instruction) and (callee := self._target(block)):
                self._callers.setdefault(callee, []).append(block)
        self._find_live()
        self._find_slots()

    def leaves(self, block: BasicBlock) -> bool:
        """Whether it ends in a call of, or a jump to, a function that the listing lacks."""
        last = block.lines[-1]
        return (
            last.instruction.kind is Kind.BRANCH and bool(last.target) and not self._target(block)
        )

    def _cut(self, section: ListedSection) -> None:
        labels: list[Label] = []
        function, last, is_open = section.name, None, False
        for item in section.items:
            is_jump = isinstance(item, Statement) and item.instruction.kind is Kind.BRANCH
            if isinstance(item, Statement | Data) and item.target and not is_jump:
                self._taken.add(item.target.label)
            if isinstance(item, Label):
                labels.append(item)
                is_open = False
                if item.name and (item.kind == "function" or item.binding):
                    function = item.name
            elif isinstance(item, Data):
                if last and not labels:
                    last.is_marked = True
                if item.target:
                    self._pointers |= dict.fromkeys(labels, item.target.label)
                labels, last, is_open = [], None, False
            elif isinstance(item, Statement):
                if not (last and is_open):
                    self.blocks.append(BasicBlock(section, [], function))
                    self._at |= dict.fromkeys(labels, self.blocks[-1])
                    if last:
                        last.following = self.blocks[-1]
                    labels, last = [], self.blocks[-1]
                last.lines.append(item)
                is_open = not item.instruction.branches
            else:
                is_open = False

    def _target(self, block: BasicBlock) -> BasicBlock | None:
        last = block.lines[-1]
        is_direct = last.instruction.kind is Kind.BRANCH and last.target
        return self._at.get(last.target.label) if is_direct and last.target else None

    def _goes_on(self, block: BasicBlock) -> bool:
        last = block.lines[-1].instruction
        return not last.branches or is_call(last) or last.condition != ALWAYS or last.op[:2] == "cb"

    def _within(self, block: BasicBlock) -> Iterator[BasicBlock]:
        """Where it may go without a call. A BL to a plain label may be a long jump."""
        last = block.lines[-1]
        if self._goes_on(block) and block.following:
            yield block.following
        calls = is_call(last.instruction) and last.target and last.target.label.kind == "function"
        if not calls and (target := self._target(block)):
            yield target
        yield from (self._at[case] for case in last.cases)

    def _owners(self) -> dict[BasicBlock, list[BasicBlock]]:
        """For each block, the entries from which it is reached."""
        known = (x for label, x in self._at.items() if label.binding or label in self._taken)
        owners: dict[BasicBlock, list[BasicBlock]] = {block: [] for block in self.blocks}
        for entry in dict.fromkeys([*known, *self._callers]):
            pending = [entry]
            while pending:
                block = pending.pop()
                if owners[block][-1:] != [entry]:
                    owners[block].append(entry)
                    pending += self._within(block)
        return owners

    def _resumed(self) -> Iterator[BasicBlock]:
        """Those within a function whose address is put in a register, perhaps to return there."""
        for block in self.blocks:
            for line in block.lines:
                if line.target and line.instruction.kind is not Kind.BRANCH:
                    label = self._pointers.get(line.target.label, line.target.label)
                    if label in self._at and label.kind != "function":
                        yield self._at[label]

    def _find_live(self) -> None:
        owners, outside = self._owners(), dict.fromkeys(self.blocks, 0)
        for label, block in self._at.items():
            outside[block] |= (
                _EVERYTHING if label in self._taken else _RETURNED * bool(label.binding)
            )
        summaries = {block: _summary(block) for block in self.blocks}
        savers = {entry for block in self.blocks if _saves_link(block) for entry in owners[block]}
        resumed = [*self._resumed()]

        def on_return(block: BasicBlock) -> int:
            if block.lines[-1].instruction.loads_pc and savers.isdisjoint(owners[block]):
                return _EVERYTHING  # what it pops is not its own return address
            live = 0
            for place in resumed:
                live |= place._needs
            for entry in owners[block]:
                live |= outside[entry]
                for caller in self._callers.get(entry, ()):
                    live |= _needs(caller.following)
            return live

        changed = True
        while changed:
            changed = False
            for block in reversed(self.blocks):
                leaves = _returns(block.lines[-1].instruction) or self.leaves(block)
                block.live = self._live_after(block, on_return(block) if leaves else 0)
                needs = summaries[block].before(block.live)
                changed, block._needs = changed or needs != block._needs, needs

    def _live_after(self, block: BasicBlock, on_return: int) -> int:
        last, target = block.lines[-1], self._target(block)
        instruction, name = last.instruction, last.target and last.target.label.name
        live = _ALWAYS_LIVE | _ARGUMENTS * block.is_marked
        if not instruction.branches or instruction.is_conditional:
            live |= _needs(block.following)
        if target and last.target and last.target.label.binding != "weak":
            return live | target._needs
        if instruction.kind is Kind.BRANCH and last.target:
            # A weak function may give way to any other.
            afterwards = _needs(block.following) if is_call(instruction) else on_return
            arguments = 0 if name in _GENERATORS else _ARGUMENTS
            inside = target._needs if target else 0
            return live | afterwards & ~_CLOBBERED | arguments | 1 << LR | inside
        if last.cases:
            for case in last.cases:
                live |= self._at[case]._needs
            return live
        if _returns(instruction):
            return live | on_return
        return _EVERYTHING if instruction.branches else live

    def _find_slots(self) -> None:
        functions = [block for label, block in self._at.items() if label.kind == "function"]
        pending: list[tuple[BasicBlock, int | None]] = [(block, None) for block in functions]
        seen: set[BasicBlock] = set()
        while pending:
            block, slot = pending.pop()
            if block in seen and block.return_slot in (slot, None):
                continue
            block.return_slot = slot = None if block in seen else slot
            seen.add(block)
            for line in block.lines:
                slot = slot_after(slot, line.instruction)
            pending += [(each, slot) for each in self._within(block)]


def _needs(block: BasicBlock | None) -> int:
    """Code that runs on into data, or out of its section, may need anything."""
    return block._needs if block else _EVERYTHING


def _saves_link(block: BasicBlock) -> bool:
    instructions = (line.instruction for line in block.lines)
    return any(not each.branches and Use.of(each).reads >> LR & 1 for each in instructions)


def _summary(block: BasicBlock) -> Use:
    reads = kills = 0
    for line in reversed(block.lines):
        use = Use.of(line.instruction)
        reads, kills = use.before(reads), kills | use.kills
    return Use(reads, 0, kills)
