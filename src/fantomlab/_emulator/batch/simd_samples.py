"""Vector operations on 16-bit samples.

An index counts samples from the array's start, whatever its type. Nothing here checks one.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fantomlab._core import Array
from fantomlab._emulator.batch.quantiles import MIDDLE, ONE, PIECE_BITS, quantile_polynomials
from fantomlab._emulator.batch.simd import WIDTH
from fantomlab._emulator.lowering.microcode import CYCLE_STRIDE, LANES
from fantomlab._emulator.native.processor import this_processor
from fantomlab._emulator.native.vectors import I16, I32, I64, call, call_named, shuffle

BLOCK_LANES, BLOCK_CYCLES = 8, 32
"""The block that `transpose` moves."""
DIGITISED = 2 * WIDTH
"""The samples that `digitise` takes: so many keep the CPU busy along its long chain of steps."""
SUMMABLE = 1 << 12
"""Below this, the samples of 8 vectors add up in 15 bits, and their squares in 32."""
assert LANES <= 8 * WIDTH

_SAMPLES = ir.VectorType(I16, WIDTH)
_PAIRS = ir.VectorType(I32, WIDTH // 2)
_CODES, _WORDS, _LEVELS = (ir.VectorType(kind, DIGITISED) for kind in (I16, I32, ir.FloatType()))


def _at(context: Any, builder: Any, kind: Any, array: Any, index: Any, content: Any) -> Any:
    data = builder.bitcast(context.make_array(kind)(context, builder, array).data, I16.as_pointer())
    return builder.bitcast(builder.gep(data, [index]), content.as_pointer())


def _splat(builder: Any, value: Any, kind: Any) -> Any:
    single = builder.insert_element(kind(None), value, I32(0))
    return shuffle(builder, single, single, [0] * kind.count)


def _sample_at(_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_at(context, builder, array, arguments[0], arguments[1], I16))

    return types.int16(array, types.intp), emit


def _store_samples(_context: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        samples = builder.trunc(arguments[2], _SAMPLES)
        where = _at(context, builder, array, arguments[0], arguments[1], _SAMPLES)
        builder.store(samples, where, align=2)

    return types.none(array, types.intp, value), emit


def _interleaved(size: int, half: int) -> list[int]:
    """The shuffle that alternates runs of `size` from one half of each 8 samples of two vectors."""
    return [
        vector + group + 4 * half + run + i
        for group in range(0, BLOCK_CYCLES, BLOCK_LANES)
        for run in range(0, 4, size)
        for vector in (0, BLOCK_CYCLES)
        for i in range(size)
    ]


def _transpose(
    _context: Any, target: Any, to: Any, step: Any, source: Any, start: Any, shifts: Any
) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        traces, to, step, work, start, shifts = arguments

        def cycles(first: int, count: int) -> Any:
            """Every eighth cycle, side by side: the loads do the part that crosses 128 bits."""
            if count == 1:
                index = builder.add(start, I64(first * CYCLE_STRIDE))
                kind = ir.VectorType(I16, BLOCK_LANES)
                return builder.load(_at(context, builder, source, work, index, kind), align=2)
            low, high = (cycles(first + i * 4 * count, count // 2) for i in range(2))
            return shuffle(builder, low, high, range(BLOCK_LANES * count))

        rows = [cycles(first, BLOCK_CYCLES // BLOCK_LANES) for first in range(BLOCK_LANES)]
        for size in (1, 2, 4):
            rows = [
                shuffle(builder, rows[i], rows[i + size], _interleaved(size, half))
                for i in range(BLOCK_LANES)
                if not i & size
                for half in range(2)
            ]
        for lane, row in enumerate(rows):
            word = builder.shl(builder.add(shifts, I64(lane)), I64(1))
            shift = builder.zext(builder.load(_at(context, builder, source, work, word, I32)), I64)
            index = builder.add(builder.add(to, shift), builder.mul(step, I64(lane)))
            builder.store(row, _at(context, builder, target, traces, index, row.type), align=2)

    index = types.intp
    return types.none(target, index, index, source, index, index), emit


def _looked_up(builder: Any, bits: Any, table: Any) -> Any:
    """The quantiles for the random bits that `bits` points to."""
    quantiles = _CODES(None)
    for i in map(I32, range(DIGITISED)):
        index = builder.zext(builder.load(builder.gep(bits, [i])), I64)
        quantiles = builder.insert_element(quantiles, builder.load(builder.gep(table, [index])), i)
    return builder.sitofp(quantiles, _LEVELS)


def _chosen(builder: Any, choices: list[float], indices: Any) -> Any:
    native = ir.VectorType(ir.FloatType(), 16)
    low, high = native(choices[:16]), native(choices[16:])
    parts = [
        call_named(builder, "llvm.x86.avx512.vpermi2var.ps.512", native, low, own, high)
        for first in range(0, DIGITISED, 16)
        for own in [shuffle(builder, indices, indices, range(first, first + 16))]
    ]
    while len(parts) > 1:
        lanes = range(2 * parts[0].type.count)
        parts = [shuffle(builder, parts[i], parts[i + 1], lanes) for i in range(0, len(parts), 2)]
    return parts[0]


def _computed(builder: Any, bits: Any, polynomials: Array) -> Any:
    """The same from coefficients in registers: the table does not fit in the first cache."""

    def each(value: float) -> Any:
        return (_LEVELS if isinstance(value, float) else _WORDS)([value] * DIGITISED)

    signed = builder.load(builder.bitcast(bits, _CODES.as_pointer()), align=2)
    # Entries i and -1 - i mirror each other, and so do these.
    place = builder.bitcast(builder.fadd(builder.sitofp(signed, _LEVELS), each(0.5)), _WORDS)
    piece = builder.lshr(place, each(PIECE_BITS))
    within = builder.or_(builder.and_(place, each((1 << PIECE_BITS) - 1)), each(ONE))
    argument = builder.fsub(builder.bitcast(within, _LEVELS), each(MIDDLE))
    highest, *lower = polynomials.tolist()
    value = _chosen(builder, highest, piece)
    for coefficients in lower:
        own = _chosen(builder, coefficients, piece)
        value = call_named(builder, f"llvm.fma.v{DIGITISED}f32", _LEVELS, value, argument, own)
    value = builder.bitcast(
        call_named(builder, f"llvm.rint.v{DIGITISED}f32", _LEVELS, value), _WORDS
    )
    return builder.bitcast(builder.xor(value, builder.and_(place, each(-1 << 31))), _LEVELS)


def _digitise(
    _context: Any, samples: Any, at: Any, bits: Any, bits_at: Any, base: Any, adc: Any
) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        def setting(name: str) -> Any:
            return builder.extract_value(arguments[5], adc.fields.index(name))

        def entry(name: str, index: Any, content: Any) -> Any:
            return _at(context, builder, adc[adc.fields.index(name)], setting(name), index, content)

        gain, noise_gain, top = (
            _splat(builder, setting(name), _LEVELS) for name in ("gain", "noise_gain", "top")
        )
        where = _at(context, builder, samples, arguments[0], arguments[1], _CODES)
        random = _at(context, builder, bits, arguments[2], arguments[3], I16)
        if this_processor().has("avx512f") and (polynomials := quantile_polynomials()) is not None:
            noise = _computed(builder, random, polynomials)
        else:
            noise = _looked_up(builder, random, entry("quantiles", I64(0), I16))
        if base == types.float32:
            bases = _splat(builder, arguments[4], _LEVELS)
        else:
            bases = builder.load(
                entry("bases", builder.shl(arguments[4], I64(1)), _LEVELS), align=4
            )
        # Each step rounds: fusing or reordering them would change some codes.
        signal = builder.fmul(builder.sitofp(builder.load(where, align=2), _LEVELS), gain)
        level = builder.fadd(builder.fadd(signal, builder.fmul(noise, noise_gain)), bases)
        for relation, bound in ((">", _LEVELS(None)), ("<", top)):
            level = builder.select(builder.fcmp_ordered(relation, level, bound), level, bound)
        builder.store(builder.trunc(builder.fptosi(level, _WORDS), _CODES), where, align=2)

    base = base if base == types.float32 else types.intp
    return types.none(samples, types.intp, bits, types.intp, base, adc), emit


def _spread_bits(_context: Any, bits: Any, at: Any, words: Any, first: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        index, kind = builder.shl(arguments[3], I64(2)), ir.VectorType(I32, 2 * WIDTH)
        drawn = builder.load(_at(context, builder, words, arguments[2], index, kind), align=8)
        for part in range(4):
            index = builder.add(arguments[1], I64(part * CYCLE_STRIDE))
            half = shuffle(builder, drawn, drawn, range(part // 2, 2 * WIDTH, 2))
            row = builder.trunc(builder.lshr(half, half.type([part % 2 * 16] * WIDTH)), _SAMPLES)
            builder.store(row, _at(context, builder, bits, arguments[0], index, _SAMPLES), align=2)

    return types.none(bits, types.intp, words, types.intp), emit


def _pair_products(builder: Any, a: Any, b: Any) -> Any:
    """In the form from which LLVM makes one instruction."""
    wide = ir.VectorType(I32, WIDTH)
    products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
    return builder.add(*(shuffle(builder, products, products, range(i, WIDTH, 2)) for i in (0, 1)))


def _totals(builder: Any, a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    """The sum of each of four vectors, which share the work."""

    def folded(a: Any, b: Any, run: int) -> Any:
        lanes = range(a.type.count * (1 if a is b else 2))
        halves = ([i for i in lanes if i // run % 2 == side] for side in (0, 1))
        return builder.add(*(shuffle(builder, a, b, half) for half in halves))

    whole = folded(folded(a, b, 8), folded(c, d, 8), 4)
    for run in (2, 1):
        whole = folded(whole, whole, run)
    return [builder.zext(builder.extract_element(whole, I32(i)), I64) for i in range(4)]


def _sum_lanes(
    _context: Any, work: Any, at: Any, width: Any, members: Any, first: Any, lowest: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def vector(kind: Any, array: Any, start: Any, lane: Any) -> Any:
            where = _at(context, builder, kind, array, builder.add(start, lane), _SAMPLES)
            return builder.load(where, align=2)

        def change(variable: Any, operation: Any, operand: Any) -> None:
            builder.store(operation(builder.load(variable), operand), variable)

        def larger(a: Any, b: Any) -> Any:
            return call(builder, "umax", a, b)

        *plain, highest = (cgutils.alloca_once_value(builder, _SAMPLES(None)) for _ in range(3))
        squares = [cgutils.alloca_once_value(builder, _PAIRS(None)) for _ in range(2)]
        floor = _splat(builder, builder.trunc(arguments[5], I16), _SAMPLES)
        length = context.make_array(members)(context, builder, arguments[3]).shape
        starts = arguments[4], builder.add(arguments[4], builder.extract_value(length, 1))
        with cgutils.for_range_slice(builder, I64(0), arguments[2], I64(WIDTH)) as (lane, _):
            samples = vector(work, arguments[0], arguments[1], lane)
            change(highest, larger, builder.sub(samples, floor))
            for group, start in enumerate(starts):
                own = builder.and_(samples, vector(members, arguments[3], start, lane))
                change(plain[group], builder.add, own)
                change(squares[group], builder.add, _pair_products(builder, own, own))
        ones = _SAMPLES([1] * WIDTH)
        sums = [_pair_products(builder, builder.load(each), ones) for each in plain]
        totals = _totals(builder, *sums, *map(builder.load, squares))
        most = call(builder, "vector.reduce.umax", builder.load(highest), returns=I16)
        return context.make_tuple(
            builder, signature.return_type, [*totals, builder.zext(most, I64)]
        )

    index = types.intp
    return types.containers.UniTuple(types.int64, 5)(
        work, index, index, members, index, index
    ), emit


sample_at: Any = intrinsic(_sample_at)
"""sample_at(array, index)"""
store_samples: Any = intrinsic(_store_samples)
"""store_samples(array, index, vector): the low half of each lane."""
transpose: Any = intrinsic(_transpose)
"""transpose(traces, index, row step, work, index, shifts): a block of the sample buffer.

Trace i begins as many samples later as word `shifts + i` of `work` says.
"""
digitise: Any = intrinsic(_digitise)
"""digitise(samples, index, random bits, index, base, `Adc`): `DIGITISED` sums become codes.

`base` is a float32 for all of them, or else the index of the first one's in the ADC's `bases`.
"""
spread_bits: Any = intrinsic(_spread_bits)
"""spread_bits(bits, index, words, first word): the quarters of a vector of 64-bit words.

They go to four rows that lie as those of the sample buffer do.
"""
sum_lanes: Any = intrinsic(_sum_lanes)
"""sum_lanes(work, index, lanes, members, first column, lowest): one cycle's sums.

Gives those of each class, then those of their squares, and last the largest sample less `lowest`,
as 16 unsigned bits. The sums hold only if all samples are below `SUMMABLE`.
"""
