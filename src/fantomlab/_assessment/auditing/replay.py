"""Makes runs of an audit again, to see what led to a row that leaks."""

import hashlib
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from fantomlab._assessment.auditing.stages import BLOCK_RUNS, Series, Stage
from fantomlab._assessment.auditing.values import CLASSES
from fantomlab._capture import EmulatedBench
from fantomlab._core import Array
from fantomlab._emulator import CELLS, MOST_RUNS, SampleMap, cell_events, find_partner
from fantomlab._isa import VALUE_TERMS, Kind, Term
from fantomlab._target import Calls

_KEPT_INPUTS = 256 << 20
_CYCLES_TO_COMPARE = 4_000_000
_GLANCE, _FEWEST_COMPARED, _MOST_COMPARED = 4, 16, 64
"""Runs of each class."""
_NO_STORES = np.empty(0, np.int64)
_PART_BITS = 6
_LONGEST = 20
"""The cycles within which an instruction has used all its terms."""
_CLEAR_EXCESS = 100
"""Of Pearson's statistic, which chance keeps near 7. A bit that a secret fixes gives some 500."""


class Finding(NamedTuple):
    stage: Stage
    example: int
    """A run that reaches the row."""
    address: int
    occurrence: int
    term: int
    part: int
    cell: int
    score: float
    one_path: bool
    """Whether the runs of each block of its stage all go the same way."""

    @property
    def row(self) -> tuple[int, int, int, int]:
        return self.address, self.occurrence, self.term, self.part


@dataclass
class Replay:
    """One run of the audit, made again."""

    bench: EmulatedBench
    series: Series
    samples: SampleMap

    def start(self, finding: Finding) -> int | None:
        """The first cycle of the finding's execution, if this run has it."""
        starts = self.samples.executions.get(finding.address, [])
        if finding.occurrence >= len(starts):
            return None
        cycle = starts[finding.occurrence]
        return cycle if self.samples.path[cycle].executed else None

    def context(self, finding: Finding) -> object:
        """The calls that lead to the finding's row, and its partner. None if it is not reached."""
        cycle, term = self.start(finding), Term(finding.term)
        if cycle is None:
            return None
        partner = None if term in VALUE_TERMS else self.partner(cycle, term, finding.part)
        other = None if partner is None else self.samples.path[partner].instruction.address
        return self.samples.calls[cycle], other

    def execution(self, cycle: int) -> tuple[int, int]:
        """The address and occurrence."""
        address = self.samples.path[cycle].instruction.address
        return address, bisect_right(self.samples.executions[address], cycle) - 1

    def partner(self, cycle: int, term: Term, part: int) -> int | None:
        if term is not Term.MEMORY:
            return find_partner(self.samples, cycle, term, part)
        address, occurrence = self.execution(cycle)
        stores, cycles = self._earlier_stores.get(address, (_NO_STORES, _NO_STORES))
        at = np.searchsorted(stores, key := occurrence << _PART_BITS | part)
        return int(cycles[at]) if at < len(stores) and stores[at] == key else None

    @cached_property
    def _earlier_stores(self) -> dict[int, tuple[Array, Array]]:
        """By instruction: its stores that replace an earlier one's word, and that one's cycle."""
        if len(self.series) > 1:  # a later call cannot be observed
            return {}
        seen = self.bench.machine.observe(self.series[0], terms=[Term.ADDRESS])
        stores = np.array([each.kind is Kind.STORE for each in seen.instructions])
        rows = np.flatnonzero(stores[seen.rows["instruction"]])
        rows = rows[np.argsort(seen.new[rows, 0] >> 2, kind="stable")]
        again = np.flatnonzero(np.diff(seen.new[rows, 0] >> 2) == 0)
        later, cycles = seen.rows[rows[again + 1]], seen.cycle[rows[again], 0]
        addresses = np.array([each.address for each in seen.instructions])[later["instruction"]]
        keys = later["occurrence"].astype(np.int64) << _PART_BITS | later["part"]
        order = np.lexsort([keys, addresses])
        distinct, firsts = np.unique(addresses[order], return_index=True)
        return {
            address: (keys[own], cycles[own])
            for address, own in zip(distinct.tolist(), np.split(order, firsts)[1:], strict=True)
        }


class Replays:
    def __init__(self, bench: EmulatedBench) -> None:
        self._bench = bench
        self._blocks: dict[tuple[int, int], _Block] = {}
        self._maps: dict[bytes, SampleMap] = {}
        """By a digest of the path. Runs that go the same way share what one has worked out."""
        self._spare_cycles = _CYCLES_TO_COMPARE
        # With large arguments, the inputs of all blocks would take gigabytes.
        block_bytes = BLOCK_RUNS * bench.image.signature.job_size
        self._inputs = lru_cache(max(_KEPT_INPUTS // block_bytes, 1))(lambda draw: draw())

    def find(self, finding: Finding) -> tuple[Replay, int]:
        """A run of the finding's block that comes to its row, and the cycle in which it does."""
        block, within = self._block(finding), finding.example % BLOCK_RUNS
        run = self._guiltiest(block, finding)
        reaching = (each for each in block.made.values() if each.start(finding) is not None)
        run = run or next(reaching, None) or block.run(*divmod(within, MOST_RUNS))
        return run, run.samples.executions[finding.address][finding.occurrence]

    def shows_more(self, finding: Finding, cycle: int) -> bool:
        """Whether a bit of the transition at `cycle` tells clearly more than its two words do."""
        classes = self._block(finding).classes
        if len(classes[0]) > 1:  # a later call cannot be observed
            return False
        samples = [calls.take(slice(_MOST_COMPARED)) for (calls,) in classes if len(calls)]
        words = [_words(self._bench, calls, finding, [cycle]) for calls in samples]
        old, new = [x.old[x.made] for x in words], [x.new[x.made] for x in words]
        flips = [a ^ b for a, b in zip(old, new, strict=True)]
        return bool((_pearson(flips) > 2 * (_pearson(old) + _pearson(new)) + _CLEAR_EXCESS).any())

    def _block(self, finding: Finding) -> "_Block":
        number = finding.example // BLOCK_RUNS
        key = finding.stage.number, number
        if key not in self._blocks:
            draw = partial(finding.stage.classes, number)
            self._blocks[key] = _Block(self._bench, partial(self._inputs, draw), self._maps)
        return self._blocks[key]

    def _guiltiest(self, block: "_Block", finding: Finding) -> Replay | None:
        """Where randomness chooses among ways to a row, perhaps only one of them leaks."""
        if finding.one_path or finding.cell == CELLS or len(block.classes[0]) > 1:
            return None
        cycles = self._bench.machine.typical_cycles
        if not block.compared:
            affordable = min(self._spare_cycles // (2 * CLASSES * cycles), _MOST_COMPARED)
            if affordable < _FEWEST_COMPARED:
                return None
            block.compared = affordable
            self._spare_cycles -= CLASSES * affordable * cycles
        if len(block.contexts(finding, _GLANCE)) < 2:
            return None
        events = block.events(finding)
        ways = block.contexts(finding, block.compared).values()
        return block.run(*max(ways, key=lambda runs: _score(runs, events))[0])


class _Block:
    def __init__(
        self,
        bench: EmulatedBench,
        classes: Callable[[], list[Series]],
        maps: dict[bytes, SampleMap],
    ) -> None:
        self._bench, self._classes, self._maps = bench, classes, maps
        self.made: dict[tuple[int, int], Replay] = {}
        self.compared = 0
        """How many runs of each class may be made again."""

    @property
    def classes(self) -> list[Series]:
        return self._classes()

    def run(self, number: int, row: int) -> Replay:
        if (number, row) not in self.made:
            bench, series = self._bench, [calls.take([row]) for calls in self.classes[number]]
            path = bench.machine.path_after(series)
            samples = SampleMap(bench.image, path, bench.options["samples_per_cycle"])
            way = hashlib.sha256(samples.path.entries.data)
            way.update(samples.path.on_ram_bus.data)
            samples = self._maps.setdefault(way.digest(), samples)
            self.made[number, row] = Replay(bench, series, samples)
        return self.made[number, row]

    def contexts(self, finding: Finding, count: int) -> dict[object, list[tuple[int, int]]]:
        """The first `count` runs of each class, by how they come to the finding's row."""
        found: dict[object, list[tuple[int, int]]] = {}
        for number, (calls,) in enumerate(self.classes):
            for row in range(min(count, len(calls))):
                found.setdefault(self.run(number, row).context(finding), []).append((number, row))
        found.pop(None, None)
        return found

    def events(self, finding: Finding) -> Array:
        """(classes, runs): whether each has the event of the finding's cell."""
        events = np.zeros((CLASSES, self.compared), bool)
        for number, (calls,) in enumerate(self.classes):
            runs = [self.run(number, row) for row in range(min(self.compared, len(calls)))]
            if cycles := {cycle for run in runs if (cycle := run.start(finding)) is not None}:
                old, new, _ = _words(self._bench, calls.take(slice(len(runs))), finding, cycles)
                events[number, : len(runs)] = cell_events(old ^ new, finding.cell)
        return events


class _Words(NamedTuple):
    """Of one row, for each call. Both are 0 where it is not `made`."""

    old: Array
    new: Array
    made: Array


def _words(bench: EmulatedBench, calls: Calls, finding: Finding, starts: Iterable[int]) -> _Words:
    """In the calls that come to the finding's instruction in one of the cycles `starts`."""
    within = [cycle + step for cycle in starts for step in range(_LONGEST)]
    seen = bench.machine.observe(calls, terms=[Term(finding.term)], cycles=within)
    for row, (instruction, *use) in enumerate(seen.rows.tolist()):
        if (seen.instructions[instruction].address, *use) == finding.row:
            return _Words(seen.old[row], seen.new[row], seen.cycle[row] >= 0)
    zeros = np.zeros(len(calls), np.uint32)
    return _Words(zeros, zeros, zeros.astype(bool))


def _pearson(classes: list[Array]) -> Array:
    """For each bit, the statistic of its rate between the classes' words."""
    sizes = np.array([[len(words)] for words in classes])
    counts = np.array([(words[:, None] >> np.arange(32) & 1).sum(axis=0) for words in classes])
    rate = counts.sum(axis=0) / max(sizes.sum(), 1)
    spread = np.maximum(sizes * rate * (1 - rate), np.finfo(float).tiny)
    return np.asarray(((counts - sizes * rate) ** 2 / spread).sum(axis=0))


def _score(runs: list[tuple[int, int]], events: Array) -> float:
    """By how much Pearson's statistic of these runs exceeds what chance gives."""
    classes, rows = np.array(runs).T
    sizes = np.bincount(classes)
    counts = np.bincount(classes, events[classes, rows])[sizes > 0]
    sizes, rate = sizes[sizes > 0], events[classes, rows].mean()
    if rate in (0, 1):
        return -np.inf
    return float(((counts - sizes * rate) ** 2 / (sizes * rate * (1 - rate))).sum() - len(sizes))
