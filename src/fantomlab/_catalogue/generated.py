"""Targets that are written at build time: by the masking compiler, or by a polynomial method."""

import hashlib
from functools import cache
from pathlib import Path

from fantomlab._catalogue.references import SLICED
from fantomlab._catalogue.sources import shipped_sources
from fantomlab._core import InputError, store
from fantomlab._masking import (
    assembly_source,
    c_source,
    circuit_names,
    for_registers,
    load_circuit,
    polynomial_source,
    polynomial_targets,
    proved,
)
from fantomlab._target import board_names

_VARIANTS = ("masked", "hardened", "unmasked", "hardened" + SLICED, "unmasked" + SLICED)
_NO_TABLES = "hardened-ct"
_HAVE_TABLES = ("fantomas", "robin")
"""The circuits that call `.linear`. The others' `hardened` has no table as it is."""


def generated_targets() -> list[str]:
    """Their names, as CIPHER/VARIANT. A source file of the same name comes first."""
    names = [
        f"{name}/{variant}"
        for name in circuit_names()
        for variant in _VARIANTS
        # Eight sets of round keys would not fit the harness.
        if not (name.endswith("_expanded") and variant.endswith(SLICED))
    ]
    names += [f"{name}/{_NO_TABLES}" for name in _HAVE_TABLES]
    shipped = shipped_sources()
    return [name for name in (*names, *polynomial_targets()) if name not in shipped]


def cipher_of(target: str) -> str:
    """What a shipped or a generated target computes."""
    cipher, _, variant = target.partition("/")
    return cipher + SLICED if variant in _VARIANTS and variant.endswith(SLICED) else cipher


def generate(name: str, *, shares: int, core: str, generator: str | None = None) -> Path:
    """A .c or .S file that defines target_encrypt_masked, or target_encrypt if it is unmasked."""
    if name not in generated_targets():
        raise InputError(f"{name} is not a generated target")
    cipher, _, variant = name.partition("/")
    if variant == "masked" or variant not in (*_VARIANTS, _NO_TABLES):
        source, suffix = _portable(name), "c"
    elif core == "m0":
        others = board_names(lambda board: board.is_real and board.core != core)
        raise InputError(f"{name} is Thumb-2, which core m0 lacks; use board {others}")
    else:
        masked, bitsliced = is_masked(name), variant.endswith(SLICED)
        ready = _for_registers(
            load_circuit(cipher), bitsliced=bitsliced, masked=masked, tables=variant != _NO_TABLES
        )
        source, suffix = _assembly(ready, shares if masked else 1, generator).encode(), "S"
    # Named by content, so that a line number in an old report never points at other code.
    return store(f"{cipher}-{variant}-{hashlib.sha256(source).hexdigest()[:8]}.{suffix}", source)


def is_masked(name: str) -> bool:
    """Of a generated target."""
    return "/unmasked" not in name


@cache
def _portable(name: str) -> bytes:
    cipher, _, variant = name.partition("/")
    if variant != "masked":
        return polynomial_source(name).encode()
    return c_source(proved(load_circuit(cipher), "register"), None).encode()


_for_registers = cache(for_registers)
_assembly = cache(assembly_source)
