"""Lists where an indirect jump could go, by computing its target again for other inputs.

The list may hold too many targets, which makes a gap, but never too few.
"""

from itertools import count, product
from math import prod
from typing import Any, NamedTuple

from fantomlab._emulator.lowering.microcode import Op
from fantomlab._emulator.tracking.follower import Follower
from fantomlab._emulator.tracking.memory import TaintedMemory
from fantomlab._emulator.tracking.program import R0, TARGET, MicroOperation, written
from fantomlab._emulator.tracking.rules import TAINT_RULES, Tainted, is_secret
from fantomlab._emulator.tracking.trail import ANYWHERE
from fantomlab._isa import ALWAYS, CONDITIONS, WORD

_MOST_CASES = 1 << 12
_DEEPEST = 24
_CONSTANT, _INPUT = -1, -2


class _Formula(NamedTuple):
    op: int
    a: int
    b: int = 0
    """Operands are the numbers of other formulas."""


class _Formulas:
    """How each varying value was computed. Equal formulas have equal numbers."""

    def __init__(self, memory: TaintedMemory) -> None:
        self.limits: dict[int, int] = {}
        """The greatest values that comparisons have left possible."""
        self._memory = memory
        self._numbers: dict[_Formula, int] = {}
        self._formulas: list[tuple[_Formula, Tainted]] = []
        self._inputs = count()

    def of(self, op: int, a: int, b: int, result: Tainted) -> int:
        formula = _Formula(op, a, b) if result[1] else _Formula(_CONSTANT, result[0])
        if formula not in self._numbers:
            self._numbers[formula] = len(self._formulas)
            self._formulas.append((formula, result))
        return self._numbers[formula]

    def unknown(self, value: Tainted) -> int:
        return self.of(_INPUT, next(self._inputs), 0, value)

    def either(self, a: int, b: int, result: Tainted) -> int:
        anything = 0, WORD
        choice = self.of(Op.SUB, self.unknown((0, 0)), self.unknown((0, 1)), anything)
        difference = self.of(Op.AND, self.of(Op.XOR, a, b, anything), choice, anything)
        return self.of(Op.XOR, a, difference, result)

    def values(self, number: int) -> set[int] | None:
        """All that a formula could give. None if they are too many."""
        sources = self._sources(number, _DEEPEST, {})
        if sources is None:
            return None
        cases = (dict(zip(sources, case, strict=True)) for case in product(*sources.values()))
        try:
            return {self._compute(number, case) for case in cases}
        except LookupError:
            return None

    def _sources(
        self, number: int, depth: int, known: dict[int, dict[int, list[int]] | None]
    ) -> dict[int, list[int]] | None:
        """Formulas of few values from which this one follows, each with those values."""
        if number in known:
            return known[number]
        (op, a, b), _ = self._formulas[number]
        found: dict[int, list[int]] | None = {} if op == _CONSTANT else None
        if op >= 0 and depth and number not in self.limits:
            left, right = (self._sources(operand, depth - 1, known) for operand in (a, b))
            if left is not None and right is not None:
                found = left | right
        if found is None or prod(map(len, found.values())) > _MOST_CASES:
            own = self._own_values(number)
            found = {number: own} if own else None
        known[number] = found
        return found

    def _own_values(self, number: int) -> list[int] | None:
        value, taint = self._formulas[number][1]
        values, limit = [value & ~taint], self.limits.get(number, WORD)
        for bit in (1 << place for place in range(32) if taint >> place & 1):
            values += [each | bit for each in values if each | bit <= limit]
            if len(values) > _MOST_CASES:
                return None
        return values

    def _compute(self, number: int, known: dict[int, int]) -> int:
        if number not in known:
            (op, a, b), _ = self._formulas[number]
            if op == _CONSTANT:
                known[number] = a
            elif op == Op.LOAD:
                word = self._memory.read(self._compute(a, known) & ~3)
                if word is None or word[1]:
                    raise LookupError
                known[number] = word[0]
            else:
                operands = self._compute(a, known), 0, self._compute(b, known), 0
                known[number] = TAINT_RULES[op](*operands)[0]
        return known[number]


class JumpFollower(Follower):
    """Several times as slow as a plain one."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._formulas = _Formulas(self._memory)
        self._cells: dict[int, int] = {}
        self._words: dict[int, tuple[int, Tainted]] = {}
        self._compared: tuple[int, int] | None = None
        """The formula and the constant whose comparison the flags hold."""

    def _jump_targets(self) -> set[int]:
        targets = self._formulas.values(self._formula(TARGET))
        return {ANYWHERE} if targets is None else {target & ~1 for target in targets}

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
                for cell in written((operation,)):
                    self._cells.pop(cell, None)

    def _loaded(self, address: int, pointer: int | None, cell: int) -> int:
        word = self._tainted(cell)
        if pointer is not None:
            return self._formulas.of(Op.LOAD, pointer, pointer, word)
        if address not in self._words or self._words[address][1] != word:
            self._words[address] = self._formulas.unknown(word), word
        return self._words[address][0]

    def _apply_in_doubt(self, body: tuple[MicroOperation, ...], holds: bool, cause: int) -> None:
        if self._current.branches:
            self._note_limit(holds)
            super()._apply_in_doubt(body, holds, cause)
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
