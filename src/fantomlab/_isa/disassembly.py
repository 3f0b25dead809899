"""Capstone's structured operands, as plain numbers."""

from collections.abc import Iterator
from typing import Any

import capstone
from capstone import arm_const

from fantomlab._isa.registers import LR, PC, SP

NOT_CORE = -1
"""In place of a special, floating-point or coprocessor register."""

_REGISTERS = {
    **{arm_const.ARM_REG_R0 + number: number for number in range(SP)},
    **{arm_const.ARM_REG_SP: SP, arm_const.ARM_REG_LR: LR, arm_const.ARM_REG_PC: PC},
}
_SHIFTS = {
    arm_const.ARM_SFT_LSL: "lsl",
    arm_const.ARM_SFT_LSR: "lsr",
    arm_const.ARM_SFT_ASR: "asr",
    arm_const.ARM_SFT_ROR: "ror",
    arm_const.ARM_SFT_RRX: "rrx",
}


class Disassembly:
    def __init__(self, found: Any) -> None:
        self._found = found
        self.size: int = found.size
        self.mnemonic: str = found.mnemonic.removesuffix(".w")
        self.text = f"{found.mnemonic} {found.op_str}".strip()
        self.registers: list[int] = []
        """In order, with those of an address."""
        self.first_register: int | None = None
        """The first operand, if it is a register by itself."""
        self.immediates: list[int] = []
        self.shift = ("lsl", 0)
        self.base: int | None = None
        """Of an address in brackets, as is `offset`."""
        self.offset = 0
        for operand in found.operands:
            self._add(operand)
        if self.registers and found.operands[0].type == arm_const.ARM_OP_REG:
            self.first_register = self.registers[0]
        self.writes_back: bool = found.writeback

    def _add(self, operand: Any) -> None:
        if operand.type == arm_const.ARM_OP_IMM:
            self.immediates.append(operand.imm)
        elif operand.type == arm_const.ARM_OP_MEM:
            address = operand.mem
            self.base, self.offset = _REGISTERS.get(address.base), address.disp
            self.registers += [
                _REGISTERS[r] for r in (address.base, address.index) if r in _REGISTERS
            ]
        elif operand.type == arm_const.ARM_OP_REG:
            self.registers.append(_REGISTERS.get(operand.reg, NOT_CORE))
        else:
            self.registers.append(NOT_CORE)
        if kind := _SHIFTS.get(operand.shift.type):
            self.shift = (kind, 1 if kind == "rrx" else operand.shift.value)

    def accessed(self) -> list[tuple[int, ...]]:
        """The core registers that it reads, and those that it writes."""
        groups = self._found.regs_access()
        return [tuple(_REGISTERS[r] for r in group if r in _REGISTERS) for group in groups]


class Disassembler:
    def __init__(self) -> None:
        mode = capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS
        self._capstone = capstone.Cs(capstone.CS_ARCH_ARM, mode)
        self._capstone.syntax = capstone.CS_OPT_SYNTAX_NOREGNAME
        self._capstone.detail = True

    def at(self, address: int, code: bytes) -> Disassembly | None:
        """None for what is no instruction, and for an IT, which Capstone would remember."""
        found = None if is_it(code) else next(self._capstone.disasm(code, address, 1), None)
        return None if found is None else Disassembly(found)

    def sweep(self, code: bytes) -> Iterator[Disassembly | None]:
        """From start to end, data included. The targets of branches mean nothing."""
        known: dict[bytes, Disassembly | None] = {}
        start = 0
        while start < len(code):
            encoding = first_encoding(code[start : start + 4])
            if encoding not in known:
                known[encoding] = self.at(0, encoding)
            yield (found := known[encoding])
            start += found.size if found else 2


def first_encoding(code: bytes) -> bytes:
    """Of four bytes, those that belong to their first instruction."""
    return code if code[1:2] >= b"\xe8" else code[:2]


def is_it(code: bytes) -> bool:
    return len(code) >= 2 and code[1] == 0xBF and code[0] & 0xF != 0
