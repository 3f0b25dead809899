"""Turns bytes into `Instruction`s, by way of Capstone's disassembly."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import capstone

from fantomlab._isa.instruction import (
    ALWAYS,
    COMPARISONS,
    CONDITIONS,
    LR,
    PC,
    REGISTER_NAMES,
    SP,
    WORD,
    Instruction,
    Kind,
    Transfer,
)
from fantomlab._isa.parity import decode_parity

_Fields = dict[str, Any]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_REGISTERS = {name: number for number, name in enumerate(REGISTER_NAMES)}
_SHIFTS = _names("lsl lsr asr ror rrx")
_BINARY = _names("and orr eor bic orn add adc sub sbc rsb mul") | _SHIFTS
_UNARY = _names(
    "mov mvn uxtb uxth sxtb sxth uxtb16 sxtb16 rev rev16 revsh rbit clz ubfx sbfx ssat usat"
)
_INSERTS = _names("movt bfi bfc")
_LONG = _names("umull smull umlal smlal umaal smlalbb smlalbt smlaltb smlaltt smlald smlaldx")
_DSP = _names(
    "uxtab uxtah sxtab sxtah uxtb16 sxtb16 uxtab16 sxtab16 pkhbt pkhtb qadd qsub qdadd qdsub "
    "smulbb smulbt smultb smultt smlabb smlabt smlatb smlatt smulwb smulwt smlawb smlawt "
    "smmul smmulr smmla smmlar smmls smmlsr smuad smuadx smlad smladx "
    "qadd8 qsub8 qadd16 qsub16 uqadd8 uqsub8 uqadd16 uqsub16"
) | (_LONG - _names("umull smull umlal smlal"))
_DATA = _BINARY | _UNARY | _INSERTS | _LONG | _DSP | {"mla", "mls", "udiv", "sdiv", *COMPARISONS}
_HINTS = _names("nop yield sev dmb dsb isb cpsid cpsie pld pli")
_TRAPS = _names("udf trap bkpt svc wfi wfe")
_WIDE_ON_M0 = _names("bl dmb dsb isb mrs msr")
_SYNONYMS = {"addw": "add", "subw": "sub", "movw": "mov"}
_SINGLE = re.compile(r"(ldr|str)(s?)([bh]?)")
_MULTIPLE = _names("ldm ldmdb stm stmdb push pop")
_MOVES_DATA = (Kind.DATA, Kind.LOAD, Kind.STORE)


class _Operands:
    """The registers, immediates and shift in an operand string, each in its order."""

    def __init__(self, text: str) -> None:
        self.registers: list[int] = []
        self.immediates: list[int] = []
        self.shift = ("lsl", 0)
        for token in re.sub(r"[][{}!]", "", text).split(", "):
            if token in _REGISTERS:
                self.registers.append(_REGISTERS[token])
            elif token.startswith("#"):
                self.immediates.append(int(token[1:], 0))
            elif token[:3] in _SHIFTS:
                self.shift = (token[:3], int(token[5:] or "1", 0))


class Decoder:
    """Decodes for one core: what that core lacks is `Kind.UNDEFINED`."""

    def __init__(self, core: str, read: Callable[[int, int], bytes]) -> None:
        self._core = core
        self._read = read
        self._capstone = capstone.Cs(
            capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS
        )
        self._capstone.syntax = capstone.CS_OPT_SYNTAX_NOREGNAME
        self._capstone.detail = True
        self._by_encoding: dict[bytes, _Fields] = {}
        """Instructions that mean the same at any address. Unrolled code repeats them."""

    def decode(self, address: int) -> Instruction:
        code = self._read(address, 4)
        if self._core != "m0" and (parity := decode_parity(address, code)):
            return parity
        if not _is_it(code):
            return self._decode_one(address, code)
        # Capstone remembers an IT from one call to the next, so it never sees one.
        first, mask = divmod(code[0], 16)
        if self._core == "m0" or first > ALWAYS:
            return _undefined(address, code[:2])
        count = 5 - (mask & -mask).bit_length()
        conditions = [first, *(first & 14 | mask >> (3 - i) & 1 for i in range(count - 1))]
        block: list[Instruction] = []
        for condition in conditions:
            at = block[-1].end if block else address + 2
            block.append(_under_it(self._decode_one(at, self._read(at, 4)), condition))
        pattern = "".join("t" if condition == first else "e" for condition in conditions)
        text = f"i{pattern} {(*CONDITIONS, 'al')[first]}"
        return Instruction(
            address=address, size=2, text=text, kind=Kind.HINT, op="it", block=tuple(block)
        )

    def _decode_one(self, address: int, code: bytes) -> Instruction:
        encoding = code if code[1:2] >= b"\xe8" else code[:2]
        if fields := self._by_encoding.get(encoding):
            return Instruction(address=address, **fields)
        found = None if _is_it(code) else next(self._capstone.disasm_lite(code, address, 1), None)
        if found is None:
            return _undefined(address, code[:2])
        _, size, mnemonic, operands = found
        name = mnemonic.removesuffix(".w")
        op = _SYNONYMS.get(name, name)
        fields = _classify(op, operands, address)
        fields = fields or _other(op, next(self._capstone.disasm(code, address, 1)))
        computes = op in _DATA or op.removesuffix("s") in _DATA
        # Capstone accepts these uses of the program counter, which ARM leaves unpredictable.
        misuses_pc = operands.startswith("pc") or ("pc" in operands and name == op)
        if size == 4 and code[1] & 0xFA == 0xF0:
            fields["rotated_immediate"] = bool(code[1] & 0x04 or code[3] & 0x40)
        if self._lacks(op, size) or (computes and size == 4 and misuses_pc):
            fields = {"kind": Kind.UNDEFINED, "op": op}
        fields |= {"size": size, "text": f"{mnemonic} {operands}".strip()}
        if fields["kind"] in _MOVES_DATA and op != "adr" and "pc" not in operands:
            self._by_encoding[encoding] = fields
        return Instruction(address=address, **fields)

    def _lacks(self, op: str, size: int) -> bool:
        if self._core == "m0":
            return op in ("cbz", "cbnz") or (size == 4 and op not in _WIDE_ON_M0)
        return self._core == "m3" and op in _DSP


def _is_it(code: bytes) -> bool:
    return len(code) >= 2 and code[1] == 0xBF and code[0] & 15 != 0


def _undefined(address: int, code: bytes) -> Instruction:
    text = f".inst {int.from_bytes(code, 'little'):#06x}"
    return Instruction(address=address, size=2, text=text, kind=Kind.UNDEFINED, op=".inst")


def _under_it(instruction: Instruction, condition: int) -> Instruction:
    quiet = instruction.sets_flags and instruction.size == 2 and instruction.op not in COMPARISONS
    name, rest = re.findall(r"([^ .]*)(.*)", instruction.text)[0]
    suffix = CONDITIONS[condition] if condition < ALWAYS else ""
    return replace(
        instruction,
        text=(name.removesuffix("s") if quiet else name) + suffix + rest,
        condition=min(condition, ALWAYS),
        in_it_block=True,
        sets_flags=instruction.sets_flags and not quiet,
    )


def _classify(op: str, text: str, address: int) -> _Fields | None:
    if op in _TRAPS:
        return {"kind": Kind.UNDEFINED, "op": op}
    if op in _HINTS:
        return {"kind": Kind.HINT, "op": op}
    if op in _DATA or op == "adr":
        return _data(op, _Operands(text), address) | {"sets_flags": op in COMPARISONS}
    if op.endswith("s") and op[:-1] in _DATA:
        return _data(op[:-1], _Operands(text), address) | {"sets_flags": True}
    if _SINGLE.fullmatch(op) or op in ("ldrd", "strd", "tbb", "tbh"):
        return _addressed(op, text, address)
    if op in _MULTIPLE:
        return _multiple(op, text)
    if op in ("b", "bl", "bx", "blx", "cbz", "cbnz") or (op[0] == "b" and op[1:] in CONDITIONS):
        return _branch(op, _Operands(text))
    return None


def _data(op: str, operands: _Operands, address: int) -> _Fields:
    immediates, shift = operands.immediates, operands.shift
    count = 0 if op in COMPARISONS else 2 if op in _LONG else 1
    outputs, sources = operands.registers[:count], operands.registers[count:]
    if op == "adr" or (op in ("add", "sub") and sources == [PC] and immediates):
        offset = -immediates[0] if op == "sub" else immediates[0]
        op, sources, immediates = "mov", [], [(address + 4 & ~3) + offset]
    elif op == "rrx" or (op in _SHIFTS and immediates):
        op, shift, immediates = "mov", (op, immediates[0] if immediates else 1), []
    elif op in _INSERTS or (op in _BINARY and len(sources) + len(immediates) == 1):
        sources = outputs + sources
    elif op in _LONG and not op.endswith("mull"):
        sources += outputs
    rn, rm = [None, *sources, None][:2] if op in _UNARY else [*sources, None][:2]
    if outputs == [PC]:
        return {"kind": Kind.BRANCH, "op": op, "rm": rm}
    return {
        "kind": Kind.DATA,
        "op": op,
        "outputs": tuple(outputs),
        "rn": rn,
        "rm": rm,
        "accumulators": tuple(sources[2:]),
        "immediates": tuple(value & WORD for value in immediates),
        "shift": shift,
    }


def _addressed(op: str, text: str, address: int) -> _Fields:
    before, inside, after = re.split(r"[][]", text)
    where = _Operands(inside)
    base: int | None = where.registers[0]
    offset = sum(where.immediates)
    writeback = offset if after == "!" else _Operands(after).immediates[0] if after else None
    table = op.startswith("tb")
    if base == PC:
        base, offset = None, offset + (address + 4 if table else address + 4 & ~3)
    transfer = Transfer(
        registers=(PC,) if table else tuple(_Operands(before).registers),
        width={"b": 1, "h": 2}.get(op[-1], 4),
        signed=op.startswith("ldrs"),
        multiple=op.endswith("d"),
        offset=offset,
        writeback=writeback,
    )
    return {
        "kind": Kind.STORE if op.startswith("st") else Kind.LOAD,
        "op": op,
        "rn": base,
        "rm": where.registers[1] if len(where.registers) > 1 else None,
        "shift": where.shift,
        "transfer": transfer,
    }


def _multiple(op: str, text: str) -> _Fields:
    stack = op in ("push", "pop")
    base, *registers = [SP] * stack + _Operands(text).registers
    step = 4 * len(registers) * (-1 if op == "push" or op.endswith("db") else 1)
    transfer = Transfer(
        registers=tuple(registers),
        multiple=True,
        offset=min(step, 0),
        writeback=step if stack or "!" in text else None,
    )
    kind = Kind.LOAD if op == "pop" or op.startswith("ld") else Kind.STORE
    return {"kind": kind, "op": op, "rn": base, "transfer": transfer}


def _branch(op: str, operands: _Operands) -> _Fields:
    fields = {"kind": Kind.BRANCH, "op": op, "immediates": tuple(operands.immediates)}
    if op[1:] in CONDITIONS:
        return fields | {"op": "b", "condition": CONDITIONS.index(op[1:])}
    if operands.registers:
        fields["rn" if op.startswith("cb") else "rm"] = operands.registers[0]
    return fields | {"outputs": (LR,) if op in ("bl", "blx") else ()}


def _other(op: str, found: Any) -> _Fields:
    """All that is known of such an instruction is which core registers it reads and writes."""
    read, written = (
        tuple(_REGISTERS[name] for name in map(found.reg_name, group) if name in _REGISTERS)
        for group in found.regs_access()
    )
    rn, rm = (*read, None, None)[:2]
    return {
        "kind": Kind.OTHER,
        "op": op,
        "outputs": written,
        "rn": rn,
        "rm": rm,
        "accumulators": read[2:],
    }
