"""Vectors of 32-bit integers for Numba kernels. Nothing here checks bounds.

Numba widens integers to 64 bits, which halves what a register holds or stops LLVM from
vectorising at all. These are LLVM's own portable vectors, mapped to the user's CPU.

Numba's cache watches only a kernel's own file: after a change here, touch integer_kernels.py.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types

LANES = 32
_INT32 = ir.IntType(32)
_VECTOR = ir.VectorType(_INT32, LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("fantomlab_lanes")
extending.register_model(_LanesType)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _VECTOR)
)


def _intrinsic(typing: Callable[..., Any]) -> Callable[..., Any]:
    function: Callable[..., Any] = extending.intrinsic(typing)
    return function


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`LANES` elements of a contiguous integer array, from a flat index."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vector = builder.load(_address(context, builder, array, *values), align=1)
        if array.dtype.bitwidth == 32:
            return vector
        return (builder.sext if array.dtype.signed else builder.zext)(vector, _VECTOR)

    return _lanes(array, types.intp), generate


@_intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The inverse of `load`, for an int32 array."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=1)

    return types.void(array, types.intp, lanes), generate


@_intrinsic
def copy(_: Any, source: Any, index: Any, target: Any, place: Any) -> Any:
    """`LANES` elements from one array to another of the same type."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector = builder.load(_address(context, builder, source, *values[:2]), align=1)
        builder.store(vector, _address(context, builder, target, *values[2:]), align=1)

    return types.void(source, types.intp, target, types.intp), generate


@_intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    """Wraps around, as does `square`."""
    return _lanes(a, b), lambda _, builder, __, values: builder.add(*values)


@_intrinsic
def square(_: Any, a: Any) -> Any:
    return _lanes(a), lambda _, builder, __, values: builder.mul(values[0], values[0])


@_intrinsic
def high_half(_: Any, a: Any) -> Any:
    """The upper 16 bits, unsigned."""
    sixteen = ir.Constant(_VECTOR, [16] * LANES)
    return _lanes(a), lambda _, builder, __, values: builder.lshr(values[0], sixteen)
