"""What each micro-operation does to a value and to its taint, bit by bit.

A taint is two 32-bit masks in one integer. The low one marks the bits that could be different in
another run; the high one marks those of them that a secret can change. Masks and tweaks are in the
low one only, so a mask that happens to be zero in this run cannot hide a secret behind an AND.
"""

from collections.abc import Callable

from fantomlab._emulator.lowering.microcode import Op
from fantomlab._isa import WORD

Tainted = tuple[int, int]
"""A value and its taint."""
Rule = Callable[[int, int, int, int], Tainted]
"""(a, its taint, b, its taint) -> the result"""

VARIES = 1
SECRET = 1 << 32 | 1
"""A mask of bits times one of these is their taint."""


def is_secret(taint: int) -> bool:
    return taint > WORD


def spread(bits: int, cause: int) -> int:
    """The taint of `bits` that the taint `cause` can change."""
    return (bits & WORD) * (SECRET if cause > WORD else VARIES) if cause else 0


def bounds(value: int, taint: int) -> tuple[int, int]:
    """The least and the most that a value could be."""
    return value & ~taint, value | taint & WORD


def _up_to(largest: int) -> int:
    return (1 << largest.bit_length()) - 1


def _and(a: int, s: int, b: int, t: int) -> Tainted:
    return a & b, (s | t) & ((a | s) & (b | t) & WORD) * SECRET


def _or(a: int, s: int, b: int, t: int) -> Tainted:
    return a | b, (s | t) & ((~a | s) & (~b | t) & WORD) * SECRET


def _xor(a: int, s: int, b: int, t: int) -> Tainted:
    return a ^ b, s | t


def _add(a: int, s: int, b: int, t: int) -> Tainted:
    if not s | t:
        return a + b & WORD, 0
    # A carry can change exactly where the smallest sum and the largest differ.
    return a + b & WORD, spread((a & ~s) + (b & ~t) ^ (a | s) + (b | t) | s | t, s | t)


def _subtract(a: int, s: int, b: int, t: int) -> Tainted:
    return a - b & WORD, spread((a & ~s) - (b | t) ^ (a | s) - (b & ~t) | s | t, s | t)


def _moving(move: Callable[[int, int], int]) -> Rule:
    """For operations that only move or copy bits: the taint moves with them."""

    def rule(a: int, s: int, b: int, t: int) -> Tainted:
        if t:
            return move(a, b), spread(WORD, s | t)
        if not s:
            return move(a, b), 0
        return move(a, b), move(s & WORD, b) | move(s >> 32, b) << 32

    return rule


def _equal(a: int, s: int, b: int, t: int) -> Tainted:
    settled = (a ^ b) & ~(s | t)
    return (WORD if a == b else 0), 0 if settled else spread(WORD, s | t)


def _below(a: int, s: int, b: int, t: int) -> Tainted:
    (a_least, a_most), (b_least, b_most) = bounds(a, s), bounds(b, t)
    settled = a_most < b_least or a_least >= b_most
    return (WORD if a < b else 0), 0 if settled else spread(WORD, s | t)


def _multiply(a: int, s: int, b: int, t: int) -> Tainted:
    either = s | t
    largest = bounds(a, s)[1] * bounds(b, t)[1]
    return a * b & WORD, spread(_up_to(largest) & -(either & -either), either)


def _multiply_high(a: int, s: int, b: int, t: int) -> Tainted:
    return a * b >> 32, spread(_up_to(bounds(a, s)[1] * bounds(b, t)[1] >> 32), s | t)


def _divide(a: int, s: int, b: int, t: int) -> Tainted:
    return a // b if b else 0, spread(_up_to(bounds(a, s)[1]), s | t)


def _leading_zeros(a: int, s: int, _b: int, _t: int) -> Tainted:
    return 32 - a.bit_length(), spread(0x3F, s)


def carry_and_overflow(a: Tainted, b: Tainted, total: Tainted) -> tuple[Tainted, Tainted]:
    """Of `total` = a + b (+ carry), each in its top bit."""
    carry = _or(*_and(*a, *b), *_and(*_or(*a, *b), total[0] ^ WORD, total[1]))
    # From the operands' side, so that operands of opposite, public signs give a public flag.
    return carry, _and(a[0] ^ b[0] ^ WORD, a[1] | b[1], *_xor(*a, *total))


TAINT_RULES: dict[int, Rule] = {
    Op.AND: _and,
    Op.OR: _or,
    Op.XOR: _xor,
    Op.ADD: _add,
    Op.SUB: _subtract,
    Op.SHIFT_LEFT: _moving(lambda a, by: a << by & WORD if by < 32 else 0),
    Op.SHIFT_RIGHT: _moving(lambda a, by: a >> by),
    Op.SHIFT_SIGNED: _moving(lambda a, by: a - (a >> 31 << 32) >> by & WORD),
    Op.ROTATE: _moving(lambda a, by: (a << 32 | a) >> (by & 31) & WORD),
    Op.EQUAL: _equal,
    Op.BELOW: _below,
    Op.MULTIPLY: _multiply,
    Op.MULTIPLY_HIGH: _multiply_high,
    Op.DIVIDE: _divide,
    Op.LEADING_ZEROS: _leading_zeros,
    Op.REVERSE_BITS: _moving(lambda a, _: int(f"{a:032b}"[::-1], 2)),
}
