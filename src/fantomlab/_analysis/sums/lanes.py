"""Vectors of 32-bit integers and of float64 for Numba kernels. Nothing here checks bounds.

Numba widens integers to 64 bits, which halves what a register holds or stops LLVM from
vectorising at all. These are LLVM's own portable vectors, mapped to the user's CPU.

Numba's cache watches only a kernel's own file: after a change here, touch those that import this.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, registry

from fantomlab._core import Array

LANES = 32
FLOAT_LANES = 8
CACHE_LINE = 64
_FEATURES = registry.cpu_target.target_context.codegen().magic_tuple()[2].split(",")
AVX2, AVX512 = "+avx2" in _FEATURES, "+avx512bw" in _FEATURES
_INT32 = ir.IntType(32)
_VECTOR = ir.VectorType(_INT32, LANES)
_FLOAT_VECTOR = ir.VectorType(ir.DoubleType(), FLOAT_LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes, _floats = _LanesType("fantomlab_lanes"), _LanesType("fantomlab_float_lanes")
extending.register_model(_LanesType)(
    lambda manager, kind: extending.models.PrimitiveModel(
        manager, kind, _FLOAT_VECTOR if kind == _floats else _VECTOR
    )
)


def aligned(shape: tuple[int, ...], kind: np.dtype[np.generic]) -> Array:
    """Zeros that start on a cache line."""
    size = math.prod(shape) * kind.itemsize
    memory = np.full(size + CACHE_LINE, 0, np.uint8)
    skip = -memory.ctypes.data % CACHE_LINE
    return memory[skip : skip + size].view(kind).reshape(shape)


def intrinsic(typing: Callable[..., Any]) -> Callable[..., Any]:
    function: Callable[..., Any] = extending.intrinsic(typing)
    return function


def broadcast(builder: Any, value: Any, vector: Any) -> Any:
    single = builder.insert_element(vector(None), value, _INT32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INT32, vector.count)(None))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    count = FLOAT_LANES if kind.dtype == types.float64 else LANES
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`LANES` integers or `FLOAT_LANES` float64 of a contiguous array, from a flat index."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vector = builder.load(_address(context, builder, array, *values), align=1)
        if array.dtype.bitwidth >= 32:
            return vector
        return (builder.sext if array.dtype.signed else builder.zext)(vector, _VECTOR)

    return (_floats if array.dtype == types.float64 else _lanes)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The inverse of `load`, for an int32 or float64 array."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=1)

    return types.void(array, types.intp, lanes), generate


@intrinsic
def copy(_: Any, source: Any, index: Any, target: Any, place: Any) -> Any:
    """`LANES` elements from one array to another of the same type."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector = builder.load(_address(context, builder, source, *values[:2]), align=1)
        builder.store(vector, _address(context, builder, target, *values[2:]), align=1)

    return types.void(source, types.intp, target, types.intp), generate


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    """Integers wrap around, as in `square`."""
    name = "fadd" if a == _floats else "add"
    return a(a, b), lambda _, builder, __, values: getattr(builder, name)(*values)


@intrinsic
def subtract(_: Any, a: Any, b: Any) -> Any:
    """Of floats, as are `multiply`, `larger` and `smaller`."""
    return _floats(a, b), lambda _, builder, __, values: builder.fsub(*values)


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    return _floats(a, b), lambda _, builder, __, values: builder.fmul(*values)


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    return _floats(a, b), lambda _, builder, __, x: builder.select(
        builder.fcmp_ordered(">", *x), *x
    )


@intrinsic
def smaller(_: Any, a: Any, b: Any) -> Any:
    return _floats(a, b), lambda _, builder, __, x: builder.select(
        builder.fcmp_ordered("<", *x), *x
    )


@intrinsic
def repeated(_: Any, number: Any) -> Any:
    """A float in every lane."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return broadcast(builder, values[0], _FLOAT_VECTOR)

    return _floats(types.float64), generate


@intrinsic
def square(_: Any, a: Any) -> Any:
    return _lanes(a), lambda _, builder, __, values: builder.mul(values[0], values[0])


@intrinsic
def high_half(_: Any, a: Any) -> Any:
    """The upper 16 bits, unsigned."""
    sixteen = ir.Constant(_VECTOR, [16] * LANES)
    return _lanes(a), lambda _, builder, __, values: builder.lshr(values[0], sixteen)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line at a flat index, which may lie outside the array."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])  # read, keep, data

    return types.void(array, types.intp), generate
