"""Instructions that pass a harmless word through the core, and change nothing that is live."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from fantomlab._assessment.repairing.steps import Clash, LineStep, State
from fantomlab._assessment.repairing.words import PUBLIC
from fantomlab._firmware import (
    FLAGS,
    LOW_REGISTERS,
    Statement,
    accessing,
    computing,
    is_encodable,
    listing_registers,
    overwriting,
    under_condition,
)
from fantomlab._isa import LR, S0, SP, Datum, Term

GENERAL = (*range(SP), LR)
_FEW = 2
"""So many registers of a kind are tried. Others would do no better."""

Clear = list[LineStep]


def passing(line: Statement, word: int = PUBLIC, *, in_ram: bool = True) -> LineStep:
    """A new line that computes, loads or stores `word`, at a public address."""
    data = (Datum.WORD_READ, Datum.LOADED, Datum.WORD_WRITTEN)
    words = dict.fromkeys(data if line.instruction.transfer else [Datum.RESULT], (word,))
    return LineStep(line=line, words=words, in_ram=0 if in_ram else None)


@dataclass(frozen=True)
class Scene:
    """What there is to work with, just before a step."""

    core: str
    state: State
    live: int
    return_slot: int | None
    foreign: frozenset[int]

    @cached_property
    def dead(self) -> list[int]:
        """Those with a share come first: a public word is worth keeping."""
        free = [number for number in GENERAL if not self.live >> number & 1]
        return sorted(free, key=lambda x: (self._is_awkward(x), x in self.public))

    @cached_property
    def public(self) -> list[int]:
        holds = self.state.holds
        known = [x for x in GENERAL if holds[x] == PUBLIC and x not in self.foreign]
        return sorted(known, key=lambda x: (self._is_awkward(x), x in self.state.stale))

    def _is_awkward(self, register: int) -> bool:
        return self.core == "m0" and register not in LOW_REGISTERS

    def clears(self, step: LineStep, clashes: list[Clash], *, desperate: bool) -> Iterator[Clear]:
        """`desperate` uses registers that are not known to be public."""
        held = [x.holder for x in clashes if x.term is Term.REGISTER and x.holder is not None]
        if read := step.line.instruction.destination_read:
            held += [read.register for clash in clashes if clash.term is read.term]
        wanted = [x for x in held if not self.live >> x & 1]
        sources = [x for x in GENERAL if x not in self.public] if desperate else self.public[:_FEW]
        found = [
            *(clear for source in sources for clear in self._through(source)),
            *(
                clear
                for spare in {*wanted, *self.dead[:_FEW]}
                for clear in self._into(spare, sources)
            ),
            *(self._conditional(step, x) for x in held if not step.use.reads >> x & 1 and step.ran),
            *self._with_stack_pointer(desperate=desperate),
        ]
        return (x for x in found if all(is_encodable(each.line, self.core) for each in x))

    def _through(self, source: int) -> Iterator[Clear]:
        word, push = self.state.holds[source], listing_registers("push", [source])
        yield [passing(computing("orr", source, source, source), word)]
        if self.core == "m0":
            yield [passing(computing("mov", source, source), word)]
            if not self.live & FLAGS:
                yield [passing(computing("cmp", source, source))]
            yield [passing(push, word), passing(computing("add", SP, immediate=4))]
        yield [passing(push, word), passing(listing_registers("pop", [source]), word)]

    def _into(self, spare: int, sources: list[int]) -> Iterator[Clear]:
        if spare >= S0:
            for source in sources:
                yield [passing(computing("vmov", spare, source), self.state.holds[source])]
            return
        for source in sources[:1]:
            yield [passing(computing("eor", spare, source, source))]
        made = passing(computing("mov", spare, SP))
        yield [made]
        yield [passing(accessing("ldr", spare, None), in_ram=False)]
        if self.return_slot is not None:
            yield [passing(accessing("ldr", spare, SP, self.return_slot))]
        push = passing(listing_registers("push", [spare]))
        yield [made, push, passing(listing_registers("pop", [spare]))]

    def _conditional(self, step: LineStep, register: int) -> Clear:
        """The old value of a conditional step's output is live if the condition fails."""
        source = next(iter(self.public), SP)
        line = computing("vmov" if register >= S0 else "mov", register, source)
        line = under_condition(line, step.line.instruction.condition)
        return [replace(passing(line), ran=step.ran)]

    def _with_stack_pointer(self, *, desperate: bool) -> Iterator[Clear]:
        yield [passing(computing("nop"))]
        yield [passing(computing("add", SP, immediate=0))]
        # Below the stack pointer nothing is kept, so an interrupt may come at any time.
        yield [passing(accessing("str", next(iter(self.public), SP), SP, -4))]
        if desperate:
            yield [passing(computing("mov", SP, SP))]

    def wipes(self, step: LineStep, *, desperate: bool) -> Iterator[Clear]:
        """Each ends in a store to the cell that `step` stores to."""
        store, holds = step.line.instruction, self.state.holds
        sources: list[tuple[Clear, int, int]] = [
            *(([], x, holds[x]) for x in (GENERAL if desperate else self.public[:_FEW])),
            *(([passing(computing("mov", x, SP))], x, PUBLIC) for x in self.dead[:_FEW]),
            *([([], SP, PUBLIC)] if store.rm is None else []),
        ]
        for before, source, word in sources:
            line = overwriting(store, source)
            if line and store.op == "push" and self.core == "m0":
                push = passing(listing_registers("push", [source]), word)
                clear = [*before, push, passing(computing("add", SP, immediate=4))]
            elif line:
                words = {**step.words, Datum.WORD_WRITTEN: (word or step.wiped,)}
                clear = [*before, replace(step, line=line, words=words, urged=frozenset())]
            else:
                continue
            if all(is_encodable(each.line, self.core) for each in clear):
                yield clear
