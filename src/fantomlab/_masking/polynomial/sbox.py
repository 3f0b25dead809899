"""A masked C target for an S-box that is given as a table."""

from collections.abc import Iterable, Mapping, Set

import numpy as np

from fantomlab._core import Array, InputError, check_choice, check_flag, check_whole
from fantomlab._masking.polynomial.crv import crv
from fantomlab._masking.polynomial.decomposition import decomposition
from fantomlab._masking.polynomial.field import MULTIPLICATIONS
from fantomlab._masking.polynomial.source import Frame, masked_source

_SIZES = (16, 32, 64, 128, 256)


def emit_sbox(
    table: Iterable[int],
    *,
    method: str = "crv",
    multiplication: str | None = None,
    parallel: bool = True,
) -> str:
    """A masked C target that computes `table[block ^ key]` on 16 bytes, for any number of shares.

    A table of 16 entries acts on each nibble, and one of 32, 64, 128 or 256 on the low bits of each
    byte. `method` is "crv" or "decomposition". For "crv", `multiplication` is "binary", "explog",
    "karatsuba", "halftable" or "fulltable". With `parallel`, a register holds 4 or 8 S-boxes.
    """
    entries = _entries(table)
    check_choice("method", method, ("crv", "decomposition"))
    check_flag("parallel", parallel)
    if multiplication is not None:
        check_choice("multiplication", multiplication, MULTIPLICATIONS)
        if method != "crv":
            raise InputError(f"method {method} multiplies nothing; leave multiplication out")
    scheme = crv(entries) if method == "crv" else decomposition(entries)
    name = f"An S-box of {scheme.field.bits} bits, by {method},"
    return masked_source(
        name, scheme, Frame("sbox"), multiplication=multiplication, parallel=parallel
    )


def _entries(table: Iterable[int]) -> Array:
    if isinstance(table, str | Mapping | Set) or not np.iterable(table):
        raise InputError(f"table must be a list of numbers, not {type(table).__name__}")
    entries = list(table)
    if len(entries) not in _SIZES:
        raise InputError(f"table must have 16, 32, 64, 128 or 256 entries, not {len(entries)}")
    for index, entry in enumerate(entries):
        check_whole(f"entry {index} of the table", entry, 0, len(entries) - 1)
    return np.array(entries, np.uint8)
