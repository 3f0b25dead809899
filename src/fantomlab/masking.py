"""Ciphers as circuits: probing proofs, and masked C and assembly."""

from fantomlab._masking import (
    Circuit,
    Criteria,
    Proof,
    Word,
    active_sboxes,
    circuit,
    criteria,
    emit_assembly,
    emit_c,
    emit_sbox,
    function,
    load_circuit,
    prove,
    repeat,
)

__all__ = [
    "Circuit",
    "Criteria",
    "Proof",
    "Word",
    "active_sboxes",
    "circuit",
    "criteria",
    "emit_assembly",
    "emit_c",
    "emit_sbox",
    "function",
    "load_circuit",
    "prove",
    "repeat",
]
