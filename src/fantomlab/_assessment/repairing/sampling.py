"""Runs some of an audit's inputs again, to learn the words in the blocks that leak."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fantomlab._assessment.auditing.replay import Finding
from fantomlab._assessment.auditing.stages import BLOCK_RUNS, joined
from fantomlab._assessment.repairing.steps import COPIES, HOLDERS, LATCHES, LineStep, State
from fantomlab._assessment.repairing.words import Words
from fantomlab._core import Array, spans
from fantomlab._emulator import Machine, Observation
from fantomlab._firmware import BasicBlock, Statement
from fantomlab._isa import LR, PC, REGISTER_NAMES, SP, Datum, Kind, Term
from fantomlab._target import Calls

_RUNS_A_CLASS = 32
_MOST_EXECUTIONS, _MOST_LINE_EXECUTIONS = 96, 6000
_BYTES_AT_ONCE, _BYTES_A_CYCLE = 200 << 20, 64
_TERMS = (*(term for term in LATCHES if term is not Term.LOGIC_RESULT), Term.REGISTER, Term.MEMORY)
_SEEN_IN = {
    Datum.ADDRESS: Term.ADDRESS,
    Datum.WORD_READ: Term.READ_BUS,
    Datum.LOADED: Term.REGISTER,
    Datum.WORD_WRITTEN: Term.WRITE_BUS,
    Datum.RESULT: Term.ALU,
}
"""The term that shows each datum which comes from no register."""
_REGISTERS = len(REGISTER_NAMES)


class Sample(NamedTuple):
    words: Words
    steps: list[LineStep]
    start: State
    foreign: frozenset[int]
    """The registers that still hold what the harness left. Another caller may leave a share."""


@dataclass
class _Gathered:
    """Of one block. Each part is for some of the runs."""

    occurrences: Array
    uses: list[tuple[Statement, Term, int]]
    parts: list[dict[str, Array]] = field(default_factory=list)


def inputs_of(finding: Finding) -> tuple[Calls, Array]:
    """Some runs of each class of the finding's block, and the class of each."""
    classes = finding.stage.classes(finding.example // BLOCK_RUNS)
    some = [series[-1].take(slice(_RUNS_A_CLASS)) for series in classes]
    return joined(some), np.repeat(np.arange(len(some)), [len(calls) for calls in some])


def sample_blocks(
    machine: Machine, example: Finding, leaking: Mapping[BasicBlock, Collection[int]]
) -> Iterator[tuple[BasicBlock, Sample]]:
    """`leaking` has each block's occurrences that leak. All are run on the inputs of `example`."""
    calls, classes = inputs_of(example)
    at_once = max(_BYTES_AT_ONCE // (_BYTES_A_CYCLE * machine.typical_cycles), 1)
    gathered: dict[BasicBlock, _Gathered] = {}
    for runs in spans(len(calls), at_once):
        rows = _Rows(machine.observe(calls.take(runs), terms=_TERMS))
        for block, occurrences in leaking.items():
            if block not in gathered:
                chosen = _chosen(sorted(occurrences), rows.executions(block), len(block.lines))
                gathered[block] = _Gathered(chosen, [*_uses(block)])
            gathered[block].parts.append(rows.gather(gathered[block]))
    for block in leaking:
        found = gathered.pop(block)
        seen = {x: np.concatenate([part[x] for part in found.parts], -1) for x in found.parts[0]}
        yield block, _sample(machine, block, found.uses, seen, classes)


def _chosen(leaking: list[int], executions: int, lines: int) -> Array:
    """Some that leak, and some of all: a mend must not make another caller's words meet."""
    most = max(min(_MOST_EXECUTIONS, _MOST_LINE_EXECUTIONS // lines) // 2, 1)
    # At random, since even steps would fall in with the period of a loop.
    random = np.random.default_rng(0)
    some = [random.permutation(each)[:most] for each in (leaking, np.arange(executions))]
    return np.asarray(np.unique(np.concatenate([*some, [0]])), np.int64)


def _uses(block: BasicBlock) -> Iterator[tuple[Statement, Term, int]]:
    """The rows that a block's steps need. Those of the operands tell where it begins."""
    for line in block.lines:
        instruction = line.instruction
        words = len(instruction.transfer.registers) if instruction.transfer else 1
        for term in _TERMS:
            yield from ((line, term, part) for part in range(max(words, len(instruction.outputs))))


class _Rows:
    """An observation, by instruction and by holder."""

    def __init__(self, seen: Observation) -> None:
        self._seen, rows = seen, seen.rows
        addresses = np.array([each.address for each in seen.instructions], np.int64)
        self._known = np.unique(addresses)
        self._addresses = addresses[rows["instruction"]]
        keys = self._keys(self._addresses, rows["term"], rows["part"], rows["occurrence"])
        self._order = np.argsort(keys)
        self._sorted = keys[self._order]

        written = np.zeros((len(addresses), _REGISTERS), np.int64)
        for number, each in enumerate(seen.instructions):
            # In the order of the parts: a written-back base comes after the words loaded.
            loaded = each.registers(Datum.LOADED) if each.kind is Kind.LOAD else ()
            registers = [x for x in dict.fromkeys((*loaded, *each.written)) if x != PC]
            written[number, : len(registers)] = registers
        latches = np.array([LATCHES.get(term, HOLDERS) for term in Term])
        registers = written[rows["instruction"], np.minimum(rows["part"], _REGISTERS - 1)]
        holders = np.where(rows["term"] == Term.REGISTER, registers, latches[rows["term"]])
        self._ways = [_Way(seen, holders, runs) for runs in _runs_by_way(seen.cycle)]

    def _keys(self, addresses: Array, terms: Array, parts: Array, occurrences: Array) -> Array:
        places = np.searchsorted(self._known, addresses).astype(np.int64)
        keys = ((places << 5 | terms) << 6 | parts) << 31 | occurrences
        return np.where(np.isin(addresses, self._known), keys, -1)

    def executions(self, block: BasicBlock) -> int:
        own = np.isin(self._addresses, [line.instruction.address for line in block.lines])
        return int(self._seen.rows["occurrence"][own].max(initial=-1)) + 1

    def gather(self, block: _Gathered) -> dict[str, Array]:
        """By (use or holder, execution, run). Uses that no run has come out as nowhere."""
        uses = np.array([(x.instruction.address, *use) for x, *use in block.uses], np.int64)
        addresses, terms, parts = uses.T[..., None]
        keys = self._keys(addresses, terms, parts, block.occurrences)
        at = np.searchsorted(self._sorted, keys).clip(max=len(self._sorted) - 1)
        exists, seen = self._sorted[at] == keys, self._seen
        used = np.flatnonzero(exists.any(axis=1))
        rows = self._order[at[used]]
        made = exists[used, :, None] & (seen.cycle[rows] >= 0)
        never = np.iinfo(np.int32).max
        begins = np.where(made, seen.cycle[rows], never).min(axis=0, initial=never)
        held = np.zeros((2, HOLDERS, *begins.shape), np.uint32)
        for way in self._ways:
            held[..., way.runs] = way.before(begins[:, way.runs[0]])
        found = {"made": made, "old": seen.old[rows], "new": seen.new[rows]}
        for name, values in found.items():
            found[name] = np.zeros((len(uses), *values.shape[1:]), values.dtype)
            found[name][used] = values
        return found | {"held": held[0], "initial": held[1]}


def _runs_by_way(cycles: Array) -> list[Array]:
    """Groups of runs that use the same rows in the same cycles."""
    if (cycles == cycles[:, :1]).all():
        return [np.arange(cycles.shape[1])]
    ways: dict[bytes, list[int]] = {}
    for run, column in enumerate(cycles.T):
        ways.setdefault(column.tobytes(), []).append(run)
    return [np.array(runs) for runs in ways.values()]


class _Way:
    """The arrivals at each holder, in order, for some runs that go the same way."""

    def __init__(self, seen: Observation, holders: Array, runs: Array) -> None:
        self._seen, self.runs, cycles = seen, runs, seen.cycle[:, runs[0]]
        rows = np.flatnonzero(cycles >= 0)
        keys = (holders[rows] << 32 | cycles[rows]) << 6 | seen.rows["part"][rows]
        order = np.argsort(keys)
        self._rows, self._keys = rows[order], keys[order]

    def before(self, cycles: Array) -> Array:
        """(2, holders, cycles, runs): what each holds before those cycles, and at the trigger."""
        holders, last = np.arange(HOLDERS)[:, None], len(self._rows) - 1
        first = np.searchsorted(self._keys, holders << 38)
        latest = np.searchsorted(self._keys, (holders << 32 | cycles) << 6) - 1
        is_used = self._keys[first.clip(max=last)] >> 38 == holders
        initial = self._seen.old[self._rows[first.clip(max=last), None], self.runs]
        initial = initial * is_used[..., None]
        held = self._seen.new[self._rows[latest, None], self.runs]
        held = np.where((latest >= first)[..., None], held, initial)
        return np.stack([held, np.broadcast_to(initial, held.shape)])


def _sample(
    machine: Machine,
    block: BasicBlock,
    uses: list[tuple[Statement, Term, int]],
    seen: Mapping[str, Array],
    classes: Array,
) -> Sample:
    reached = seen["made"].any(axis=0)
    words, rows = Words(reached, classes), {use: number for number, use in enumerate(uses)}
    steps = [_step(machine, line, rows, seen, words) for line in block.lines]
    holds = [words.number(values) for values in seen["held"]]
    holds[LATCHES[Term.LOGIC_RESULT]] = holds[LATCHES[Term.ALU]]
    for (_, latch), holder in COPIES.items():
        holds[holder] = holds[LATCHES[latch]]
    arguments = min(len(machine.image.signature.parameters), 4)
    untouched = ((seen["held"] == seen["initial"]) & reached).any(axis=(1, 2))
    foreign = {register for register in range(arguments, LR) if untouched[register]} - {SP}
    return Sample(words, steps, State(holds, {}), frozenset(foreign))


def _step(
    machine: Machine,
    line: Statement,
    rows: Mapping[tuple[Statement, Term, int], int],
    seen: Mapping[str, Array],
    words: Words,
) -> LineStep:
    instruction, transfer = line.instruction, line.instruction.transfer

    def numbers(term: Term, count: int, which: str = "new") -> list[int]:
        return [words.number(seen[which][rows[line, term, part]]) for part in range(count)]

    counts = {x: len(instruction.registers(x)) for x in instruction.opcode.effects if x in _SEEN_IN}
    counts |= {Datum.RESULT: 1} if instruction.compares else {}
    own = {datum: numbers(_SEEN_IN[datum], count) for datum, count in counts.items()}
    ran = seen["made"][[rows[line, term, 0] for term in _TERMS]].any(axis=0)
    mask = words.mask(ran) if line.needs_it else 0
    if transfer is None:
        return LineStep(line=line, words=own, ran=mask)

    board, addresses = machine.image.board, seen["new"][rows[line, Term.ADDRESS, 0]]
    in_ram = ran & np.any(
        [(x.start <= addresses) & (addresses < x.stop) for x in board.ram], axis=0
    )
    in_flash = (board.flash.start <= addresses) & (addresses < board.flash.stop)
    is_store = instruction.kind is Kind.STORE
    own_bytes = np.uint32((1 << 8 * transfer.width) - 1) << 8 * (addresses & 3)
    return LineStep(
        line=line,
        words=own,
        overwritten=numbers(Term.MEMORY, len(transfer.registers) * is_store, "old"),
        wiped=words.number(seen["new"][rows[line, Term.WRITE_BUS, 0]] & ~own_bytes),
        ran=mask,
        in_ram=words.mask(in_ram) if in_ram.any() else None,
        is_device=bool((ran & ~in_ram & ~in_flash).any()) or not ran.any(),
    )
