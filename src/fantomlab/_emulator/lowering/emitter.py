"""Writes micro-operations. Arithmetic on a `Value` emits the operation that computes it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fantomlab._emulator.faults import Fault
from fantomlab._emulator.leakage.model import Term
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
from fantomlab._isa import PC, SP, WORD, Instruction


@dataclass(frozen=True)
class Value:
    """A row of lanes. One that names a register changes when that register is written."""

    emitter: "Emitter"
    row: int

    def apply(self, op: Op, other: "Operand" = 0) -> "Value":
        result = self.emitter.temporary()
        self.emitter.emit(op, result.row, self.row, other)
        return result

    def _unless_zero(self, op: Op, other: "Operand") -> "Value":
        return self if isinstance(other, int) and other == 0 else self.apply(op, other)

    def __and__(self, other: "Operand") -> "Value":
        return self.apply(Op.AND, other)

    def __or__(self, other: "Operand") -> "Value":
        return self.apply(Op.OR, other)

    def __xor__(self, other: "Operand") -> "Value":
        return self.apply(Op.XOR, other)

    def __add__(self, other: "Operand") -> "Value":
        return self.apply(Op.ADD, other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.apply(Op.SUB, other)

    def __mul__(self, other: "Operand") -> "Value":
        return self.apply(Op.MULTIPLY, other)

    def __lshift__(self, other: "Operand") -> "Value":
        return self._unless_zero(Op.SHIFT_LEFT, other)

    def __rshift__(self, other: "Operand") -> "Value":
        return self._unless_zero(Op.SHIFT_RIGHT, other)

    def __invert__(self) -> "Value":
        return self ^ WORD

    def shift_signed(self, by: "Operand") -> "Value":
        return self._unless_zero(Op.SHIFT_SIGNED, by)

    def rotate(self, by: "Operand") -> "Value":
        return self._unless_zero(Op.ROTATE, by)

    def equal(self, other: "Operand") -> "Value":
        """All ones or zero, like `below` and `negative`."""
        return self.apply(Op.EQUAL, other)

    def below(self, other: "Operand") -> "Value":
        return self.apply(Op.BELOW, other)

    def negative(self) -> "Value":
        return self.shift_signed(31)

    def magnitude(self) -> "Value":
        sign = self.negative()
        return (self ^ sign) - sign

    def field(self, low: int, bits: int, signed: bool = False) -> "Value":
        if signed:
            return (self << (32 - low - bits)).shift_signed(32 - bits)
        return self >> low & (1 << bits) - 1 if low + bits < 32 else self >> low

    def choose(self, if_set: "Operand", otherwise: "Value") -> "Value":
        return otherwise ^ (otherwise ^ if_set) & self


Operand = Value | int


class Emitter:
    """Without `leaks`, it leaves out the operations that only add to the samples."""

    def __init__(self, stack_floor: int, *, leaks: bool) -> None:
        self.leaks = leaks
        self.code: list[list[int]] = []
        self._stack_floor = stack_floor
        self._next_temporary = TEMPORARIES
        self._uses: Counter[Term] = Counter()

    def emit(self, op: Op, target: int = 0, a: int = 0, b: Operand = 0, extra: int = 0) -> None:
        operand = (b.row, 0) if isinstance(b, Value) else (IMMEDIATE, b & WORD)
        self.code.append([op, target, a, *operand, extra])

    def begin(self, number: int, joins_at: int) -> None:
        self.emit(Op.BEGIN, b=joins_at, extra=number)
        self._uses.clear()

    def row(self, row: int) -> Value:
        return Value(self, row)

    def temporary(self) -> Value:
        assert self._next_temporary < BUFFER
        self._next_temporary += STRIDE
        return self.row(self._next_temporary - STRIDE)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Free the temporaries made inside, so that few rows stay in the CPU's cache."""
        first = self._next_temporary
        yield
        self._next_temporary = first

    def value(self, operand: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        result = self.temporary()
        self.copy(result.row, operand)
        return result

    def register(self, instruction: Instruction, number: int) -> Value:
        if number == PC:
            return self.value(instruction.address + 4)
        return self.row(REGISTERS + number * STRIDE)

    def copy(self, row: int, value: Operand) -> None:
        self.emit(Op.COPY, row, b=value)

    @contextmanager
    def only_where(self, condition: Value) -> Iterator[None]:
        """Run what is emitted inside in the lanes where `condition` is not zero."""
        with self.scope():
            saved = self.temporary()
            self.emit(Op.NARROW, saved.row, condition.row)
            start = len(self.code)
            yield
            self.emit(Op.WIDEN, a=saved.row)
            self.code[start - 1][-1] = len(self.code) - start

    def check(self, failed: Operand, status: int, detail: Operand = 0) -> None:
        self.emit(Op.CHECK, a=self.value(failed).row, b=detail, extra=status)

    def check_stack(self, pointer: Value) -> None:
        with self.scope():
            self.check(pointer & 3, Fault.UNALIGNED, pointer)
            self.check(pointer.below(self._stack_floor), Fault.STACK, pointer)

    def cycles(self, count: int = 1, *, skipped: bool = False) -> None:
        for _ in range(count):
            self.emit(Op.CYCLE, extra=skipped)

    def weigh(self, term: Term, value: Operand) -> None:
        if self.leaks:
            self._use(Op.WEIGH, term, ZERO, value)

    def latch(self, term: Term, value: Operand) -> None:
        if self.leaks:
            self.overwrite(term, LATCHES + term * STRIDE, value)

    def overwrite(self, term: Term, row: int, value: Operand) -> None:
        self._use(Op.LATCH, term, row, value)

    def _use(self, op: Op, term: Term, row: int, value: Operand) -> None:
        self.emit(op, row, self._uses[term], value, term)
        self._uses[term] += 1

    def read_operands(self, instruction: Instruction) -> None:
        if not self.leaks:
            return
        for number in instruction.latch_a:
            self.latch(Term.OPERAND_A, self.register(instruction, number))
        for number in instruction.latch_b:
            self.latch(Term.OPERAND_B, self.register(instruction, number))

    def write_register(self, number: int, value: Operand) -> None:
        if number == SP:
            self.check_stack(self.value(value))
        self.overwrite(Term.REGISTER, REGISTERS + number * STRIDE, value)

    def result(self, value: Operand, register: int | None) -> None:
        """A value leaves the ALU, for a register or for nowhere."""
        self.weigh(Term.RESULT, value)
        self.latch(Term.ALU, value)
        if register is not None:
            self.write_register(register, value)
