"""Follows secrets through one run: drives the kernel, and does what it leaves to Python."""

from collections import Counter
from collections.abc import Callable
from copy import copy

import numpy as np

from fantomlab._emulator.memory_map import CORE_PERIPHERALS, in_flash, is_peripheral
from fantomlab._emulator.peripherals import RNG_DR, Peripherals
from fantomlab._emulator.tracking.calls import CallStack, is_return
from fantomlab._emulator.tracking.kernel import find, follow, unmirrored
from fantomlab._emulator.tracking.memory import TaintedMemory
from fantomlab._emulator.tracking.rules import SECRET, VARIES, Tainted, is_secret
from fantomlab._emulator.tracking.start import Start
from fantomlab._emulator.tracking.step_table import StepTable, hash_table
from fantomlab._emulator.tracking.steps import (
    NOTE_BITS,
    R0,
    TARGET,
    UNKNOWN_ZERO,
    Action,
    C,
    Entry,
    Flag,
    Logged,
    Mirror,
    N,
    Scalar,
    Sighting,
    Stop,
    V,
    Z,
)
from fantomlab._emulator.tracking.trail import (
    ADDRESS,
    ANYWHERE,
    BRANCH,
    LATENCY,
    SELECT,
    SKIPPED,
    TAKEN,
    CodePlace,
    Declared,
    Draw,
    Overrun,
    Trail,
    Way,
)
from fantomlab._emulator.tracking.watchers import Watcher
from fantomlab._isa import SP, WORD, Instruction

_USES = {
    Sighting.ADDRESS: ADDRESS,
    Sighting.BRANCH: BRANCH,
    Sighting.LATENCY: LATENCY,
    Sighting.SELECT: SELECT,
}
_RECENT_DRAWS = 8
_LOG_ROWS, _REACH_ROWS = 1 << 14, 1 << 12
_REGISTER_PARAMETERS = 4

Watching = Callable[[StepTable, TaintedMemory, Trail], Watcher]


class LostError(Exception):
    """Tracking cannot go on."""


class Follower:
    def __init__(
        self, table: StepTable, start: Start, peripherals: Peripherals, watching: Watching = Watcher
    ) -> None:
        self._image = image = table.code.image
        self.trail, self.memory = Trail(), TaintedMemory(image, start)
        self._table, self._start, self._peripherals = table, start, peripherals
        self._watcher = watching(table, self.memory, self.trail)
        self._gaps: dict[tuple[str, CodePlace], None] = {}
        self._random_word = image.symbols.get("random_word")
        self._draws = Counter[CodePlace]()
        self._recent: tuple[Draw, ...] = ()
        self._rounds = 0
        self._flipped_ways = [dict(each.ways) for each in start.flips]
        self._flips_left = [each.times for each in start.flips]
        self._recursion: CallStack | None = None
        """The present stack, while its number does not tell its depth."""

        self._marks, self._notes = np.zeros(0, np.uint8), hash_table()
        self._log = np.empty((_LOG_ROWS, len(Logged)), np.uint64)
        self._reach = np.zeros((_REACH_ROWS, 4), np.int64)
        self._mirrors = start.mirrors.table()
        self._cells = np.zeros((UNKNOWN_ZERO + 1, 2), np.uint64)
        self._set(UNKNOWN_ZERO, 0, WORD * VARIES)
        self._cells[R0 : R0 + len(start.snapshot.registers), 0] = start.snapshot.registers
        self._cells[R0 : R0 + len(start.registers), 1] = np.array(start.registers, np.uint64)
        for place, flag in enumerate((N, Z, C, V)):
            value, bits = (each << place & 1 << 31 for each in (start.snapshot.flags, start.flags))
            # Z is set where its cell is zero.
            self._set(flag, value ^ 1 << 31 if flag == Z else value, bits * SECRET)
        self._slots = np.zeros(len(Scalar), np.int64)
        for slot, value in {
            Scalar.RAM_WORDS: self.memory.ram_words,
            Scalar.LOWEST_POINTER: min(
                start.mirrors.first, *(ram.start for ram in image.board.ram)
            ),
            Scalar.FIRST_MIRROR: start.mirrors.first,
            Scalar.MIRROR_BITS: start.mirrors.bits,
            Scalar.WATCH: self._watcher.watch,
        }.items():
            self._slots[slot] = value

    def run(self, *, until_trigger: bool, most_instructions: int) -> bool:
        """Until the trigger has that level. If it cannot get there, the trail gets a gap."""
        self._slots[Scalar.MOST_INSTRUCTIONS] = self.trail.instructions + most_instructions
        try:
            if not self._slots[Scalar.STEP]:
                self._go_to(self._start.snapshot.pc)
            while self._peripherals.trigger != until_trigger:
                self._serve(self._run_kernel(), most_instructions)
        except LostError as error:
            self._note_gap(str(error))
        self._collect(in_setup=until_trigger)
        return self._peripherals.trigger == until_trigger

    def finish(self) -> Trail:
        trail = self.trail
        trail.statics = self.memory.statics(Flag.WRITTEN)
        trail.inherited = set(self.memory.statics(Flag.INHERITED))
        trail.random |= bool(self._slots[Scalar.RANDOM])
        trail.masks_left_out = bool(self._slots[Scalar.MASKS_LEFT_OUT])
        trail.gaps = list(self._start.gaps)
        for gap, place in self._gaps:
            site = self._image.locate(place.address, calls=place.calls)
            trail.gaps.append(f"{gap}, at {site.describe()}")
        return trail

    def _run_kernel(self) -> int:
        table, memory = self._table, self.memory
        if missing := len(table.steps) - len(self._marks):
            self._marks = np.append(self._marks, np.zeros(missing, np.uint8))
        if added := table.code.cells.values[len(self._cells) :]:
            self._cells = np.vstack([self._cells, np.array([added, [0] * len(added)], np.uint64).T])
        return follow(
            *(table.steps, self._marks, table.jumps, self._cells.view(np.int64)),
            *(memory.regions, memory.words, memory.taints.view(np.int64), memory.flags),
            *(self._mirrors, self._reach, self._notes, self._log.view(np.int64), self._slots),
        )

    def _serve(self, stop: int, most_instructions: int) -> None:
        step, callers = int(self._slots[Scalar.STOPPED_AT]), int(self._slots[Scalar.CALLERS])
        row, detail = self._table.rows[step], int(self._slots[Scalar.DETAIL])
        match stop:
            case Stop.JUMP:
                self._jump(step, callers, self._get(TARGET)[0] & ~1)
            case Stop.READ:
                value, taint = self._read_outside(detail)
                self._set(row.target, value, taint | self._get(row.target)[1])
            case Stop.WRITE:
                self._write_outside(detail, self._get(row.b), self._get(row.extra)[0])
            case Stop.CONDITION:
                self._note_condition(step, callers, row.a)
            case Stop.TARGET:
                self._note_target(step, callers, (self._get(TARGET)[0], detail))
            case Stop.SCATTER:
                self._note_gap("a store could go anywhere, and is followed only to where it went")
            case Stop.FULL:
                self._make_room(row.detail)
            case Stop.ENDLESS:
                what = "trigger is still high" if self._peripherals.trigger else "set-up still runs"
                raise LostError(f"the {what} after {most_instructions:,} instructions")
            case _:
                text = self._table.instruction(step).instruction.text
                raise LostError(f"`{text}` is not followed")

    def _get(self, cell: int) -> Tainted:
        value, taint = self._cells[cell].tolist()
        return value, taint

    def _set(self, cell: int, value: int, taint: int) -> None:
        self._cells[cell, 0], self._cells[cell, 1] = value, taint

    @property
    def _place(self) -> CodePlace:
        step, callers = int(self._slots[Scalar.STOPPED_AT]), int(self._slots[Scalar.CALLERS])
        return self._table.place(step, callers) if step else CodePlace(self._start.snapshot.pc, ())

    def _note_gap(self, what: str) -> None:
        self._gaps[what, self._place] = None

    def _go_to(self, address: int) -> int:
        step = self._table.entry(address)
        if step is None:
            self.trail.strayed = True
            raise LostError("code outside the flash is not followed")
        self._slots[Scalar.STEP] = step
        return step

    def _jump(self, step: int, callers: int, address: int) -> None:
        """The kernel is told of those that it can make alone from now on."""
        table, last = self._table, self._table.instruction(step)
        old = self._recursion or table.callers[callers]
        new = copy(old)
        if last.branches and last.declares is None:
            new.branch(last.instruction, address)
        after = table.callers.number(new)
        self._recursion = new if new.is_recursive else None
        recurses = (old.is_recursive or new.is_recursive) and old.state != new.state
        drew = self._random_word in old.functions and self._random_word not in new.functions
        from_harness = self._image.has_harness and bool(new.calls) and not old.calls
        if last.declares is not None:
            self._declare(last.declares)
        elif drew:
            self._cells[R0, 0] = self._draw(self._get(R0)[0])
        elif from_harness:
            self._pass_mirrors()
        self._slots[Scalar.CALLERS] = after
        following = self._go_to(address)
        if last.declares is None and not (drew or from_harness or recurses):
            table.keep_jump((step, callers, address), following, after)

    def _pass_mirrors(self) -> None:
        """The harness calls the set-up function while the trigger is low, and then the target."""
        signature, mirrors = self._image.signature, self._start.mirrors
        function = signature if self._peripherals.trigger else signature.setup
        numbers = {pointer.name: mirror for mirror, pointer in enumerate(mirrors.pointers)}
        for position, parameter in enumerate(function.parameters if function else ()):
            if (mirror := numbers.get(parameter.name)) is None:
                continue
            real, mirrored = mirrors.pointers[mirror].address, mirrors.mirrored(mirror)
            if position >= _REGISTER_PARAMETERS:
                address = self._get(R0 + SP)[0] + 4 * (position - _REGISTER_PARAMETERS)
                self.memory.replace(address, real, mirrored)
            elif self._get(R0 + position)[0] == real:
                self._cells[R0 + position, 0] = mirrored

    def _draw(self, word: int) -> int:
        place = self._place
        draw = place, self._draws[place]
        self._draws[place] += 1
        self._recent = (*self._recent, draw)[-_RECENT_DRAWS:]
        return self._start.forced.get(draw, word)

    def _declare(self, secret: bool) -> None:
        """`lab_secret` and `lab_public` pass their pointer and size in r0 and r1."""
        if not self._watcher.heeds_declarations:
            return
        (address, s), (size, t) = self._get(R0), self._get(R0 + 1)
        self.trail.declared[Declared(self._place, secret, size)] += 1
        if is_secret(s | t):
            self._note_gap("a secret decides which bytes are declared secret or public")
        address, mirror = map(int, unmirrored(self._mirrors, self._slots, address))
        if mirror >= 0:  # the next argument lies just behind
            name, first, length = self._start.mirrors.pointers[mirror]
            if not first <= address <= address + size <= first + length:
                self._note_gap(f"the bytes that are declared secret or public go beyond {name}")
                return
        if not self.memory.declare(address, size, SECRET if secret else self._start.public):
            self._note_gap("the bytes that are declared secret or public lie outside the memory")

    def _read_outside(self, address: int) -> Tainted:
        if in_flash(self._image.board, address):
            return WORD, 0  # erased
        if not is_peripheral(address):
            self.trail.strayed = True
            raise LostError(f"a read of {address:#010x} leaves the memory")
        value = self._peripherals.read(address & ~3)
        if address & ~3 == RNG_DR:
            self.trail.random = True
            return self._draw(value), WORD * VARIES
        return value, WORD * self._start.public if address >= CORE_PERIPHERALS else 0

    def _write_outside(self, address: int, data: Tainted, mask: int) -> None:
        if is_secret(data[1] | int(self._slots[Scalar.DOUBT])):
            self._note_gap("a secret goes to a peripheral, inside which it is not followed")
        if not self._slots[Scalar.UNREAL]:
            if self._start.flips and not is_peripheral(address):  # no engine has checked this run
                self.trail.strayed = True
                raise LostError(f"a write to {address:#010x} leaves the memory")
            self._peripherals.write(address & ~3, data[0], mask)

    def _note_condition(self, step: int, callers: int, cell: int) -> None:
        place, condition = self._place, self._get(cell)
        holds, diversion = condition[0] != 0, self._start.diversion
        if diversion and diversion.way.place == place:
            self._ask_again(step, callers, holds << NOTE_BITS | Sighting.CONDITION)
            if self._begins_round(diversion.rounds):
                holds = diversion.way.to == TAKEN
        elif self._flip(place, _way(holds)) is not None:
            self._ask_again(step, callers, holds << NOTE_BITS | Sighting.CONDITION)
            holds = not holds
        if holds != (condition[0] != 0):
            self._cells[cell, 0] = condition[1] & WORD if holds else 0
        self._hand_over_log()
        outcomes = self._watcher.outcomes(place, cell, condition)
        self._note_way(_way(holds), set(map(_way, outcomes)))
        if self._table.instruction(step).selects:
            self.trail.selects.add(place)
        if len(outcomes) == 1 and Way(place, _way(not holds)) not in self.trail.possible:
            self._ask_again(step, callers, holds << NOTE_BITS | Sighting.CONDITION)

    def _flip(self, place: CodePlace, usual: int) -> int | None:
        """The way to go instead, if any. A conditional jump has both kinds of way."""
        for number, ways in enumerate(self._flipped_ways):
            to = ways.get(place, usual)
            if to != usual and (to < 0) == (usual < 0) and self._flips_left[number]:
                self._flips_left[number] -= 1
                self.trail.flips += 1
                return to
        return None

    def _begins_round(self, rounds: int) -> bool:
        """At the branch of a diversion. A function may save and restore its caller's secrets."""
        handled = self._collect_marks(in_setup=not self._peripherals.trigger)
        if self._rounds and any(each.op != "pop" and not is_return(each) for each in handled):
            self._note_gap("a round that no input makes handles a secret")
        self.trail.visits += 1
        self._rounds = (self._rounds + 1) % (rounds + 1)
        return self._rounds > 0

    def _note_target(self, step: int, callers: int, target: Tainted) -> None:
        address = target[0] & ~1
        if (other := self._flip(self._place, address)) is not None:
            self._ask_again(step, callers, address << NOTE_BITS | Sighting.JUMP)
            self._cells[TARGET, 0] = other | target[0] & 1
            return
        self._hand_over_log()
        targets = self._watcher.jump_targets(target)
        self._note_way(address, {address, *({ANYWHERE} if targets is None else targets)})
        if targets is not None:
            self._ask_again(step, callers, address << NOTE_BITS | Sighting.JUMP)

    def _note_way(self, to: int, possible: set[int]) -> None:
        place = self._place
        self.trail.ways.add(Way(place, to))
        for other in possible:
            self.trail.possible.setdefault(Way(place, other), self._recent)

    def _ask_again(self, step: int, callers: int, detail: int) -> None:
        """What has been ruled out this time may be possible the next."""
        self._notes[find(self._notes, step, callers, detail), Entry.VALUE] = 0

    def _hand_over_log(self) -> None:
        self._watcher.take(self._log[: self._slots[Scalar.LOGGED]])
        self._slots[Scalar.LOGGED] = 0

    def _make_room(self, steps: int) -> None:
        if self._slots[Scalar.LOGGED]:
            self._hand_over_log()
        elif self._watcher.watch and steps > len(self._log):
            self._log = np.empty((steps, len(Logged)), np.uint64)
        else:
            self._collect_notes(in_setup=not self._peripherals.trigger)
            self._notes = hash_table(4 * len(self._notes))

    def _collect(self, *, in_setup: bool) -> None:
        self._hand_over_log()
        self._collect_notes(in_setup=in_setup)
        self._collect_marks(in_setup=in_setup)
        self.trail.instructions = int(self._slots[Scalar.INSTRUCTIONS])

    def _collect_marks(self, *, in_setup: bool) -> list[Instruction]:
        """Returns the instructions that have loaded or computed a secret since the last time."""
        table, handled = self._table, []
        for step in np.flatnonzero(self._marks).tolist():
            instruction = table.instruction(step).instruction
            if table.rows[step].op == Action.ENTER:
                self.trail.blocks.add(instruction.address)
            else:
                handled.append(instruction)
        if not in_setup:
            self.trail.on_secrets.update(each.address for each in handled)
        self._marks[:] = 0
        return handled

    def _collect_notes(self, *, in_setup: bool) -> None:
        """Moves them to the trail, in the order in which they first came."""
        table, trail = self._table, self.trail
        uses = trail.setup_uses if in_setup else trail.uses
        rows = np.flatnonzero(self._notes[:, Entry.STEP])
        notes = self._notes[rows]
        self._notes[rows], self._slots[Scalar.NOTES] = 0, 0
        for step, callers, detail, count, _ in notes[np.argsort(notes[:, Entry.SECOND])].tolist():
            place, (number, note) = table.place(step, callers), divmod(detail, 1 << NOTE_BITS)
            if note in _USES:
                uses[_USES[note], table.instruction(step).instruction, place.calls] += count
            elif note == Sighting.WANDER:
                trail.wanders.add(place)
            elif note == Sighting.SETTLED:
                trail.settled.add(Way(place, _way(number)))
            elif note in (Sighting.BEFORE, Sighting.PAST):
                end = Mirror.LOWEST if note == Sighting.BEFORE else Mirror.HIGHEST
                name, writes = self._start.mirrors.pointers[number].name, table.rows[step].op
                offset = int(self._mirrors[number, end])
                trail.overruns.append(Overrun(name, offset, writes == Action.STORE, place))


def _way(holds: bool) -> int:
    return TAKEN if holds else SKIPPED
