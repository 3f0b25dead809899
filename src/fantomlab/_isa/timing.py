"""Cycle counts, from the instruction summaries in ARM's Cortex-M0, M3 and M4 reference manuals.

The part that depends on data (division, long multiplication, unaligned access, flash) is
worked out by each engine for itself, so that comparing the engines checks it.
"""

from dataclasses import dataclass

from fantomlab._isa.instruction import Instruction, Kind
from fantomlab._target import Image

CACHE_LINES = 8
CACHE_LINE_BITS = 4
EARLY_TERMINATING = ("umull", "smull", "umlal", "smlal")

# The manuals give 1 to 3 cycles for a refill. Two reproduce the loops measured on an STM32F303.
_REFILL = 2
_POLLED_RNG_PERIOD = 64


def default_rng_period(image: Image) -> int:
    return _POLLED_RNG_PERIOD if image.direct_rng == "rng-polled" else 0


@dataclass(frozen=True)
class Timing:
    core: str
    wait_states: int = 0
    """Extra cycles for a data read from flash that misses the cache."""
    data_cache: bool = False
    uncached: range = range(0)
    """Addresses whose reads neither use nor change the cache."""
    rng_period: int = 0
    """From the start of an instruction that reads the RNG's data until the next word is ready."""

    def cycles(self, instruction: Instruction, following: Instruction | None) -> int:
        """The cycles in which an executed instruction moves data, without stalls or refill."""
        op, transfer = instruction.op, instruction.transfer
        if transfer is None:
            if op in ("udiv", "sdiv"):
                return 2
            if self.core == "m3":
                return {"mla": 2, "mls": 2, "umull": 3, "smull": 3, "umlal": 4, "smlal": 4}.get(
                    op, 1
                )
            return 1
        if transfer.multiple:
            return 1 + len(transfer.registers)
        if self.core == "m0":
            return 2
        if instruction.kind is Kind.STORE:
            return 1 if instruction.rm is None else 2
        return 1 if following and _overlaps(instruction, following) else 2

    def idle_cycles(self, instruction: Instruction) -> int:
        """The empty cycles that follow a taken branch or a barrier."""
        op = instruction.op
        if self.core == "m0" and op in ("bl", "pop", "dmb", "dsb", "isb"):
            return 3 if op != "pop" or instruction.loads_pc else 0
        if op in ("tbb", "tbh"):
            return 4
        if instruction.loads_pc:
            return 3 if op == "ldr" else _REFILL
        return _REFILL if instruction.kind is Kind.BRANCH or op == "isb" else 0


def _overlaps(load: Instruction, following: Instruction) -> bool:
    """Whether the next two-cycle transfer starts during this load, which saves one cycle."""
    if load.in_it_block or load.loads_pc or following.loads_pc:
        return False
    if load.transfer is None or following.transfer is None or following.transfer.multiple:
        return False
    if following.kind is Kind.STORE and following.rm is None:
        return False
    return load.transfer.registers[0] not in (following.rn, following.rm)
