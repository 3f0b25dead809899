"""A vector of 32 lanes of 32 bits for Numba.

Numba's own vectoriser gives up on loops whose rows may overlap, and is slow to compile. These
lower straight to LLVM vectors, which it maps to whatever the CPU has: AVX2, SSE or NEON.
Comparisons give all ones or zero. Nothing here checks an index.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fantomlab._core import cached_kernel, source_digest
from fantomlab._emulator.lowering.microcode import Op
from fantomlab._emulator.native import vectors
from fantomlab._emulator.native.processor import this_processor
from fantomlab._emulator.native.vectors import ARITHMETIC, I32, I64, broadcast, call

WIDTH = 32
"""Several of the CPU's own vectors, which spreads the cost of looping."""

as_int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""Numba's int() would keep a uint32, and compile every helper once more for it."""
as_index: Callable[[Any], int] = np.uint64  # type: ignore[assignment]
"""Numba spends time on negative indices unless the type rules them out."""

_Function = TypeVar("_Function", bound=Callable[..., Any])
_VECTOR = ir.VectorType(I32, WIDTH)


@cache
def _digest_of_compiled_modules() -> str:
    """Of every package whose functions or constants a kernel can see."""
    return source_digest("_emulator", "_isa", "_target")[:12]


def kernel(function: _Function) -> _Function:
    """Compile a function that allocates nothing, so that it needs no reference counting."""
    options = {"nogil": True, "error_model": "numpy", "_nrt": False}
    return cached_kernel(function, _digest_of_compiled_modules(), **options)


def helper(function: _Function, **more: bool) -> _Function:
    """A `kernel` that only other kernels call: it is cached as part of them."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False, **more}
    return cast(_Function, numba.jit(nopython=True, error_model="numpy", **options)(function))


def inlined(function: _Function) -> _Function:
    """A `helper` whose call would take as long as its work: each array is seven arguments."""
    return helper(function, forceinline=True)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="fantomlab.Vector")


_vector = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _operation(emit: Callable[..., Any], returns: Any = _vector, key: Any = None) -> Any:
    """Make `key`, or a new function, emit `emit(builder, *vectors)`. Integers are broadcast."""
    function = key or (lambda *operands: None)
    arity = emit.__code__.co_argcount - 1

    def result_type(*operands: Any) -> Any:
        ours = key is None or operands[0] == _vector
        kinds = [_vector if operand == _vector else types.int64 for operand in operands]
        return returns(*kinds) if ours else None

    typers = {1: lambda a: result_type(a), 2: lambda a, b: result_type(a, b)}
    type_callable(function)(lambda context: typers[arity])

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return emit(builder, *(broadcast(builder, operand, _VECTOR) for operand in operands))

    first = types.Any if key is None else _VectorType
    lower_builtin(function, first, *[types.Any] * (arity - 1))(lower)
    return function


def _smallest(builder: Any, value: Any) -> Any:
    return builder.zext(call(builder, "vector.reduce.umin", value, returns=I32), I64)


def _total(builder: Any, value: Any) -> Any:
    return builder.zext(call(builder, "vector.reduce.add", value, returns=I32), I64)


def _weigh(builder: Any, value: Any, weight: Any) -> Any:
    return vectors.weigh_halves(builder, [value], weight, this_processor().has_avx2)


for _key, _op in {
    operator.and_: Op.AND,
    operator.or_: Op.OR,
    operator.xor: Op.XOR,
    operator.add: Op.ADD,
    operator.sub: Op.SUB,
    operator.mul: Op.MULTIPLY,
    operator.lshift: Op.SHIFT_LEFT,
    operator.rshift: Op.SHIFT_RIGHT,
}.items():
    _operation(ARITHMETIC[_op], key=_key)

splat = _operation(lambda builder, value: value)
complement = _operation(lambda builder, value: builder.not_(value))
shift_signed = _operation(ARITHMETIC[Op.SHIFT_SIGNED])
rotate = _operation(ARITHMETIC[Op.ROTATE])
equal = _operation(ARITHMETIC[Op.EQUAL])
below = _operation(ARITHMETIC[Op.BELOW])
minimum = _operation(lambda builder, a, b: call(builder, "umin", a, b))
multiply_high = _operation(ARITHMETIC[Op.MULTIPLY_HIGH])
divide = _operation(ARITHMETIC[Op.DIVIDE])
leading_zeros = _operation(lambda builder, a: ARITHMETIC[Op.LEADING_ZEROS](builder, a, a))
reverse_bits = _operation(lambda builder, a: ARITHMETIC[Op.REVERSE_BITS](builder, a, a))
weigh = _operation(_weigh)
"""The weighted bit count of each half of each lane; `add_halves` adds the halves."""
add_halves = _operation(vectors.add_halves)
any_set = _operation(vectors.any_set, types.boolean)
smallest = _operation(_smallest, types.int64)
total = _operation(_total, types.int64)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _load(_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *arguments), align=2)

    return _vector(array, types.intp), emit


def _store(_context: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, array, *arguments[:2]), align=2)

    return types.none(array, types.intp, _vector), emit


def _prefetch(_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer = _pointer(context, builder, array, *arguments)
        signature = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [pointer, I32(0), I32(3), I32(1)])  # to read, soon, as data

    return types.none(array, types.intp), emit


load: Any = intrinsic(_load)
"""load(array, flat index): the vector that starts there."""
store: Any = intrinsic(_store)
"""store(array, flat index, vector)"""
prefetch: Any = intrinsic(_prefetch)
"""prefetch(array, flat index): a hint, which is harmless beyond the array's end."""
