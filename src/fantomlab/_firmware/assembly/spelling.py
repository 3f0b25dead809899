"""New lines, and lines that do the same work with other registers or in pieces."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fantomlab._firmware.assembly.listing import TARGET, Address, Label, Statement
from fantomlab._isa import (
    ALWAYS,
    LR,
    MNEMONICS,
    OPCODES,
    PC,
    REGISTER_NAMES,
    S0,
    SP,
    Datum,
    Form,
    Instruction,
    Kind,
    Transfer,
)

LOW_REGISTERS = range(8)
_REGISTER = re.compile(r"\b(?:r\d+|sp|lr)\b")
_COMMUTING = ("and", "orr", "eor", "add", "adc", "mul", "tst", "teq", "cmn")
_RESPELLED = (Form.UNARY, Form.BINARY, Form.SHIFT, Form.COMPARE, Form.SINGLE)
_SUFFIXES = {1: "b", 2: "h", 4: ""}
_FARTHEST_BELOW, _FARTHEST_ABOVE = -255, 4095
"""Of the offsets of an LDR or STR."""
_FARTHEST_FOR_FPU = 1020


def _line(text: str, op: str, *, size: int = 4, **fields: Any) -> Statement:
    known: dict[str, Any] = {
        "address": 0,
        "size": size,
        "text": text,
        "kind": OPCODES[op].kind,
        "op": op,
    }
    return Statement(text=text, instruction=Instruction(**known | fields), added=True)


def computing(mnemonic: str, *registers: int, immediate: int | None = None) -> Statement:
    """Data processing, with its registers in the order in which they are written."""
    op, sets_flags, _ = MNEMONICS[mnemonic]
    immediates = () if immediate is None else (immediate,)
    outputs, rn, rm, _, _ = OPCODES[op].operands(registers, immediate=bool(immediates))
    operands = [*(REGISTER_NAMES[n] for n in registers), *(f"#{x}" for x in immediates)]
    text = f"{mnemonic} {', '.join(operands)}".strip()
    fields: dict[str, Any] = {
        "outputs": tuple(outputs),
        "rn": rn,
        "rm": rm,
        "immediates": immediates,
    }
    return _line(text, op, sets_flags=sets_flags, **fields)


def accessing(
    op: str,
    register: int,
    base: int | None,
    offset: int = 0,
    *,
    index: int | None = None,
    shift: int = 0,
    step: int | None = None,
) -> Statement:
    """A load or store of one register. Without a base it is relative to the program counter."""
    address = REGISTER_NAMES[PC if base is None else base]
    if index is not None:
        address += f", {REGISTER_NAMES[index]}" + f", lsl #{shift}" * bool(shift)
    elif offset or base is None:
        address += f", #{offset}"
    after = "" if step is None else "!" if offset else f", #{step}"
    transfer = Transfer(
        registers=(register,),
        width=OPCODES[op].width,
        multiple=OPCODES[op].form is Form.WORDS,
        offset=offset,
        writeback=step,
    )
    text = f"{op} {REGISTER_NAMES[register]}, [{address}]{after}"
    return _line(text, op, rn=base, rm=index, shift=("lsl", shift), transfer=transfer)


def listing_registers(op: str, registers: Sequence[int], base: int = SP) -> Statement:
    """PUSH, POP, or an LDM or STM that moves its base on."""
    step = 4 * len(registers) * (-1 if OPCODES[op].descending else 1)
    transfer = Transfer(
        registers=tuple(registers), multiple=True, offset=min(step, 0), writeback=step
    )
    before = "" if OPCODES[op].form is Form.STACK else f"{REGISTER_NAMES[base]}!, "
    names = ", ".join(REGISTER_NAMES[number] for number in registers)
    return _line(f"{op} {before}{{{names}}}", op, rn=base, transfer=transfer)


def jumping(
    label: Label, op: str = "b", *, condition: int = ALWAYS, on: int | None = None
) -> Statement:
    tested = "" if on is None else f"{REGISTER_NAMES[on]}, "
    line = _line(f"{op} {tested}{TARGET}", op, size=2, condition=condition, rn=on, immediates=(0,))
    return replace(line, target=Address(label))


def calling(jump: Statement) -> Statement:
    instruction = replace(jump.instruction, op="bl", size=4, outputs=(LR,))
    return replace(jump, text=f"bl {TARGET}", instruction=instruction)


def loading(register: int, literal: Label) -> Statement:
    text = f"ldr {REGISTER_NAMES[register]}, {TARGET}"
    return replace(accessing("ldr", register, None), text=text, target=Address(literal))


def under_condition(line: Statement, condition: int) -> Statement:
    return replace(line, instruction=replace(line.instruction, condition=condition))


def overwriting(store: Instruction, register: int) -> Statement | None:
    """A store of `register` to the same bytes, which leaves the base as it is."""
    transfer = store.transfer
    if not transfer or len(transfer.registers) > 1 or transfer.offset < _FARTHEST_BELOW:
        return None
    if store.opcode.exclusive:
        return None
    op = "str" + _SUFFIXES[transfer.width]
    line = accessing(op, register, store.rn, transfer.offset, index=store.rm, shift=store.shift[1])
    return under_condition(line, store.condition)


def swapped(line: Statement, core: str) -> Statement | None:
    """With its two sources the other way round, if it can have them so."""
    old = line.instruction
    commutes = old.op in _COMMUTING or old.opcode.form is Form.SINGLE
    if not commutes or old.rn is None or old.rm is None or old.shift[1] or SP in (old.rn, old.rm):
        return None
    return respelled(line, core, rn=old.rm, rm=old.rn) if old.rn != old.rm else None


def renamed(line: Statement, core: str, old: int, new: int, *, output: bool) -> Statement | None:
    """With register `new` for `old`, either as its output or wherever it is a source."""
    instruction = line.instruction
    if instruction.accumulators:
        return None
    if output:
        return respelled(line, core, first=new)
    stored = instruction.registers(Datum.STORED) if instruction.kind is Kind.STORE else ()
    sources = {"rn": instruction.rn, "rm": instruction.rm, "first": next(iter(stored), None)}
    return respelled(line, core, **{name: new for name in sources if sources[name] == old})


def respelled(
    line: Statement,
    core: str,
    *,
    first: int | None = None,
    rn: int | None = None,
    rm: int | None = None,
) -> Statement | None:
    """`first` is the output, or the register that is transferred. None if there is no encoding."""
    old, transfer = line.instruction, line.instruction.transfer
    if not _can_be_respelled(line):
        return None
    new = replace(old, rn=old.rn if rn is None else rn, rm=old.rm if rm is None else rm, size=4)
    if first is not None and transfer:
        new = replace(new, transfer=replace(transfer, registers=(first,)))
    elif first is not None:
        new = replace(new, outputs=(first,))
    named = [*(new.transfer.registers if new.transfer else new.outputs), new.rn, new.rm]
    registers = [number for number in named if number is not None]
    mnemonic, _, operands = line.text.partition(" ")
    if len(_REGISTER.findall(operands)) < len(registers):  # its first is output and source
        operands = f"r0, {operands}"
    if core == "m0" or mnemonic == "muls":
        if not _fits_sixteen_bits(old, new, registers):
            return None
    elif new.op in _COMMUTING[:5] and new.outputs == (new.rm,):
        # The assemblers would swap the sources to get 16 bits.
        mnemonic = mnemonic.removesuffix(".w") + ".w"
    names = iter(REGISTER_NAMES[number] for number in registers)
    text = f"{mnemonic} {_REGISTER.sub(lambda _: next(names), operands)}"
    return replace(line, text=text, instruction=new)


def _can_be_respelled(line: Statement) -> bool:
    old, transfer = line.instruction, line.instruction.transfer
    if old.opcode.form not in _RESPELLED or old.kind is Kind.BRANCH or old.op == "parity":
        return False
    if old.condition != ALWAYS or old.special or old.accumulators or old.opcode.needs_fpu:
        return False
    if transfer and (transfer.writeback is not None or old.opcode.exclusive):
        return False
    moved = transfer.registers if transfer else old.outputs
    return not line.text.startswith("adr") and {SP, PC}.isdisjoint([*moved, old.rm])


def _fits_sixteen_bits(old: Instruction, new: Instruction, registers: list[int]) -> bool:
    if new.op == "mov" and not new.sets_flags:
        return True
    if any(number not in LOW_REGISTERS and number != SP for number in registers):
        return False
    if new.transfer or new.rn in (None, SP) or not new.outputs:
        return new.rn != SP or new.rm is None
    if new.op in ("add", "sub", "rsb") and new.sets_flags and max(new.immediates, default=0) < 8:
        return True
    # The others write to one of their sources: a product to the second, the rest to the first.
    return new.outputs == (new.rm if old.op == "mul" else new.rn,)


class Piece(NamedTuple):
    line: Statement
    words: Sequence[int]
    """Which of the whole transfer's words it moves."""


def split(line: Statement, at: int, core: str) -> list[Piece] | None:
    """A transfer of several words, in pieces that have word `at` apart from the one before."""
    old, transfer = line.instruction, line.instruction.transfer
    is_list = old.opcode.form in (Form.LIST, Form.STACK) and not old.opcode.needs_fpu
    if old.op == "vmov" and old.rn is not None and old.rm is not None:
        moves = zip(old.outputs, (old.rn, old.rm), strict=True)
        pieces = [Piece(computing("vmov", *each), [word]) for word, each in enumerate(moves)]
    elif transfer is None or old.rn is None or len(transfer.registers) < 2:
        return None
    elif is_list and transfer.writeback is not None:
        if old.loads_pc and old.opcode.descending:  # The jump would come first.
            return None
        groups = [range(at), range(at, len(transfer.registers))]
        pieces = [Piece(_group(old, words, core), words) for words in groups]
        pieces = pieces[::-1] if old.opcode.descending else pieces
    elif (singles := _singles(old)) is None:
        return None
    else:
        pieces = singles
    return [
        Piece(replace(under_condition(x, old.condition), added=False, source=line.source), words)
        for x, words in pieces
    ]


def _group(whole: Instruction, words: range, core: str) -> Statement:
    assert whole.transfer is not None
    assert whole.rn is not None
    registers = [whole.transfer.registers[word] for word in words]
    if len(registers) > 1 or core == "m0" or whole.opcode.form is Form.STACK:
        return listing_registers(whole.op, registers, whole.rn)
    op, step = "ldr" if whole.kind is Kind.LOAD else "str", -4 if whole.opcode.descending else 4
    return accessing(op, registers[0], whole.rn, min(step, 0), step=step)


def _singles(whole: Instruction) -> list[Piece] | None:
    transfer, base = whole.transfer, whole.rn
    assert transfer is not None
    assert base is not None
    registers, step = transfer.registers, transfer.writeback or 0
    # The stack pointer never stands above a word that is still needed.
    moves_first = step < 0 and transfer.offset == step
    start = 0 if moves_first else transfer.offset
    if start < _FARTHEST_BELOW or (PC in registers and base in registers):
        return None
    if registers[0] >= S0 and start + 4 * (len(registers) - 1) > _FARTHEST_FOR_FPU:
        return None
    op = ("v" if registers[0] >= S0 else "") + ("ldr" if whole.kind is Kind.LOAD else "str")
    words = sorted(range(len(registers)), key=lambda word: registers[word] == base)
    pieces = [Piece(accessing(op, registers[w], base, start + 4 * w), [w]) for w in words]
    if not step:
        return pieces
    move = Piece(computing("sub" if step < 0 else "add", base, base, immediate=abs(step)), [])
    return [move, *pieces] if moves_first else [*pieces, move]


def is_encodable(line: Statement, core: str) -> bool:
    """Of the lines that the functions here make, whether the core has it."""
    instruction, transfer = line.instruction, line.instruction.transfer
    if core != "m0":
        if transfer is None:
            return True
        return transfer.offset <= _FARTHEST_ABOVE and (
            transfer.width == 4 or SP not in transfer.registers
        )
    if transfer is None:
        return instruction.op in ("mov", "cmp", "nop") or instruction.rn == SP
    if instruction.op == "push":
        return all(number in (*LOW_REGISTERS, LR) for number in transfer.registers)
    reach = 1020 if instruction.rn in (SP, None) else 31 * transfer.width
    return transfer.registers[0] in LOW_REGISTERS and 0 <= transfer.offset <= reach
