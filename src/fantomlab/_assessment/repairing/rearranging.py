"""Changes to a block that keep its work: other orders, other registers, and smaller pieces."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from fantomlab._assessment.repairing.clears import GENERAL, passing
from fantomlab._assessment.repairing.steps import Clash, LineStep, State
from fantomlab._assessment.repairing.words import PUBLIC
from fantomlab._firmware import (
    LOW_REGISTERS,
    Remark,
    Statement,
    computing,
    listing_registers,
    renamed,
    split,
    swapped,
)
from fantomlab._isa import REGISTER_NAMES, SP, Datum, Form, Instruction, Kind, Term

_BEHIND, _AHEAD, _LONGEST_LIFE, _MOST_REGISTERS = 4, 8, 60, 4
_ONCE_A_WORD = (Term.ADDRESS, Term.READ_BUS, Term.WRITE_BUS, Term.RAM_BUS, Term.OPERAND_B)


class Edit(NamedTuple):
    """The steps that take the place of those from `start` to `stop`."""

    start: int
    stop: int
    steps: list[LineStep]


def reason(clashes: Sequence[Clash]) -> str:
    return f"shares met in {', '.join(dict.fromkeys(clash.term.label for clash in clashes))}"


def noted(step: LineStep, means: str, text: str, line: Statement | None = None) -> LineStep:
    line = line or step.line
    return replace(step, line=replace(line, notes=(*line.notes, Remark(means, text))))


def swaps(steps: Sequence[LineStep], at: int, core: str, why: str) -> Iterator[Edit]:
    for index in range(at, max(at - _BEHIND, -1), -1):
        step = steps[index]
        if not step.line.added and not step.urged and (line := swapped(step.line, core)):
            yield Edit(index, index + 1, [noted(step, "swap", f"operands swapped: {why}", line)])


def reorderings(
    steps: Sequence[LineStep], live: Sequence[int], at: int, why: str
) -> Iterator[Edit]:
    """`live` is before each step, and after the last."""
    for source in range(at, min(at + _AHEAD, len(steps))):
        first = at if source > at else max(at - _BEHIND, 0)
        moved, after = steps[source], live[source + 1]
        for to in range(source - 1, first - 1, -1):
            if not _commute(steps[to], moved, after):
                break
            after = steps[to].use.before(after)
            if to <= at:
                step = noted(moved, "reorder", f"moved up by {source - to}: {why}")
                yield Edit(to, source + 1, [step, *steps[to:source]])


def _commute(first: LineStep, second: LineStep, live_after: int) -> bool:
    if _stays(first) or _stays(second):
        return False
    a, b = first.use, second.use
    if a.writes & b.reads or a.reads & b.writes or a.writes & b.writes & live_after:
        return False
    return not _may_overlap(first.line.instruction, second.line.instruction)


def _stays(step: LineStep) -> bool:
    instruction, opcode = step.line.instruction, step.line.instruction.opcode
    if instruction.kind not in (Kind.DATA, Kind.LOAD, Kind.STORE) or instruction.branches:
        return True
    uses_ge = opcode.sets_ge or instruction.op == "sel"
    is_ordered = uses_ge or opcode.exclusive or step.is_device or SP in instruction.written
    return is_ordered or step.line.added or step.line.needs_it or bool(step.urged)


def _may_overlap(a: Instruction, b: Instruction) -> bool:
    """Two pointers may be equal in a call that no run made, so only one base tells them apart."""
    if (
        not (a.transfer and b.transfer)
        or Kind.STORE not in (a.kind, b.kind)
        or None in (a.rn, b.rn)
    ):
        return False
    if a.rn != b.rn or a.rm is not None or b.rm is not None:
        return True
    low, high = sorted((a.transfer, b.transfer), key=lambda each: each.offset)
    return low.offset + low.width * len(low.registers) > high.offset


def renamings(
    steps: Sequence[LineStep], live: Sequence[int], at: int, core: str, why: str
) -> Iterator[Edit]:
    """Of the result of step `at`, if the block holds all its uses."""
    first = steps[at]
    if len(written := first.line.instruction.written) != 1 or first.line.added:
        return
    old, stop, taken = written[0], at + 1, live[at + 1]
    while live[stop] >> old & 1:
        if stop == min(len(steps), at + _LONGEST_LIFE):
            return
        use, stop = steps[stop].use, stop + 1
        if use.kills >> old & 1:
            break
        if use.writes >> old & 1:  # under a condition, so that later steps may read either value
            return
        taken |= use.writes | live[stop]
    for new in _free(taken, core)[:_MOST_REGISTERS]:
        lines = [renamed(first.line, core, old, new, output=True)] + [
            renamed(x.line, core, old, new, output=False) if x.use.reads >> old & 1 else x.line
            for x in steps[at + 1 : stop]
        ]
        changed = [replace(x, line=y) for x, y in zip(steps[at:stop], lines, strict=True) if y]
        if len(changed) == len(lines):
            text = f"{REGISTER_NAMES[new]} for {REGISTER_NAMES[old]}: {why}"
            yield Edit(at, stop, [noted(changed[0], "rename", text), *changed[1:]])


def _free(taken: int, core: str) -> list[int]:
    return [x for x in (LOW_REGISTERS if core == "m0" else GENERAL) if not taken >> x & 1]


def in_pieces(step: LineStep, clashes: Sequence[Clash], core: str) -> list[LineStep] | None:
    """If two words of one transfer meet, or one meets the cell that it goes to."""
    inner = [x for x in clashes if x.term is Term.MEMORY or (x.part and x.term in _ONCE_A_WORD)]
    is_move = step.line.instruction.op == "vmov"
    if is_move:
        inner = [x for x in clashes if x.part and x.term is Term.ALU]
    if not inner or not (pieces := split(step.line, max(min(x.part for x in inner), 1), core)):
        return None
    steps = []
    for line, words in pieces:
        own = {datum: [step.word(datum, word) for word in words] for datum in step.words}
        if not is_move:
            own[Datum.RESULT] = [step.word(Datum.RESULT)]
        urged = {(term, words.index(part)) for term, part in step.urged if part in words}
        overwritten = [step.overwritten[word] for word in words if step.overwritten]
        piece = replace(step, words=own, overwritten=overwritten, urged=frozenset(urged))
        notes = step.line.notes or (
            Remark("split", f"part of `{step.line.text}`: {reason(inner)}"),
        )
        steps.append(replace(piece, line=replace(line, notes=notes)))
    return steps


def detour(step: LineStep, live: int, state: State, core: str, why: str) -> list[LineStep] | None:
    """For a result that meets the source which it replaces: it goes by way of another register.

    `live` is after the step. With none free, one waits on the stack.
    """
    instruction = step.line.instruction
    if step.detoured or len(instruction.written) != 1:
        return None
    busy, old = step.use.reads | step.use.writes, instruction.written[0]
    free = _free(live | busy, core)
    spare = next(
        iter(free or sorted(_free(busy, core), key=lambda x: state.holds[x] != PUBLIC)), None
    )
    line = None if spare is None else renamed(step.line, core, old, spare, output=True)
    if spare is None or line is None or (not free and instruction.rn == SP):
        return None
    result = step.word(Datum.LOADED if instruction.opcode.form is Form.SINGLE else Datum.RESULT)
    text = f"by way of {REGISTER_NAMES[spare]}: {why}"
    around = [passing(computing("mov", old, spare), result)]
    if not free:
        kept = state.holds[spare]
        around += [passing(listing_registers(op, [spare]), kept) for op in ("pop", "push")]
    around = [
        noted(x, "rename", text, replace(x.line, added=False, source=step.line.source))
        for x in around
    ]
    steps = [*around[2:], noted(step, "rename", text, line), *around[:2]]
    return [replace(each, detoured=True) for each in steps]
