"""The words behind the samples: what each leakage term compared, in each instruction and call."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fantomlab._core import Array, Bytes, InputError
from fantomlab._emulator.batch.simd import kernel
from fantomlab._isa import Instruction, Term

MAX_OBSERVED_BYTES = 1 << 30
ROW = np.dtype([(name, np.int32) for name in ("instruction", "occurrence", "term", "part")])
_ROW_BYTES = ROW.itemsize + 12  # with its share of the index that finds a row
_CELL_BYTES = 12


class TableFullError(Exception):
    """There are more rows than there is room for."""


@dataclass(frozen=True)
class Selection:
    """What to observe, and in how many bytes."""

    terms: tuple[Term, ...]
    cycles: Array | None
    """Ascending. None stands for all."""
    max_bytes: int

    @classmethod
    def of(
        cls, terms: Iterable[Term], cycles: Iterable[int] | None, max_cycles: int, max_bytes: int
    ) -> "Selection":
        terms = tuple(sorted({Term(term) for term in terms}))
        if cycles is None:
            return cls(terms, None, max_bytes)
        chosen = np.unique(list(cycles))
        if len(chosen) and (chosen.dtype.kind not in "iu" or not 0 <= chosen[0] <= chosen[-1]):
            raise InputError(f"cycles must be whole numbers of at least 0, not {chosen[0]}")
        if len(chosen) and chosen[-1] > max_cycles:
            raise InputError(f"cycle {chosen[-1]:,} lies beyond max_cycles ({max_cycles:,})")
        return cls(terms, chosen.astype(np.int64), max_bytes)

    def most_rows(self, calls: int) -> int:
        return self.max_bytes // (_ROW_BYTES + _CELL_BYTES * calls)

    def too_large(self, calls: int) -> InputError:
        return InputError(
            f"the observed words of {calls:,} calls need more than {self.max_bytes:,} bytes; "
            "choose fewer calls, cycles or terms"
        )


@dataclass(frozen=True, kw_only=True)
class Observation:
    """A table with a column for each call, and a row for each use of a term by an instruction.

    A row is one execution of one instruction, wherever in time each call came to it. Rows are
    in the order of execution if all calls take one path, and otherwise in no promised order.
    """

    instructions: Sequence[Instruction]
    rows: Array
    """(rows,) of `ROW`. `instruction` indexes `instructions`. `occurrence` is how often the call
    had reached that instruction before with the trigger high, whether its condition held or not.
    `part` counts an execution's uses of one `term`, such as the words of a PUSH, from 0."""
    old: Array
    """(rows, calls) uint32. 0 for the terms that weigh a value."""
    new: Array
    cycle: Array
    """(rows, calls) int32. -1, and both words 0, if a call has no such use in a chosen cycle."""
    lengths: Array
    """(calls,) the cycles of each whole trace."""
    outputs: Bytes
    selection: Selection

    def sums(self) -> dict[Term, Array]:
        """For each chosen term, (calls, chosen cycles) int16: the bits that differ, unweighted.

        The columns are the chosen cycles in ascending order, each once, or else all cycles of the
        longest call. A call has 0 beyond its end. Times the terms' weights, the arrays add up to
        those columns of `Machine.run`'s traces.
        """
        terms, cycles, longest = self.selection.terms, self.selection.cycles, self.lengths.max()
        if cycles is None:
            cycles = np.arange(longest)
        if 2 * len(terms) * len(cycles) * len(self.lengths) > self.selection.max_bytes:
            raise self.selection.too_large(len(self.lengths))
        sums = np.zeros((len(terms), len(cycles), len(self.lengths)), np.int16)
        layers = np.searchsorted(terms, range(len(Term))).astype(np.uint8)[self.rows["term"]]
        columns = count_below(cycles, longest)
        _add_distances(sums, layers, columns, self.old, self.new, self.cycle, self.lengths)
        return {term: layer.T for term, layer in zip(terms, sums, strict=True)}


def count_below(cycles: Array, size: int) -> Array:
    """For each cycle up to `size`, how many of `cycles` come before it."""
    marks = np.zeros(size + 1, np.int32)
    marks[cycles[cycles < size] + 1] = 1
    return np.cumsum(marks, out=marks)


@kernel
def _add_distances(
    sums: Array, layers: Array, columns: Array, old: Array, new: Array, cycle: Array, lengths: Array
) -> None:
    for row in range(len(cycle)):
        for call in range(len(lengths)):
            if 0 <= cycle[row, call] < lengths[call]:
                bits = np.int64(old[row, call] ^ new[row, call])
                bits -= bits >> 1 & 0x55555555
                bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333)
                distance = (bits + (bits >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24 & 0xFF
                sums[layers[row], columns[cycle[row, call]], call] += distance
