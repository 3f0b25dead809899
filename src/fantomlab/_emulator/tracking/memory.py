"""Memory with a taint on every bit."""

from fantomlab._emulator.memory_map import ram_regions
from fantomlab._emulator.tracking.arguments import unmirrored
from fantomlab._emulator.tracking.rules import SECRET, VARIES, Tainted, bounds
from fantomlab._emulator.tracking.start import Start
from fantomlab._isa import WORD
from fantomlab._target import CCM_BASE, FLASH_BASE, Image

_WIDEST_REACH = 1 << 14


class TaintedMemory:
    """Flash and RAM, by the address of a word."""

    def __init__(self, image: Image, flash: bytes, start: Start) -> None:
        self.statics = dict(start.left)
        """The words of static variables that have been written."""
        self._words = dict(start.left)
        self._start = start
        self._first_taints = start.memory
        self._regions = [(FLASH_BASE, flash)]
        self._ram = ram_regions(image.board)
        self._reach: dict[Tainted, tuple[int, int]] = {}
        self._saved_registers: set[int] = set()
        contents = start.snapshot.ram
        for base, size in self._ram:
            self._regions.append((base, contents[:size]))
            contents = contents[size:]
        for address in start.mutable:
            value, taint = self.read(address) or (0, 0)
            self._words[address] = value, taint | WORD * VARIES

    def is_ram(self, address: int) -> bool:
        return any(base <= address < base + size for base, size in self._ram)

    def read(self, address: int) -> Tainted | None:
        """None outside flash and RAM."""
        if address not in self._words:
            for base, contents in self._regions:
                if base <= address < base + len(contents):
                    value = int.from_bytes(contents[address - base : address - base + 4], "little")
                    self._words[address] = value, self._first_taints.get(address, 0)
        return self._words.get(address)

    def write(self, address: int, word: Tainted, *, pushed: bool) -> None:
        self._put(address, word)
        if pushed:
            self._saved_registers.add(address)
        else:
            self._saved_registers.discard(address)

    def declare(self, address: int, size: int, taint: int) -> bool:
        """Make bytes secret, or leave their secrets only `taint`. False if some do not exist."""
        address = self._real(address)
        for at in range(address, address + size):
            word = self.read(at & ~3)
            if word is None:
                return False
            byte = 0xFF << 8 * (at & 3)
            bits = byte if taint == SECRET else byte & word[1]
            self._put(at & ~3, (word[0], word[1] & ~(byte * SECRET) | bits * taint))
        return True

    def peek(self, address: int, size: int) -> bytes:
        words = (self.read(address + offset) or (0, 0) for offset in range(0, size, 4))
        return b"".join(value.to_bytes(4, "little") for value, _ in words)[:size]

    def note_sum(self, total: Tainted, a: Tainted, b: Tainted) -> None:
        """Remember how far base + secret index reaches, which carries would overstate."""
        if total[0] < CCM_BASE:
            return
        (a_least, a_most), (b_least, b_most) = self._bounds(a), self._bounds(b)
        least, most = a_least + b_least, a_most + b_most
        if least > WORD:  # a negative offset
            least, most = least & WORD, most - WORD - 1
        if most - least < _WIDEST_REACH and most <= WORD:
            known = self._reach.get(total, (least, most))
            self._reach[total] = min(least, known[0]), max(most, known[1])

    def scatter(self, pointer: Tainted, width: int) -> bool:
        """Make secret all that a store through `pointer` could hit. False if that is unbounded.

        Registers saved on the stack are spared: a store that can hit them is a bug of another kind.
        """
        least, most = self._bounds(pointer)
        if most - least >= _WIDEST_REACH:
            return False
        least, most = self._real(least), self._real(least) + most - least
        for address in range(least & ~3, most + width, 4):
            word = self.read(address) if self.is_ram(address) else None
            if word and address not in self._saved_registers:
                low, high = max(least - address, 0), min(most + width - address, 4)
                hit = (1 << 8 * high) - (1 << 8 * low)
                self._put(address, (word[0], word[1] | hit * SECRET))
        return True

    def _put(self, address: int, word: Tainted) -> None:
        self._words[address] = word
        if address in self._start.statics:
            self.statics[address] = word

    def _real(self, address: int) -> int:
        return unmirrored(address, len(self._start.pointers))[0]

    def _bounds(self, value: Tainted) -> tuple[int, int]:
        return self._reach.get(value) or bounds(*value)
