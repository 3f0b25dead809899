"""A decoded Thumb instruction, in the form that both engines and the leak attribution read."""

from dataclasses import dataclass
from enum import Enum, auto

SP, LR, PC = 13, 14, 15
REGISTER_NAMES = (*(f"r{number}" for number in range(13)), "sp", "lr", "pc")
CONDITIONS = ("eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le")
ALWAYS = len(CONDITIONS)
WORD = 0xFFFFFFFF
COMPARISONS = ("cmp", "cmn", "tst", "teq")


class Kind(Enum):
    DATA = auto()
    LOAD = auto()
    STORE = auto()
    BRANCH = auto()
    HINT = auto()
    """Takes time and moves no data: NOP, IT, barriers."""
    OTHER = auto()
    """Valid, but only the reference engine runs it."""
    UNDEFINED = auto()


@dataclass(frozen=True, kw_only=True)
class Transfer:
    """What a load or store moves. Its base register is `rn` and its index register `rm`."""

    registers: tuple[int, ...]
    width: int = 4
    signed: bool = False
    multiple: bool = False
    """LDM, STM, PUSH, POP, LDRD and STRD: one aligned word a cycle."""
    offset: int = 0
    """From the base to the lowest address. With no base, the address itself."""
    writeback: int | None = None
    """What is added to the base afterwards."""


@dataclass(frozen=True, kw_only=True)
class Instruction:
    address: int
    size: int
    text: str
    kind: Kind
    op: str
    """The mnemonic without condition, width or S. Shifts by a constant are "mov"."""
    condition: int = ALWAYS
    in_it_block: bool = False
    sets_flags: bool = False
    outputs: tuple[int, ...] = ()
    rn: int | None = None
    """First source, read through operand latch A."""
    rm: int | None = None
    """Second or only source, read through operand latch B."""
    accumulators: tuple[int, ...] = ()
    """Further sources, which follow `rn` through latch A."""
    immediates: tuple[int, ...] = ()
    rotated_immediate: bool = False
    """A logical instruction then takes its carry from the immediate's top bit."""
    shift: tuple[str, int] = ("lsl", 0)
    """Applied to `rm`."""
    transfer: Transfer | None = None
    block: tuple["Instruction", ...] = ()
    """The instructions that an IT governs."""

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def latch_a(self) -> tuple[int, ...]:
        return (() if self.rn is None else (self.rn,)) + self.accumulators

    @property
    def latch_b(self) -> tuple[int, ...]:
        return () if self.rm is None else (self.rm,)

    @property
    def loads_pc(self) -> bool:
        return (
            self.kind is Kind.LOAD and self.transfer is not None and PC in self.transfer.registers
        )

    @property
    def hides_data(self) -> bool:
        """Whether it moves data through registers or buses that no leakage term watches."""
        return self.kind is Kind.OTHER and self.op.startswith(("v", "ld", "st"))
