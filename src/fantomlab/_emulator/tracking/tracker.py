"""Follows secrets through the registers, flags and memory of one run."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from fantomlab._core import Bytes
from fantomlab._emulator.engine import Buffers
from fantomlab._emulator.lowering.microcode import Op
from fantomlab._emulator.machine import Machine
from fantomlab._emulator.memory_map import CORE_PERIPHERALS, is_peripheral, whole_flash
from fantomlab._emulator.peripherals import RNG_DR, Peripherals, rng_states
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
from fantomlab._emulator.tracking.start import Start, Starts
from fantomlab._isa import ALWAYS, REGISTER_COUNT, SP, WORD, Instruction

ADDRESS, BRANCH, LATENCY, SELECT = "address", "branch", "latency", "select"

# Plain integers, which the inner loop compares much faster than members of an enumeration.
_ADD, _COPY, _ADD_FLAGS, _LOAD, _STORE, _NARROW = map(
    int, (Op.ADD, Op.COPY, Op.ADD_FLAGS, Op.LOAD, Op.STORE, Op.NARROW)
)
_RULES = {int(op): rule for op, rule in TAINT_RULES.items()}


class Load(NamedTuple):
    address: int
    secret: bool


@dataclass
class Trail:
    """What one run showed."""

    uses: Counter[tuple[str, Instruction]] = field(default_factory=Counter)
    """How often a secret decided an instruction's ADDRESS, BRANCH, LATENCY or SELECT."""
    forks: dict[int, set[int]] = field(default_factory=dict)
    """Branches that masks or the tweak decide, by address, and where they went."""
    wanders: bool = False
    """Whether masks or the tweak decide an address."""
    loads: list[Load] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    """What could not be followed."""
    instructions: int = 0
    output: bytes | None = None
    """None for a foreign image, or a run that was cut short."""


class Tracker:
    def __init__(self, machine: Machine) -> None:
        self._launch = machine.launch
        self._code = TaintCode(machine.image)
        self._starts = Starts(machine)
        self._flash = whole_flash(machine.image)

    def follow(self, job: Bytes) -> Trail:
        """Run one job from the trigger's rise to its fall. The engine must have run it before."""
        image, route, start = self._launch.image, self._launch.route, self._starts.of(job)
        memory, peripherals = TaintedMemory(image, self._flash, start), Peripherals(image.board)
        peripherals.registers = dict(start.snapshot.peripherals)
        if isinstance(route, Buffers):
            peripherals.rng_state = int(rng_states(job))
        run = _Follower(self._code, start, memory, peripherals)
        try:
            run.execute(start.snapshot.pc, self._launch.max_cycles)
        except _TriggerFellError:
            if isinstance(route, Buffers):
                run.trail.output = memory.peek(route.output, route.output_size)
        except _LostError as error:
            run.note_gap(str(error))
        where = image.locate
        run.trail.gaps = [*start.gaps, *(f"{gap}, at {where(at)}" for gap, at in run.gaps)]
        return run.trail


class _TriggerFellError(Exception):
    """The end of the run."""


class _LostError(Exception):
    """Tracking cannot go on."""


class _Follower:
    _current: TaintInstruction

    def __init__(
        self, code: TaintCode, start: Start, memory: TaintedMemory, peripherals: Peripherals
    ) -> None:
        self.trail = Trail()
        self.gaps: dict[tuple[str, int], None] = {}
        self._code, self._memory, self._peripherals = code, memory, peripherals
        self._values, self._taints = [0] * ROW_CELLS, [0] * ROW_CELLS
        self._values[R0 : R0 + REGISTER_COUNT] = start.snapshot.registers
        self._taints[R0 : R0 + REGISTER_COUNT] = start.registers
        for place, flag in enumerate((N, Z, C, V)):
            self._values[flag] = start.snapshot.flags << place & 1 << 31
            self._taints[flag] = (start.flags << place & 1 << 31) * SECRET
        self._values[Z] ^= 1 << 31  # Z is set where its cell is zero
        self._address = start.snapshot.pc
        self._doubt = 0
        """The taint of the condition under which the present operations run."""
        self._real = True
        """False while they run only to show what they would have changed."""
        self._fork = 0
        """The taint of the present branch's condition."""

    def note_gap(self, what: str) -> None:
        self.gaps[what, self._address] = None

    def execute(self, address: int, most_instructions: int) -> None:
        values, taints, trail = self._values, self._taints, self.trail
        while trail.instructions < most_instructions:
            block = self._code.run_at(address)
            if block is None:
                raise _LostError("code outside the flash is not followed")
            if len(values) < self._code.cells:
                values[ROW_CELLS:] = self._code.constants
                taints += [0] * (len(values) - len(taints))
            trail.instructions += len(block)
            for current in block:
                self._current, self._address = current, current.instruction.address
                timed = current.timed_operands
                if timed and any(is_secret(taints[cell]) for cell in timed):
                    self._report(LATENCY)
                self._apply(current.operations)
            address = values[TARGET] & ~1
            if is_secret(self._fork | taints[TARGET]):
                self._report(BRANCH)
            elif self._fork | taints[TARGET]:
                trail.forks.setdefault(self._address, set()).add(address)
            self._fork = taints[TARGET] = 0
        raise _LostError(f"the trigger is still high after {most_instructions:,} instructions")

    def _report(self, kind: str) -> None:
        self.trail.uses[kind, self._current.instruction] += 1

    def _apply(self, operations: tuple[MicroOperation, ...]) -> None:
        values, taints = self._values, self._taints
        for op, target, a, b, extra, body in operations:
            if op == _COPY:
                values[target], taints[target] = values[b], taints[b]
            elif op in _RULES:
                result = _RULES[op](values[a], taints[a], values[b], taints[b])
                if op == _ADD and result[1] > WORD:
                    self._memory.note_sum(result, (values[a], taints[a]), (values[b], taints[b]))
                values[target], taints[target] = result
            elif op == _NARROW:
                if taints[a] and not values[a] & ~taints[a]:
                    self._apply_in_doubt(body, values[a] != 0, taints[a])
                elif values[a]:
                    self._apply(body)
            elif op == _LOAD:
                values[target], taints[target] = self._load(values[a], taints[a])
            elif op == _STORE:
                self._store((values[a], taints[a]), (values[b], taints[b]), values[extra])
            elif op == _ADD_FLAGS:
                total = values[target], taints[target]
                flags = carry_and_overflow((values[a], taints[a]), (values[b], taints[b]), total)
                (values[C], taints[C]), (values[V], taints[V]) = flags
                values[N], taints[N] = values[Z], taints[Z] = total
            else:
                raise _LostError(f"`{self._current.instruction.text}` is not followed")

    def _apply_in_doubt(self, body: tuple[MicroOperation, ...], holds: bool, cause: int) -> None:
        """The condition could be otherwise, so it taints all that the two outcomes differ in."""
        current, values, taints = self._current, self._values, self._taints
        if current.branches:
            self._fork |= cause
            if holds:
                self._apply(body)
            return
        is_condition = current.instruction.condition != ALWAYS and any(
            body is operation.body for operation in current.operations
        )
        if is_condition and is_secret(cause):
            self._report(SELECT if current.selects else BRANCH)
        before = {cell: (values[cell], taints[cell]) for cell in written(body)}
        outer = self._doubt, self._real
        self._doubt, self._real = self._doubt | cause, self._real and holds
        self._apply(body)
        self._doubt, self._real = outer
        for cell, old in before.items():
            values[cell], taints[cell] = _either(old, (values[cell], taints[cell]), holds, cause)

    def _note_address(self, taint: int) -> None:
        if is_secret(taint):
            self._report(ADDRESS)
        elif taint:
            self.trail.wanders = True

    def _load(self, address: int, taint: int) -> Tainted:
        self._note_address(taint)
        word = self._memory.read(address & ~3)
        if self._real:
            self.trail.loads.append(Load(address, is_secret(taint)))
        elif word is None:
            word = 0, spread(WORD, self._doubt)
        if word is None:
            if not is_peripheral(address):
                raise _LostError(f"a read of {address:#010x} leaves the memory")
            varies = address & ~3 == RNG_DR or address >= CORE_PERIPHERALS
            word = self._peripherals.read(address & ~3), WORD * VARIES if varies else 0
        return (word[0], spread(WORD, taint | word[1])) if taint else word

    def _store(self, pointer: Tainted, data: Tainted, mask: int) -> None:
        address, instruction = pointer[0] & ~3, self._current.instruction
        self._note_address(pointer[1])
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
                raise _TriggerFellError


def _either(old: Tainted, new: Tainted, changed: bool, cause: int) -> Tainted:
    differing = old[0] ^ new[0] | old[1] | new[1]
    return (new if changed else old)[0], old[1] | new[1] | spread(differing, cause)
