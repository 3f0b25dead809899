"""Mends one block, from its first line to its last, each time by the cheapest means in sight."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from fantomlab._assessment.repairing.clears import Clear, Scene
from fantomlab._assessment.repairing.rearranging import (
    Edit,
    detour,
    in_pieces,
    noted,
    reason,
    renamings,
    reorderings,
    swaps,
)
from fantomlab._assessment.repairing.sampling import Sample
from fantomlab._assessment.repairing.steps import Clash, Core, LineStep, State
from fantomlab._firmware import BasicBlock, Statement, slot_after
from fantomlab._isa import Datum, Kind, Term, Timing

_HORIZON = 10
"""The steps beyond an edit by which it is judged."""
_MOST_CLEARS = 4
_BUSES = (Term.READ_BUS, Term.WRITE_BUS, Term.RAM_BUS, Term.MEMORY)
_LATER_CLEAR, _LATER_BUS_CLEAR, _A_CHANGE = 1.1, 2.2, 0.01
"""In cycles: what a clash that is left for later will cost, and what it takes to prefer an edit."""


class Planner:
    def __init__(
        self, block: BasicBlock, sample: Sample, terms: Collection[Term], timing: Timing
    ) -> None:
        self._core, self._timing, self._foreign = Core(sample.words, terms), timing, sample.foreign
        self._steps = list(sample.steps)
        self._states = [sample.start]
        """Before each step, as far as the block is mended. The next two are alike."""
        self._slots = [block.return_slot]
        self._live = _live_before(self._steps, block.live)

    def mended(self) -> list[Statement]:
        while (at := len(self._states) - 1) < len(self._steps):
            state = self._states[at].copy()
            if clashes := self._core.run(self._steps[at], state):
                self._apply(self._mend(at, clashes))
            else:
                self._states.append(state)
                self._slots.append(slot_after(self._slots[at], self._steps[at].line.instruction))
        return [step.line for step in self._steps]

    def _apply(self, edit: Edit) -> None:
        start, stop, steps = edit
        self._steps[start:stop] = steps
        self._live[start : stop + 1] = _live_before(steps, self._live[stop])
        del self._states[start + 1 :], self._slots[start + 1 :]

    def _mend(self, at: int, clashes: list[Clash]) -> Edit:
        step, core, why = self._steps[at], self._timing.core, reason(clashes)
        if pieces := in_pieces(step, clashes, core):
            return Edit(at, at + 1, pieces)
        edits = [*swaps(self._steps, at, core, why), *reorderings(self._steps, self._live, at, why)]
        if any(clash.term is not Term.MEMORY for clash in clashes):
            edits += renamings(self._steps, self._live, at, core, why)
        edits = [edit for edit in edits if self._helps(edit, at, len(clashes))]
        edits += self._clearings(at, clashes, desperate=False)
        if not edits and any(clash.term is Term.REGISTER for clash in clashes):
            steps = detour(step, self._live[at + 1], self._states[at], core, why)
            if steps and step.use.reads & step.use.writes:
                return Edit(at, at + 1, steps)
        edits = edits or [*self._clearings(at, clashes, desperate=True)]
        if not edits:
            return Edit(at, at + 1, [replace(step, given_up=True)])
        start, stop = min(x.start for x in edits), max(x.stop for x in edits) + _HORIZON
        return min(edits, key=lambda edit: self._cost(edit, start, stop))

    def _edited(self, edit: Edit, start: int, stop: int) -> list[LineStep]:
        return [*self._steps[start : edit.start], *edit.steps, *self._steps[edit.stop : stop]]

    def _helps(self, edit: Edit, at: int, clashes: int) -> bool:
        """Whether all before place `at` stays clean, and fewer words clash there."""
        state = self._states[edit.start].copy()
        steps = self._edited(edit, edit.start, at + 1)[: at + 1 - edit.start]
        if any(self._core.run(step, state) for step in steps[:-1]):
            return False
        return len(self._core.run(steps[-1], state)) < clashes

    def _cost(self, edit: Edit, start: int, stop: int) -> float:
        state, steps = self._states[start].copy(), self._edited(edit, start, stop)
        cost = self._cycles(steps) + _A_CHANGE * len(edit.steps)
        for step in steps:
            if clashes := self._core.run(step, state):
                on_a_bus = {clash.part for clash in clashes if clash.term in _BUSES}
                cost += _LATER_BUS_CLEAR * len(on_a_bus) or _LATER_CLEAR
        return cost

    def _cycles(self, steps: Sequence[LineStep]) -> int:
        instructions = [step.line.instruction for step in steps]
        cycles = self._timing.cycles(instructions[-1], None)
        for one, following in pairwise(instructions):
            cycles += self._timing.cycles(one, following)
            if self._timing.rules.address_stall and one.kind is Kind.DATA and following.transfer:
                cycles += following.rn in one.outputs or following.rm in one.outputs
        return cycles

    def _clearings(self, at: int, clashes: list[Clash], *, desperate: bool) -> Iterator[Edit]:
        """For each clear that helps, it and the others that then help most."""
        state, step = self._states[at], self._steps[at]
        for first in self._helpful(at, state, step, clashes, desperate=desperate):
            steps, (clear, after, mended, left) = [], first
            for _ in range(_MOST_CLEARS):
                steps += clear
                more = self._helpful(at, after, mended, left, desperate=desperate) if left else []
                if not more:
                    break
                clear, after, mended, left = min(more, key=lambda x: (len(x[3]), len(x[0])))
            else:
                continue
            yield Edit(at, at + 1, [*steps, mended])

    def _helpful(
        self, at: int, state: State, step: LineStep, clashes: list[Clash], *, desperate: bool
    ) -> list[tuple[Clear, State, LineStep, list[Clash]]]:
        """Each with the state behind it, the step as it then is, and the clashes that remain."""
        scene = Scene(self._timing.core, state, self._live[at], self._slots[at], self._foreign)
        if any(clash.term is Term.MEMORY for clash in clashes) and not step.is_device:
            options = [(x, _after_wipe(step, x)) for x in scene.wipes(step, desperate=desperate)]
        else:
            options = [(x, step) for x in scene.clears(step, clashes, desperate=desperate)]
        found = []
        for clear, mended in options:
            after = state.copy()
            if any(self._core.run(each, after) for each in clear):
                continue
            left = self._core.run(mended, after.copy())
            gone = [clash for clash in clashes if clash not in left]
            if len(left) < len(clashes) or any(clash.term is Term.MEMORY for clash in gone):
                text, source = f"clear: {reason(gone)}", step.line.source
                clear = [noted(x, "clear", text, replace(x.line, source=source)) for x in clear]
                found.append((clear, after, mended, left))
        return found


def _after_wipe(step: LineStep, wipe: Clear) -> LineStep:
    store = next(each for each in wipe if each.line.instruction.kind is Kind.STORE)
    urged = step.urged - {(Term.MEMORY, 0)}
    return replace(step, overwritten=[store.word(Datum.WORD_WRITTEN)], urged=urged)


def _live_before(steps: Sequence[LineStep], live_after: int) -> list[int]:
    """Each step, and after the last."""
    live = [live_after]
    for step in reversed(steps):
        live.append(step.use.before(live[-1]))
    return live[::-1]
