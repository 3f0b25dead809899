"""An image's code as micro-operations, lowered as far as its branches can be followed."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import lru_cache
from threading import Lock

import numpy as np

from fantomlab._emulator.faults import Fault
from fantomlab._emulator.lowering.data import lower_data
from fantomlab._emulator.lowering.emitter import Emitter, Lanes, Operand
from fantomlab._emulator.lowering.memory import TransferLowering
from fantomlab._emulator.lowering.microcode import (
    CALL_DEPTH,
    FLAG_C,
    FLAG_N,
    FLAG_V,
    FLAG_Z,
    FPU_OFF,
    NEXT_PC,
    Op,
    Status,
)
from fantomlab._emulator.lowering.optional_terms import OptionalEmitter
from fantomlab._emulator.lowering.special import lower_hint
from fantomlab._emulator.memory_map import offset_in, stack_floor
from fantomlab._isa import (
    ALWAYS,
    CONDITIONS,
    LR,
    OPTIONAL_TERMS,
    SP,
    Datum,
    Decoder,
    Form,
    Instruction,
    Kind,
    Term,
    Timing,
    may_read_q,
)
from fantomlab._target import Image

_LOOK_AHEAD = 24
_FIRST_WIDE = 0xE800
"""A halfword from here up starts a 32-bit instruction."""


@lru_cache(4)
def shared_program(image: Image, timing: Timing) -> "Program":
    """Benches of one image then lower it, and compile it, only once."""
    return Program(image, timing)


class Program:
    def __init__(
        self,
        image: Image,
        timing: Timing,
        *,
        leaks: bool = True,
        optional: frozenset[Term] = frozenset(),
    ) -> None:
        self.instructions: list[Instruction] = []
        """By the number that `Op.BEGIN` carries."""
        # The cycle rules look a few instructions ahead.
        self._decode = lru_cache(8)(Decoder(image.core, image.read).decode)
        self._code, self._flash = image.code, image.board.flash
        self._image, self._timing, self.board = image, timing, image.board
        self._starts: list[int] = []
        self._starts_done = 0
        self._variants: dict[frozenset[Term], Program] = {}
        self._has_parity = image.has_parity_instruction
        self._entries = np.full(sum(map(len, image.code)) // 2, -1, np.int64)
        self._out = Emitter(stack_floor(image), leaks=leaks)
        if optional:
            self._out = OptionalEmitter(stack_floor(image), optional, self._decode)
        self._out.keeps_q = any(may_read_q(image.read(at.start, len(at))) for at in image.code)
        self._out.emit(Op.JUMP)
        self._lock = Lock()
        self._publish()

    def _publish(self) -> None:
        # One assignment, so that a running thread never pairs new entries with old code.
        self.arrays = np.array(self._out.code, np.int64), self._entries.copy()

    def with_terms(self, terms: Iterable[Term]) -> "Program":
        """One with the optional terms among these. It grows with this one, and numbers alike."""
        optional = frozenset(terms).intersection(OPTIONAL_TERMS)
        if not optional:
            return self
        with self._lock:
            for has, variant in self._variants.items():
                if optional <= has:
                    return variant
            variant = Program(self._image, self._timing, optional=optional)
            self._catch_up(variant)
            self._variants[optional] = variant
            return variant

    def covers(self, address: int) -> bool:
        return offset_in(self._code, address) >= 0

    def halfword(self, address: int) -> int:
        """The index among the entries of an address that it covers."""
        return offset_in(self._code, address) // 2

    def lower_from(self, address: int) -> None:
        with self._lock:
            self._starts.append(address)
            self._catch_up(*self._variants.values())

    def _catch_up(self, *variants: "Program") -> None:
        """This one goes first, so that it has every instruction that a variant has."""
        for program in (self, *variants):
            if program._starts_done < len(self._starts):
                program._lower_starts(self._starts)

    def _lower_starts(self, starts: list[int]) -> None:
        # A shared program outlives a call that Ctrl-C has stopped in the middle of this.
        code, entries = self.arrays
        self._out.rewind(len(code))
        self._entries = entries.copy()
        del self.instructions[np.count_nonzero(code[:, 0] == Op.BEGIN.value) :]

        pending = starts[self._starts_done :][::-1]
        while pending:
            pending += self._lower_run(pending.pop())
        self._publish()
        self._starts_done = len(starts)

    def _is_new(self, address: int) -> bool:
        return self.covers(address) and self._entries[self.halfword(address)] < 0

    def _lower_run(self, address: int) -> list[int]:
        """Lower up to the next branch. Returns the addresses at which it may continue."""
        if not self._is_new(address):
            return []
        while self._is_new(address):
            self._entries[self.halfword(address)] = len(self._out.code)
            first = self._decode(address)
            for instruction in (first, *first.block):
                with self._out.scope():
                    self._lower(instruction)
            address = instruction.end
            if instruction.branches or instruction.kind is Kind.UNDEFINED:
                self._out.emit(Op.JUMP)
                targets = list(instruction.immediates) if instruction.kind is Kind.BRANCH else []
                calls_or_tests = instruction.opcode.form in (Form.CALL, Form.COMPARE)
                if calls_or_tests or instruction.condition != ALWAYS:
                    targets.append(address)
                return targets
        self._out.copy(NEXT_PC, address | 1)
        self._out.emit(Op.JUMP)
        return []

    def _lower(self, instruction: Instruction) -> None:
        out = self._out
        out.begin(instruction, len(self.instructions))
        self.instructions.append(instruction)
        if instruction.branches or instruction.kind is Kind.UNDEFINED:
            out.copy(NEXT_PC, instruction.end | 1)
        with ExitStack() as conditional:
            if instruction.condition != ALWAYS:
                holds = self._condition(instruction.condition)
                with out.only_where(~holds):
                    out.cycles(skipped=True)
                conditional.enter_context(out.only_where(holds))
            self._lower_body(instruction)

    def _lower_body(self, instruction: Instruction) -> None:
        out = self._out
        if instruction.kind is Kind.BRANCH:
            self._lower_branch(instruction)
            return
        if instruction.opcode.needs_fpu and instruction.kind is not Kind.UNDEFINED:
            out.check(out.row(FPU_OFF), Fault.FPU_OFF)
        out.keeps_ge = instruction.opcode.sets_ge and self._may_read_ge_of(instruction)
        if instruction.op == "parity" and not self._has_parity:
            out.check(1, Fault.UNDEFINED)
        elif instruction.kind is Kind.DATA:
            lower_data(out, instruction, self._timing)
            out.cycles(self._holds_up_an_address(instruction))
        elif instruction.transfer:
            following = self._decode(instruction.end)
            cycles = self._timing.cycles(instruction, following)
            transfer = instruction.transfer
            TransferLowering(out, instruction, transfer, self._timing, self._flash).lower(cycles)
            if instruction.loads_pc and instruction.rn == SP:
                out.copy(CALL_DEPTH, out.row(CALL_DEPTH) - 1)
        elif instruction.kind is Kind.HINT:
            lower_hint(out, instruction)
        else:
            out.check(1, Status.UNSUPPORTED if instruction.kind is Kind.OTHER else Fault.UNDEFINED)
        self._idle(instruction)
        out.cycles(self._precedes_a_run(instruction))

    def _precedes_a_run(self, instruction: Instruction) -> bool:
        """Its stall goes here, so that a jump into the run, which has stalled, pays no second."""
        if not self._timing.rules.run_stall or instruction.end % 4 == 0:
            return False
        within = instruction.kind is Kind.DATA and instruction.size == 4
        if within or instruction.branches or instruction.condition != ALWAYS:
            return False
        run = (self._decode(instruction.end + offset) for offset in (0, 4, 8))
        return all(
            each.size == 4 and (each.kind is Kind.DATA or number == 2)
            for number, each in enumerate(run)
        )

    def _holds_up_an_address(self, instruction: Instruction) -> bool:
        if not self._timing.rules.address_stall:
            return False
        following = self._decode(instruction.end)
        needed = (following.rn, following.rm) if following.transfer else ()
        return any(register in needed for register in instruction.outputs)

    def _idle(self, instruction: Instruction) -> None:
        """The empty cycles at its end. A branch has been taken, and has set NEXT_PC."""
        out = self._out
        out.cycles(self._timing.idle_cycles(instruction))
        if not (instruction.branches and self._timing.rules.straddle_stall):
            return
        if instruction.kind is Kind.BRANCH and instruction.rm is None:
            target = instruction.immediates[0]
            out.cycles(target % 4 == 2 and self._decode(target).size == 4)
            return
        targets = out.row(NEXT_PC)
        with out.only_where(targets & 2):
            # Only within the code: a wild jump must fail as a fetch, and not as a read.
            for region in filter(None, self._code):
                with out.only_where((targets - region.start).below(len(region))):
                    first_halfwords = targets.apply(Op.LOAD) >> 16
                    with out.only_where(~first_halfwords.below(_FIRST_WIDE)):
                        out.cycles()

    def _may_read_ge_of(self, instruction: Instruction) -> bool:
        """False if the code that follows sets the GE flags again before anything can read them."""
        for _ in range(_LOOK_AHEAD):
            if instruction.in_it_block or instruction.block or instruction.branches:
                break
            instruction = self._decode(instruction.end)
            if instruction.op in ("sel", "mrs"):
                break
            if instruction.opcode.sets_ge:
                return False
        return True

    def _lower_branch(self, instruction: Instruction) -> None:
        out, op = self._out, instruction.op
        out.read_operands()
        target: Operand
        if instruction.rm is None:
            target = instruction.immediates[0] | 1
        else:
            target = out.register(instruction.rm)
            if instruction.opcode.kind is Kind.DATA:
                target = target + (instruction.address + 4 if op == "add" else 0) | 1
        if instruction.rn is not None:
            out.cycles()
            tested = out.register(instruction.rn)
            with out.only_where(tested.equal(0) if op == "cbz" else tested):
                out.copy(NEXT_PC, target)
                self._idle(instruction)
            return
        out.copy(NEXT_PC, target)
        if instruction.outputs:
            out.write(Datum.RESULT, instruction.end | 1, LR)
            out.copy(CALL_DEPTH, out.row(CALL_DEPTH) + 1)
        elif instruction.rm == LR:
            out.copy(CALL_DEPTH, out.row(CALL_DEPTH) - 1)
        out.cycles()
        self._idle(instruction)

    def _condition(self, condition: int) -> Lanes:
        n, z, c, v = map(self._out.row, (FLAG_N, FLAG_Z, FLAG_C, FLAG_V))
        match CONDITIONS[condition & ~1]:  # an odd one is the opposite of the one before it
            case "eq":
                holds = z.equal(0)
            case "hi":
                holds = c.negative() & ~z.equal(0)
            case "ge":
                holds = (~(n ^ v)).negative()
            case "gt":
                holds = (~(n ^ v)).negative() & ~z.equal(0)
            case name:
                holds = {"hs": c, "mi": n, "vs": v}[name].negative()
        return ~holds if condition & 1 else holds
