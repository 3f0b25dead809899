"""Multiplication and division as micro-operations."""

from collections.abc import Callable
from functools import partial

from fantomlab._emulator.lowering.emitter import Emitter, Lanes, Operand
from fantomlab._emulator.lowering.microcode import Op
from fantomlab._isa import Instruction, Timing

_Long = tuple[Lanes, Lanes]
"""The low and the high word."""
Computation = Callable[..., Operand | _Long]
"""From rn, rm after its shift, the accumulators and the immediates: those that there are."""


def stall(out: Emitter, instruction: Instruction, timing: Timing) -> None:
    """Emit the cycles that depend on the operands' sizes."""
    if timing.core not in instruction.opcode.variable_on:
        return
    assert instruction.rn is not None
    assert instruction.rm is not None
    with out.scope():
        a, b = out.register(instruction.rn), out.register(instruction.rm)
        if instruction.opcode.signed:
            a, b = a.magnitude(), b.magnitude()
        if instruction.op in ("udiv", "sdiv"):
            with out.only_where(~(b.equal(0) | a.below(b))):
                out.cycles(3)
                quotient_bits = b.apply(Op.LEADING_ZEROS) - a.apply(Op.LEADING_ZEROS)
                for bits in range(4, 32, 4):
                    with out.only_where(~quotient_bits.below(bits)):
                        out.cycles()
        else:
            with out.only_where(a >> 16):
                out.cycles()
                if instruction.accumulators:
                    with out.only_where(b >> 16):
                        out.cycles()
            with out.only_where(b >> 16):
                out.cycles()


def _signed_quotient(a: Lanes, b: Lanes) -> Lanes:
    sign = (a ^ b).negative()
    return (a.magnitude().apply(Op.DIVIDE, b.magnitude()) ^ sign) - sign


def _product(a: Lanes, b: Lanes, *, signed: bool = False) -> _Long:
    high = a.apply(Op.MULTIPLY_HIGH, b)
    return a * b, high - (a.negative() & b) - (b.negative() & a) if signed else high


def _add(a: _Long, b: _Long) -> _Long:
    low = a[0] + b[0]
    return low, a[1] + b[1] - low.below(b[0])


def _product_and_two_words(a: Lanes, b: Lanes, first: Lanes, second: Lanes) -> _Long:
    zero = a & 0
    return _add(_add(_product(a, b), (first, zero)), (second, zero))


def _most_significant(
    a: Lanes, b: Lanes, *addends: Lanes, rounds: bool = False, subtracts: bool = False
) -> Lanes:
    low, high = _product(a, b, signed=True)
    if subtracts:
        low, high = ~low + 1, ~high - low.equal(0)
    if rounds:
        high = high + (low >> 31)
    return sum(addends, high)


def _half(value: Lanes, which: str) -> Lanes:
    """The bottom or the top one."""
    return value.field({"b": 0, "t": 16}[which], 16, signed=True)


def _word_by_half(which: str, a: Lanes, b: Lanes, *addends: Lanes) -> Lanes:
    low, high = _product(a, _half(b, which), signed=True)
    return sum(addends, high << 16 | low >> 16)


def _halves(pairs: list[str], a: Lanes, b: Lanes, *addends: Lanes) -> Lanes:
    first, *others = (_half(a, of_a) * _half(b, of_b) for of_a, of_b in map(tuple, pairs))
    return sum([*others, *addends], first)


def _halves_long(pairs: list[str], a: Lanes, b: Lanes, low: Lanes, high: Lanes) -> _Long:
    total = low, high
    for pair in pairs:
        product = _halves([pair], a, b)
        total = _add(total, (product, product.negative()))
    return total


_PAIRS = ("bb", "bt", "tb", "tt")
PRODUCTS: dict[str, Computation] = {
    "udiv": lambda a, b: a.apply(Op.DIVIDE, b),
    "sdiv": _signed_quotient,
    "mul": lambda a, b: a * b,
    "mla": lambda a, b, addend: addend + a * b,
    "mls": lambda a, b, minuend: minuend - a * b,
    "umull": _product,
    "smull": partial(_product, signed=True),
    "umlal": lambda a, b, low, high: _add(_product(a, b), (low, high)),
    "smlal": lambda a, b, low, high: _add(_product(a, b, signed=True), (low, high)),
    "umaal": _product_and_two_words,
    **dict.fromkeys(("smmul", "smmla"), _most_significant),
    **dict.fromkeys(("smmulr", "smmlar"), partial(_most_significant, rounds=True)),
    "smmls": partial(_most_significant, subtracts=True),
    "smmlsr": partial(_most_significant, subtracts=True, rounds=True),
    **dict.fromkeys(("smulwb", "smlawb"), partial(_word_by_half, "b")),
    **dict.fromkeys(("smulwt", "smlawt"), partial(_word_by_half, "t")),
    **{op + pair: partial(_halves, [pair]) for op in ("smul", "smla") for pair in _PAIRS},
    **dict.fromkeys(("smuad", "smlad"), partial(_halves, ["bb", "tt"])),
    **dict.fromkeys(("smuadx", "smladx"), partial(_halves, ["bt", "tb"])),
    **{f"smlal{pair}": partial(_halves_long, [pair]) for pair in _PAIRS},
    "smlald": partial(_halves_long, ["bb", "tt"]),
    "smlaldx": partial(_halves_long, ["bt", "tb"]),
}
