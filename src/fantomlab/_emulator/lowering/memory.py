"""Loads and stores as micro-operations."""

from contextlib import AbstractContextManager

from fantomlab._emulator.faults import Fault
from fantomlab._emulator.lowering.emitter import Emitter, Lanes, Operand
from fantomlab._emulator.lowering.microcode import CACHE_TAGS, EXCLUSIVE, NEXT_PC, STRIDE, Op
from fantomlab._isa import (
    CACHE_LINE_BITS,
    CACHE_LINES,
    PC,
    SP,
    Datum,
    Instruction,
    Kind,
    Timing,
    Transfer,
)

_VALID_TAG = 1 << 31  # tells the line at address 0 from an empty one


class TransferLowering:
    def __init__(
        self,
        out: Emitter,
        instruction: Instruction,
        transfer: Transfer,
        timing: Timing,
        flash: range,
    ) -> None:
        self._out, self._instruction, self._transfer = out, instruction, transfer
        self._timing, self._flash = timing, flash
        self._misaligned: Lanes | None = None

    def lower(self, cycles: int) -> None:
        out, instruction, transfer = self._out, self._instruction, self._transfer
        first = self._first_address()
        updated = None
        if transfer.writeback is not None and instruction.rn is not None:
            updated = out.register(instruction.rn) + transfer.writeback
            if instruction.rn == SP and transfer.writeback < 0:
                out.check_stack(updated)  # before the stores, to name the real cause
        if transfer.multiple:
            out.read_operands()
        for index, register in enumerate(transfer.registers):
            with out.scope():
                address = first + 4 * index if index else first
                if instruction.kind is Kind.LOAD:
                    self._load(register, address, cycles, index)
                else:
                    self._store(register, address, cycles)
        if updated is not None and instruction.rn is not None:
            out.write(Datum.RESULT, updated, instruction.rn)
        for status in instruction.outputs:  # of a STREX
            out.write(Datum.RESULT, out.row(EXCLUSIVE) ^ 1, status)
            out.copy(EXCLUSIVE, 0)
        out.cycles()

    def _first_address(self) -> Lanes:
        out, instruction, transfer = self._out, self._instruction, self._transfer
        if instruction.rn is None:
            address = out.value(transfer.offset)
        else:
            address = out.register(instruction.rn)
            # Adding even zero makes a copy, which survives a load into the base register.
            address = address if instruction.rm is not None else address + transfer.offset
        if instruction.rm is not None:
            address = address + (out.register(instruction.rm) << instruction.shift[1])
        fixed_alignment = instruction.rn in (SP, None) and instruction.rm is None
        if transfer.width > 1 and not (fixed_alignment and transfer.offset % transfer.width == 0):
            misaligned = address & transfer.width - 1
            if instruction.must_be_aligned or self._timing.core == "m0":
                out.check(misaligned, Fault.UNALIGNED, address)
            else:
                self._misaligned = misaligned
        return address

    def _address_phase(self, address: Lanes, cycles: int, data: Lanes | None = None) -> None:
        out = self._out
        if self._transfer.multiple:
            out.cycles()
        if self._misaligned is not None:
            with out.only_where(self._misaligned):
                out.cycles()
                if self._transfer.width == 4:
                    with out.only_where(address & 1):
                        out.cycles()
        if self._timing.wait_states and self._instruction.kind is Kind.LOAD:
            self._wait_for_flash(address)
        out.leak(Datum.ADDRESS, address)
        if data:
            out.leak(Datum.TO_STORE, data)
        if not self._transfer.multiple:
            out.read_operands()
            out.cycles(cycles - 1)

    def _wait_for_flash(self, address: Lanes) -> None:
        out, uncached = self._out, self._timing.uncached
        through_cache = (address - self._flash.start).below(len(self._flash))
        if uncached:
            bypasses = (address - uncached.start).below(len(uncached))
            with out.only_where(bypasses):
                out.cycles(self._timing.wait_states)
            through_cache = through_cache & ~bypasses
        with out.only_where(through_cache):
            carried = line = address >> CACHE_LINE_BITS | _VALID_TAG
            missing = line.equal(line)
            # The tags are in order of use: those above the hit move down by one.
            for way in range(CACHE_LINES if self._timing.data_cache else 0):
                row = CACHE_TAGS + way * STRIDE
                tag = out.row(row) + 0
                out.copy(row, missing.choose(carried, tag))
                missing, carried = missing & ~tag.equal(line), tag
            with out.only_where(missing):
                out.cycles(self._timing.wait_states)

    def _load(self, register: int, address: Lanes, cycles: int, index: int) -> None:
        out, width = self._out, self._transfer.width
        self._address_phase(address, cycles)
        word = out.temporary()
        elapsed = index + 1 if self._transfer.multiple else cycles - 1
        out.emit(Op.LOAD, word.offset, address.offset, extra=elapsed)
        out.leak(Datum.WORD_READ, word)
        if self._instruction.opcode.exclusive:
            out.copy(EXCLUSIVE, 1)
        value = word if width == 4 else word >> _bit_offset(address)
        if self._misaligned is not None:
            with out.only_where(self._misaligned):
                next_word = (address + (width - 1)).apply(Op.LOAD)
                with self._where_two_words(address):
                    out.leak(Datum.WORD_READ, next_word)
                offset = _bit_offset(address)
                out.copy(value.offset, word >> offset | next_word << (out.value(32) - offset))
        value = value.field(0, 8 * width, self._transfer.signed)
        if register != PC:
            out.write(Datum.LOADED, value, register)
            return
        out.leak(Datum.LOADED, value)
        if width == 4:
            out.copy(NEXT_PC, value)
        else:
            out.copy(NEXT_PC, (value << 1) + (self._instruction.address + 4 | 1))

    def _store(self, register: int, address: Lanes, cycles: int) -> None:
        out, width = self._out, self._transfer.width
        source = out.register(register)
        data, mask = source.field(0, 8 * width), out.value((1 << 8 * width) - 1)
        whole = width == 4 and self._misaligned is None
        offset: Operand = 0
        if width < 4:
            offset = _bit_offset(address)
        elif self._misaligned is not None:
            offset = self._misaligned << 3  # compiled code knows when that is zero
        # The store comes first: if it moves the trigger, that decides whether it is recorded.
        placed, chosen = data << offset, mask << offset
        if self._instruction.opcode.exclusive:
            # One that fails changes no bit, and leaks all the same. The monitor keeps no address.
            chosen = chosen & out.row(EXCLUSIVE).equal(1)
            placed, whole = placed & chosen, False
        old = self._merge(address, placed, chosen)
        self._address_phase(address, cycles, data)
        out.leak(Datum.STORED_REGISTER, source)
        out.leak(Datum.STORED, data)
        if out.leaks:
            out.leak(Datum.WORD_WRITTEN, data if whole else chosen.choose(placed, old), old)
        if self._misaligned is not None:
            with out.only_where(self._misaligned):
                rest = out.value(32) - offset
                placed, chosen = data >> rest, mask >> rest
                old = self._merge(address + (width - 1), placed, chosen)
                with self._where_two_words(address):
                    out.leak(Datum.WORD_WRITTEN, chosen.choose(placed, old), old)

    def _where_two_words(self, address: Lanes) -> AbstractContextManager[None]:
        """An unaligned halfword may still lie inside one word."""
        return self._out.only_where((address ^ address + (self._transfer.width - 1)) & 4)

    def _merge(self, address: Lanes, value: Lanes, mask: Lanes) -> Lanes:
        """Returns the word that was there."""
        old = self._out.temporary()
        self._out.emit(Op.STORE, old.offset, address.offset, value, mask.offset)
        return old


def _bit_offset(address: Lanes) -> Lanes:
    return address << 3 & 24
