"""The frame of a segment's function: a prelude that runs once, and a loop over the lanes.

A word that all lanes share is a scalar of the prelude. Any other is a vector of the loop.
This is the only place where compiled code makes a host address from an emulated one. A bad
address is replaced by a harmless one, and the function then says that it has failed.
"""

from functools import cached_property
from typing import Any

from llvmlite import ir

from fantomlab._emulator.lowering.microcode import (
    BUFFER,
    CONSTANT,
    CYCLE_STRIDE,
    RAM,
    STRIDE,
    Op,
    Slot,
)
from fantomlab._emulator.native.vectors import (
    ARITHMETIC,
    I8,
    I16,
    I32,
    I64,
    Emit,
    any_set,
    broadcast,
    call,
    call_named,
    constant,
    repeated,
    value_of,
)
from fantomlab._isa import WORD
from fantomlab._target import Board

SEGMENT = ir.FunctionType(I64, [kind.as_pointer() for kind in (I32, I64, I32, I32, I8)])
"""(work, slots, flash, initial RAM, filled): the position to go on from, or -1 if it refuses."""
_NOWHERE = CONSTANT
"""The row for an address outside RAM."""
_COMMUTATIVE: dict[int, int] = {Op.AND: WORD, Op.OR: 0, Op.XOR: 0, Op.ADD: 0, Op.MULTIPLY: 1}
_NEUTRAL = _COMMUTATIVE | dict.fromkeys((Op.SUB, Op.SHIFT_LEFT, Op.SHIFT_RIGHT), 0)
"""The second operand that leaves the first as it is."""


def define_ram_row(module: Any, board: Board, vector: Any) -> Any:
    """As `_ram_row` of the interpreter: (address, width, work, initial RAM, filled) -> row."""
    signature = ir.FunctionType(I64, [I32, I64, SEGMENT.args[0], *SEGMENT.args[3:]])
    function = ir.Function(module, signature, "ram_row")
    function.linkage = "internal"
    function.attributes.add("nounwind")
    address, width, work, initial, filled = function.args
    builder, before = ir.IRBuilder(function.append_basic_block()), 0
    for region in board.ram:
        offset = builder.sub(address, I32(region.start))
        with builder.if_then(builder.icmp_unsigned("<", offset, I32(len(region))), likely=True):
            word = builder.zext(builder.lshr(builder.add(offset, I32(before)), I32(2)), I64)
            row = builder.add(builder.mul(word, I64(STRIDE)), I64(RAM))
            mark = builder.gep(filled, [word])
            with builder.if_then(builder.icmp_unsigned("==", builder.load(mark), I8(0)), False):
                builder.store(I8(1), mark)
                words = broadcast(builder, builder.load(builder.gep(initial, [word])), vector)
                lane = _begin_loop(builder)
                builder.store(words, _as(builder, work, vector, row, lane), align=4)
                _end_loop(builder, lane, vector.count, width)
            builder.ret(row)
        before += len(region)
    builder.ret(I64(_NOWHERE))
    return function


def _as(builder: Any, pointer: Any, kind: Any, *offsets: Any) -> Any:
    for offset in offsets:
        pointer = builder.gep(pointer, [offset])
    return builder.bitcast(pointer, kind.as_pointer())


def _begin_loop(builder: Any) -> Any:
    before, body = builder.block, builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    lane = builder.phi(I64)
    lane.add_incoming(I64(0), before)
    return lane


def _end_loop(builder: Any, lane: Any, step: int, width: Any) -> None:
    following, after = builder.add(lane, I64(step)), builder.append_basic_block()
    lane.add_incoming(following, builder.block)
    builder.cbranch(builder.icmp_unsigned("<", following, width), lane.parent, after)
    builder.position_at_end(after)


class LaneLoop:
    def __init__(self, module: Any, name: str, board: Board, vector: Any) -> None:
        function = ir.Function(module, SEGMENT, name)
        function.attributes.add("nounwind")
        self._work, self._slots, self._flash, *self._ram = function.args
        self._board, self.vector = board, vector
        self._ram_row = module.get_global("ram_row")
        self.loop = ir.IRBuilder(function.append_basic_block())
        self.prelude = ir.IRBuilder(self.loop.block)
        self._lane = _begin_loop(self.loop)
        self.prelude.position_before(self.prelude.block.terminator)
        self._failed_before = self.loop.phi(vector)
        self._failed = {True: I32(0), False: self._failed_before}
        self._results: dict[tuple[int, Any, Any], Any] = {}
        self._vectors: dict[Any, Any] = {}
        self._width = self.slot(Slot.WIDTH)
        self._lanes = self.loop.gep(self._work, [self._lane])

    def is_shared(self, value: Any) -> bool:
        return bool(value.type != self.vector)

    def compute(self, emit: Emit, *values: Any) -> Any:
        if all(map(self.is_shared, values)):
            return emit(self.prelude, *values)
        return emit(self.loop, *map(self.in_lanes, values))

    def apply(self, op: int, a: Any, b: Any) -> Any:
        """LLVM would find these short cuts too, but only after every line is printed and parsed."""
        if op in _NEUTRAL and value_of(b) == _NEUTRAL[op]:
            return a
        if op in _NEUTRAL and value_of(a) == _NEUTRAL[op] and op in _COMMUTATIVE:
            return b
        if op == Op.XOR and a is b:
            return I32(0)
        if (op, a, b) not in self._results:
            self._results[op, a, b] = self.compute(ARITHMETIC[op], a, b)
        return self._results[op, a, b]

    def in_lanes(self, value: Any) -> Any:
        if isinstance(value, ir.Constant) and self.is_shared(value):
            return repeated(self.vector, value.constant)
        if value not in self._vectors:
            self._vectors[value] = broadcast(self.prelude, value, self.vector)
        return self._vectors[value]

    def require_zero(self, value: Any) -> None:
        shared = self.is_shared(value)
        self._failed[shared] = self.apply(Op.OR, self._failed[shared], value)

    def require(self, relation: str, a: Any, b: Any) -> None:
        """Of two scalars."""
        fails = self.prelude.not_(self.prelude.icmp_unsigned(relation, a, b))
        self.require_zero(self.prelude.zext(fails, I32))

    def slot(self, slot: Slot) -> Any:
        return self.prelude.load(self.prelude.gep(self._slots, [I64(slot.value)]))

    def read(self, row: Any) -> Any:
        return self.loop.load(_as(self.loop, self._lanes, self.vector, row), align=4)

    def read_shared(self, row: Any) -> Any:
        """The word that lane 0 has before the loop, which all must have at this point of it."""
        word = self.prelude.load(self.prelude.gep(self._work, [row]))
        self.require_zero(self.apply(Op.XOR, self.read(row), word))
        return word

    def write(self, row: Any, value: Any) -> None:
        pointer = _as(self.loop, self._lanes, self.vector, row)
        self.loop.store(self.in_lanes(value), pointer, align=4)

    def ram_row(self, address: Any) -> Any:
        row = self.prelude.call(self._ram_row, [address, self._width, self._work, *self._ram])
        self.require("!=", row, I64(_NOWHERE))
        return row

    def read_flash(self, address: Any) -> Any:
        flash = self._board.flash
        wanted = self.apply(Op.SHIFT_RIGHT, self.apply(Op.SUB, address, I32(flash.start)), I32(2))
        last = I32(len(flash) // 4 - 1)
        word = self.compute(lambda builder, *both: call(builder, "umin", *both), wanted, last)
        self.require_zero(self.apply(Op.XOR, word, wanted))
        if self.is_shared(word):
            return self.prelude.load(self.prelude.gep(self._flash, [word]))
        return self._gather(word)

    def _gather(self, words: Any) -> Any:
        loop, count = self.loop, self.vector.count
        pointers = loop.gep(self._flash, [I32(0)])  # LLVM takes a vector of indices, llvmlite not
        pointers.indices, pointers.type = [words], ir.VectorType(self._flash.type, count)
        every_lane = ir.VectorType(ir.IntType(1), count)(1)
        name = f"llvm.masked.gather.v{count}i32.v{count}p0i32"
        return call_named(loop, name, self.vector, pointers, I32(4), every_lane, constant(words, 0))

    @cached_property
    def _samples(self) -> Any:
        start = self.prelude.mul(self.slot(Slot.BUFFERED), I64(CYCLE_STRIDE))
        buffer = self.prelude.gep(_as(self.prelude, self._work, I16, I64(BUFFER)), [start])
        return self.loop.gep(buffer, [self._lane])

    def emit_sample(self, cycle: int, sample: Any) -> None:
        kind = ir.VectorType(I16, self.vector.count)
        pointer = _as(self.loop, self._samples, kind, I64(cycle * CYCLE_STRIDE))
        self.loop.store(self.loop.trunc(self.in_lanes(sample), kind), pointer, align=2)

    def finish(self, position: int, slots: dict[Slot, Any]) -> None:
        builder, failed = self.loop, self._failed[False]
        self._failed_before.add_incoming(self.in_lanes(self._failed[True]), self.prelude.block)
        self._failed_before.add_incoming(failed, builder.block)
        _end_loop(builder, self._lane, self.vector.count, self._width)
        for slot, value in slots.items():
            builder.store(value, builder.gep(self._slots, [I64(slot.value)]))
        builder.ret(builder.select(any_set(builder, failed), I64(-1), I64(position)))
