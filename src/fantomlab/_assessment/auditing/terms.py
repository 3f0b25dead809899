"""Chooses the stages of an audit, and decides which of their rows leak."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from fantomlab._analysis import smallest_bias
from fantomlab._assessment.auditing.blame import blame
from fantomlab._assessment.auditing.replay import Finding
from fantomlab._assessment.auditing.result import TermAudit
from fantomlab._assessment.auditing.stages import (
    BLOCK_RUNS,
    LONGEST_CHAIN,
    Setting,
    Stage,
    chain,
)
from fantomlab._assessment.auditing.survey import Survey, survey
from fantomlab._assessment.auditing.values import CLASSES, Values, public_values, sweep_blocks
from fantomlab._assessment.constant_time.secrets import SecretTracking
from fantomlab._assessment.narrowing.rows import RowRulings
from fantomlab._assessment.narrowing.rules import Narrowing
from fantomlab._assessment.narrowing.sieve import Sieve
from fantomlab._assessment.run.fold import Workers
from fantomlab._assessment.run.forecast import LONGEST_AUDITED, SHORTER_CALL
from fantomlab._capture import EmulatedBench, Schedule
from fantomlab._core import Array, plural, progress_bar, usable_cores
from fantomlab._emulator import UnsupportedError
from fantomlab._isa import Term

_BLOCKS, _FEWEST_BLOCKS, _CLOSER_BLOCKS, _PATH_BLOCKS, _SHORTEST_CHAIN = 64, 4, 4, 2, 4
_CYCLES = 4 * 10**9
"""Bounds the first stage of a long target, and all the closer looks together."""
_SWEEP_CYCLES = 4 * 10**10
"""A sweep of the public inputs is worth minutes, since one value may be a mode that leaks."""
_CHAIN_CYCLES = 3 * 10**8
_FREE_CYCLES = 5 * 10**7
"""So few take no time worth saving."""
_SHORTEST_RUN = 500
"""In cycles. Starting a run takes about as long."""
_CYCLES_A_BYTE = 4
"""What drawing and copying a byte of the inputs is worth."""
_RARE = 1 / 4
_MOST_TRIES = 256
_LARGEST_BIAS = 0.25
_MOST_FINDINGS = 30_000
"""Of one pass. More come from long loops that leak throughout."""


class _Coverage(NamedTuple):
    """Of an instruction, by its best-tested row."""

    runs: int
    blocks: int
    block: Setting
    """One that reaches it."""


def audit_terms(
    bench: EmulatedBench,
    schedule: Schedule,
    workers: Workers,
    *,
    alpha: float,
    power: float,
    tracking: SecretTracking,
    masked: bool,
    runs: int | None = None,
    most_runs: int | None = None,
    sieve: Sieve | None = None,
) -> TermAudit:
    """`runs` sets the first stage's size. `most_runs` only lowers it, and only to save time."""
    if (typical := bench.machine.typical_cycles) > LONGEST_AUDITED and not runs:
        doubt = (
            f"the audit was not made: the call has {typical:,} cycles, and beyond "
            f"{LONGEST_AUDITED:,} it takes hours or days; {SHORTER_CALL}, or insist with "
            "`audit --runs 4000`"
        )
        return TermAudit(doubts=[doubt])
    try:
        auditor = _surveyed(bench, schedule, workers, tracking, masked, runs, most_runs)
    except UnsupportedError as error:
        return TermAudit(doubts=[f"the audit needs the batch engine, which cannot run {error}"])
    tested = auditor.decide(alpha, power, tracking.on_secrets, sieve)
    blocks, sweep = auditor.first_blocks, sweep_blocks(schedule)
    if blocks >= sweep or tested.leaks:
        return tested
    note = (
        f"the audit tried only {blocks} of the 256 values of each public byte; "
        f"`audit --runs {sweep * BLOCK_RUNS}` tries them all"
    )
    return replace(tested, notes=[note])


def leaking_rows(
    bench: EmulatedBench,
    schedule: Schedule,
    workers: Workers,
    *,
    alpha: float,
    tracking: SecretTracking,
    runs: int | None,
) -> tuple[list[Finding], set[int]]:
    """Of masked code, without the work of naming lines. Also the addresses that the runs reach."""
    return _surveyed(bench, schedule, workers, tracking, True, runs, None).rows(alpha)


def _surveyed(
    bench: EmulatedBench,
    schedule: Schedule,
    workers: Workers,
    tracking: SecretTracking,
    masked: bool,
    runs: int | None,
    most_runs: int | None,
) -> "_Auditor":
    typical = bench.machine.typical_cycles
    cycles = max(typical, _SHORTEST_RUN, _CYCLES_A_BYTE * schedule.signature.job_size) * BLOCK_RUNS
    blocks, sweep = min(_BLOCKS, max(_CYCLES // cycles, _FEWEST_BLOCKS)), sweep_blocks(schedule)
    if most_runs:
        blocks = min(blocks, max(-(-most_runs // BLOCK_RUNS), _FREE_CYCLES // cycles, 2))
    if masked or not most_runs:
        blocks = max(blocks, min(sweep, _SWEEP_CYCLES // cycles))
    if runs:
        blocks = max(-(-runs // BLOCK_RUNS), 2)
    publics = public_values(schedule, blocks)
    paths: list[Values] = [
        {name: np.frombuffer(value, np.uint8) for name, value in public.items()}
        for public in tracking.public_values
    ]
    auditor = _Auditor(bench, schedule, workers)
    auditor.survey("audit", [Setting(public) for public in publics])
    for public in paths if len(paths) > 1 else ():
        auditor.survey("audit: another path", [Setting(public)] * _PATH_BLOCKS)
    if bench.image.statics:
        # Variables that are only written still meet what an earlier call left in them.
        cheap = min(_CHAIN_CYCLES // cycles, 5 * blocks)
        length = tracking.consecutive and max(tracking.consecutive, cheap)
        length = max(min(length, LONGEST_CHAIN, _CYCLES // cycles), _SHORTEST_CHAIN)
        auditor.survey_chains(paths or publics[:1], length, schedule.seed)
        if tracking.consecutive and sweep:
            swept = chain([publics[0], *publics[:sweep]], same_secrets=False)
            auditor.survey("audit: later calls", swept, chained=True)
    # Unmasked code leaks on its common paths already, and may have countless rare ones.
    if masked:
        auditor.look_closer(max(blocks, _CYCLES // cycles))
    return auditor


class _Auditor:
    def __init__(self, bench: EmulatedBench, schedule: Schedule, workers: Workers) -> None:
        self._bench, self._workers = bench, workers
        self._terms = [term for term in Term if bench.weights[term]]
        self._first = Stage(machine=bench.machine, schedule=schedule, number=0, blocks=[])
        self._stages: list[Stage] = []
        self._surveys: list[Survey] = []
        self._coverage: dict[int, _Coverage] = {}
        self._rare: dict[int, _Coverage] = {}

    def survey(self, task: str, blocks: list[Setting], *, chained: bool = False) -> None:
        known, enough = set(self._coverage), _RARE * len(blocks) * BLOCK_RUNS
        for address, seen in self._survey(task, blocks, chained=chained).items():
            if seen.runs >= enough:
                self._rare.pop(address, None)
            elif address not in known:
                self._rare[address] = seen

    def survey_chains(self, paths: list[Values], length: int, seed: int) -> None:
        """Calls in a row, with one secret and with new ones. A path follows itself, then others."""
        twice = [public for public in paths for _ in range(2)][:LONGEST_CHAIN]
        mixed = np.random.default_rng(seed).integers(len(paths), size=max(length - len(twice), 0))
        publics = twice + [paths[number] for number in mixed]
        for same_secrets in (True, False):
            self.survey(
                "audit: later calls", chain(publics, same_secrets=same_secrets), chained=True
            )

    def look_closer(self, spare_blocks: int) -> None:
        """Test each rare path by itself. Among all runs, its few would be drowned."""
        rare = self._rare
        while rare and spare_blocks >= _CLOSER_BLOCKS:
            address = min(rare, key=lambda at: (rare[at].runs, at))
            seen = rare[address]
            chance = seen.runs / (seen.blocks * BLOCK_RUNS)
            tries = min(math.ceil(1 / chance), _MOST_TRIES, max(spare_blocks // 8, 1))
            spare_blocks -= _CLOSER_BLOCKS * (1 + tries) * (1 + len(seen.block.earlier))
            blocks = [seen.block] * _CLOSER_BLOCKS
            found = self._survey("audit: a rare path", blocks, through=address, tries=tries)
            on_the_path = found[address].runs if address in found else math.inf
            rare = {
                at: each
                for at, each in rare.items()
                if at != address and (at not in found or found[at].runs < on_the_path)
            }

    def _survey(self, task: str, blocks: list[Setting], **details: Any) -> dict[int, _Coverage]:
        number, threads = len(self._stages), self._workers.threads or usable_cores()
        stage = replace(self._first, number=number, blocks=blocks, **details)
        with progress_bar(self._workers.progress, task, len(blocks), unit="blocks", delay=1) as bar:
            surveys = survey(stage, self._terms, threads, bar.update)
        self._stages.append(stage)
        self._surveys += surveys
        found = _coverage(surveys)
        for address, seen in found.items():
            known = self._coverage.get(address, seen)
            self._coverage[address] = max(seen, known, key=_resolution)
        return found

    @property
    def first_blocks(self) -> int:
        return len(self._stages[0].blocks)

    def rows(self, alpha: float) -> tuple[list[Finding], set[int]]:
        level = alpha / max(sum(each.test.tests for each in self._surveys), 1)
        findings = [x for each in self._surveys for x in _findings(each, level, None)[0]]
        return findings, set[int]().union(*(each.reached for each in self._surveys))

    def decide(
        self, alpha: float, power: float, on_secrets: frozenset[int], sieve: Sieve | None
    ) -> TermAudit:
        faults = [fault for each in self._surveys for fault in each.faults]
        doubts = [f"the audit could not test some inputs: {fault}" for fault in faults[:1]]
        if not self._coverage:
            return TermAudit(doubts=doubts or ["no instruction uses a term of the model"])
        tests = sum(each.test.tests for each in self._surveys)
        level = alpha / max(tests, 1)
        strongest = dict.fromkeys(sorted(self._coverage), 0.0)
        rulings = RowRulings(sieve, self._first.schedule) if sieve else None
        findings, unsorted = [], set[int]()
        for each in self._surveys:
            kept, others = _findings(each, level, rulings)
            findings += kept
            unsorted |= others
            for address, score in _peaks(each):
                strongest[address] = max(strongest.get(address, 0.0), score)
        runs, blocks = (np.array([seen[i] for seen in self._coverage.values()]) for i in range(2))
        biases = smallest_bias(runs, blocks, CLASSES, level, power)
        weak = [at for at, bias in zip(self._coverage, biases, strict=True) if bias > _LARGEST_BIAS]
        weak += on_secrets.difference(*(each.reached for each in self._surveys))
        if weak:
            doubts.append(
                f"too few runs reach {plural(len(weak), 'instruction')} for the audit to test "
                f"them, the first in {self._bench.image.locate(min(weak))}"
            )
        leaks, exempt = blame(self._bench, findings, sieve.narrowing if sieve else Narrowing())
        unsorted -= {site.address for x in leaks for site in (x, x.partner) if site}
        if unsorted:
            doubts.append(
                f"of {plural(len(unsorted), 'leaking instruction')} the audit cannot tell whether "
                "every execution is out of scope or allowed, the first in "
                f"{self._bench.image.locate(min(unsorted))}"
            )
        publics = {
            b"".join(value.tobytes() for value in block.public.values())
            for stage in self._stages
            for block in stage.blocks
        }
        return TermAudit(
            leaks=leaks,
            exempt=tuple(exempt),
            doubts=doubts,
            terms=[term.label for term in self._terms],
            runs=sum(_runs(stage, self._surveys) for stage in self._stages),
            secrets=CLASSES * sum(_secret_blocks(stage) for stage in self._stages),
            public_values=len(publics - {b""}),
            instructions=len(self._coverage),
            tests=tests,
            alpha=alpha,
            threshold=-float(special.ndtri(level)),
            smallest_bias=float(biases.min()),
            smallest_bias_anywhere=float(biases.max()),
            one_path=all(each.one_path for each in self._surveys),
            strongest=sorted(strongest.items()),
        )


def _secret_blocks(stage: Stage) -> int:
    return 1 if stage.chained and stage.blocks[0].same_secrets else len(stage.blocks)


def _resolution(seen: _Coverage) -> float:
    """Grows as the smallest bias falls."""
    return seen.runs / math.sqrt(seen.blocks + 4)


def _coverage(surveys: list[Survey]) -> dict[int, _Coverage]:
    rows = np.concatenate([each.rows for each in surveys])
    runs, blocks = map(np.concatenate, zip(*(each.resolved() for each in surveys), strict=True))
    examples = np.concatenate([each.test.example for each in surveys])
    order = np.lexsort([rows["part"], rows["term"], rows["occurrence"], -runs])
    order = order[runs[order] > 0]
    # A branch has such rows only when taken. If that is rare, the code at its target tells.
    if (others := rows["term"][order] != Term.BRANCH_SHADOW).any():
        order = order[others]
    addresses, firsts = np.unique(rows["instruction"][order], return_index=True)
    return {
        address: _Coverage(
            int(runs[row]), int(blocks[row]), surveys[0].stage.block_of(examples[row])
        )
        for address, row in zip(addresses.tolist(), order[firsts], strict=True)
    }


def _runs(stage: Stage, surveys: list[Survey]) -> int:
    return max(int(each.test.runs.max(initial=0)) for each in surveys if each.stage is stage)


def _peaks(found: Survey) -> list[tuple[int, float]]:
    order = np.argsort(-found.test.score)
    addresses, firsts = np.unique(
        found.rows["instruction"][found.test.row[order]], return_index=True
    )
    return list(zip(addresses.tolist(), found.test.score[order[firsts]].tolist(), strict=True))


def _findings(
    found: Survey, level: float, rulings: RowRulings | None
) -> tuple[list[Finding], set[int]]:
    """With the addresses at which a leak that counts may hide among those that do not."""
    test, one_path = found.test, found.one_path
    leaking = np.flatnonzero(test.p < level)
    rows = found.rows[test.row[leaking]]
    exempt = rulings.exempt(rows, one_path) if rulings else np.zeros(len(rows), bool)
    kept, unsorted = np.ones(len(rows), bool), set()
    for some in (exempt, ~exempt):  # so that neither uses up the other's room
        kept[some] = _first_of_each(rows["instruction"][some])
    if rulings:
        unsorted = set(rows["instruction"][~kept & ~exempt].tolist())
        if not (one_path and rulings.one_path):  # A row is then not always one caller's.
            unsorted |= rulings.shared.intersection(np.unique(rows["instruction"]).tolist())
    chosen = leaking[kept]
    return [
        Finding(found.stage, example, address, occurrence, term, part, cell, score, one_path)
        for example, (address, occurrence, term, part), cell, score in zip(
            test.example[test.row[chosen]].tolist(),
            found.rows[test.row[chosen]].tolist(),
            test.cell[chosen].tolist(),
            test.score[chosen].tolist(),
            strict=True,
        )
    ], unsorted


def _first_of_each(addresses: Array) -> Array:
    """Of sorted addresses, all if there is room."""
    if len(addresses) <= _MOST_FINDINGS:
        return np.ones(len(addresses), bool)
    rank = np.arange(len(addresses)) - np.searchsorted(addresses, addresses)
    return np.asarray(rank < max(_MOST_FINDINGS // len(np.unique(addresses)), 2 * len(Term)))
