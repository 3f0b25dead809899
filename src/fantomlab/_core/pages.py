"""Large arrays, straight from the system's pages."""

import math
import mmap
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from fantomlab._core.arrays import Array


def paged_zeros(shape: tuple[int, ...], kind: DTypeLike) -> Array:
    """`np.zeros`, but aligned, and in huge pages, which are much faster to touch first.

    The part that is never used still costs no memory.
    """
    count = math.prod(shape)
    try:
        pages = mmap.mmap(-1, max(count * np.dtype(kind).itemsize, 1), access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(f"no room for an array of shape {shape}") from error
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):  # the kernel was built without them
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, kind, count).reshape(shape)
