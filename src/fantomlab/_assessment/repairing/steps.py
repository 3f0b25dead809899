"""Follows words through the core's registers, latches and buses, by the table of effects."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from fantomlab._assessment.repairing.words import PUBLIC, Words
from fantomlab._firmware import Statement, Use
from fantomlab._isa import (
    COPIED_LATCHES,
    LATCH_TERMS,
    PC,
    PORTS,
    REGISTER_NAMES,
    Datum,
    Term,
)

Holder = int
"""A place in the core's state. Registers come first, by their numbers."""
LATCHES = {
    term: len(REGISTER_NAMES) + number
    for number, term in enumerate((*LATCH_TERMS, Term.RAM_BUS, Term.LOGIC_RESULT))
}
COPIES = {
    copy: max(LATCHES.values()) + 1 + number
    for number, copy in enumerate(each for each in COPIED_LATCHES if each[0] not in LATCHES)
}
PORT_HOLDERS = range(max(COPIES.values()) + 1, max(COPIES.values()) + 1 + PORTS)
HOLDERS = PORT_HOLDERS.stop
_FROM_REGISTERS = (Datum.FIRST, Datum.SECOND, Datum.STORED_REGISTER)


class Move(NamedTuple):
    """A word's arrival at a holder."""

    holder: Holder
    register: int | None
    """Where it comes from, unless it is `word`."""
    word: int
    term: Term
    part: int
    mask: int


@dataclass(frozen=True, kw_only=True, eq=False)
class LineStep:
    """A line, with those of its words that come from no register."""

    line: Statement
    words: Mapping[Datum, Sequence[int]] = field(default_factory=dict)
    """Any that it lacks are public."""
    overwritten: Sequence[int] = ()
    """What each stored word replaces."""
    wiped: int = PUBLIC
    """The word of a narrow store, with public bytes in the place of its own."""
    ran: int = 0
    """The mask of where its condition holds."""
    in_ram: int | None = 0
    """The mask of where it uses the RAM bus. None for nowhere."""
    is_device: bool = False
    """Whether it may reach a peripheral."""
    urged: frozenset[tuple[Term, int]] = frozenset()
    """Uses of terms in which the audit has seen a leak that the words here do not show."""
    given_up: bool = False
    detoured: bool = False

    @cached_property
    def use(self) -> Use:
        return Use.of(self.line.instruction)

    def word(self, datum: Datum, part: int = 0) -> int:
        words = self.words.get(datum, ())
        return words[part] if part < len(words) else PUBLIC


class Clash(NamedTuple):
    term: Term
    part: int
    holder: Holder | None
    """None for a cell of memory."""


@dataclass
class State:
    holds: list[int]
    stale: dict[int, int]
    """What the last instruction overwrote in registers. The decode ports still see it."""
    cleared: frozenset[Holder] = frozenset()
    """The holders into which the clears just before have put a public word."""

    def copy(self) -> "State":
        return State(self.holds.copy(), self.stale, self.cleared)


class Core:
    """Under one model, and with the words of one block."""

    def __init__(self, words: Words, terms: Collection[Term]) -> None:
        self.words, self._terms = words, frozenset(terms)
        self._moves: dict[LineStep, list[Move]] = {}

    def run(self, step: LineStep, state: State) -> list[Clash]:
        """Changes `state`."""
        holds, clash, found = state.holds, self.words.clash, []
        stale, cleared = {}, set(state.cleared) if step.line.added else None
        for holder, register, word, term, part, mask in self.moves(step):
            old = holds[holder]
            new = word if register is None else holds[register]
            if term is Term.DECODE_PORT:
                new = state.stale.get(register, new)  # type: ignore[arg-type]
            elif term is Term.REGISTER:
                stale[holder] = old
            if mask:
                new = self.words.blend(mask, new, PUBLIC if term is Term.DECODE_PORT else old)
            is_urged = step.urged and (term, part) in step.urged and holder not in state.cleared
            if (is_urged or (old and new and clash(old, new))) and term in self._terms:
                found.append(Clash(term, part, holder))
            holds[holder] = new
            if cleared is not None:
                (cleared.discard if new else cleared.add)(holder)
        if Term.MEMORY in self._terms:
            for part, old in enumerate(step.overwritten):
                new = step.word(Datum.WORD_WRITTEN, part)
                if (Term.MEMORY, part) in step.urged or clash(old, new):
                    found.append(Clash(Term.MEMORY, part, None))
        state.stale, state.cleared = stale, frozenset(cleared or ())
        return [] if step.given_up else found

    def moves(self, step: LineStep) -> list[Move]:
        if step not in self._moves:
            self._moves[step] = [*self._decoded(step), *self._executed(step)]
        return self._moves[step]

    def _decoded(self, step: LineStep) -> list[Move]:
        """The reads that only `strict` sees."""
        instruction, moves = step.line.instruction, []
        if Term.DECODE_PORT in self._terms:
            for port, register in enumerate(instruction.ports):
                holder = PORT_HOLDERS[port]
                moves.append(Move(holder, register, PUBLIC, Term.DECODE_PORT, port, step.ran))
        if (read := instruction.destination_read) and read.term in self._terms:
            holder = COPIES[read.term, read.latch]
            moves.append(Move(holder, read.register, PUBLIC, read.term, 0, step.ran))
        return moves

    def _executed(self, step: LineStep) -> list[Move]:
        instruction, moves, parts = step.line.instruction, [], dict.fromkeys(Term, 0)
        extra = instruction.destination_read

        def add(holder: Holder, term: Term, mask: int) -> None:
            moves.append(Move(holder, source, word, term, parts[term], mask))
            parts[term] += 1

        for datum, terms in sorted(instruction.opcode.effects.items()):
            is_compared = datum is Datum.RESULT and instruction.compares
            for index, register in enumerate(
                (PC,) if is_compared else instruction.registers(datum)
            ):
                source = register if datum in _FROM_REGISTERS else None
                word = step.word(datum, index)
                for term in terms:
                    if term is Term.REGISTER and register != PC:
                        add(register, term, step.ran)
                    elif term is Term.RAM_BUS and step.in_ram is not None:
                        add(LATCHES[term], term, step.in_ram)
                    elif term in LATCHES and term is not Term.RAM_BUS:
                        add(LATCHES[term], term, step.ran)
                    for (owner, latch), holder in COPIES.items():
                        # A load's old destination stays in its copy, whatever the index.
                        if (
                            latch is term
                            and owner in self._terms
                            and not (extra and extra.term is owner)
                        ):
                            add(holder, owner, step.ran)
        return moves
