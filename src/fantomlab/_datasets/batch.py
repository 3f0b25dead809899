"""Some traces with everything that is known about each."""

from dataclasses import dataclass

from fantomlab._core import Array, Bytes


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Row i of every array belongs to trace i. What is unknown or does not apply is None."""

    traces: Array
    """(n, longest), in the ADC's own type. Samples past a trace's length are padding."""
    lengths: Array
    """(n,) samples in each trace."""
    plaintexts: Bytes | None = None
    ciphertexts: Bytes | None = None
    keys: Bytes | None = None
    tweaks: Bytes | None = None
    groups: Bytes | None = None
    """(n,) class of each trace: 0 is the fixed class, 1 the random one."""
    cycles: Array | None = None
    """(n,) clock cycles for which the trigger was high."""
    plaintext_shares: Bytes | None = None
    """(n, shares, block bytes)"""
    key_shares: Bytes | None = None
    """(n, shares, key bytes)"""
    mask_seeds: Bytes | None = None
    """(n, 16) seed of the target's mask generator."""

    def __len__(self) -> int:
        return len(self.traces)
