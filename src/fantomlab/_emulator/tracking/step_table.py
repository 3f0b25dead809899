"""An image's code as the kernel's steps, laid out as far as runs have come."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from fantomlab._core import Array
from fantomlab._emulator.lowering.microcode import Op
from fantomlab._emulator.tracking.calls import Callers
from fantomlab._emulator.tracking.kernel import find
from fantomlab._emulator.tracking.program import MicroOperation, TaintCode, TaintInstruction
from fantomlab._emulator.tracking.steps import (
    R0,
    TARGET,
    UNKNOWN_ZERO,
    Action,
    C,
    Entry,
    N,
    Sighting,
    V,
    Z,
)
from fantomlab._emulator.tracking.trail import CodePlace
from fantomlab._isa import SP


class StepRow(NamedTuple):
    op: int
    target: int = 0
    a: int = 0
    b: int = 0
    extra: int = 0
    detail: int = 0


def hash_table(rows: int = 1 << 10) -> Array:
    return np.zeros((rows, len(Entry)), np.int64)


class StepTable:
    def __init__(self, code: TaintCode, doubted: Collection[int] = ()) -> None:
        """The conditions at the addresses `doubted` count as unknown, whatever they test."""
        self.code, self.callers, self._doubted = code, Callers(code.image), doubted
        self.rows: list[StepRow] = [StepRow(Action.UNKNOWN)]  # step 0 stands for none
        self.steps = np.zeros((1 << 10, len(StepRow._fields)), np.int32)
        """The rows, and room for more."""
        self.jumps = hash_table()
        """Where a jump from some step and callers to an address goes on, if nothing else is due."""
        self._instructions: list[TaintInstruction] = []
        self._entries: dict[int, int] = {}
        self.jump_count = 0

    def instruction(self, step: int) -> TaintInstruction:
        return self._instructions[step - 1]

    def place(self, step: int, callers: int) -> CodePlace:
        return CodePlace(self.instruction(step).instruction.address, self.callers[callers].calls)

    def entry(self, address: int) -> int | None:
        """The first step of the block at `address`; None outside the code."""
        if address not in self._entries:
            block = self.code.run_at(address)
            if block is None:
                return None
            self._entries[address] = len(self.rows)
            self._append(block)
        return self._entries[address]

    def keep_jump(self, key: tuple[int, int, int], step: int, callers: int) -> None:
        self.jump_count += 1
        if 2 * self.jump_count > len(self.jumps):
            entries = self.jumps[self.jumps[:, Entry.STEP] != 0].tolist()
            self.jumps = hash_table(4 * len(self.jumps))
            for entry in entries:
                self.jumps[find(self.jumps, *entry[: Entry.VALUE])] = entry
        self.jumps[find(self.jumps, *key)] = *key, step, callers

    def _append(self, block: list[TaintInstruction]) -> None:
        first, rows = len(self.rows), []
        self._instructions.append(block[0])
        for each in block:
            own = list(self._of_instruction(each))
            rows += own
            self._instructions += [each] * len(own)
        rows.append(StepRow(Action.JUMP, a=TARGET))
        self._instructions.append(block[-1])
        self.rows += [StepRow(Action.ENTER, extra=len(block), detail=len(rows)), *rows]
        if len(self.rows) > len(self.steps):
            self.steps = np.pad(self.steps, ((0, len(self.rows)), (0, 0)))
        self.steps[first : len(self.rows)] = self.rows[first:]

    def _of_instruction(self, each: TaintInstruction) -> Iterator[StepRow]:
        if timed := each.timed_operands:
            yield StepRow(Action.TIMED, a=timed[0], b=timed[-1], extra=Sighting.LATENCY)
        transfer, accesses = each.instruction.transfer, 0
        for row in self._flat(each, each.operations, 0):
            if row.op not in (Op.LOAD, Op.STORE):
                yield row
                continue
            assert transfer is not None
            # The second word of an unaligned access belongs to the first.
            width = transfer.width if transfer.multiple or not accesses else -transfer.width
            pushes = each.instruction.rn == SP and transfer.writeback is not None
            yield row._replace(target=row.target if row.op == Op.LOAD else pushes, detail=width)
            accesses += 1
        if each.branches:
            yield StepRow(Action.LEAVE, a=TARGET, extra=Sighting.BRANCH)

    def _flat(
        self, each: TaintInstruction, operations: tuple[MicroOperation, ...], depth: int
    ) -> Iterator[StepRow]:
        for op, target, a, b, extra, body in _fused(operations):
            if op != Op.NARROW:
                yield StepRow(op, target, a, b, extra)
                continue
            inside, is_condition = list(self._flat(each, body, depth + 1)), body is each.guarded
            if is_condition:
                if each.instruction.address in self._doubted:
                    yield StepRow(Op.XOR, a, a, UNKNOWN_ZERO)
                note = Sighting.SELECT if each.selects else Sighting.BRANCH
                yield StepRow(Action.DECIDE, a=a, extra=0 if each.branches else note)
            if each.branches:
                yield StepRow(Action.FORK, a=a, extra=len(inside), detail=is_condition)
                yield from inside
                continue
            own = self.code.cells.scratch(depth)
            saved = {cell: self.code.cells.scratch(depth, cell) for cell in _written(body)}
            yield StepRow(Action.NARROW, own, a, 0, len(inside) + 2 * len(saved) + 1, len(saved))
            yield from (StepRow(Op.COPY, copy, b=cell) for cell, copy in saved.items())
            yield from inside
            yield StepRow(Action.WIDEN, own, detail=len(saved))
            for cell, copy in saved.items():
                yield StepRow(Action.MERGE, cell, copy, cell, own, cell == R0 + SP)


def _fused(operations: tuple[MicroOperation, ...]) -> tuple[MicroOperation, ...]:
    """A result that is only copied to a register, at the very end, is put there at once."""
    if len(operations) < 2:
        return operations
    *others, computed, copy = operations
    only_copied = copy.op == Op.COPY and copy.b == computed.target and R0 <= copy.target < N
    if only_copied and (computed.op < Op.COPY or computed.op == Op.LOAD):
        return (*others, computed._replace(target=copy.target))
    return operations


def _written(operations: tuple[MicroOperation, ...]) -> set[int]:
    """The cells that keep their old value if `operations` are skipped."""
    cells = set()
    for operation in operations:
        cells |= _written(operation.body)
        if operation.op == Op.COPY:
            cells.add(operation.target)
        elif operation.op == Op.ADD_FLAGS:
            cells |= {N, Z, C, V}
    return cells
