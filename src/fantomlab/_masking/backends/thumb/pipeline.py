"""Writes instructions, and follows what each leaves in the core's registers, latches and buses.

What an instruction does to each comes from the instruction table. Memory cells need no tracking:
a cell only ever serves one share.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from fantomlab._isa import (
    LATCH_TERMS,
    MNEMONICS,
    OPCODES,
    PC,
    REGISTER_NAMES,
    REGISTER_NUMBERS,
    Datum,
    Form,
    Term,
)
from fantomlab._masking.backends.thumb.operations import (
    PUBLIC,
    Place,
    Variable,
    of_share,
    size_suffix,
)

Holder = Term | str
"""A latch or a bus, or a register by its name."""
Changes = Mapping[Holder, Variable]

REGISTERS = (*(f"r{number}" for number in range(11)), "r12", "lr")
PUBLIC_REGISTER = "r11"
"""Holds pointers, and is the operand of every clearing instruction."""

RNG = "rng"
"""The pointer to the RNG's status register, which its data register follows."""

_CALLER_SAVED = ("r0", "r1", "r2", "r3", "r12", "lr")
_PAGE = 4096  # the reach of an immediate offset
_TITLES: dict[Holder, str] = {
    Term.OPERAND_A: "operand A",
    Term.OPERAND_B: "operand B",
    Term.ALU: "ALU",
    Term.ADDRESS: "address bus",
    Term.READ_BUS: "read bus",
    Term.WRITE_BUS: "write bus",
}
_GIVEN = {
    Datum.RESULT: "result",
    Datum.LOADED: "result",
    Datum.ADDRESS: "address",
    Datum.WORD_READ: "word",
    Datum.WORD_WRITTEN: "word",
}
"""The parameter of `Pipeline.changes` for each datum that does not come from a register."""
_REGISTER_NAME = re.compile(r"\b(?:r\d+|sp|lr)\b")


class StackFrame:
    """The stack. Its first word is always public, for clearing the buses."""

    def __init__(self) -> None:
        self.size = 4
        self._free: dict[int | None, list[Place]] = defaultdict(list)

    def reserve(self, share: int | None = None) -> Place:
        self.size += 4
        return Place("sp", self.size - 4)

    def borrow(self, share: int | None) -> Place:
        return self._free[share].pop() if self._free[share] else self.reserve(share)

    def give_back(self, share: int | None, place: Place) -> None:
        self._free[share].append(place)


class Pipeline:
    def __init__(self, bases: Mapping[str, str] | None = None) -> None:
        self.bases = {"sp": "sp", **(bases or {})}
        """The pointers that have a register of their own."""
        self.registers = [name for name in REGISTERS if name not in self.bases.values()]
        self.lines: list[str] = []
        self.pointers: dict[str, Place] = {}
        """Where each is kept. Any other base is a label."""
        self.holds: dict[Holder, Variable] = dict.fromkeys((*LATCH_TERMS, *REGISTERS), PUBLIC)
        self._pointing_at: tuple[str, int] | None = None

    def changes(
        self,
        text: str,
        result: Variable = PUBLIC,
        *,
        word: Variable = PUBLIC,
        address: Variable = PUBLIC,
    ) -> Changes:
        """What an instruction would leave where.

        `result` is what it computes or loads, and `word` is the whole word on the bus.
        """
        mnemonic, _, operands = text.partition(" ")
        given = {"result": result, "word": word, "address": address}
        routes = _routes(mnemonic, "#" in operands, *_REGISTER_NAME.findall(operands))
        return {
            holder: given.get(origin) or self.holds.get(origin, PUBLIC) for holder, origin in routes
        }

    def clashes(self, changes: Changes) -> list[Holder]:
        holds = self.holds
        return [
            name for name, new in changes.items() if new.probes and not new.may_meet(holds[name])
        ]

    def emit(self, text: str, note: str = "", changes: Changes | None = None) -> None:
        """Without `changes`, its result, its address and its word on the bus are public."""
        changes = self.changes(text) if changes is None else changes
        assert not self.clashes(changes), f"{text} would combine shares"
        self._write(text, note, changes)

    def _write(self, text: str, note: str, changes: Changes) -> None:
        self.holds.update(changes)
        mnemonic, _, operands = text.partition(" ")
        line = f"    {mnemonic:<8}{operands}"
        self.lines.append(f"{line:<44}/* {note} */" if note else line)

    def issue(self, text: str, note: str, changes: Changes, spare: str | None) -> None:
        """Emit, after clearing what is in the way. `spare` is a register whose value is dead."""
        while clashes := self.clashes(changes):
            self._clear(clashes, spare)
        self._write(text, note, changes)

    def _clear(self, clashes: list[Holder], spare: str | None) -> None:
        public = PUBLIC_REGISTER
        if Term.READ_BUS in clashes or Term.ADDRESS in clashes:
            assert spare
            text = f"ldr {spare}, [sp]"
        elif Term.WRITE_BUS in clashes:
            text = f"str {public}, [sp]"
        elif spare in clashes:
            text = f"eor {spare}, {public}, {public}"
        else:
            text = f"cmp {public}, {public}"
        changes = self.changes(text)
        cleared = [_TITLES.get(name, str(name)) for name in clashes if name in changes]
        assert cleared, f"nothing can clear {clashes}"
        self._write(text, f"clear {', '.join(cleared)}", changes)

    def scrub(self) -> None:
        """Leave nothing secret anywhere, as a jump or a call needs. No register may be live."""
        while dirty := [name for name, value in self.holds.items() if value.probes]:
            self._clear(dirty, next((name for name in REGISTERS if name in dirty), "r0"))

    def label(self, name: str) -> None:
        self.lines.append(f"{name}:")
        self.forget_pointer()

    def forget_pointer(self) -> None:
        self._pointing_at = None

    def call_generator(self, word: Variable) -> None:
        """Fetch a random word into r0. The generator may leave it anywhere else as well."""
        self.emit("bl random_word", "", dict.fromkeys((*LATCH_TERMS, *_CALLER_SAVED), word))

    def fetch_mask(self, share: int, place: Place, *, from_rng: bool) -> None:
        """From an RNG that is always ready, or the generator, which saves registers in a row."""
        word = of_share(share)
        if from_rng:
            self.load("r0", word, Place(RNG, 4))
        else:
            if not all(word.may_meet(value) for value in self.holds.values()):
                self.scrub()
            self.call_generator(word)
        self.store("r0", place, f"masks of share {share}")

    def set_constant(self, register: str, number: int | str) -> None:
        """A number, or the address of a label."""
        if isinstance(number, str):
            low, high = f":lower16:{number}", f":upper16:{number}"
        else:
            low, high = f"{number & 0xFFFF:#x}", f"{number >> 16:#x}" if number >> 16 else ""
        self.emit(f"movw {register}, #{low}")
        if high:
            self.emit(f"movt {register}, #{high}")

    def point_at(self, base: str, page: int = 0) -> None:
        if self._pointing_at == (base, page):
            return
        if base in self.pointers:
            self.emit(f"ldr {PUBLIC_REGISTER}, {self.address(self.pointers[base])}", base)
        elif base not in self.bases:
            self.set_constant(PUBLIC_REGISTER, base)
        if page:
            start = self.bases.get(base, PUBLIC_REGISTER)
            self.emit(f"add {PUBLIC_REGISTER}, {start}, #{page * _PAGE}")
        self._pointing_at = (base, page)

    def address(self, place: Place) -> str:
        page, offset = divmod(place.offset, _PAGE)
        if place.base in self.bases and not page:
            return f"[{self.bases[place.base]}, #{offset}]"
        self.point_at(place.base, page)
        return f"[{PUBLIC_REGISTER}, #{offset}]"

    def load(self, register: str, value: Variable, place: Place, note: str = "") -> None:
        text = f"ldr{size_suffix(place.size)} {register}, {self.address(place)}"
        self.issue(text, note, self.changes(text, value, word=_bus_word(value, place)), register)

    def store(self, register: str, place: Place, note: str = "") -> None:
        text = f"str{size_suffix(place.size)} {register}, {self.address(place)}"
        word = _bus_word(self.holds.get(register, PUBLIC), place)
        self.issue(text, note, self.changes(text, word=word), None)


def _bus_word(value: Variable, place: Place) -> Variable:
    """A narrow access moves its neighbours too, which belong to the same share."""
    return value if place.size == 4 else of_share(value.share)


@cache
def _routes(mnemonic: str, immediate: bool, *named: str) -> list[tuple[Holder, str]]:
    """Each holder that an instruction overwrites, and with which register or `_GIVEN` value.

    A written-back address is left out. It is public, so at worst a clear is one too many.
    """
    opcode = OPCODES[MNEMONICS[mnemonic].op]
    operands = opcode.operands([REGISTER_NUMBERS[name] for name in named], immediate=immediate)
    registers = {
        Datum.FIRST: (operands.rn, *operands.accumulators),
        Datum.SECOND: (operands.rm,),
        # A comparison has a result, but no register for it.
        Datum.RESULT: (PC,) if opcode.form is Form.COMPARE else operands.outputs,
    }
    routes: list[tuple[Holder, str]] = []
    for datum, terms in sorted(opcode.effects.items()):
        numbers = registers.get(datum, operands.transferred)
        for name in (REGISTER_NAMES[number] for number in numbers if number is not None):
            origin = _GIVEN.get(datum, name)
            routes += [(term, origin) for term in terms if term in LATCH_TERMS]
            if Term.REGISTER in terms and name in REGISTERS:
                routes.append((name, origin))
    return routes
