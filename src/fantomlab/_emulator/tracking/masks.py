"""Keeps the masks of a run: the values that vary, are no secret, and are combined with one."""

from collections import Counter
from typing import Any

from fantomlab._emulator.lowering.microcode import Op
from fantomlab._emulator.tracking.follower import Follower
from fantomlab._emulator.tracking.program import MicroOperation
from fantomlab._emulator.tracking.rules import is_secret
from fantomlab._emulator.tracking.trail import CodePlace

_COMBINING = frozenset(map(int, (Op.XOR, Op.ADD, Op.SUB, Op.MULTIPLY, Op.AND, Op.OR)))


class MaskFollower(Follower):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._met = Counter[CodePlace]()

    def _declare(self, secret: bool) -> None:
        """A nonce is no less reused for being declared secret."""

    def _apply(self, operations: tuple[MicroOperation, ...]) -> None:
        taints = self._taints
        for operation in operations:
            a, b = operation.a, operation.b
            if operation.op in _COMBINING and is_secret(taints[a]) != is_secret(taints[b]):
                mask = b if is_secret(taints[a]) else a
                if taints[mask] and self._real:
                    place = self._place
                    self.trail.masks[place, self._met[place]] = self._values[mask]
                    self._met[place] += 1
            super()._apply((operation,))
