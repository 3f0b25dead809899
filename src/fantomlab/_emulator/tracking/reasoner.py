"""A follower that also works out where a jump could go, and whether a condition could differ."""

from collections import deque
from typing import Any, NamedTuple

from fantomlab._emulator.lowering.microcode import Op
from fantomlab._emulator.tracking.calls import is_return
from fantomlab._emulator.tracking.follower import Follower
from fantomlab._emulator.tracking.formulas import Formulas
from fantomlab._emulator.tracking.program import R0, TARGET, C, MicroOperation, N, V, Z, written
from fantomlab._emulator.tracking.rules import TAINT_RULES, Tainted, is_secret
from fantomlab._emulator.tracking.trail import ANYWHERE, SKIPPED, TAKEN, CodePlace
from fantomlab._isa import ALWAYS, CONDITIONS, WORD

_REMEMBERED_FORKS = 32


class _Fork(NamedTuple):
    place: CodePlace
    condition: int
    holds: bool
    otherwise: int
    """Where the run would have gone on; the branch itself, if it would have returned."""


class Reasoner(Follower):
    """Several times as slow as a plain one."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._formulas = Formulas(self._memory)
        self._cells: dict[int, int] = {}
        self._words: dict[int, tuple[int, Tainted]] = {}
        self._compared: tuple[int, int] | None = None
        """The formula and the constant whose comparison the flags hold."""
        self._condition = 0
        """The formula of the last condition."""
        self._forks = deque[_Fork](maxlen=_REMEMBERED_FORKS)

    def _jump_targets(self) -> set[int]:
        targets = self._formulas.values(self._formula(TARGET))
        return {ANYWHERE} if targets is None else {target & ~1 for target in targets}

    def _outcomes(self) -> set[int]:
        place = self._place
        if place not in self._start.examined:
            return {TAKEN, SKIPPED}
        # An earlier branch narrows the inputs only if its other way never leads here.
        given = [
            (fork.condition, fork.holds)
            for fork in self._forks
            if fork.place.calls == place.calls
            and not self._code.leads(fork.otherwise, place.address, avoiding=fork.place.address)
        ]
        values = self._formulas.values(self._condition, given)
        if values is None:
            return {TAKEN, SKIPPED}
        return {TAKEN if value else SKIPPED for value in values}

    def _tainted(self, cell: int) -> Tainted:
        return self._values[cell], self._taints[cell]

    def _formula(self, cell: int) -> int:
        if cell not in self._cells or not self._taints[cell]:
            self._cells[cell] = self._formulas.unknown(self._tainted(cell))
        return self._cells[cell]

    def _apply(self, operations: tuple[MicroOperation, ...]) -> None:
        if operations is self._current.operations and self._current.instruction.sets_flags:
            self._note_comparison()
        for operation in operations:
            op, target, a, b, extra, _ = operation
            if op == Op.NARROW:
                self._condition = self._formula(a)
                super()._apply((operation,))
                continue
            address, wanders = self._values[a] & ~3, self._taints[a]
            left, right = self._formula(a), self._formula(b)
            super()._apply((operation,))
            if op == Op.COPY:
                self._cells[target] = right
            elif op == Op.STORE:
                self._words.pop(address, None)
                if self._values[extra] == WORD and not self._doubt:
                    self._words[address] = right, self._tainted(b)
            elif op == Op.LOAD:
                self._cells[target] = self._loaded(address, left if wanders else None, target)
            elif op in TAINT_RULES:
                self._cells[target] = self._formulas.of(op, left, right, self._tainted(target))
            else:
                self._note_flags(left, right, self._formula(target))

    def _note_flags(self, a: int, b: int, total: int) -> None:
        """As `carry_and_overflow` computes them."""
        apply, ones = self._formulas.apply, self._formulas.unknown((WORD, 0))
        passed = apply(Op.AND, apply(Op.OR, a, b), apply(Op.XOR, total, ones))
        same_signs = apply(Op.XOR, apply(Op.XOR, a, b), ones)
        self._cells[N] = self._cells[Z] = total
        self._cells[C] = apply(Op.OR, apply(Op.AND, a, b), passed)
        self._cells[V] = apply(Op.AND, same_signs, apply(Op.XOR, a, total))

    def _loaded(self, address: int, pointer: int | None, cell: int) -> int:
        word = self._tainted(cell)
        if pointer is not None:
            return self._formulas.of(Op.LOAD, pointer, pointer, word)
        if address not in self._words or self._words[address][1] != word:
            self._words[address] = self._formulas.unknown(word), word
        return self._words[address][0]

    def _apply_in_doubt(self, body: tuple[MicroOperation, ...], holds: bool, cause: int) -> None:
        if self._current.branches and body is self._current.guarded:
            condition, instruction = self._condition, self._current.instruction
            super()._apply_in_doubt(body, holds, cause)
            self._note_limit(holds)
            if holds or (instruction.rm is None and not instruction.loads_pc):
                otherwise = instruction.end if holds else instruction.immediates[0]
                self._forks.append(_Fork(self._place, condition, holds, otherwise))
            elif is_return(instruction):
                self._forks.append(_Fork(self._place, condition, holds, self._address))
            return
        before = {cell: self._formula(cell) for cell in written(body)}
        super()._apply_in_doubt(body, holds, cause)
        for cell, old in before.items():
            result = self._tainted(cell)
            new = self._cells[cell] if cell in self._cells else self._formulas.unknown(result)
            self._cells[cell] = self._formulas.either(old, new, result)

    def _note_comparison(self) -> None:
        instruction, self._compared = self._current.instruction, None
        if instruction.op != "cmp" or instruction.condition != ALWAYS or instruction.shift[1]:
            return
        assert instruction.rn is not None
        if instruction.rm is None:
            constant = instruction.immediates[0]
        elif self._taints[R0 + instruction.rm]:
            return
        else:
            constant = self._values[R0 + instruction.rm]
        if not is_secret(self._taints[R0 + instruction.rn]):
            self._compared = self._formula(R0 + instruction.rn), constant

    def _note_limit(self, holds: bool) -> None:
        """As in the range check before a jump table."""
        condition = self._current.instruction.condition
        if self._compared is None or condition == ALWAYS:
            return
        formula, constant = self._compared
        # An odd condition is the opposite of the one before it.
        if holds == bool(condition & 1) and CONDITIONS[condition & ~1] in ("hi", "hs"):
            limit = constant if CONDITIONS[condition & ~1] == "hi" else constant - 1
            limits = self._formulas.limits
            limits[formula] = min(limit, limits.get(formula, WORD))
