"""Array aliases, and the check of byte strings that users type."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fantomlab._core.errors import InputError

Array = NDArray[Any]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
BytesLike = str | bytes | bytearray | Array


def as_array(value: ArrayLike, name: str) -> Array:
    try:
        return np.asarray(value)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length") from None


def as_bytes(value: BytesLike, name: str, size: int | None = None) -> Bytes:
    """Hex text, bytes or an integer array as uint8, with `size` bytes along the last axis."""
    if isinstance(value, str):
        try:
            value = bytes.fromhex(value.strip().lower().removeprefix("0x"))
        except ValueError:
            raise InputError(f"{name} must be pairs of hex digits, not {value!r}") from None
    if isinstance(value, bytes | bytearray):
        value = np.frombuffer(value, np.uint8)
    array = as_array(value, name)
    if array.ndim == 0 or array.dtype.kind not in "iu":
        raise InputError(f"{name} must be hex text, bytes or an array of bytes, not {array.dtype}")
    if array.dtype != np.uint8 and array.size and not 0 <= array.min() <= array.max() <= 255:
        raise InputError(f"{name} holds values outside 0..255")
    if size == 0 and array.shape[-1]:
        raise InputError(f"{name} must be 0 bytes, since there is none here; leave it out")
    if size is not None and array.shape[-1] != size:
        raise InputError(
            f"{name} must be {size} bytes ({2 * size} hex digits), not {array.shape[-1]}"
        )
    return np.ascontiguousarray(array, np.uint8)
