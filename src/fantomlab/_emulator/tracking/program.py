"""The batch engine's micro-operations, cut down to those that move data.

Tracking runs the same lowering as the engine, so it knows every instruction that the engine does.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from fantomlab._emulator.lowering.microcode import IMMEDIATE, STRIDE, Op, Status
from fantomlab._emulator.lowering.program import Program
from fantomlab._emulator.tracking.calls import is_return
from fantomlab._emulator.tracking.steps import R0, TARGET, Action, Cells
from fantomlab._isa import ALWAYS, Instruction, Kind, Timing
from fantomlab._target import Image

_STATE = frozenset(range(R0, TARGET + 1))
_DECLARATIONS = {b"LabS": True, b"LabP": False}  # see lab_secret in fantomlab.h
_CANCELLING = ("eor", "teq", "sub", "sbc", "rsb", "cmp")


class MicroOperation(NamedTuple):
    op: int
    target: int
    a: int
    b: int
    extra: int
    body: tuple["MicroOperation", ...] = ()
    """What `Op.NARROW` guards."""


class TaintInstruction(NamedTuple):
    instruction: Instruction
    operations: tuple[MicroOperation, ...]
    guarded: tuple[MicroOperation, ...] | None
    """Those of them that its condition guards, if it has one."""
    timed_operands: tuple[int, ...]
    """The cells whose values decide how long it takes."""
    branches: bool
    selects: bool
    """It takes one cycle and stays off the bus, whether its condition holds or not."""
    declares: bool | None
    """True for the branch that stands for `lab_secret`, and False for that of `lab_public`."""


class TaintCode:
    def __init__(self, image: Image) -> None:
        self.image = image
        # Without the stalls that follow from addresses and targets, which are judged themselves.
        timing = Timing.of(image)
        timing = replace(timing, rules=replace(timing.rules, straddle_stall=False))
        self._program = Program(image, timing, leaks=False)
        self._runs: dict[int, list[TaintInstruction]] = {}
        self.cells = Cells()
        self.leads = cache(self._leads)

    def run_at(self, address: int) -> list[TaintInstruction] | None:
        """The instructions from `address` to the next branch; None outside the code."""
        if address not in self._runs:
            if not self._program.covers(address):
                return None
            self._runs[address] = list(self._instructions(address))
        return self._runs[address]

    def instructions_in(self, blocks: Iterable[int]) -> dict[int, Instruction]:
        """By address, those from each of these addresses to the next branch."""
        found = (each.instruction for block in blocks for each in self.run_at(block) or ())
        return {instruction.address: instruction for instruction in found}

    def not_run_after(self, branch: Instruction, ran: Iterable[int]) -> Iterator[TaintInstruction]:
        """What `branch` leads to within its function, before any instruction that `ran`."""
        seen, pending = set(ran), sorted(_successors(branch) or ())
        while pending:
            block = self.run_at(pending.pop()) or []
            new = list(takewhile(lambda each: each.instruction.address not in seen, block))
            seen.update(each.instruction.address for each in new)
            yield from new
            if new and new == block:
                following = _successors(new[-1].instruction) or set()
                pending += sorted(following - self.image.function_starts)

    def rejoins(self, branch: Instruction, goal: int) -> bool:
        """Whether all its ways may come to `goal`, or none. That is false of a loop's exit."""
        starts = _successors(branch)
        if starts is None:
            return True
        answers = {self.leads(start, goal, avoiding=-1, by_jumps=False) for start in starts}
        return len(starts) > 1 and len(answers) == 1

    def _leads(self, start: int, goal: int, *, avoiding: int, by_jumps: bool = True) -> bool:
        """Whether the code at `start` may come to `goal` before it returns or meets `avoiding`.

        With `by_jumps`, an indirect jump may go anywhere, and otherwise nowhere.
        """
        pending, seen = [start], {start}
        while pending:
            block = [each.instruction for each in self.run_at(pending.pop()) or ()]
            addresses = [instruction.address for instruction in block]
            if avoiding in addresses and goal not in addresses[: addresses.index(avoiding)]:
                continue
            following = _successors(block[-1]) if block else None
            if goal in addresses or (following is None and by_jumps):
                return True
            new = (following or set()) - seen
            pending += new
            seen |= new
        return False

    def _instructions(self, address: int) -> Iterator[TaintInstruction]:
        halfword = self._program.halfword(address)
        if self._program.arrays[1][halfword] < 0:
            self._program.lower_from(address)
        code, entries = self._program.arrays
        start = stop = int(entries[halfword])
        while code[start, 0] != Op.JUMP:
            stop += 1
            if int(code[stop, 0]) in (Op.BEGIN, Op.JUMP):
                instruction = self._program.instructions[code[start, -1]]
                yield self._instruction(instruction, code[start + 1 : stop].tolist())
                start = stop

    def _instruction(self, instruction: Instruction, rows: list[list[int]]) -> TaintInstruction:
        cancels = instruction.op in _CANCELLING and instruction.rn == instruction.rm
        # As in `sbc r0, r0, r0`, whose result does not depend on r0.
        ignored = R0 + (instruction.rn or 0) if cancels and not instruction.shift[1] else None
        operations = body = self._nest(iter(rows), ignored)
        if instruction.condition != ALWAYS:
            body = [guard for guard in operations if guard.op == Op.NARROW][-1].body
        cycles = sum(operation.op == Op.CYCLE for operation in body)
        stalls = instruction.kind is Kind.DATA and any(_takes_time(each.body) for each in body)
        timed = (instruction.rn, instruction.rm) if stalls else ()
        # A barrier changes nothing, but its condition decides the time.
        waits = body if instruction.kind is Kind.HINT and cycles > 1 else None
        live = _live(operations, set(_STATE), waits)
        guards = [each.body for each in live if each.op == Op.NARROW]
        return TaintInstruction(
            instruction,
            live,
            guards[-1] if guards and instruction.is_conditional else None,
            tuple(R0 + number for number in timed if number is not None),
            branches=instruction.branches,
            selects=instruction.kind in (Kind.DATA, Kind.HINT) and cycles == 1 and not stalls,
            declares=self._declares(instruction),
        )

    def _declares(self, instruction: Instruction) -> bool | None:
        if instruction.op != "b" or instruction.immediates != (instruction.end + 4,):
            return None
        return _DECLARATIONS.get(self.image.read(instruction.end, 4))

    def _nest(self, rows: Iterator[list[int]], ignored: int | None) -> tuple[MicroOperation, ...]:
        operations = []
        for op, target, a, b, immediate, extra in rows:
            if op == Op.WIDEN:
                break
            sources = [
                a // STRIDE,
                self.cells.constant(immediate) if b == IMMEDIATE else b // STRIDE,
            ]
            a, b = (self.cells.constant(0) if cell == ignored else cell for cell in sources)
            body = self._nest(rows, ignored) if op == Op.NARROW else ()
            extra = extra // STRIDE if op == Op.STORE else extra
            operations.append(MicroOperation(int(op), target // STRIDE, a, b, extra, body))
        return tuple(operations)


def _successors(last: Instruction) -> set[int] | None:
    """Within its function. None after an indirect jump."""
    if last.kind is Kind.UNDEFINED:
        return set()
    if not last.branches or last.op in ("bl", "blx"):
        return {last.end}
    skipped = {last.end} if last.is_conditional else set()
    if is_return(last):
        return skipped
    return None if last.rm is not None or last.loads_pc else {last.immediates[0], *skipped}


def _takes_time(operations: tuple[MicroOperation, ...]) -> bool:
    return any(each.op == Op.CYCLE or _takes_time(each.body) for each in operations)


def _live(
    operations: tuple[MicroOperation, ...],
    needed: set[int],
    waits: tuple[MicroOperation, ...] | None = None,
) -> tuple[MicroOperation, ...]:
    """Drop what only the engine's cycle counts and fault checks read, but the guard of `waits`."""
    kept = []
    for operation in reversed(operations):
        op, target, a, b, extra, body = operation
        if op <= Op.COPY:
            if target not in needed:
                continue
            if op != Op.COPY:
                needed.discard(target)
        elif op == Op.NARROW:
            operation = operation._replace(body=_live(body, needed))
            if not operation.body and body is not waits:
                continue
        elif op == Op.CYCLE or (op == Op.CHECK and extra != Status.UNSUPPORTED):
            continue
        elif op in (Op.STORE, Op.ADD_FLAGS):
            needed.add(extra if op == Op.STORE else target)
        elif op != Op.LOAD:
            operation = operation._replace(op=Action.UNKNOWN)
        needed |= {a, b}
        kept.append(operation)
    return tuple(reversed(kept))
