"""Writes instructions, and follows what each leaves in the core's registers, latches and buses.

The places are the transition terms of the emulator's `pipeline` model. Memory cells need no
tracking: a cell only ever serves one share.
"""

from collections import defaultdict
from collections.abc import Mapping

from fantomlab._masking.backends.thumb.operations import PUBLIC, Place, Value, of_share, size_suffix

A, B, ALU = "operand A", "operand B", "ALU"
ADDRESS, READ, WRITE = "address bus", "read bus", "write bus"
LATCHES = (A, B, ALU, ADDRESS, READ, WRITE)

REGISTERS = (*(f"r{number}" for number in range(11)), "r12", "lr")
PUBLIC_REGISTER = "r11"
"""Holds pointers, and is the operand of every clearing instruction."""

RNG = "rng"
"""The pointer to the RNG's status register, which its data register follows."""

CALLER_SAVED = ("r0", "r1", "r2", "r3", "r12", "lr")
_PAGE = 4096  # the reach of an immediate offset
_LOAD = {A: PUBLIC, ADDRESS: PUBLIC, READ: PUBLIC}


class Frame:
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
        self.holds = dict.fromkeys((*LATCHES, *REGISTERS), PUBLIC)
        self._pointing_at: tuple[str, int] | None = None

    def clashes(self, effects: Mapping[str, Value]) -> list[str]:
        return [name for name, value in effects.items() if not value.may_meet(self.holds[name])]

    def emit(self, text: str, effects: Mapping[str, Value], note: str = "") -> None:
        assert not self.clashes(effects), f"{text} would combine shares"
        self.holds.update(effects)
        mnemonic, _, operands = text.partition(" ")
        line = f"    {mnemonic:<8}{operands}"
        self.lines.append(f"{line:<44}/* {note} */" if note else line)

    def issue(self, text: str, effects: Mapping[str, Value], note: str, spare: str | None) -> None:
        """Emit, after clearing what is in the way. `spare` is a register whose value is dead."""
        while clashes := self.clashes(effects):
            self._clear(clashes, spare)
        self.emit(text, effects, note)

    def _clear(self, clashes: list[str], spare: str | None) -> None:
        public = PUBLIC_REGISTER
        if READ in clashes or ADDRESS in clashes:
            assert spare
            text, effects = f"ldr {spare}, [sp]", {**_LOAD, spare: PUBLIC}
        elif WRITE in clashes:
            text, effects = f"str {public}, [sp]", dict.fromkeys((A, B, ADDRESS, WRITE), PUBLIC)
        elif spare in clashes:
            text = f"eor {spare}, {public}, {public}"
            effects = dict.fromkeys((A, B, ALU, spare), PUBLIC)
        else:
            text, effects = f"cmp {public}, {public}", dict.fromkeys((A, B, ALU), PUBLIC)
        cleared = [name for name in clashes if name in effects]
        assert cleared, f"nothing can clear {clashes}"
        self.emit(text, effects, f"clear {', '.join(cleared)}")

    def scrub(self) -> None:
        """Leave nothing secret anywhere, as a jump or a call needs. No register may be live."""
        while dirty := [name for name, value in self.holds.items() if value.probes]:
            self._clear(dirty, next((name for name in dirty if name in REGISTERS), "r0"))

    def label(self, name: str) -> None:
        self.lines.append(f"{name}:")
        self.forget_pointer()

    def forget_pointer(self) -> None:
        self._pointing_at = None

    def call_generator(self, share: int, place: Place) -> None:
        """Fetch a random word. The generator may put it anywhere, and saves registers in a row."""
        word = of_share(share)
        if not all(word.may_meet(value) for value in self.holds.values()):
            self.scrub()
        self.emit("bl random_word", dict.fromkeys((*LATCHES, *CALLER_SAVED), word))
        self.store("r0", word, place, f"masks of share {share}")

    def read_rng(self, share: int, place: Place) -> None:
        """Fetch a random word from an RNG that is always ready."""
        word, text = of_share(share), f"ldr r0, {self.address(Place(RNG, 4))}"
        self.issue(text, {**_LOAD, READ: word, "r0": word}, "", "r0")
        self.store("r0", word, place, f"masks of share {share}")

    def set_constant(self, register: str, number: int | str) -> None:
        """A number, or the address of a label."""
        effects = {ALU: PUBLIC} | ({register: PUBLIC} if register in REGISTERS else {})
        if isinstance(number, str):
            low, high = f":lower16:{number}", f":upper16:{number}"
        else:
            low, high = f"{number & 0xFFFF:#x}", f"{number >> 16:#x}" if number >> 16 else ""
        self.emit(f"movw {register}, #{low}", effects)
        if high:
            self.emit(f"movt {register}, #{high}", effects | {A: PUBLIC})

    def point_at(self, base: str, page: int = 0) -> None:
        if self._pointing_at == (base, page):
            return
        if base in self.pointers:
            self.emit(f"ldr {PUBLIC_REGISTER}, {self.address(self.pointers[base])}", _LOAD, base)
        elif base not in self.bases:
            self.set_constant(PUBLIC_REGISTER, base)
        if page:
            start = self.bases.get(base, PUBLIC_REGISTER)
            self.emit(f"add {PUBLIC_REGISTER}, {start}, #{page * _PAGE}", {A: PUBLIC, ALU: PUBLIC})
        self._pointing_at = (base, page)

    def address(self, place: Place) -> str:
        page, offset = divmod(place.offset, _PAGE)
        if place.base in self.bases and not page:
            return f"[{self.bases[place.base]}, #{offset}]"
        self.point_at(place.base, page)
        return f"[{PUBLIC_REGISTER}, #{offset}]"

    def load(self, register: str, value: Value, place: Place, note: str = "") -> None:
        text = f"ldr{size_suffix(place.size)} {register}, {self.address(place)}"
        self.issue(text, {**_LOAD, READ: bus_word(value, place), register: value}, note, register)

    def store(self, register: str, value: Value, place: Place, note: str = "") -> None:
        text = f"str{size_suffix(place.size)} {register}, {self.address(place)}"
        effects = {A: PUBLIC, B: value, ADDRESS: PUBLIC, WRITE: bus_word(value, place)}
        self.issue(text, effects, note, None)


def bus_word(value: Value, place: Place) -> Value:
    """A narrow access moves its neighbours too, which belong to the same share."""
    return value if place.size == 4 else of_share(value.share)
