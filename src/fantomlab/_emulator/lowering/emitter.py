"""Writes micro-operations. Arithmetic on `Lanes` emits the operation that computes it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fantomlab._emulator.faults import Fault
from fantomlab._emulator.lowering.microcode import (
    BUFFER,
    IMMEDIATE,
    LATCHES,
    REGISTERS,
    STRIDE,
    TEMPORARIES,
    ZERO,
    Op,
)
from fantomlab._isa import (
    APSR,
    LATCH_TERMS,
    PC,
    PIPELINE_TERMS,
    Q_BIT,
    SP,
    VALUE_TERMS,
    WORD,
    Datum,
    Instruction,
    Term,
    register_index,
)


@dataclass(frozen=True)
class Lanes:
    """A row: a word in every lane. One that is a register changes when that is written."""

    emitter: "Emitter"
    offset: int

    def apply(self, op: Op, other: "Operand" = 0) -> "Lanes":
        result = self.emitter.temporary()
        self.emitter.emit(op, result.offset, self.offset, other)
        return result

    def _unless_zero(self, op: Op, other: "Operand") -> "Lanes":
        return self if isinstance(other, int) and other == 0 else self.apply(op, other)

    def __and__(self, other: "Operand") -> "Lanes":
        return self.apply(Op.AND, other)

    def __or__(self, other: "Operand") -> "Lanes":
        return self.apply(Op.OR, other)

    def __xor__(self, other: "Operand") -> "Lanes":
        return self.apply(Op.XOR, other)

    def __add__(self, other: "Operand") -> "Lanes":
        return self.apply(Op.ADD, other)

    def __sub__(self, other: "Operand") -> "Lanes":
        return self.apply(Op.SUB, other)

    def __mul__(self, other: "Operand") -> "Lanes":
        return self.apply(Op.MULTIPLY, other)

    def __lshift__(self, other: "Operand") -> "Lanes":
        return self._unless_zero(Op.SHIFT_LEFT, other)

    def __rshift__(self, other: "Operand") -> "Lanes":
        return self._unless_zero(Op.SHIFT_RIGHT, other)

    def __invert__(self) -> "Lanes":
        return self ^ WORD

    def shift_signed(self, by: "Operand") -> "Lanes":
        return self._unless_zero(Op.SHIFT_SIGNED, by)

    def rotate(self, by: "Operand") -> "Lanes":
        return self._unless_zero(Op.ROTATE, by)

    def equal(self, other: "Operand") -> "Lanes":
        """All ones or zero, like `below` and `negative`."""
        return self.apply(Op.EQUAL, other)

    def below(self, other: "Operand") -> "Lanes":
        return self.apply(Op.BELOW, other)

    def negative(self) -> "Lanes":
        return self.shift_signed(31)

    def magnitude(self) -> "Lanes":
        sign = self.negative()
        return (self ^ sign) - sign

    def field(self, low: int, bits: int, signed: bool = False) -> "Lanes":
        if signed:
            return (self << (32 - low - bits)).shift_signed(32 - bits)
        return self >> low & (1 << bits) - 1 if low + bits < 32 else self >> low

    def choose(self, if_set: "Operand", otherwise: "Lanes") -> "Lanes":
        return otherwise ^ (otherwise ^ if_set) & self


Operand = Lanes | int


class Emitter:
    """Without `leaks`, it leaves out the operations that only add to the samples.

    Those of the optional terms are `OptionalEmitter`'s.
    """

    _instruction: Instruction

    def __init__(self, stack_floor: int, *, leaks: bool) -> None:
        self.leaks = leaks
        self._terms = frozenset(PIPELINE_TERMS)
        self.keeps_q = self.keeps_ge = True
        """These flags cost more than the instructions that set them, and are seldom read."""
        self.code: list[list[int]] = []
        self._stack_floor = stack_floor
        self._next_temporary = TEMPORARIES
        self._uses: Counter[Term] = Counter()

    def emit(self, op: Op, target: int = 0, a: int = 0, b: Operand = 0, extra: int = 0) -> None:
        operand = (b.offset, 0) if isinstance(b, Lanes) else (IMMEDIATE, b & WORD)
        self.code.append([op, target, a, *operand, extra])

    def rewind(self, position: int) -> None:
        """Forget all from `position` on, which lies between two instructions."""
        del self.code[position:]
        self._next_temporary = TEMPORARIES

    def begin(self, instruction: Instruction, number: int) -> None:
        # Waiting lanes never join inside an IT block.
        joins_at = 0 if instruction.in_it_block else instruction.address | 1
        self.emit(Op.BEGIN, b=joins_at, extra=number)
        self._instruction = instruction
        self._uses.clear()

    def row(self, offset: int) -> Lanes:
        return Lanes(self, offset)

    def temporary(self) -> Lanes:
        assert self._next_temporary < BUFFER
        self._next_temporary += STRIDE
        return self.row(self._next_temporary - STRIDE)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Free the temporaries made inside, so that few rows stay in the CPU's cache."""
        first = self._next_temporary
        yield
        self._next_temporary = first

    def value(self, operand: Operand) -> Lanes:
        if isinstance(operand, Lanes):
            return operand
        result = self.temporary()
        self.copy(result.offset, operand)
        return result

    def register(self, number: int) -> Lanes:
        if number == PC:
            return self.value(self._instruction.address + 4)
        return self.row(REGISTERS + register_index(number) * STRIDE)

    def copy(self, row: int, value: Operand) -> None:
        self.emit(Op.COPY, row, b=value)

    def set_bits(self, number: int, mask: int, value: Operand) -> None:
        """Replace some bits of a special register. Like the flags, those leak nothing."""
        register = self.register(number)
        self.copy(register.offset, register & ~mask | value & mask)

    def set_q_unless(self, fits: Lanes) -> None:
        status = self.register(APSR)
        self.copy(status.offset, status | ~fits & Q_BIT)

    @contextmanager
    def only_where(self, condition: Lanes) -> Iterator[None]:
        """Run what is emitted inside in the lanes where `condition` is not zero."""
        with self.scope():
            saved = self.temporary()
            self.emit(Op.NARROW, saved.offset, condition.offset)
            start = len(self.code)
            yield
            self.emit(Op.WIDEN, a=saved.offset)
            self.code[start - 1][-1] = len(self.code) - start

    def check(self, failed: Operand, status: int, detail: Operand = 0) -> None:
        self.emit(Op.CHECK, a=self.value(failed).offset, b=detail, extra=status)

    def check_stack(self, pointer: Lanes) -> None:
        with self.scope():
            self.check(pointer & 3, Fault.UNALIGNED, pointer)
            self.check(pointer.below(self._stack_floor), Fault.STACK, pointer)

    def cycles(self, count: int = 1, *, skipped: bool = False) -> None:
        for _ in range(count):
            self.emit(Op.CYCLE, extra=skipped)

    def leak(self, datum: Datum, value: Operand, replaced: Lanes | None = None) -> None:
        """Show a word to the terms that the instruction table names for it."""
        if not self.leaks:
            return
        for term in self._instruction.opcode.effects[datum]:
            if term not in self._terms:
                continue
            if term in VALUE_TERMS:
                op, old = Op.WEIGH, ZERO
            elif term in LATCH_TERMS or term is Term.RAM_BUS:
                op, old = Op.LATCH, LATCHES + term * STRIDE
            elif replaced is not None and term in (Term.REGISTER, Term.MEMORY):
                op, old = Op.LATCH, replaced.offset
            else:
                continue
            self.emit(op, old, self._uses[term], value, term)
            self._uses[term] += 1

    def read_operands(self) -> None:
        if not self.leaks:
            return
        for datum in (Datum.FIRST, Datum.SECOND):
            for number in self._instruction.registers(datum):
                self.leak(datum, self.register(number))

    def write(self, datum: Datum, value: Operand, number: int) -> None:
        """Put a word in a register."""
        if number == SP:
            self.check_stack(self.value(value))
        register = self.register(number)
        self.leak(datum, value, register)
        if not (self.leaks and Term.REGISTER in self._instruction.opcode.effects[datum]):
            self.copy(register.offset, value)  # otherwise that term's latch is the register
