"""A decoded Thumb instruction, in the form that both engines and the leak attribution read."""

from dataclasses import dataclass
from functools import cached_property

from fantomlab._isa.decode_stage import PORTS, Read, decode_ports, destination_read, shadow_reads
from fantomlab._isa.effects import Datum, Term
from fantomlab._isa.registers import ALWAYS, PC
from fantomlab._isa.table import OPCODES, UNLISTED, Form, Kind, Opcode, Operands


@dataclass(frozen=True, kw_only=True)
class Transfer:
    """What a load or store moves. Its base register is `rn` and its index register `rm`."""

    registers: tuple[int, ...]
    width: int = 4
    signed: bool = False
    multiple: bool = False
    """LDM, STM, PUSH, POP, LDRD, STRD and those of the FPU: one aligned word a cycle."""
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
    """The first source."""
    rm: int | None = None
    """The second or only source."""
    accumulators: tuple[int, ...] = ()
    immediates: tuple[int, ...] = ()
    rotated_immediate: bool = False
    """A logical instruction then takes its carry from the immediate's top bit."""
    shift: tuple[str, int] = ("lsl", 0)
    """Applied to `rm`."""
    special: tuple[str, ...] = ()
    """The special registers, or parts of the APSR, that it names: "primask", "nzcvq", "ge"."""
    transfer: Transfer | None = None
    block: tuple["Instruction", ...] = ()
    """The instructions that an IT governs."""

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def opcode(self) -> Opcode:
        return OPCODES.get(self.op, UNLISTED)

    def registers(self, datum: Datum) -> tuple[int, ...]:
        """The register that gives, takes or is transferred with each `datum`, in order."""
        if datum is Datum.FIRST:
            return () if self.rn is None else (self.rn, *self.accumulators)
        if datum is Datum.SECOND:
            return () if self.rm is None else (self.rm,)
        if self.transfer is None:
            return self.outputs if datum is Datum.RESULT else ()
        if datum is Datum.RESULT:
            return self.outputs if self.transfer.writeback is None else self.registers(Datum.FIRST)
        return self.transfer.registers

    @cached_property
    def written(self) -> tuple[int, ...]:
        """The registers that it writes."""
        data = [datum for datum, terms in self.opcode.effects.items() if Term.REGISTER in terms]
        return tuple(number for datum in data for number in self.registers(datum))

    @property
    def ports(self) -> tuple[int | None, ...]:
        """The register on each port of the decode stage."""
        if self.kind is Kind.UNDEFINED:
            return (None,) * PORTS
        return decode_ports(self.op, self._operands, narrow=self.size == 2)

    @property
    def destination_read(self) -> Read | None:
        if self.kind is Kind.UNDEFINED or self.text.startswith("adr"):  # which decodes as a MOV
            return None
        return destination_read(self.op, self._operands, narrow=self.size == 2)

    @property
    def shadow_reads(self) -> list[Read]:
        """If it stands behind a taken branch."""
        return [] if self.kind is Kind.UNDEFINED else shadow_reads(self.op, self._operands)

    @property
    def _operands(self) -> Operands:
        transferred = self.transfer.registers if self.transfer else ()
        return Operands(self.outputs, self.rn, self.rm, self.accumulators, transferred)

    @property
    def compares(self) -> bool:
        """Whether it computes a result only for its flags."""
        return self.kind is Kind.DATA and self.opcode.form is Form.COMPARE

    @property
    def branches(self) -> bool:
        return self.kind is Kind.BRANCH or self.loads_pc

    @property
    def is_conditional(self) -> bool:
        return self.condition != ALWAYS or self.op in ("cbz", "cbnz")

    @property
    def loads_pc(self) -> bool:
        return (
            self.kind is Kind.LOAD and self.transfer is not None and PC in self.transfer.registers
        )

    @property
    def hides_data(self) -> bool:
        """Whether it moves data through registers or buses that no leakage term watches."""
        return self.kind is Kind.OTHER and self.opcode.needs_fpu

    @property
    def must_be_aligned(self) -> bool:
        """On every core."""
        return self.transfer is not None and (self.transfer.multiple or self.opcode.exclusive)
