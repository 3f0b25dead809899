"""How much stack a target needs, from the compiler's frame sizes and the calls in its object."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from fantomlab._isa import MNEMONICS, OPCODES, SP, Disassembler, Disassembly, Form

_CALL, _TAIL_CALL = 10, 30  # R_ARM_THM_CALL and R_ARM_THM_JUMP24
_EXECUTABLE = 4  # SHF_EXECINSTR
_MARGIN = 768
"""For what the compiler does not report: library routines, assembly and shallow recursion."""


@dataclass(frozen=True)
class StackUse:
    at_least: int
    """The deepest chain of direct calls. It must fit the board."""
    at_most: int | None
    """All frames together, and a margin; None if a frame has no fixed size. It is scrubbed."""


def _stem(function: str) -> str:
    """gcc numbers its specialised copies of a function in the object, but not in the report."""
    return re.sub(r"\.\d+", "", function)


def assembly_stack_use(elf: Any) -> StackUse:
    """No compiler reports on assembly, so its pushes and subtractions from sp are added up."""
    disassembler = Disassembler()
    # A large frame takes several subtractions in a row.
    frame = deepest = total = 0
    unbounded = False
    for section in elf.iter_sections("SHT_PROGBITS"):
        if not section["sh_flags"] & _EXECUTABLE:
            continue
        for found in disassembler.sweep(section.data()):
            step = _growth(found) if found else 0
            if step is None:
                step, unbounded = 0, True
            frame = frame + step if step else 0
            deepest, total = max(deepest, frame), total + step
    return StackUse(deepest, None if unbounded else total + _MARGIN)


def _growth(found: Disassembly) -> int | None:
    """The bytes by which an instruction lowers sp. None if it may set it to anything."""
    op = MNEMONICS[found.mnemonic].op if found.mnemonic in MNEMONICS else None
    form = OPCODES[op].form if op else None
    if form is Form.STACK:
        return 4 * len(found.registers) if op == "push" else 0
    if found.base == SP and found.writes_back and found.offset < 0:
        return -found.offset
    if found.first_register != SP or len(found.registers) + len(found.immediates) == 1:
        return 0
    if found.base is None and found.writes_back:  # a list of registers
        return 0
    if found.base is None and set(found.registers) == {SP} and len(found.immediates) == 1:
        if found.immediates[0] < 0:
            return None
        return found.immediates[0] if op == "sub" else 0
    return None


def stack_use(elf: Any, report: str) -> StackUse:
    """`elf` has a section per function, and `report` is what -fstack-usage wrote."""
    rows = re.findall(r"([^:\n]+)\t(\d+)\t(\S+)$", report, re.MULTILINE)
    frames = {_stem(name): int(size) for name, size, _ in rows}
    symbols = [
        symbol for table in elf.iter_sections("SHT_SYMTAB") for symbol in table.iter_symbols()
    ]
    functions = [symbol for symbol in symbols if symbol["st_info"]["type"] == "STT_FUNC"]
    frame_of = {symbol["st_shndx"]: frames.get(_stem(symbol.name), 0) for symbol in functions}
    calls = defaultdict(set)
    for table in elf.iter_sections("SHT_REL"):
        if table["sh_info"] in frame_of:
            for entry in table.iter_relocations():
                callee, kind = symbols[entry["r_info_sym"]]["st_shndx"], entry["r_info_type"]
                if kind in (_CALL, _TAIL_CALL) and callee in frame_of:
                    calls[table["sh_info"]].add((callee, kind))

    depths: dict[int, int] = {}

    def depth(section: int) -> int:
        if section not in depths:
            own = depths[section] = frame_of[section]  # Set first, which ends a recursion.
            below = [
                depth(callee) + (own if kind == _CALL else 0)
                for callee, kind in sorted(calls[section])
            ]
            depths[section] = max([own, *below])
        return depths[section]

    entries = [symbol for symbol in functions if symbol.name.startswith("target_encrypt")]
    unbounded = any(kind == "dynamic" for _, _, kind in rows)
    return StackUse(
        max((depth(symbol["st_shndx"]) for symbol in entries), default=0),
        None if unbounded else sum(int(size) for _, size, _ in rows) + _MARGIN,
    )
