"""Saturating arithmetic as micro-operations.

The Q flag is not kept: only MRS reads it, and that goes to the reference engine.
"""

from collections.abc import Callable
from functools import partial
from operator import add, sub

from fantomlab._emulator.lowering.emitter import Lanes
from fantomlab._emulator.lowering.multiply import Computation


def _clamp(value: Lanes, bits: int, *, signed: bool) -> Lanes:
    sign = value.negative()
    if signed:
        fits = value.shift_signed(bits - 1).equal(sign)
        return fits.choose(value, sign ^ (1 << bits - 1) - 1)
    return (value >> bits).equal(0).choose(value, ~sign & (1 << bits) - 1)


def _sum(a: Lanes, b: Lanes, *, subtracts: bool = False) -> Lanes:
    total = a - b if subtracts else a + b
    overflow = ((a ^ total) & (a ^ b if subtracts else b ^ total)).negative()
    return overflow.choose(a.negative() ^ 0x7FFFFFFF, total)


def _packed(
    combine: Callable[[Lanes, Lanes], Lanes], bits: int, a: Lanes, b: Lanes, *, signed: bool
) -> Lanes:
    packed = a & 0
    for low in range(0, 32, bits):
        exact = combine(a.field(low, bits, signed), b.field(low, bits, signed))
        packed = packed | _clamp(exact, bits, signed=signed).field(0, bits) << low
    return packed


SATURATING: dict[str, Computation] = {
    "ssat": partial(_clamp, signed=True),
    "usat": partial(_clamp, signed=False),
    "qadd": _sum,
    "qsub": partial(_sum, subtracts=True),
    "qdadd": lambda a, b: _sum(a, _sum(b, b)),
    "qdsub": lambda a, b: _sum(a, _sum(b, b), subtracts=True),
    **{
        f"{prefix}{name}{bits}": partial(_packed, combine, bits, signed=signed)
        for prefix, signed in (("q", True), ("uq", False))
        for name, combine in (("add", add), ("sub", sub))
        for bits in (8, 16)
    },
}
