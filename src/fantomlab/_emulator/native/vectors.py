"""The micro-operations' arithmetic as LLVM code, on 32-bit words or on vectors of any number.

The interpreter's kernel and the compiled segments both take it from here.
Comparisons give all ones or zero.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from fantomlab._emulator.lowering.microcode import Op

I8, I16, I32, I64 = map(ir.IntType, (8, 16, 32, 64))
Emit = Callable[..., Any]
"""Takes a builder and values, and gives a value."""

_COUNTS_A_BYTE = 8
"""So many counts of up to 8, times 255, twice, stay below 2^15."""


def constant(like: Any, value: int) -> Any:
    return repeated(like.type, value)


@lru_cache(1024)
def repeated(kind: Any, value: int) -> Any:
    """A constant vector takes long to make and to print, and keeps its text."""
    return kind(value)


def value_of(value: Any) -> int | None:
    """That of a constant word, or of a `repeated` one."""
    if not isinstance(value, ir.Constant):
        return None
    return int(value.constant if value.type == I32 else value.constant[0].constant)


def shuffle(builder: Any, a: Any, b: Any, lanes: Iterable[int]) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def broadcast(builder: Any, value: Any, kind: Any) -> Any:
    """`value` is such a vector already, or an integer at least as wide as its elements."""
    if value.type == kind:
        return value
    single = builder.insert_element(kind(None), builder.trunc(value, kind.element), I32(0))
    return shuffle(builder, single, single, [0] * kind.count)


def call(builder: Any, name: str, *arguments: Any, returns: Any = None) -> Any:
    """An intrinsic that is named after its first argument's type, and by default returns that."""
    kind = arguments[0].type
    suffix = f"v{kind.count}{kind.element}" if isinstance(kind, ir.VectorType) else kind
    return call_named(builder, f"llvm.{name}.{suffix}", returns or kind, *arguments)


def call_named(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    if name not in builder.module.globals:
        ir.Function(builder.module, ir.FunctionType(returns, [x.type for x in arguments]), name)
    return builder.call(builder.module.globals[name], arguments)


def _shift(name: str) -> Emit:
    def emit(builder: Any, value: Any, by: Any) -> Any:
        if (fixed := value_of(by)) is not None and fixed < 32:
            return getattr(builder, name)(value, by)
        if name == "ashr":
            return builder.ashr(value, call(builder, "umin", by, constant(by, 31)))
        in_range = builder.icmp_unsigned("<", by, constant(by, 32))
        return builder.select(in_range, getattr(builder, name)(value, by), constant(value, 0))

    return emit


def _compare(relation: str) -> Emit:
    return lambda builder, a, b: builder.sext(builder.icmp_unsigned(relation, a, b), a.type)


def _multiply_high(builder: Any, a: Any, b: Any) -> Any:
    wide = ir.VectorType(I64, a.type.count) if isinstance(a.type, ir.VectorType) else I64
    product = builder.mul(builder.zext(a, wide), builder.zext(b, wide))
    return builder.trunc(builder.lshr(product, constant(product, 32)), a.type)


def _divide(builder: Any, a: Any, b: Any) -> Any:
    quotient = builder.udiv(a, call(builder, "umax", b, constant(b, 1)))
    return builder.and_(quotient, _compare("!=")(builder, b, constant(b, 0)))


ARITHMETIC: dict[int, Emit] = {
    Op.AND: lambda builder, a, b: builder.and_(a, b),
    Op.OR: lambda builder, a, b: builder.or_(a, b),
    Op.XOR: lambda builder, a, b: builder.xor(a, b),
    Op.ADD: lambda builder, a, b: builder.add(a, b),
    Op.SUB: lambda builder, a, b: builder.sub(a, b),
    Op.SHIFT_LEFT: _shift("shl"),
    Op.SHIFT_RIGHT: _shift("lshr"),
    Op.SHIFT_SIGNED: _shift("ashr"),
    Op.ROTATE: lambda builder, value, by: call(builder, "fshr", value, value, by),
    Op.EQUAL: _compare("=="),
    Op.BELOW: _compare("<"),
    Op.MULTIPLY: lambda builder, a, b: builder.mul(a, b),
    Op.MULTIPLY_HIGH: _multiply_high,
    Op.DIVIDE: _divide,
    Op.LEADING_ZEROS: lambda builder, a, b: call(builder, "ctlz", a, cgutils.false_bit),
    Op.REVERSE_BITS: lambda builder, a, b: call(builder, "bitreverse", a),
}


def any_set(builder: Any, value: Any) -> Any:
    merged = call(builder, "vector.reduce.or", value, returns=I32)
    return builder.icmp_unsigned("!=", merged, I32(0))


def count_all(builder: Any, values: Sequence[Any]) -> Any:
    """The bits set in each element, added over the values."""
    return reduce(builder.add, (call(builder, "ctpop", each) for each in values))


def weigh_halves(builder: Any, vectors: Sequence[Any], weight: Any, avx2: bool) -> Any:
    """`weight` times the bits set in each half of each lane of all the vectors together."""
    kind = weight.type
    octets, halves = ir.VectorType(I8, 4 * kind.count), ir.VectorType(I16, 2 * kind.count)

    def count(some: Sequence[Any], parts: Any) -> Any:
        return count_all(builder, [builder.bitcast(each, parts) for each in some])

    if not avx2:
        factor = builder.bitcast(builder.mul(weight, repeated(kind, 0x00010001)), halves)
        return builder.bitcast(builder.mul(count(vectors, halves), factor), kind)
    # One instruction multiplies byte counts and adds neighbours, but LLVM does not find it.
    # Its first operand is unsigned, so a weight may be up to 255.
    factor = builder.bitcast(builder.mul(weight, repeated(kind, 0x01010101)), octets)
    products = [
        _multiply_add(builder, factor, count(vectors[at : at + _COUNTS_A_BYTE], octets))
        for at in range(0, len(vectors), _COUNTS_A_BYTE)
    ]
    return builder.bitcast(reduce(builder.add, products), kind)


def _multiply_add(builder: Any, a: Any, b: Any) -> Any:
    parts = [
        call_named(
            builder,
            "llvm.x86.avx2.pmadd.ub.sw",
            ir.VectorType(I16, 16),
            *(shuffle(builder, each, each, range(at, at + 32)) for each in (a, b)),
        )
        for at in range(0, a.type.count, 32)
    ]
    while len(parts) > 1:
        lanes = range(2 * parts[0].type.count)
        parts = [shuffle(builder, parts[i], parts[i + 1], lanes) for i in range(0, len(parts), 2)]
    return parts[0]


def add_halves(builder: Any, value: Any) -> Any:
    sixteen = constant(value, 16)
    return builder.lshr(builder.add(value, builder.shl(value, sixteen)), sixteen)
