"""Turns a segment into an LLVM function. Rows stay in registers from its start to its end."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from fantomlab._emulator.lowering.microcode import (
    BUFFER,
    IMMEDIATE,
    SAMPLE,
    SEGMENT_FLIP_ROWS,
    STRIDE,
    TEMPORARIES,
    ZERO,
    Op,
    Seen,
    Slot,
    Where,
)
from fantomlab._emulator.native.lanes import LaneLoop
from fantomlab._emulator.native.processor import Processor
from fantomlab._emulator.native.segments import FLAGS, CodeSegment, ProfiledStep
from fantomlab._emulator.native.vectors import (
    I32,
    I64,
    add_halves,
    count_all,
    value_of,
    weigh_halves,
)
from fantomlab._isa import WORD, Term

Use = tuple[int, int, int]
"""What a tally needs of a step: (BEGIN, instruction, 0), (WEIGH, term, part) or (CYCLE, 0, 0)."""


class Translation:
    """Each use of a `watched` term leaves its flips in the next of the `SEGMENT_FLIP_ROWS`."""

    def __init__(
        self,
        out: LaneLoop,
        segment: CodeSegment,
        processor: Processor,
        weights: Sequence[int],
        watched: Sequence[bool],
    ) -> None:
        self._out, self._segment, self._processor = out, segment, processor
        self._weights, self._watched = weights, watched
        self._rows: dict[int, Any] = {ZERO: I32(0)}
        self._written: dict[int, None] = {}
        self._slots: dict[Slot, int] = {}
        self._cycles = self._flips = 0
        self._leaked: dict[int, list[Any]] = defaultdict(list)
        """The words whose bits count in this cycle, by weight."""
        self._carried = add_halves(out.loop, out.read(I64(SAMPLE)))
        self.uses: list[Use] = []

    def translate(self) -> None:
        out, segment = self._out, self._segment
        for step in segment.steps:
            self._translate(step)
        for row in self._written:
            if not TEMPORARIES <= row < BUFFER or row in segment.later_rows:
                out.write(I64(row), self._rows[row])
        out.write(I64(SAMPLE), out.apply(Op.AND, self._sample(), I32(0xFFFF)))
        buffered = out.prelude.add(out.slot(Slot.BUFFERED), I64(self._cycles))
        slots = {slot: I64(value) for slot, value in self._slots.items()}
        out.finish(segment.end, {**slots, Slot.BUFFERED: buffered})

    def _get(self, row: int) -> Any:
        if row not in self._rows:
            read = self._out.read_shared if row in self._segment.shared else self._out.read
            self._rows[row] = read(I64(row))
        return self._rows[row]

    def _set(self, row: int, value: Any) -> None:
        self._rows[row], self._written[row] = value, None

    def _b(self, step: ProfiledStep) -> Any:
        return I32(step.immediate) if step.b == IMMEDIATE else self._get(step.b)

    def _translate(self, step: ProfiledStep) -> None:
        out = self._out
        if step.op < Op.COPY:
            result = out.apply(step.op, self._get(step.a), self._b(step))
            if step.position in self._segment.zero:  # which simplifies all that uses it
                out.require_zero(result)
                result = I32(0)
            self._set(step.target, result)
        elif step.op == Op.COPY:
            self._set(step.target, self._b(step))
        elif step.op == Op.ADD_FLAGS:
            self._add_flags(self._get(step.target), self._get(step.a), self._b(step))
        elif step.op in (Op.WEIGH, Op.LATCH):
            self._leak(step)
        elif step.op == Op.CYCLE:
            out.emit_sample(self._cycles, self._sample())
            self._cycles += 1
            self.uses.append((Op.CYCLE, 0, 0))
        elif step.op == Op.BEGIN:
            self._slots[Slot.INSTRUCTION] = step.extra
            self.uses.append((Op.BEGIN, step.extra, 0))
        elif step.op in (Op.LOAD, Op.STORE):
            self._access(step)
            self._slots[Slot.WHERE] = _where(step)
        elif step.wants_zero:
            out.require_zero(self._get(step.a))
        elif step.op == Op.NARROW:
            out.require_zero(out.apply(Op.EQUAL, self._get(step.a), I32(0)))
            self._set(step.target, I32(WORD))
        else:
            assert step.op == Op.WIDEN  # to all lanes, which are active already

    def _add_flags(self, total: Any, a: Any, b: Any) -> None:
        def carry(builder: Any, total: Any, a: Any, b: Any) -> Any:
            return builder.or_(
                builder.and_(a, b), builder.and_(builder.or_(a, b), builder.not_(total))
            )

        def overflow(builder: Any, total: Any, a: Any, b: Any) -> Any:
            return builder.and_(builder.xor(a, total), builder.xor(b, total))

        values = total, total, *(self._out.compute(rule, total, a, b) for rule in (carry, overflow))
        for row, value in zip(FLAGS, values, strict=True):
            self._set(row, value)

    def _access(self, step: ProfiledStep) -> None:
        out, address = self._out, self._get(step.a)
        if step.place == Seen.FLASH:
            self._set(step.target, out.read_flash(address))
            return
        row = out.ram_row(address)
        old = out.read_shared(row) if -step.position in self._segment.shared else out.read(row)
        if step.op == Op.STORE:
            changed = out.apply(Op.XOR, old, self._b(step))
            out.write(
                row, out.apply(Op.XOR, old, out.apply(Op.AND, changed, self._get(step.extra)))
            )
        self._set(step.target, old)

    def _leak(self, step: ProfiledStep) -> None:
        out, weight, watched = self._out, self._weights[step.extra], self._watched[step.extra]
        if not (weight or watched):
            if step.extra == Term.REGISTER:  # no other term's latch is read by anything else
                self._set(step.target, self._b(step))
            return
        if step.is_ram_bus and not self._passes_ram_bus(step):
            flips = I32(0)
        else:
            flips = out.apply(Op.XOR, self._get(step.target), self._b(step))
            if step.op == Op.LATCH:
                self._set(step.target, self._b(step))
        if weight and value_of(flips) != 0:
            self._leaked[weight].append(flips)
        if watched:
            out.write(I64(SEGMENT_FLIP_ROWS + self._flips * STRIDE), flips)
            self._flips += 1
            self.uses.append((Op.WEIGH, step.extra, step.a))

    def _passes_ram_bus(self, step: ProfiledStep) -> bool:
        if Slot.WHERE not in self._slots:  # the access came before this segment
            self._out.require("==", self._out.slot(Slot.WHERE), I64(_where(step)))
            self._slots[Slot.WHERE] = _where(step)
        return self._slots[Slot.WHERE] == Where.RAM

    def _sample(self) -> Any:
        """Ends the cycle. Only the low 16 bits count."""
        out, once, in_lanes, halves = self._out, [], [], []
        for weight, words in self._leaked.items():
            if shared := list(filter(out.is_shared, words)):
                once.append(self._weigh(shared, weight))
            varying = [word for word in words if not out.is_shared(word)]
            if varying and self._processor.counts_words:
                in_lanes.append(self._weigh(varying, weight))
            elif varying:
                avx2 = self._processor.has_avx2
                halves.append(weigh_halves(out.loop, varying, out.in_lanes(I32(weight)), avx2))
        if halves:
            in_lanes.append(add_halves(out.loop, self._total(halves)))
        parts, self._carried = [*once, *in_lanes, self._carried], I32(0)
        self._leaked.clear()
        return self._total(parts)

    def _weigh(self, words: Sequence[Any], weight: int) -> Any:
        counts = self._out.compute(lambda builder, *each: count_all(builder, each), *words)
        return self._out.apply(Op.MULTIPLY, counts, I32(weight))

    def _total(self, values: Sequence[Any]) -> Any:
        return reduce(partial(self._out.apply, Op.ADD), values)


def _where(step: ProfiledStep) -> int:
    return (Where.RAM if step.place == Seen.RAM else Where.ELSEWHERE).value
