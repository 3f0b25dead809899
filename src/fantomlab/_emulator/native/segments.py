"""Cuts a profiled program into segments: straight runs that all lanes take together.

A segment assumes that what the profile saw still holds. Its code checks each assumption, and
refuses the tile if one fails. Whatever went more than one way is left to the interpreter.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fantomlab._emulator.lowering.microcode import (
    FLAG_C,
    FLAG_N,
    FLAG_V,
    FLAG_Z,
    IMMEDIATE,
    SEGMENT_CYCLES,
    SEGMENT_FLIPS,
    Op,
    Seen,
)
from fantomlab._isa import Term

FLAGS = FLAG_N, FLAG_Z, FLAG_C, FLAG_V
_SHORTEST = 3
"""The interpreter does fewer micro-operations as fast."""
_PLACES = Seen.FLASH | Seen.RAM | Seen.LANE_BY_LANE


class ProfiledStep(NamedTuple):
    """A micro-operation and its profile."""

    position: int
    op: int
    target: int
    a: int
    b: int
    immediate: int
    extra: int
    seen: int

    @property
    def place(self) -> int:
        return self.seen & _PLACES

    @property
    def is_ram_bus(self) -> bool:
        return self.op == Op.LATCH and self.extra == Term.RAM_BUS

    @property
    def wants_zero(self) -> bool:
        """Whether a segment goes on only if row `a` is zero in all lanes."""
        return self.op == Op.CHECK or (self.op == Op.NARROW and not self.seen & Seen.A_SET)

    @property
    def following(self) -> int:
        skips = self.op == Op.NARROW and self.wants_zero
        return self.position + 1 + (self.extra if skips else 0)

    @property
    def goes_one_way(self) -> bool:
        if not self.seen or self.op == Op.JUMP:
            return False
        if self.op == Op.NARROW:
            return not (self.seen & Seen.A_ZERO and self.seen & Seen.A_SET)
        if self.op in (Op.LOAD, Op.STORE):
            one_word = self.place == Seen.RAM and not self.seen & Seen.A_VARIES
            return one_word or (self.place == Seen.FLASH and self.op == Op.LOAD)
        return not self.is_ram_bus or self.place in (Seen.RAM, Seen.FLASH)


Origin = int
"""Of a word: the row in which a segment finds it, or else minus the position of its load."""


@dataclass
class CodeSegment:
    steps: list[ProfiledStep] = field(default_factory=list)
    shared: set[Origin] = field(default_factory=set)
    """The words that are taken to be the same in all lanes, since addresses come from them."""
    zero: set[int] = field(default_factory=set)
    """The positions of results that a later step wants to be zero."""
    later_rows: set[int] = field(default_factory=set)
    """It includes the temporaries that the rest of the last instruction reads."""

    @property
    def start(self) -> int:
        return self.steps[0].position

    @property
    def end(self) -> int:
        return self.steps[-1].following


def find_segments(steps: Sequence[ProfiledStep], watched: Sequence[bool]) -> Iterator[CodeSegment]:
    """`watched` says of each term whether its words are kept."""
    position, entered = 0, {step.position for step in steps if step.seen & Seen.ENTERED}
    while position < len(steps):
        if not (first := steps[position]).goes_one_way:
            if first.op == Op.NARROW and first.seen:
                entered.add(position + 1 + first.extra)
            position += 1
            continue
        segment = _grow(steps, position, entered, watched)
        position = segment.end
        if len(segment.steps) >= _SHORTEST:
            segment.later_rows = _rows_until_next_instruction(steps, position)
            yield segment


def _grow(
    steps: Sequence[ProfiledStep], position: int, entered: set[int], watched: Sequence[bool]
) -> CodeSegment:
    segment, known = CodeSegment(), _KnownAhead()
    writers: dict[int, ProfiledStep] = {}
    cycles = flips = 0
    while (step := steps[position]).goes_one_way:
        cycles += step.op == Op.CYCLE
        flips += step.op in (Op.LATCH, Op.WEIGH) and watched[step.extra]
        full = cycles > SEGMENT_CYCLES or flips > SEGMENT_FLIPS
        if full or (segment.steps and position in entered):
            break
        if step.op in (Op.LOAD, Op.STORE) and not step.seen & Seen.A_VARIES:
            if (origins := known.origins(step.a, varies=False)) is None:
                break  # the next segment finds the address in its row
            segment.shared |= origins
        if step.wants_zero and step.a in writers and writers[step.a].op < Op.COPY:
            segment.zero.add(writers[step.a].position)
        known.follow(step)
        writers.update(dict.fromkeys(written_rows(step), step))
        segment.steps.append(step)
        position = step.following
    return segment


def written_rows(step: ProfiledStep) -> tuple[int, ...]:
    if step.op == Op.ADD_FLAGS:
        return FLAGS
    writes = step.op <= Op.COPY or step.op in (Op.LATCH, Op.LOAD, Op.STORE, Op.NARROW)
    return (step.target,) if writes else ()


class _KnownAhead:
    """Which words could be computed once, before any lane runs, and from which others."""

    def __init__(self) -> None:
        self._rows: dict[int, frozenset[Origin] | None] = {}
        self._has_stored = False

    def origins(self, row: int, varies: bool) -> frozenset[Origin] | None:
        if row == IMMEDIATE:
            return frozenset()
        return None if varies else self._rows.get(row, frozenset([row]))

    def follow(self, step: ProfiledStep) -> None:
        self._rows.update(dict.fromkeys(written_rows(step), self._of_result(step)))
        self._has_stored |= step.op == Op.STORE

    def _of_result(self, step: ProfiledStep) -> frozenset[Origin] | None:
        a = self.origins(step.a, bool(step.seen & Seen.A_VARIES))
        b = self.origins(step.b, bool(step.seen & Seen.B_VARIES))
        if step.op < Op.COPY:
            return None if a is None or b is None else a | b
        if step.op in (Op.COPY, Op.LATCH):
            return b
        if step.op == Op.LOAD and step.place == Seen.FLASH:
            return a
        if step.op == Op.LOAD and not self._has_stored:
            return frozenset([-step.position])
        return None


def _rows_until_next_instruction(steps: Sequence[ProfiledStep], position: int) -> set[int]:
    rows = set()
    while (step := steps[position]).op not in (Op.BEGIN, Op.JUMP):
        rows |= {step.target, step.a, step.b, step.extra}
        position += 1
    return rows
