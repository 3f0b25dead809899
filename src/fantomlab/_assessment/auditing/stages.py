"""The inputs of an audit.

A class is one value of the secrets under many masks. A block is some classes with one value of the
public inputs. A stage is some blocks that are tested together.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fantomlab._capture import Schedule
from fantomlab._core import Bytes, ranges, spans
from fantomlab._emulator import MOST_RUNS, Machine
from fantomlab._target import Calls, Role

CLASSES = 8
BLOCK_RUNS = CLASSES * MOST_RUNS
MOST_EARLIER_CALLS = 3
_FIRST_RUN = 2000  # numbered apart from a plan's runs and controls
_SWEEP = 256
_TRIES_AT_ONCE = 32

Values = Mapping[str, Bytes]
Series = list[Calls]
"""Some runs, last. Before them, the calls that each one follows."""


@dataclass(frozen=True)
class Setting:
    """What the classes of a block have in common."""

    public: Values
    earlier: int = 0
    """How many calls each run follows. It finds the variables as they left them."""
    same_secrets: bool = True
    """Whether those calls have the run's secrets."""


@dataclass(frozen=True, kw_only=True)
class Stage:
    machine: Machine
    schedule: Schedule
    number: int
    blocks: Sequence[Setting]
    through: int | None = None
    """Keep only the runs that come to this address."""
    tries: int = 1
    """How many times `MOST_RUNS` runs are tried for a class, to find those."""
    _sifted: dict[int, list[Series]] = field(default_factory=dict, init=False)

    def classes(self, block: int) -> list[Series]:
        if self.through is None:
            series = self._draw(block, range(CLASSES), range(1))
            return [[calls.take(rows) for calls in series] for rows in spans(BLOCK_RUNS, MOST_RUNS)]
        if block not in self._sifted:
            self._sifted[block] = [self._sift(block, k, self.through) for k in range(CLASSES)]
        return self._sifted[block]

    def block_of(self, example: int) -> Setting:
        return self.blocks[example // BLOCK_RUNS]

    def _draw(self, block: int, classes: range, tries: range) -> Series:
        """One try of some classes, or some tries of one."""
        first = ((block * CLASSES + classes.start) * self.tries + tries.start) * MOST_RUNS
        size = len(tries) * MOST_RUNS
        series: Series = []
        for call, secrets in enumerate(self._secrets_by_call(block)):
            values = {name: each[classes].repeat(size, 0) for name, each in secrets.items()}
            run = _FIRST_RUN + self.number * (MOST_EARLIER_CALLS + 1) + call
            rows, public = range(first, first + len(classes) * size), self.blocks[block].public
            series.append(replace(self.schedule, run=run).share(rows, {**values, **public}))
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
        return [_joined(parts) for parts in zip(*found, strict=True)]

    def _secrets_by_call(self, block: int) -> list[Values]:
        setting = self.blocks[block]
        backs = range(setting.earlier, -1, -1)
        return [self._secrets(block, 0 if setting.same_secrets else back) for back in backs]

    def _secrets(self, block: int, back: int) -> Values:
        """Two classes are extreme, and the others random."""
        random = np.random.default_rng([self.schedule.seed, self.number, block, back])
        secrets = {}
        for argument in self.schedule.signature.with_role(Role.SECRET):
            values = random.integers(0, 256, (CLASSES, argument.size), np.uint8)
            if block % 4 == 0:
                values[0], values[1] = 0, 0xFF
            elif block == 1:
                values[0] = self.schedule.fixed(argument.name)
            else:  # whole words or bytes of zeros or of ones
                step = random.choice([1, 4, max(argument.size, 1)])
                chosen = np.repeat(random.random((2, argument.size)) < 0.5, step, 1)
                values[:2][chosen[:, : argument.size]] = random.choice([0, 0xFF])
            secrets[argument.name] = values
        if block % 2:  # equal secrets cancel, as in a first key addition
            first, *others = secrets.values()
            for values in others:
                size = min(first.shape[1], values.shape[1])
                values[1, :size] = first[1, :size]
        return secrets


def _joined(parts: Sequence[Calls]) -> Calls:
    names = parts[0].buffers
    return Calls(buffers={name: np.concatenate([p.buffers[name] for p in parts]) for name in names})


def public_values(schedule: Schedule, blocks: int) -> list[Values]:
    """The schedule's own, the extremes, and a sweep that gives each byte all its values."""
    sizes = {
        each.name: each.size for each in schedule.signature.with_role(Role.PUBLIC) if each.size
    }
    if not sizes:
        return [{}] * blocks
    random = np.random.default_rng([schedule.seed, _FIRST_RUN])
    values: list[Values] = [{name: schedule.fixed(name) for name in sizes}]
    values += [{name: np.full(sizes[name], byte, np.uint8) for name in sizes} for byte in (0, 0xFF)]
    while len(values) < blocks:
        ascending = np.arange(_SWEEP, dtype=np.uint8)[:, None]
        sweeps = {name: random.permuted(ascending.repeat(sizes[name], 1), axis=0) for name in sizes}
        values += [{name: sweeps[name][row] for name in sizes} for row in range(_SWEEP)]
    return values[:blocks]


def sweep_blocks(schedule: Schedule) -> int:
    """How many values of the public inputs a whole sweep has."""
    has_public = any(each.size for each in schedule.signature.with_role(Role.PUBLIC))
    return 3 + _SWEEP if has_public else 0
