"""The vector operation that counts the cells of a tally's row.

Carry-save adders first reduce the lanes to a few vectors, one for each binary digit of the counts.
Only those are spread into bytes and summed across.
"""

from collections.abc import Iterable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from fantomlab._emulator.lowering.microcode import LANES, Op
from fantomlab._emulator.native.processor import this_processor
from fantomlab._emulator.native.vectors import (
    ARITHMETIC,
    I8,
    I16,
    I32,
    broadcast,
    call,
    call_named,
    shuffle,
)

_WORDS = 16
"""Of a vector here, and of a row's counts."""
_HALF = _WORDS // 2
_FIRST_THEN_SECOND = [*range(_HALF), *range(_WORDS + _HALF, 2 * _WORDS)]
_AVX512 = this_processor().has("avx512f")
_EACH_BYTE = 0x01010101
_VECTOR = ir.VectorType(I32, _WORDS)


def _constant(words: int | Iterable[int]) -> Any:
    return ir.Constant(_VECTOR, [words] * _WORDS if isinstance(words, int) else list(words))


def _full_adder(builder: Any, *three: Any) -> list[Any]:
    """The sum and the carry of each bit."""
    if _AVX512:  # one instruction each, where LLVM finds four
        name = "llvm.x86.avx512.pternlog.d.512"
        return [call_named(builder, name, _VECTOR, *three, I32(truth)) for truth in (0x96, 0xE8)]
    a, b, c = three
    odd = builder.xor(a, b)
    return [builder.xor(odd, c), builder.or_(builder.and_(a, b), builder.and_(odd, c))]


def _digits(builder: Any, columns: list[list[Any]]) -> list[Any]:
    """Bit by bit, adds vectors that are worth 1, 2, 4 and so on. Gives one of each worth."""
    digits, carries = [], list[Any]()
    while columns or carries:
        column, carries = carries + (columns.pop(0) if columns else []), []
        column += [_constant(0)] * (1 - len(column) % 2)
        digit = column[0]
        for a, b in zip(column[1::2], column[2::2], strict=True):
            digit, carry = _full_adder(builder, digit, a, b)
            carries.append(carry)
        digits.append(digit)
    return digits


def _crossed(builder: Any, a: Any, b: Any, size: int) -> list[Any]:
    """The first and the second of each pair of `size` words, from `a` and `b` in turn."""
    first = [word + _WORDS - size if word & size else word for word in range(_WORDS)]
    second = [word + size for word in first]
    return [shuffle(builder, a, b, words) for words in (first, second)]


def _as_bytes(builder: Any, digits: list[Any]) -> list[Any]:
    """Transposes 8 by 8 bits: each byte of vector b becomes the count of that byte's bit b."""
    vectors = digits + [_constant(0)] * (8 - len(digits))
    for size, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F)):
        by, low, high = _constant(size), _constant(mask), _constant(~mask)
        for i in (i for i in range(8) if not i & size):
            a, b = vectors[i], vectors[i + size]
            vectors[i] = builder.or_(builder.and_(a, low), builder.and_(builder.shl(b, by), high))
            vectors[i + size] = builder.or_(
                builder.and_(builder.lshr(a, by), low), builder.and_(b, high)
            )
    return vectors


def _weight_at_most(builder: Any, words: Any) -> Any:
    """Bit k says that the word's weight is at most k."""
    if _AVX512:
        weight = call(builder, "ctpop", words)
        return call_named(builder, "llvm.x86.avx512.psllv.d.512", _VECTOR, _constant(-1), weight)
    # By bytes, since LLVM's own count of a word is slower here.
    octets = builder.bitcast(words, ir.VectorType(I8, 4 * _WORDS))
    counts = builder.bitcast(call(builder, "ctpop", octets), _VECTOR)
    weight = builder.lshr(builder.mul(counts, _constant(_EACH_BYTE)), _constant(24))
    return ARITHMETIC[Op.SHIFT_LEFT](builder, _constant(-1), weight)


def _cells_of_row(builder: Any, flips: list[Any]) -> Any:
    bits = _digits(builder, [flips])
    weights = _digits(builder, [[_weight_at_most(builder, words) for words in flips]])
    # From here on, the first half of a vector counts bits and the second half weights.
    halves = [_crossed(builder, a, b, _HALF) for a, b in zip(bits, weights, strict=True)]
    vectors = _as_bytes(builder, _digits(builder, halves))
    for size in (1, 2, 4):
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [builder.add(*_crossed(builder, a, b, size)) for a, b in pairs]
    above = builder.sub(_constant(LANES * _EACH_BYTE % 2**32), vectors[0])
    return shuffle(builder, vectors[0], above, _FIRST_THEN_SECOND)


def _cells_of_word(builder: Any, word: Any) -> Any:
    both, _ = _crossed(builder, word, builder.not_(_weight_at_most(builder, word)), _HALF)
    return builder.and_(builder.lshr(both, _constant([*range(_HALF)] * 2)), _constant(_EACH_BYTE))


def _add_cells(_context: Any, counts: Any, row: Any, work: Any, flips: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        def at(kind: Any, array: Any, index: Any, content: Any = _VECTOR) -> Any:
            data = context.make_array(kind)(context, builder, array).data
            return builder.bitcast(builder.gep(data, [index]), content.as_pointer())

        def load(lane: int, content: Any = _VECTOR) -> Any:
            index = builder.add(arguments[3], arguments[3].type(lane))
            return builder.load(at(work, arguments[2], index, content), align=4)

        def add(cells: Any) -> None:
            target = at(counts, arguments[0], builder.mul(arguments[1], arguments[1].type(_WORDS)))
            builder.store(builder.add(builder.load(target, align=4), cells), target, align=4)

        words = [load(lane) for lane in range(0, LANES, _WORDS)]
        last = broadcast(builder, load(LANES - 1, I32), _VECTOR)
        unlike = reduce(builder.or_, (builder.xor(each, last) for each in words))
        varies = builder.bitcast(builder.icmp_unsigned("!=", unlike, _constant(0)), I16)
        of_last = _cells_of_word(builder, last)
        with builder.if_then(builder.icmp_unsigned("!=", varies, I16(0))):
            # As if all lanes held the last word, and then what the others differ by.
            add(builder.sub(_cells_of_row(builder, words), builder.mul(of_last, _constant(LANES))))
        add(builder.mul(of_last, broadcast(builder, arguments[4], _VECTOR)))

    index = types.intp
    return types.none(counts, index, work, index, index), emit


add_cells: Any = intrinsic(_add_cells)
"""add_cells(counts, row, work, flips, lanes): count the first `lanes` words of the row `flips`.

Byte j of `counts[row, b]` gains those with bit 8j + b set, and of `counts[row, 8 + b]` those with a
weight above 8j + b. No count may pass 255. The other words, up to `LANES`, must all be alike.
"""
