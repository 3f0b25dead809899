"""The inputs of an audit.

A class is one value of the secrets under many masks. A block is some classes with one value of the
public inputs. A stage is some blocks that are tested together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fantomlab._assessment.auditing.values import CLASSES, Values, class_secrets, number_of
from fantomlab._capture import Schedule
from fantomlab._core import ranges, spans
from fantomlab._emulator import MOST_RUNS, Machine
from fantomlab._target import Calls

BLOCK_RUNS = CLASSES * MOST_RUNS
LONGEST_CHAIN = 300
_FIRST_RUN = 2000  # numbered apart from a plan's runs and controls
_TRIES_AT_ONCE = 32

Series = list[Calls]
"""Some runs, last. Before them, the calls that each one follows."""


@dataclass(frozen=True)
class Setting:
    """What the classes of a block have in common."""

    public: Values
    earlier: Sequence[Values] = ()
    """The public values of the calls that each run follows. It finds the variables they left."""
    same_secrets: bool = True
    """Whether those calls have the run's secrets."""


@dataclass(frozen=True, kw_only=True)
class Stage:
    machine: Machine
    schedule: Schedule
    number: int
    blocks: Sequence[Setting]
    chained: bool = False
    """Whether each block's earlier calls are the blocks before it, which then run only once."""
    through: int | None = None
    """Keep only the runs that come to this address."""
    tries: int = 1
    """How many times `MOST_RUNS` runs are tried for a class, to find those."""
    _sifted: dict[int, list[Series]] = field(default_factory=dict, init=False)

    def classes(self, block: int, first_call: int = 0) -> list[Series]:
        if self.through is None:
            series = self._draw(block, range(CLASSES), range(1), first_call)
            return [[calls.take(rows) for calls in series] for rows in spans(BLOCK_RUNS, MOST_RUNS)]
        if block not in self._sifted:
            self._sifted[block] = [self._sift(block, k, self.through) for k in range(CLASSES)]
        return self._sifted[block]

    def block_of(self, example: int) -> Setting:
        return self.blocks[example // BLOCK_RUNS]

    def _draw(self, block: int, classes: range, tries: range, first_call: int = 0) -> Series:
        """One try of some classes, or some tries of one."""
        setting, block = self.blocks[block], 0 if self.chained else block
        size = len(tries) * MOST_RUNS
        first = ((block * CLASSES + classes.start) * self.tries + tries.start) * MOST_RUNS
        rows, publics = (
            range(first, first + len(classes) * size),
            [*setting.earlier, setting.public],
        )
        series: Series = []
        for call in range(first_call, len(publics)):
            index = block if setting.same_secrets else block + call
            # Calls with the same secrets must all make them from one public value.
            number, like = number_of(publics[call]), publics[0 if setting.same_secrets else call]
            secrets = class_secrets(self.schedule, self.number, index, number, like)
            values = {name: each[classes].repeat(size, 0) for name, each in secrets.items()}
            schedule = replace(self.schedule, run=_FIRST_RUN + self.number * LONGEST_CHAIN + call)
            series.append(schedule.share(rows, {**values, **publics[call]}))
        return series

    def _sift(self, block: int, number: int, address: int) -> Series:
        found: list[Series] = []
        missing = MOST_RUNS
        for tries in ranges(range(self.tries), _TRIES_AT_ONCE):
            series = self._draw(block, range(number, number + 1), tries)
            rows = np.flatnonzero(self.machine.reaches(series, address))[:missing].tolist()
            found.append([calls.take(rows) for calls in series])
            missing -= len(rows)
            if not missing:
                break
        return [joined(parts) for parts in zip(*found, strict=True)]


def joined(parts: Sequence[Calls]) -> Calls:
    names = parts[0].buffers
    buffers = {name: np.concatenate([p.buffers[name] for p in parts]) for name in names}
    return Calls(buffers=buffers, signature=parts[0].signature)


def chain(publics: Sequence[Values], *, same_secrets: bool) -> list[Setting]:
    return [Setting(public, publics[:call], same_secrets) for call, public in enumerate(publics)]
