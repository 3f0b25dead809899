"""An evaluation scheme: an S-box as a sequence of masked operations on field elements."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from fantomlab._core import Array, FantomlabError
from fantomlab._masking.polynomial.field import Field, degree


@dataclass(frozen=True, eq=False)
class Sharing:
    """One sharing, and the step that makes it."""

    operation: str
    """`input`, `linear`, or a gadget: `isw`, `cprr` or `refresh`."""
    operands: tuple["Sharing", ...]
    truth: Array
    """What it is for each input of the S-box."""
    tables: tuple[Array, ...] = ()
    """For `linear` and `cprr`, the function of each operand."""
    constant: int = 0

    @property
    def origins(self) -> set["Sharing | None"]:
        """The gadgets that its masks come from. None stands for all before the S-box."""
        if self.operation == "linear":
            return {origin for operand in self.operands for origin in operand.origins}
        return {None if self.operation == "input" else self}


class Scheme:
    """Every gadget is strongly non-interfering, and the operands of a product have no origin in
    common. So a probe costs at most one share of any sharing, however S-boxes are composed.

    With `split`, a linear map on bytes, the inputs are the high and the low nibble of its image.
    """

    def __init__(self, field: Field, split: Array | None = None) -> None:
        self.field, self.split = field, split
        truths = [field.elements] if split is None else [split >> 4, split & 15]
        self.inputs = [Sharing("input", (), truth) for truth in truths]
        self.steps: list[Sharing] = []
        self.outputs: Sequence[Sharing] = ()
        self.join: Array | None = None

    def linear(self, *terms: Sharing | tuple[Array, Sharing], constant: int = 0) -> Sharing:
        """A sum of values, each as it is or through a linear table."""
        pairs = [(self.field.elements, t) if isinstance(t, Sharing) else t for t in terms]
        pairs = [(table, value) for table, value in pairs if table.any()]
        tables, operands = tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)
        _require(
            all(degree(table) == 1 and not table[0] for table in tables), "a map is not linear"
        )
        start = np.full_like(self.inputs[0].truth, constant)
        truth = reduce(np.bitwise_xor, (table[value.truth] for table, value in pairs), start)
        return self._add(Sharing("linear", operands, truth, tables, constant))

    def quadratic(self, table: Array, x: Sharing) -> Sharing:
        _require(degree(table) <= 2, "a function is not quadratic")
        return self._add(Sharing("cprr", (x,), table[x.truth], (table,)))

    def refresh(self, x: Sharing) -> Sharing:
        return self._add(Sharing("refresh", (x,), x.truth))

    def product(self, a: Sharing, b: Sharing) -> Sharing:
        """Refreshes `b` if its masks are related to those of `a`."""
        if a.origins & b.origins:
            b = self.refresh(b)
        return self._add(Sharing("isw", (a, b), self.field.products[a.truth, b.truth]))

    def finish(self, table: Array, *outputs: Sharing, join: Array | None = None) -> "Scheme":
        """Checks every input against `table`. `join` is an affine map on a pair of nibbles."""
        truth = outputs[0].truth
        if join is not None:
            _require(self.split is not None and degree(self.split) == degree(join) == 1, "no tower")
            truth = join[truth << 4 | outputs[1].truth]
        _require(np.array_equal(truth, table), "it computes another table")
        self.outputs, self.join = outputs, join
        return self

    def count(self, operation: str) -> int:
        return sum(step.operation == operation for step in self.steps)

    def _add(self, step: Sharing) -> Sharing:
        self.steps.append(step)
        return step


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise FantomlabError(f"the masked S-box is wrong: {problem}")
