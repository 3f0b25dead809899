"""How often each bit of each leakage term was set, in classes of calls. No word is kept."""

from collections.abc import Iterable

import numpy as np

from fantomlab._core import Array, paged_zeros
from fantomlab._emulator.batch.kernel_words import WordTable
from fantomlab._emulator.observation import ROW, Selection
from fantomlab._isa import Term

MOST_RUNS = 255
"""In a class. A count is one byte, so that those of a row fill one line of the CPU's cache."""
CELLS = 64
_BITS = [8 * (cell % 4) + cell // 4 for cell in range(32)]
CELL_NAMES = (*(f"bit {bit}" for bit in _BITS), *(f"weight above {bit}" for bit in _BITS))
"""What each cell counts, of the bits in which the old and the new word differ."""


def cell_events(flips: Array, cell: int) -> Array:
    """Which of these words a cell counts."""
    bits = flips[:, None] >> np.arange(32, dtype=np.uint32) & 1
    found: Array = bits[:, _BITS[cell]] == 1 if cell < 32 else bits.sum(axis=1) > _BITS[cell - 32]
    return found


class Tally:
    """Has the rows of an `Observation`, which keep their numbers from one use to the next.

    With `parts` above 1, it has only part number `part` of the rows. Rows that are never used
    cost no memory. One thread may use it at a time.
    """

    def __init__(
        self, terms: Iterable[Term], classes: int, capacity: int, part: int = 0, parts: int = 1
    ) -> None:
        self.part, self.parts = part, parts
        self._table = WordTable.empty(Selection(tuple(terms), None, 0), capacity, 0)
        self.counts = paged_zeros((classes, capacity, CELLS), np.uint8)
        self.runs = np.zeros((classes, capacity), np.uint8)
        """How many calls reached the row."""
        self.witness = np.zeros((classes, capacity), np.uint8)
        """The number of one of those calls in its class."""
        self.reached = np.zeros(0, bool)
        """For each instruction, whether any call came to it, with or without using a term."""

    def note_reached(self, counts: Array) -> None:
        reached = counts > 0
        reached[: len(self.reached)] |= self.reached
        self.reached = reached

    @property
    def rows(self) -> Array:
        """Of `ROW`. `instruction` indexes `Machine.instructions`."""
        rows: Array = self._table.keys[: self._table.used[0]].view(ROW)[:, 0]
        return rows

    def emptied(self, number: int) -> WordTable:
        """Forget a class's counts, and give the table through which the kernel fills them."""
        used = self._table.used[0]
        self.counts[number, :used] = self.runs[number, :used] = 0
        return self._table._replace(
            counts=self.counts[number].view(np.uint32),
            runs=self.runs[number],
            witness=self.witness[number],
        )
