"""Follows secrets through the registers, flags and memory of one run."""

from collections import Counter

from fantomlab._emulator.lowering.microcode import Op
from fantomlab._emulator.memory_map import CORE_PERIPHERALS, is_peripheral
from fantomlab._emulator.peripherals import RNG_DR, Peripherals
from fantomlab._emulator.tracking.arguments import unmirrored
from fantomlab._emulator.tracking.calls import CallStack
from fantomlab._emulator.tracking.memory import TaintedMemory
from fantomlab._emulator.tracking.program import (
    R0,
    ROW_CELLS,
    TARGET,
    C,
    MicroOperation,
    N,
    TaintCode,
    TaintInstruction,
    V,
    Z,
    written,
)
from fantomlab._emulator.tracking.rules import (
    SECRET,
    TAINT_RULES,
    VARIES,
    Tainted,
    carry_and_overflow,
    is_secret,
    spread,
)
from fantomlab._emulator.tracking.start import Start
from fantomlab._emulator.tracking.trail import (
    ADDRESS,
    ANYWHERE,
    BRANCH,
    LATENCY,
    SELECT,
    SKIPPED,
    TAKEN,
    CodePlace,
    Draw,
    Load,
    Overrun,
    Trail,
    Way,
)
from fantomlab._isa import REGISTER_COUNT, SP, WORD

# Plain integers, which the inner loop compares much faster than members of an enumeration.
_ADD, _COPY, _ADD_FLAGS, _LOAD, _STORE, _NARROW = map(
    int, (Op.ADD, Op.COPY, Op.ADD_FLAGS, Op.LOAD, Op.STORE, Op.NARROW)
)
_RULES = {int(op): rule for op, rule in TAINT_RULES.items()}
_RECENT_DRAWS = 8


class TriggerFellError(Exception):
    """The end of the run."""


class LostError(Exception):
    """Tracking cannot go on."""


class Follower:
    _current: TaintInstruction

    def __init__(
        self, code: TaintCode, start: Start, memory: TaintedMemory, peripherals: Peripherals
    ) -> None:
        self.trail = Trail()
        self.gaps: dict[tuple[str, CodePlace], None] = {}
        self._code, self._start = code, start
        self._memory, self._peripherals = memory, peripherals
        self._values, self._taints = [0] * ROW_CELLS, [0] * ROW_CELLS
        self._values[R0 : R0 + REGISTER_COUNT] = start.snapshot.registers
        self._taints[R0 : R0 + REGISTER_COUNT] = start.registers
        for place, flag in enumerate((N, Z, C, V)):
            self._values[flag] = start.snapshot.flags << place & 1 << 31
            self._taints[flag] = (start.flags << place & 1 << 31) * SECRET
        self._values[Z] ^= 1 << 31  # Z is set where its cell is zero
        self._address = start.snapshot.pc
        self._stack = CallStack(code.image)
        self._random_word = code.image.symbols.get("random_word")
        self._draws = Counter[CodePlace]()
        self._recent: tuple[Draw, ...] = ()
        self._own_statics: set[int] = set()
        """The bytes of static variables that this run has written."""
        self._accessed = False
        """Whether the present instruction has used memory yet."""
        self._doubt = 0
        """The taint of the condition under which the present operations run."""
        self._real = True
        """False while they run only to show what they would have changed."""
        self._fork = 0
        """The taint of the present branch's condition."""

    @property
    def _place(self) -> CodePlace:
        return CodePlace(self._address, self._stack.calls)

    def note_gap(self, what: str) -> None:
        self.gaps[what, self._place] = None

    def execute(self, address: int, most_instructions: int) -> None:
        values, taints, trail = self._values, self._taints, self.trail
        while trail.instructions < most_instructions:
            block = self._code.run_at(address)
            if block is None:
                raise LostError("code outside the flash is not followed")
            if len(values) < self._code.cells:
                values[ROW_CELLS:] = self._code.constants
                taints += [0] * (len(values) - len(taints))
            trail.instructions += len(block)
            trail.blocks.add(address)
            for current in block:
                self._current, self._address = current, current.instruction.address
                self._accessed = False
                timed = current.timed_operands
                if timed and any(is_secret(taints[cell]) for cell in timed):
                    self._report(LATENCY)
                self._apply(current.operations)
            address = values[TARGET] & ~1
            if current.branches:
                self._branch(address)
        raise LostError(f"the trigger is still high after {most_instructions:,} instructions")

    def _branch(self, address: int) -> None:
        current, taint, stack = self._current, self._taints[TARGET], self._stack
        if is_secret(self._fork | taint):
            self._report(BRANCH)
        elif taint:
            self._note_way(address, {address, *self._jump_targets()})
        self._fork = self._taints[TARGET] = 0
        if current.declares is not None:
            self._declare(current.declares)
        else:
            calls, generating = stack.calls, self._random_word in stack.functions
            stack.branch(current.instruction, address)
            if generating and self._random_word not in stack.functions:
                self._values[R0] = self._draw(CodePlace(self._address, calls), self._values[R0])

    def _jump_targets(self) -> set[int]:
        return {ANYWHERE}

    def _outcomes(self) -> set[int]:
        return {TAKEN, SKIPPED}

    def _note_way(self, to: int, possible: set[int]) -> None:
        place = self._place
        self.trail.ways.add(Way(place, to))
        for other in possible:
            self.trail.possible.setdefault(Way(place, other), self._recent)

    def _draw(self, place: CodePlace, word: int) -> int:
        draw = place, self._draws[place]
        self._draws[place] += 1
        self._recent = (*self._recent, draw)[-_RECENT_DRAWS:]
        return self._start.forced.get(draw, word)

    def _declare(self, secret: bool) -> None:
        """`lab_secret` and `lab_public` pass their pointer and size in r0 and r1."""
        address, size = self._values[R0 : R0 + 2]
        if is_secret(self._taints[R0] | self._taints[R0 + 1]):
            self.note_gap("a secret decides which bytes are declared secret or public")
        if not self._memory.declare(address, size, SECRET if secret else self._start.public):
            self.note_gap("the bytes that are declared secret or public lie outside the memory")

    def _report(self, kind: str) -> None:
        self.trail.uses[kind, self._current.instruction, self._stack.calls] += 1

    def _apply(self, operations: tuple[MicroOperation, ...]) -> None:
        values, taints = self._values, self._taints
        for op, target, a, b, extra, body in operations:
            if op == _COPY:
                values[target], taints[target] = values[b], taints[b]
            elif op in _RULES:
                result = _RULES[op](values[a], taints[a], values[b], taints[b])
                if op == _ADD and result[1] > WORD:
                    self._memory.note_sum(result, (values[a], taints[a]), (values[b], taints[b]))
                if result[1] > WORD:
                    self.trail.on_secrets.add(self._address)
                values[target], taints[target] = result
            elif op == _NARROW:
                if taints[a] and not values[a] & ~taints[a]:
                    self._apply_in_doubt(body, values[a] != 0, taints[a])
                    continue
                if body is self._current.guarded:
                    self.trail.settled.add(Way(self._place, TAKEN if values[a] else SKIPPED))
                if values[a]:
                    self._apply(body)
            elif op == _LOAD:
                values[target], taints[target] = self._load(values[a], taints[a])
                if taints[target] > WORD:
                    self.trail.on_secrets.add(self._address)
            elif op == _STORE:
                self._store((values[a], taints[a]), (values[b], taints[b]), values[extra])
            elif op == _ADD_FLAGS:
                total = values[target], taints[target]
                flags = carry_and_overflow((values[a], taints[a]), (values[b], taints[b]), total)
                (values[C], taints[C]), (values[V], taints[V]) = flags
                values[N], taints[N] = values[Z], taints[Z] = total
            else:
                raise LostError(f"`{self._current.instruction.text}` is not followed")

    def _apply_in_doubt(self, body: tuple[MicroOperation, ...], holds: bool, cause: int) -> None:
        """The condition could be otherwise, so it taints all that the two outcomes differ in."""
        current, values, taints = self._current, self._values, self._taints
        is_condition = body is current.guarded
        if is_condition and not is_secret(cause):
            self._note_way(TAKEN if holds else SKIPPED, self._outcomes())
            if current.selects:
                self.trail.selects.add(self._place)
        if current.branches:
            self._fork |= cause
            if holds:
                self._apply(body)
            return
        if is_condition and is_secret(cause):
            self._report(SELECT if current.selects else BRANCH)
        before = {cell: (values[cell], taints[cell]) for cell in written(body)}
        outer = self._doubt, self._real
        self._doubt, self._real = self._doubt | cause, self._real and holds
        self._apply(body)
        self._doubt, self._real = outer
        if not is_secret(cause) and R0 + SP in before:
            # A conditional epilogue: both ways are followed, and each has one stack pointer.
            old = before.pop(R0 + SP)
            if not holds:
                values[R0 + SP], taints[R0 + SP] = old
        for cell, old in before.items():
            values[cell], taints[cell] = _either(old, (values[cell], taints[cell]), holds, cause)

    def _access(self, address: int, taint: int, *, writes: bool) -> int:
        """Note all that an address shows. Gives the real one, if it lies in a mirror."""
        if is_secret(taint):
            self._report(ADDRESS)
        elif taint:
            self.trail.wanders.add(self._place)
        start, transfer = self._start, self._current.instruction.transfer
        assert transfer is not None
        address, mirror = unmirrored(address, len(start.pointers))
        # The second word of an unaligned access belongs to the first.
        if not self._real or (self._accessed and not transfer.multiple):
            return address
        self._accessed = True
        if mirror is not None:
            pointer = start.pointers[mirror]
            if (offset := pointer.outside(address, transfer.width)) is not None:
                self.trail.overruns.append(Overrun(pointer.name, offset, writes, self._place))
        elif address in start.statics:
            touched = range(address, address + transfer.width)
            if writes:
                self._own_statics.update(touched)
            elif not self._own_statics.issuperset(touched):
                self.trail.inherited.add(address & ~3)
        elif address in start.seed:
            self.trail.random = True
        return address

    def _load(self, address: int, taint: int) -> Tainted:
        address = self._access(address, taint, writes=False)
        word = self._memory.read(address & ~3)
        if self._real:
            self.trail.loads.append(Load(address, is_secret(taint)))
        elif word is None:
            word = 0, spread(WORD, self._doubt)
        if word is None:
            word = self._load_from_peripheral(address)
        return (word[0], spread(WORD, taint | word[1])) if taint else word

    def _load_from_peripheral(self, address: int) -> Tainted:
        if not is_peripheral(address):
            raise LostError(f"a read of {address:#010x} leaves the memory")
        value = self._peripherals.read(address & ~3)
        if address & ~3 == RNG_DR:
            self.trail.random = True
            return self._draw(self._place, value), WORD * VARIES
        return value, WORD * self._start.public if address >= CORE_PERIPHERALS else 0

    def _store(self, pointer: Tainted, data: Tainted, mask: int) -> None:
        address, instruction = self._access(*pointer, writes=True) & ~3, self._current.instruction
        old = self._memory.read(address)
        if old is None:
            self._store_in_peripheral(address, data, mask)
            return
        taint = data[1] & mask * SECRET | spread(mask, pointer[1])
        new = old[0] & ~mask | data[0] & mask, old[1] & ~(mask * SECRET) | taint
        if self._doubt:
            new = _either(old, new, self._real, self._doubt)
        assert instruction.transfer is not None
        pushed = instruction.rn == SP and instruction.transfer.writeback is not None
        self._memory.write(address, new, pushed=pushed)
        if is_secret(pointer[1]) and not self._memory.scatter(pointer, instruction.transfer.width):
            self.note_gap("a store could go anywhere, and is followed only to where it went")

    def _store_in_peripheral(self, address: int, data: Tainted, mask: int) -> None:
        if is_secret(data[1] | self._doubt):
            self.note_gap("a secret goes to a peripheral, inside which it is not followed")
        if self._real:
            was_high = self._peripherals.trigger
            self._peripherals.write(address, data[0], mask)
            if was_high and not self._peripherals.trigger:
                raise TriggerFellError


def _either(old: Tainted, new: Tainted, changed: bool, cause: int) -> Tainted:
    differing = old[0] ^ new[0] | old[1] | new[1]
    return (new if changed else old)[0], old[1] | new[1] | spread(differing, cause)
