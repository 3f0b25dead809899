"""The words that one block of code handles, and which two of them must not meet.

A word is what some operand holds, in a sample of the block's executions and of an audit's runs.
The test here only guides the choice of a mend. The audit that follows is the judge.
"""

from functools import partial

import numpy as np

from fantomlab._assessment.auditing.values import CLASSES
from fantomlab._core import Array, cached_kernel

PUBLIC = 0
"""Stands for every word that is the same in all runs."""
_CLEAR_EXCESS = 50.0
"""Of Pearson's statistic between the classes, which chance passes once in 10^8 tests."""


class Words:
    """Numbers the words. All arrays are (executions, runs)."""

    def __init__(self, reached: Array, classes: Array) -> None:
        self._reached, self._classes = reached, classes
        self._first = reached.argmax(axis=1)[:, None]
        self._values = [np.zeros(reached.shape, np.uint32)]
        self._numbers: dict[bytes, int] = {}
        self._clashes: dict[tuple[int, int], bool] = {}
        self._blends: dict[tuple[int, int, int], int] = {}
        self._masks: list[Array] = [reached]
        self._alone = {PUBLIC: False}

    def number(self, values: Array) -> int:
        if ((values == np.take_along_axis(values, self._first, 1)) | ~self._reached).all():
            return PUBLIC
        values = np.where(self._reached, values, 0).astype(np.uint32)
        number = self._numbers.setdefault(values.tobytes(), len(self._values))
        if number == len(self._values):
            self._values.append(values)
        return number

    def mask(self, where: Array) -> int:
        """The number of some of the executions and runs. It is 0 for all."""
        if where[self._reached].all():
            return 0
        self._masks.append(where)
        return len(self._masks) - 1

    def blend(self, mask: int, new: int, old: int) -> int:
        """What a latch holds after an instruction that passes `new` only sometimes."""
        if (mask, new, old) not in self._blends:
            values = np.where(self._masks[mask], self._values[new], self._values[old])
            self._blends[mask, new, old] = self.number(values)
        return self._blends[mask, new, old]

    def expose(self, word: int) -> None:
        """Note that it leaks by itself, however faintly."""
        self._alone[word] = word != PUBLIC

    def is_exposed(self, word: int) -> bool:
        if word not in self._alone:
            self._alone[word] = self._depends(word, PUBLIC)
        return self._alone[word]

    def clash(self, old: int, new: int) -> bool:
        """Whether the two leak together, and neither alone. Only then does a clear help."""
        if old == new or not old or not new:
            return False
        pair = (old, new) if old < new else (new, old)
        if pair not in self._clashes:
            self._clashes[pair] = self._depends(*pair) and not any(map(self.is_exposed, pair))
        return self._clashes[pair]

    def _depends(self, old: int, new: int) -> bool:
        return _has_dependent_bit(
            self._values[old], self._values[new], self._reached, self._classes
        )


@partial(cached_kernel, boundscheck=False)
def _has_dependent_bit(old: Array, new: Array, reached: Array, classes: Array) -> bool:
    """A class has fewer than 256 runs, so one word can count four bits at once."""
    for execution in range(len(old)):
        packed, sizes = np.zeros((CLASSES, 8), np.int64), np.zeros(CLASSES)
        for run in range(len(classes)):
            if reached[execution, run]:
                flips = np.int64(old[execution, run] ^ new[execution, run])
                sizes[classes[run]] += 1
                for shift in range(8):
                    packed[classes[run], shift] += flips >> shift & 0x01010101
        runs = sizes.sum()
        for bit in range(32):
            total = squares = 0.0
            for number in range(CLASSES):
                count = packed[number, bit & 7] >> (bit & 24) & 0xFF
                total += count
                squares += count * count / max(sizes[number], 1)
            if 0 < total < runs:
                rate = total / runs
                if squares - total * rate > _CLEAR_EXCESS * rate * (1 - rate):
                    return True
    return False
