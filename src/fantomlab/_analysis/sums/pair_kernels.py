"""Exact products of pairs of integer samples, on x86. Import this lazily. Nothing checks bounds.

One instruction (pmaddwd) multiplies 16-bit numbers and adds them in twos, four times as many as
float64 arithmetic takes. So each 32-bit word here holds one sample of two traces, in up to three
planes: d = x - centre, and d^2, which is cut in two where it is large.

By the Cauchy-Schwarz inequality, a sum of products fits 32 bits if each factor's sum of squares
does. A bound on the sum of d^4 over `DEPTH` traces ensures that for every plane.
"""

from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from fantomlab._analysis.sums.kernels import compiled
from fantomlab._analysis.sums.lanes import AVX2, AVX512, aligned, broadcast, intrinsic
from fantomlab._core import Array, Floats

AVAILABLE = AVX2
_PMADDWD, _WORDS, _VECTORS = (
    ("llvm.x86.avx512.pmaddw.d.512", 16, 4) if AVX512 else ("llvm.x86.avx2.pmadd.wd", 8, 2)
)
_ROWS = 4  # x _VECTORS sums fill half of the registers

DEPTH = 256
GROUP = 64
"""So many samples share a number of planes."""
_STRIDE = GROUP + 16  # an odd number of cache lines, which spreads a column over the cache's sets
_PLANE = DEPTH // 2 * _STRIDE
_LOW_BITS = 11
_UNCUT_BELOW = 2.0**30
_CUT_BELOW = _UNCUT_BELOW * 4**_LOW_BITS


class Strip:
    """Room for `width` samples of up to `height` traces."""

    def __init__(self, height: int, width: int) -> None:
        self.width, self._count = width, 0
        shape = -(-width // GROUP), -(-height // DEPTH)
        self._words = aligned((*shape, 3, DEPTH // 2, _STRIDE), np.dtype(np.int32))
        self._planes = np.zeros(shape, np.int64)

    def fill(
        self, source: tuple[Array, Array, int], lengths: Array, runs: Array, centre: Floats
    ) -> Floats | None:
        """The (runs, 2, width) sums of d and d^2 in each trace's run; None if d is too large."""
        self._count, sums = len(lengths), np.zeros((runs[-1] + 1, 2, self.width))
        fits = _pack(*source, lengths, runs, centre, self._words, self._planes, sums)
        return sums if fits else None

    def products(self, rows: int, other: "Strip", columns: slice) -> Floats:
        """(2, rows, 2, columns) sums of products of d and d^2, with one `GROUP` of `other`."""
        sums = aligned((2, -(-rows // _ROWS) * _ROWS, 2, GROUP), np.dtype(np.float64))
        group = columns.start // GROUP
        right = other._words[group], other._planes[group]
        _multiply(self._words, self._planes, *right, self._count, sums)
        return sums[:, :rows, :, : columns.stop - columns.start]


@compiled
def _pack(
    traces: Array,
    rows: Array,
    start: int,
    lengths: Array,
    runs: Array,
    centre: Array,
    words: Array,
    planes: Array,
    sums: Array,
) -> bool:
    width = len(words) * GROUP
    deviations, fourths = np.empty((DEPTH, width), np.int32), np.empty(width)
    for chunk in range(-(-len(rows) // DEPTH)):
        top = chunk * DEPTH
        count = min(DEPTH, len(rows) - top)
        for j in range(width):
            fourths[j] = deviations[min(count, DEPTH - 1), j] = 0  # the partner of an odd trace
        for i in range(count):
            trace, into = traces[rows[top + i], start:], deviations[i]
            plain, squares = sums[runs[top + i], 0], sums[runs[top + i], 1]
            for j in range(np.uint64(lengths[top + i])):
                d = trace[j] - centre[j]
                into[j] = np.int32(d)
                plain[j] += d
                squares[j] += d * d
                fourths[j] += (d * d) * (d * d)
            for j in range(np.uint64(lengths[top + i]), np.uint64(width)):
                into[j] = 0
        for group in range(len(words)):
            largest = 0.0
            for j in range(GROUP):
                largest = max(largest, fourths[group * GROUP + j])
            if largest >= _CUT_BELOW:
                return False
            cut = largest >= _UNCUT_BELOW
            planes[group, chunk] = 3 if cut else 2
            low = (1 << _LOW_BITS) - 1 if cut else 0xFFFF
            out, first = words[group, chunk], np.uint64(group * GROUP)
            for k in range((count + 1) // 2):
                for j in range(np.uint64(GROUP)):
                    a, b = deviations[2 * k, first + j], deviations[2 * k + 1, first + j]
                    out[0, k, j] = a & 0xFFFF | b << 16
                    out[1, k, j] = a * a & low | (b * b & low) << 16
                    out[2, k, j] = (
                        np.uint32(a * a) >> _LOW_BITS | np.uint32(b * b) >> _LOW_BITS << 16
                    )
    return True


@compiled
def _multiply(
    left: Array, left_planes: Array, right: Array, right_planes: Array, count: int, sums: Array
) -> None:
    rows = sums.shape[1]
    for chunk in range(-(-count // DEPTH)):
        steps = (min(DEPTH, count - chunk * DEPTH) + 1) // 2
        for q in range(right_planes[chunk]):
            for column in range(0, GROUP, _VECTORS * _WORDS):
                across = (3 * chunk + q) * _PLANE + column
                for group in range(-(-rows // GROUP)):
                    for p in range(left_planes[group, chunk]):
                        down = (3 * (group * left.shape[1] + chunk) + p) * _PLANE
                        weight = float(1 << _LOW_BITS * (p // 2 + q // 2))
                        for row in range(group * GROUP, min((group + 1) * GROUP, rows), _ROWS):
                            at = (2 * (min(p, 1) * rows + row) + min(q, 1)) * GROUP + column
                            _add_block(
                                left, down + row % GROUP, right, across, steps, weight, sums, at
                            )


@intrinsic
def _add_block(
    _: Any,
    left: Any,
    down: Any,
    right: Any,
    across: Any,
    steps: Any,
    weight: Any,
    sums: Any,
    at: Any,
) -> Any:
    """Add `weight` times the products of `_ROWS` samples with `_VECTORS` vectors of samples."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        words, halves, floats = (
            ir.VectorType(ir.IntType(32), _WORDS),
            ir.VectorType(ir.IntType(16), 2 * _WORDS),
            ir.VectorType(ir.DoubleType(), _WORDS),
        )
        kind = ir.FunctionType(words, [halves, halves])
        pmaddwd = cgutils.get_or_insert_function(builder.module, kind, _PMADDWD)

        def address(argument: int, offset: Any, kind: Any = None) -> Any:
            """In the array that is this argument, counted from the index that is the next."""
            array = context.make_array(signature.args[argument])(context, builder, values[argument])
            pointer = builder.gep(builder.gep(array.data, [values[argument + 1]]), [offset])
            return builder.bitcast(pointer, kind.as_pointer()) if kind else pointer

        index, block = cgutils.intp_t, list(product(range(_ROWS), range(_VECTORS)))
        totals = {place: cgutils.alloca_once_value(builder, words(None)) for place in block}
        with cgutils.for_range(builder, values[4]) as loop:
            step = builder.mul(loop.index, index(_STRIDE))
            for (row, vector), total in totals.items():
                a = broadcast(
                    builder, builder.load(address(0, builder.add(step, index(row)))), words
                )
                b = address(2, builder.add(step, index(vector * _WORDS)), halves)
                both = builder.call(pmaddwd, [builder.bitcast(a, halves), builder.load(b, align=4)])
                builder.store(builder.add(builder.load(total), both), total)
        for (row, vector), total in totals.items():
            target = address(6, index(2 * GROUP * row + vector * _WORDS), floats)
            found = builder.sitofp(builder.load(total), floats)
            found = builder.fmul(found, broadcast(builder, values[5], floats))
            builder.store(builder.fadd(builder.load(target, align=8), found), target, align=8)

    place = types.intp
    return types.void(left, place, right, place, place, types.float64, sums, place), generate
