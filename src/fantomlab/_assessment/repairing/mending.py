"""One round of a repair: from the rows of an audit that leak to changes in the listing."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from fantomlab._assessment.auditing.replay import Finding
from fantomlab._assessment.auditing.stages import BLOCK_RUNS
from fantomlab._assessment.repairing.calls import saved_shares, shelter
from fantomlab._assessment.repairing.planner import Planner
from fantomlab._assessment.repairing.sampling import Sample, sample_blocks
from fantomlab._assessment.repairing.steps import Core
from fantomlab._capture import EmulatedBench
from fantomlab._emulator import CELLS
from fantomlab._firmware import (
    BasicBlock,
    Flow,
    Listing,
    Remark,
    Statement,
    computing,
    keep_in_reach,
)
from fantomlab._isa import VALUE_TERMS, Datum, Term, Timing

UNMENDABLE = (*VALUE_TERMS, Term.BYTE_PAIRS, Term.BIT_PAIRS)
"""They show one word by itself."""
_MOST_TRIES = 2
"""Of a clear for a leak that the sampled words do not explain."""
_OF_A_VALUE = {Term.RESULT: Datum.RESULT, Term.LOAD: Datum.LOADED, Term.STORE: Datum.WORD_WRITTEN}
_ONE_PART = (Term.MOVE_DESTINATION, Term.LOAD_DESTINATION, Term.BRANCH_SHADOW, Term.LOGIC_RESULT)


class Mender:
    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._tries: Counter[tuple[object, object]] = Counter()

    def mend(self, bench: EmulatedBench, findings: Sequence[Finding]) -> bool:
        """`bench` runs the listing as it stands. Returns whether anything changed."""
        placed, flow = self._listing.place(bench.image), Flow(self._listing)
        blocks = {line: block for block in flow.blocks for line in block.lines}
        findings = [finding for finding in findings if finding.cell != CELLS]
        inside: dict[BasicBlock, list[tuple[Statement, Finding]]] = {}
        for finding in findings:
            if line := placed.get(finding.address):
                inside.setdefault(blocks[line], []).append((line, finding))
        before = [*self._listing.lines]
        self._mend_blocks(bench, inside)

        outside = [x for x in findings if x.address not in placed and x.term not in UNMENDABLE]
        for call, registers in saved_shares(bench, outside, placed).items():
            if fresh := [x for x in sorted(registers) if self._may_try(call, x, 1)]:
                shelter(blocks[call], fresh)
        keep_in_reach(self._listing)
        return before != [*self._listing.lines]

    def _mend_blocks(
        self, bench: EmulatedBench, leaking: dict[BasicBlock, list[tuple[Statement, Finding]]]
    ) -> None:
        terms = [term for term in Term if bench.weights[term]]
        by_inputs: dict[tuple[int, int], tuple[Finding, dict[BasicBlock, set[int]]]] = {}
        for block, found in leaking.items():
            if transitions := [x for _, x in found if x.term not in UNMENDABLE]:
                first = min(transitions, key=_inputs)
                occurrences = {finding.occurrence for finding in transitions}
                by_inputs.setdefault(_inputs(first), (first, {}))[1][block] = occurrences
        for example, chosen in by_inputs.values():
            for block, sample in sample_blocks(bench.machine, example, chosen):
                sample = self._with_findings(sample, leaking[block], terms)
                lines = Planner(block, sample, terms, Timing.of(bench.image)).mended()
                block.replace(lines, self._shade(block, leaking[block]))

    def _with_findings(
        self, sample: Sample, findings: Iterable[tuple[Statement, Finding]], terms: Collection[Term]
    ) -> Sample:
        """Urges a clear where the audit, with its many more runs, has seen what the words hide."""
        found: dict[Statement, set[tuple[Term, int]]] = {}
        for line, finding in findings:
            term = Term(finding.term)
            found.setdefault(line, set()).add((term, 0 if term in _ONE_PART else finding.part))
        words, core = sample.words, Core(sample.words, terms)
        for step in sample.steps:
            for term, part in found.get(step.line, ()):
                if term in _OF_A_VALUE:
                    words.expose(step.word(_OF_A_VALUE[term], part))

        steps, state = [], sample.start.copy()
        for step in sample.steps:
            before = state.holds.copy()
            seen = {clash[:2] for clash in core.run(step, state)}
            met = {
                (x.term, x.part): (
                    before[x.holder],
                    x.word if x.register is None else before[x.register],
                )
                for x in core.moves(step)
            } | {
                (Term.MEMORY, part): (old, step.word(Datum.WORD_WRITTEN, part))
                for part, old in enumerate(step.overwritten)
            }
            urged = {
                use
                for use in found.get(step.line, set()).intersection(met) - seen
                if not any(map(words.is_exposed, met[use]))
                and (met[use][1] or not step.line.added)
                and self._may_try(step.line, use)
            }
            steps.append(replace(step, urged=frozenset(urged)) if urged else step)
        return sample._replace(steps=steps)

    def _may_try(self, line: Statement, what: object, most: int = _MOST_TRIES) -> bool:
        self._tries[line.identity, what] += 1
        return self._tries[line.identity, what] <= most

    def _shade(
        self, block: BasicBlock, findings: Iterable[tuple[Statement, Finding]]
    ) -> list[Statement]:
        """A NOP, if the instruction behind the block's branch reads a share in passing."""
        last = block.lines[-1]
        leaks = any(line is last and x.term == Term.BRANCH_SHADOW for line, x in findings)
        has_room = last.instruction.branches and not (block.is_marked or last.cases)
        if not (leaks and has_room and self._may_try(last, "nop", 1)):
            return []
        notes = (Remark("clear", "clear: shares met in branch_shadow"),)
        return [replace(computing("nop"), source=last.source, notes=notes)]


def _inputs(finding: Finding) -> tuple[int, int]:
    return finding.stage.number, finding.example // BLOCK_RUNS
