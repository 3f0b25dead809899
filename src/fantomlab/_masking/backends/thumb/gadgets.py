"""The Thumb-2 routines in which shares meet: products, and fresh sharings of zero.

Each runs through a table of gates, whose cells lie `stride` bytes apart from share to share. Every
instruction passes through `Pipeline`, which refuses one that would put two shares side by side.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from fantomlab._isa import Term
from fantomlab._masking.backends.thumb.operations import (
    PUBLIC,
    Place,
    Variable,
    covered,
    is_immediate,
    of_share,
    size_suffix,
)
from fantomlab._masking.backends.thumb.pipeline import PUBLIC_REGISTER, Pipeline

TABLE = "r10"
"""Points at the next gate: its result's cell, counted from sp, and for a product the distances
from there to the operands and to a spare cell for masks. A zero ends the table."""

_A_I, _B_I, _Z_I, _MASK, _A_J, _B_J, _Z_J = "r0", "r1", "r2", "r3", "r4", "r12", "lr"
_AT_I, _AT_J, _AT_0, _TO_A, _TO_B = "r5", "r6", "r7", "r8", "r9"
_MOST_UNROLLED = 32
"""Shares up to which a product has no inner loop. It then takes some 35 KB."""


def zero_sharing_pairs(shares: range) -> Iterator[tuple[int, int]]:
    """The pairs of shares that take a common mask, in order: n/2 log n of them, where ISW has n²/2.

    Each half is shared out on its own, and then the halves are matched one to one.
    """
    if len(shares) > 1:
        low, high = shares[: len(shares) // 2], shares[len(shares) // 2 :]
        yield from zero_sharing_pairs(low)
        yield from zero_sharing_pairs(high)
        yield from zip(low, high, strict=False)


@dataclass
class Routine:
    name: str
    shares: int
    stride: int
    size: int
    generator: str | None
    return_address: Place
    rng: Place | None
    """Holds the address of the RNG's status register, for a generator that is read inline."""
    _core: Pipeline = field(default_factory=Pipeline)

    @property
    def _unrolled(self) -> bool:
        return self.shares <= _MOST_UNROLLED

    def write(self, op: str) -> list[str]:
        core = self._core
        core.label(self.name)
        core.store("lr", self.return_address)
        if self.rng:
            self._public_load(PUBLIC_REGISTER, core.address(self.rng), "the RNG")
        self._public_load(_AT_0, f"[{TABLE}], #4", "the first gate")
        core.label("2")
        core.emit(f"add {_AT_0}, sp")
        if op == "and":
            distances = [_TO_A, _TO_B] if self.rng else [_TO_A, _TO_B, PUBLIC_REGISTER]
            core.emit(f"ldm {TABLE}!, {{{', '.join(distances)}}}")
            self._product()
        else:
            self._zero()
        self._public_load(_AT_0, f"[{TABLE}], #4", "the next gate")
        self._clear_write_bus()
        core.scrub()
        core.emit(f"cmp {_AT_0}, #0")
        core.emit("bne 2b")
        core.load("lr", PUBLIC, self.return_address)
        core.emit("bx lr")
        return core.lines

    def _product(self) -> None:
        """Ishai, Sahai and Wagner's. Row j finishes the cross terms of share j with each i < j."""
        core = self._core
        core.emit(f"mov {_AT_J}, {_AT_0}")
        if self._unrolled:
            for j in range(self.shares):
                self._row(j)
            return
        self._row(0)
        core.label("3")
        self._row(2)
        core.emit(f"sub {_A_I}, {_AT_J}, {_AT_0}")
        core.set_constant(_B_I, self.shares * self.stride)
        core.emit(f"cmp {_A_I}, {_B_I}")
        core.emit("bne 3b")
        self._check_again(lambda: self._row(3))

    def _row(self, j: int) -> None:
        core = self._core
        if j and not self.rng:
            core.scrub()
            self._for_each_earlier(j, self._fetch_mask, unrolled=False)
        a, b = of_share(j), of_share(j)
        self._public_load(_A_J, "[sp]", "clear read bus")
        self._load(_A_J, a, f"[{_AT_J}, {_TO_A}]", "a[j]")
        self._load(_B_J, b, f"[{_AT_J}, {_TO_B}]", "b[j]")
        self._compute("and", _Z_J, _A_J, _B_J, of_share(j))
        if j:
            self._for_each_earlier(j, lambda i: self._cross_terms(i, j), unrolled=self._unrolled)
            self._clear_write_bus()
        self._store(_Z_J, f"[{_AT_J}]", "z[j]")
        self._clear(_B_J)
        self._clear(_Z_J)
        core.emit(f"add {_AT_J}, {_AT_J}, #{self.stride}")

    def _for_each_earlier(self, j: int, step: Callable[[int], None], *, unrolled: bool) -> None:
        """`step` moves on to the next share. Its last instruction is a comparison with row j."""
        self._core.emit(f"mov {_AT_I}, {_AT_0}")
        if unrolled:
            for i in range(j):
                step(i)
        else:
            self._core.label("4")
            step(0)
            self._core.emit("bne 4b")
            self._check_again(lambda: step(1))

    def _check_again(self, body: Callable[[], None]) -> None:
        """Follow a loop's next pass, which meets what the last one left in the core."""
        written = len(self._core.lines)
        body()
        del self._core.lines[written:]

    def _cross_terms(self, i: int, j: int) -> None:
        core, holds = self._core, self._core.holds
        if self.rng:
            if self.generator == "rng-polled":
                # A poll takes 6 cycles; now one comes just as a 64-cycle RNG gets ready.
                core.lines += ["    nop"] * (5 if self._unrolled else 1)
            self._draw(of_share(i))
        else:
            self._public_load(_MASK, "[sp]", "clear read bus")
            self._load(_MASK, of_share(i), f"[{_AT_I}, {PUBLIC_REGISTER}]", "r")
        self._load(_A_I, of_share(i), f"[{_AT_I}, {_TO_A}]", "a[i]")
        self._load(_B_I, of_share(i), f"[{_AT_I}, {_TO_B}]", "b[i]")
        self._load(_Z_I, of_share(i), f"[{_AT_I}]", "z[i]")
        self._clear_write_bus()
        self._compute("eor", _Z_I, _Z_I, _MASK, of_share(i))
        self._store(_Z_I, f"[{_AT_I}]", "z[i] ^= r")
        self._clear(_Z_I)
        self._compute("and", _A_I, _A_I, _B_J, covered(Variable(), holds[_A_I], holds[_B_J]))
        self._compute("eor", _MASK, _MASK, _A_I, covered(Variable(), holds[_MASK], holds[_A_I]))
        self._clear(_A_I)
        self._compute("and", _B_I, _B_I, _A_J, covered(Variable(), holds[_B_I], holds[_A_J]))
        core.emit(f"add {_AT_I}, {_AT_I}, #{self.stride}")
        self._compute("eor", _MASK, _MASK, _B_I, covered(of_share(j), holds[_MASK], holds[_B_I]))
        self._clear(_B_I)
        self._compute("eor", _Z_J, _Z_J, _MASK, of_share(j))
        core.emit(f"cmp {_AT_I}, {_AT_J}")

    def _fetch_mask(self, i: int) -> None:
        """With no share in a register, since the generator saves registers in a row."""
        self._core.call_generator(of_share(i))
        self._store("r0", f"[{_AT_I}, {PUBLIC_REGISTER}]", "r")
        self._core.scrub()
        self._core.emit(f"add {_AT_I}, {_AT_I}, #{self.stride}")
        self._core.emit(f"cmp {_AT_I}, {_AT_J}")

    def _zero(self) -> None:
        core, begun = self._core, set()
        for pair in zero_sharing_pairs(range(self.shares)):
            mask = Variable(set(pair))
            if self.rng:
                register = self._draw(mask)
            else:
                core.scrub()
                core.call_generator(mask)
                register = "r0"
            for share in pair:
                address, total = self._address(share), register
                if share in begun:
                    if core.clashes(dict.fromkeys((Term.READ_BUS, _Z_I), of_share(share))):
                        self._public_load(_Z_I, "[sp]", "clear read bus")
                    self._load(_Z_I, of_share(share), address, f"z[{share}]")
                if core.clashes(dict.fromkeys((Term.WRITE_BUS, Term.OPERAND_B), of_share(share))):
                    self._clear_write_bus()
                if share in begun:
                    text = f"eor {_Z_I}, {_Z_I}, {register}"
                    core.issue(text, "", core.changes(text, core.holds[_Z_I]), None)
                    total = _Z_I
                self._store(total, address, f"z[{share}] ^= r", of_share(share))
                begun.add(share)

    def _address(self, share: int) -> str:
        page, offset = divmod(share * self.stride, 4096)
        if not page:
            return f"[{_AT_0}, #{offset}]"
        assert is_immediate(4096 * page)
        self._core.emit(f"add {_AT_I}, {_AT_0}, #{4096 * page}")
        return f"[{_AT_I}, #{offset}]"

    def _draw(self, mask: Variable) -> str:
        core = self._core
        if self.generator == "rng-polled":
            core.label("1")
            self._public_load(_MASK, f"[{PUBLIC_REGISTER}]", "the RNG's status")
            core.emit(f"lsls {_MASK}, {_MASK}, #31")
            core.emit("beq 1b")
        else:
            self._public_load(_MASK, "[sp]", "clear read bus")
        text = f"ldr {_MASK}, [{PUBLIC_REGISTER}, #4]"
        core.emit(text, "r", core.changes(text, mask, word=mask))
        return _MASK

    def _public_load(self, register: str, address: str, note: str) -> None:
        self._core.emit(f"ldr {register}, {address}", note)

    def _load(self, register: str, value: Variable, address: str, note: str) -> None:
        text = f"ldr{size_suffix(self.size)} {register}, {address}"
        # A narrow load moves its neighbours too, which belong to the same share.
        self._core.emit(text, note, self._core.changes(text, value, word=of_share(value.share)))

    def _store(self, register: str, address: str, note: str, word: Variable | None = None) -> None:
        text = f"str{size_suffix(self.size)} {register}, {address}"
        word = word or of_share(self._core.holds[register].share)
        self._core.emit(text, note, self._core.changes(text, word=word))

    def _compute(self, name: str, target: str, a: str, b: str, result: Variable) -> None:
        text = f"{name} {target}, {a}, {b}"
        self._core.emit(text, "", self._core.changes(text, result))

    def _clear(self, register: str) -> None:
        text = f"eor {register}, {PUBLIC_REGISTER}, {PUBLIC_REGISTER}"
        self._core.emit(text, f"clear {register}")

    def _clear_write_bus(self) -> None:
        self._core.emit(f"str {PUBLIC_REGISTER}, [sp]", "clear write bus")
