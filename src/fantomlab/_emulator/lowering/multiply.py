"""Multiplication, division and saturation as micro-operations."""

import re

from fantomlab._emulator.lowering.emitter import Emitter, Value
from fantomlab._emulator.lowering.microcode import Op
from fantomlab._isa import EARLY_TERMINATING, Instruction, Timing

_Long = tuple[Value, Value]
"""The low and the high word."""


def stall(out: Emitter, instruction: Instruction, timing: Timing) -> None:
    """Emit the cycles that depend on the operands' sizes."""
    op = instruction.op
    divides = op in ("udiv", "sdiv")
    if not divides and not (timing.core == "m3" and op in EARLY_TERMINATING):
        return
    with out.scope():
        a = out.register(instruction, instruction.latch_a[0])
        b = out.register(instruction, instruction.latch_b[0])
        if op.startswith("s"):
            a, b = a.magnitude(), b.magnitude()
        if divides:
            with out.only_where(~(b.equal(0) | a.below(b))):
                out.cycles(3)
                quotient_bits = b.apply(Op.LEADING_ZEROS) - a.apply(Op.LEADING_ZEROS)
                for bits in range(4, 32, 4):
                    with out.only_where(~quotient_bits.below(bits)):
                        out.cycles()
        else:
            with out.only_where(a >> 16):
                out.cycles()
                with out.only_where(b >> 16):
                    out.cycles(op.endswith("lal"))
            with out.only_where(b >> 16):
                out.cycles()


def multiply_or_divide(op: str, sources: list[Value], b: Value) -> tuple[Value, ...]:
    a, *addends = sources
    if op == "udiv":
        return (a.apply(Op.DIVIDE, b),)
    if op == "sdiv":
        sign = (a ^ b).negative()
        return ((a.magnitude().apply(Op.DIVIDE, b.magnitude()) ^ sign) - sign,)
    if op in ("mul", "mla", "mls"):
        return (
            a * b if op == "mul" else addends[0] + a * b if op == "mla" else addends[0] - a * b,
        )
    if op == "umaal":
        zero = a & 0
        return _add(_add(_product(a, b, signed=False), (addends[0], zero)), (addends[1], zero))
    if op in EARLY_TERMINATING:
        product = _product(a, b, signed=op[0] == "s")
        return _add(product, (addends[0], addends[1])) if addends else product
    if op.startswith("smm"):
        return (_most_significant(op, _product(a, b, signed=True), addends),)
    terms = _halfword_products(op, a, b)
    if len(addends) == 2:
        total = addends[0], addends[1]
        for term in terms:
            total = _add(total, (term, term.negative()))
        return total
    return (sum(terms[1:] + addends, terms[0]),)


def _product(a: Value, b: Value, *, signed: bool) -> _Long:
    high = a.apply(Op.MULTIPLY_HIGH, b)
    return a * b, high - (a.negative() & b) - (b.negative() & a) if signed else high


def _add(a: _Long, b: _Long) -> _Long:
    low = a[0] + b[0]
    return low, a[1] + b[1] - low.below(b[0])


def _most_significant(op: str, product: _Long, addends: list[Value]) -> Value:
    low, high = product
    if op.startswith("smmls"):
        low, high = ~low + 1, ~high - low.equal(0)
    if op.endswith("r"):
        high = high + (low >> 31)
    return high + addends[0] if addends else high


def _halfword_products(op: str, a: Value, b: Value) -> list[Value]:
    def half(value: Value, which: str) -> Value:
        return value.field(16 if which == "t" else 0, 16, signed=True)

    if op[-2] == "w":
        low, high = _product(a, half(b, op[-1]), signed=True)
        return [high << 16 | low >> 16]
    pairs = {"d": ["bb", "tt"], "x": ["bt", "tb"]}.get(op[-1], [op[-2:]])
    return [half(a, pair[0]) * half(b, pair[1]) for pair in pairs]


def saturating(instruction: Instruction, sources: list[Value], b: Value) -> Value:
    """The Q flag is not kept: only MRS reads it, and that goes to the reference engine."""
    op = instruction.op
    if op.endswith("sat"):
        return _clamp(b, instruction.immediates[0], signed=op == "ssat")
    a, subtracts = sources[0], "sub" in op
    lanes = re.search(r"\d+", op)
    if lanes is None:
        return _saturated_sum(a, _saturated_sum(b, b, False) if op[1] == "d" else b, subtracts)
    bits, signed = int(lanes[0]), op[0] == "q"
    packed = a & 0
    for low in range(0, 32, bits):
        x, y = a.field(low, bits, signed), b.field(low, bits, signed)
        lane = _clamp(x - y if subtracts else x + y, bits, signed=signed)
        packed = packed | lane.field(0, bits) << low
    return packed


def _clamp(value: Value, bits: int, *, signed: bool) -> Value:
    sign = value.negative()
    if signed:
        fits = value.shift_signed(bits - 1).equal(sign)
        return fits.choose(value, sign ^ (1 << bits - 1) - 1)
    return (value >> bits).equal(0).choose(value, ~sign & (1 << bits) - 1)


def _saturated_sum(a: Value, b: Value, subtracts: bool) -> Value:
    total = a - b if subtracts else a + b
    overflow = ((a ^ total) & (a ^ b if subtracts else b ^ total)).negative()
    return overflow.choose(a.negative() ^ 0x7FFFFFFF, total)
