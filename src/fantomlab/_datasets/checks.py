"""What a user states about traces, checked alike for files and for arrays."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fantomlab._catalogue import Reference
from fantomlab._core import InputError, is_real

Limits = tuple[float, float]


def check_limits(limits: Any) -> Limits:
    ends = list(limits) if np.iterable(limits) else []
    if len(ends) != 2 or not all(map(is_real, ends)) or not -np.inf < ends[0] < ends[1] < np.inf:
        raise InputError(f"limits must be (lowest sample, highest sample), not {limits!r}")
    return float(ends[0]), float(ends[1])


def limits_in(kind: np.dtype[Any], limits: Limits) -> Limits:
    """The limits as samples of this type can touch them."""
    if kind.kind == "f":
        # A rail of 0.9 is a little less than that in float32, and must still be touched.
        low, high = np.clip(limits, np.finfo(kind).min, np.finfo(kind).max).astype(kind).tolist()
        return low, high
    # No sample reaches a limit beyond its type, yet it clips at the type's.
    low = max(math.ceil(limits[0]), np.iinfo(kind).min)
    high = min(math.floor(limits[1]), np.iinfo(kind).max)
    if low >= high:
        raise InputError(f"these samples are {kind} codes; give limits in codes too")
    return low, high


def size_faults(fields: Mapping[str, Any], model: Reference) -> dict[str, str]:
    """For each field whose rows this cipher cannot take, why not."""
    sizes = {"plaintexts": model.block_size, "ciphertexts": model.block_size}
    return {
        role: f"{model.name} has {role} of {size} bytes, but these have {fields[role].shape[1]}"
        for role, size in (sizes | {"keys": model.key_size, "tweaks": model.tweak_size}).items()
        if role in fields and fields[role].shape[1] != size
    }


def check_sizes(fields: Mapping[str, Any], model: Reference) -> None:
    for role, fault in size_faults(fields, model).items():
        # A single byte is a set in which only that byte of the block was recorded.
        if role not in ("plaintexts", "ciphertexts") or fields[role].shape[1] != 1:
            raise InputError(f"{fault}; correct them, or the cipher")
