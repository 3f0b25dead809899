"""Data-processing instructions as micro-operations."""

from fantomlab._emulator.lowering.emitter import Emitter, Operand, Value
from fantomlab._emulator.lowering.microcode import FLAG_C, FLAG_N, FLAG_Z, Op
from fantomlab._emulator.lowering.multiply import multiply_or_divide, saturating, stall
from fantomlab._isa import WORD, Instruction, Timing

_ARITHMETIC = ("add", "adc", "cmn", "sub", "sbc", "cmp", "rsb")
_LOGICAL = ("and", "tst", "orr", "eor", "teq", "bic", "orn", "mov", "mvn")
_TOP = 1 << 31


def lower_data(out: Emitter, instruction: Instruction, timing: Timing) -> None:
    stall(out, instruction, timing)
    out.read_operands(instruction)
    out.cycles(timing.cycles(instruction, None) - 1)
    results = _results(out, instruction)
    if instruction.sets_flags and instruction.op not in _ARITHMETIC:
        out.copy(FLAG_N, results[0])
        out.copy(FLAG_Z, results[0])
    for result, register in zip(results, instruction.outputs or (None,), strict=True):
        out.result(result, register)
    out.cycles()


def _results(out: Emitter, instruction: Instruction) -> list[Operand]:
    op = instruction.op
    sources = [out.register(instruction, number) for number in instruction.latch_a]
    b = _second_operand(out, instruction)
    if op in _ARITHMETIC:
        return [_arithmetic(out, instruction, sources[0], b)]
    if op in _LOGICAL:
        return [_logical(op, sources, b)]
    if op in ("lsl", "lsr", "asr", "ror"):
        return [_shift_by_register(out, instruction, sources[0], out.value(b) & 0xFF)]
    if op in ("movt", "bfi", "bfc"):
        low, bits = (16, 16) if op == "movt" else instruction.immediates
        mask = (1 << bits) - 1 << low
        kept = sources[0] & ~mask
        return [kept if op == "bfc" else kept | b << low & mask]
    b = out.value(b)
    if op == "parity":
        return [_parities(sources[0] & b, instruction.immediates[0])]
    if op in ("ubfx", "sbfx"):
        low, bits = instruction.immediates
        return [b.field(low, bits, op == "sbfx")]
    if op[1:3] == "xt":
        return [_extend(op, sources, b)]
    if op in ("pkhbt", "pkhtb"):
        top, bottom = (b, sources[0]) if op == "pkhbt" else (sources[0], b)
        return [top & 0xFFFF0000 | bottom & 0xFFFF]
    if op in ("clz", "rbit"):
        return [b.apply(Op.LEADING_ZEROS if op == "clz" else Op.REVERSE_BITS)]
    if op.startswith("rev"):
        swapped = b >> 8 & 0x00FF00FF | b << 8 & 0xFF00FF00
        if op == "revsh":
            return [swapped.field(0, 16, signed=True)]
        return [swapped.rotate(16) if op == "rev" else swapped]
    if op.endswith("sat") or op.startswith(("q", "uq")):
        return [saturating(instruction, sources, b)]
    return list(multiply_or_divide(op, sources, b))


def _second_operand(out: Emitter, instruction: Instruction) -> Operand:
    """The immediate or the shifted register. A logical instruction gets its carry here."""
    sets_carry = instruction.sets_flags and instruction.op in _LOGICAL
    if instruction.rm is None:
        if sets_carry and instruction.rotated_immediate:
            out.copy(FLAG_C, instruction.immediates[0])
        return instruction.immediates[0]
    value, (kind, by) = out.register(instruction, instruction.rm), instruction.shift
    shifted = out.row(FLAG_C) & _TOP | value >> 1 if kind == "rrx" else _shifted(kind, value, by)
    if sets_carry and by:
        out.copy(FLAG_C, value << (by - 1 if kind == "lsl" else 32 - by))
    return shifted


def _shifted(kind: str, value: Value, by: Operand) -> Value:
    if kind == "lsl":
        return value << by
    if kind == "lsr":
        return value >> by
    return value.shift_signed(by) if kind == "asr" else value.rotate(by)


def _shift_by_register(out: Emitter, instruction: Instruction, value: Value, by: Value) -> Value:
    if instruction.sets_flags:
        with out.only_where(by):
            one_short = _shifted(instruction.op, value, by - 1)
            out.copy(FLAG_C, one_short if instruction.op == "lsl" else one_short << 31)
    return _shifted(instruction.op, value, by)


def _arithmetic(out: Emitter, instruction: Instruction, a: Value, b: Operand) -> Value:
    op = instruction.op
    if op == "sub" and not instruction.sets_flags:
        return a - b
    # Subtraction adds the complement and a carry of one.
    if op == "rsb":
        a = ~a
    elif op in ("sub", "sbc", "cmp"):
        b = b ^ WORD
    total = a + b
    if op in ("adc", "sbc"):
        total = total + (out.row(FLAG_C) >> 31)
    elif op in ("sub", "cmp", "rsb"):
        total = total + 1
    if instruction.sets_flags:
        out.emit(Op.ADD_FLAGS, total.row, a.row, b)
    return total


def _logical(op: str, sources: list[Value], b: Operand) -> Operand:
    if op in ("bic", "orn", "mvn"):
        b = b ^ WORD
    if op in ("mov", "mvn"):
        return b
    if op in ("eor", "teq"):
        return sources[0] ^ b
    return sources[0] | b if op in ("orr", "orn") else sources[0] & b


def _parities(value: Value, bits: int) -> Value:
    for step in range(bits.bit_length() - 1):
        value = value ^ value >> (1 << step)
    return value & WORD // ((1 << bits) - 1)


def _extend(op: str, addends: list[Value], value: Value) -> Value:
    signed = op[0] == "s"
    if not op.endswith("16"):
        extended = value.field(0, 8 if op.endswith("b") else 16, signed)
        return addends[0] + extended if addends else extended
    low, high = value.field(0, 8, signed), value.field(16, 8, signed)
    if addends:
        low, high = low + addends[0], high + (addends[0] >> 16)
    return low & 0xFFFF | high << 16
