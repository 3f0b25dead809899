"""Runs one stage of an audit, in threads and in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from queue import SimpleQueue

import numpy as np

from fantomlab._analysis import Dependence, DependenceTest
from fantomlab._assessment.auditing.stages import BLOCK_RUNS, CLASSES, Stage
from fantomlab._core import Array, ordered_map
from fantomlab._emulator import CELLS, EmulationError, TableFullError, Tally
from fantomlab._isa import Term
from fantomlab._target import FLASH_BASE

_MEMORY = 600 << 20
_ROW_BYTES = CLASSES * (CELLS + 2) + 8 * (CELLS + 1) + 60
_ROWS_A_CYCLE_AND_TERM = 0.5  # more than most code has
_FEWEST_ROWS = 4096


@dataclass(frozen=True)
class Survey:
    """The test of some of a stage's rows."""

    stage: Stage
    rows: Array
    """As in an `Observation`, but `instruction` is an address. Sorted."""
    test: Dependence
    """It has a row's strongest bit, its strongest weight, and whether it is reached."""
    faults: list[str]
    """Why blocks were left out."""

    @property
    def one_path(self) -> bool:
        """Whether each row is reached by all runs of a block, or by none."""
        return bool((self.test.runs == self.test.blocks * BLOCK_RUNS).all())


_Workplace = tuple[Tally, DependenceTest]


def survey(
    stage: Stage, terms: Sequence[Term], threads: int, advance: Callable[[float], object]
) -> list[Survey]:
    """A long target takes several passes, each over a part of its rows. Advances by blocks."""
    expected = int(stage.machine.typical_cycles * len(terms) * _ROWS_A_CYCLE_AND_TERM) + 1
    threads = min(threads, len(stage.blocks), max(2, _MEMORY // (_ROW_BYTES * expected)))
    room = _MEMORY // (_ROW_BYTES * threads)
    while True:
        parts, capacity = -(-expected // room), min(room, max(expected, _FEWEST_ROWS))
        try:
            surveys = []
            for part in range(parts):
                places = [
                    (Tally(terms, CLASSES, capacity, part, parts), DependenceTest(capacity, CELLS))
                    for _ in range(threads)
                ]
                faults = []
                for fault in _fill(stage, places):
                    faults += [fault] if fault else []
                    advance(1 / parts)
                surveys.append(Survey(stage, *_merged(stage, places), faults))
        except TableFullError:
            expected = capacity * parts * (2 if capacity == room else 8)
        else:
            return surveys


def _fill(stage: Stage, places: list[_Workplace]) -> Iterator[str | None]:
    """Gives each block's fault, if the target has one on its inputs."""
    idle: SimpleQueue[_Workplace] = SimpleQueue()
    for place in places:
        idle.put(place)

    def add(block: int) -> str | None:
        tally, test = idle.get()
        try:
            classes = stage.classes(block)
            sizes = np.array([len(series[-1]) for series in classes])
            for number, series in enumerate(classes):
                if sizes[number]:
                    stage.machine.tally(series, tally, number)
                else:
                    tally.emptied(number)
            runs = np.ascontiguousarray(tally.runs[:, : len(tally.rows)])
            test.update(block, tally.counts, runs, tally.witness, sizes)
        except EmulationError as error:
            return str(error)
        finally:
            idle.put((tally, test))
        return None

    return ordered_map(add, range(len(stage.blocks)), len(places))


def _merged(stage: Stage, places: list[_Workplace]) -> tuple[Array, Dependence]:
    """Empties `places`, so that their memory is let go as soon as it can be."""
    keys, tests = [tally.rows.copy() for tally, _ in places], [test for _, test in places]
    places.clear()
    rows = np.concatenate(keys)
    addresses = np.array([each.address for each in stage.machine.instructions], np.int64)
    rows["instruction"] = addresses[rows["instruction"]]
    order = rows["instruction"].astype(np.int64) - FLASH_BASE
    for name, bits in (("occurrence", 31), ("term", 5), ("part", 5)):
        order = order << bits | rows[name]
    _, firsts, numbers = np.unique(order, return_index=True, return_inverse=True)
    whole = DependenceTest(len(firsts), CELLS)
    for own in np.split(numbers, np.cumsum([len(each) for each in keys])[:-1]):
        whole.merge(tests.pop(0), own)
    return rows[firsts], whole.compute(len(firsts), CELLS // 2)
