"""Just enough of a chip's clock tree, UART, GPIO, RNG and counters to run polled firmware."""

from collections import deque

import numpy as np

from fantomlab._core import Array, Bytes
from fantomlab._emulator.memory_map import BIT_BAND, BIT_BAND_SIZE, PERIPHERALS
from fantomlab._emulator.splitmix import LOW_64, STEP, mix
from fantomlab._isa import WORD
from fantomlab._target import SEED_SIZE, Board

IDLE_POLLS = 64
"""This many status reads in a row, with nothing to receive, mean that the firmware waits."""

RNG_CR, RNG_SR, RNG_DR = 0x50060800, 0x50060804, 0x50060808
RNG_ENABLE = 4

CPACR, FPU_ACCESS = 0xE000ED88, 0xF << 20
PRIVILEGED_FPU_ACCESS = 0x5 << 20

_CYCCNT, _SYSTICK_RELOAD, SYSTICK_VALUE = 0xE0001004, 0xE000E014, 0xE000E018
_MAX_LOGGED_WRITES = 10_000


def rng_runs(board: Board, registers: dict[int, int]) -> bool:
    return board.has_rng and bool(registers.get(RNG_CR, 0) & RNG_ENABLE)


def fpu_is_off(registers: dict[int, int]) -> bool:
    return bool(~registers.get(CPACR, 0) & PRIVILEGED_FPU_ACCESS)


def rng_states(jobs: Bytes) -> Array:
    """Where the RNG starts in each harness job: its seed decides, so no two traces share masks."""
    halves = np.ascontiguousarray(jobs[..., -SEED_SIZE - 4 : -4]).view("<u8")
    return np.asarray(halves[..., 0] ^ halves[..., 1])


def _bit_band(address: int) -> tuple[int, int] | None:
    """The register and the bit that an address stands for, if it is an alias."""
    word, bit = divmod((address - BIT_BAND) // 4, 32)
    return (PERIPHERALS + 4 * word, bit) if 0 <= address - BIT_BAND < BIT_BAND_SIZE else None


class Peripherals:
    """Registers by word address. Those with no behaviour here read back what was written."""

    def __init__(self, board: Board, rng_period: int = 0) -> None:
        self._map = board.registers
        self._gpio, self._uart = self._map.gpio, self._map.uart
        self.registers = dict(self._map.after_reset)
        self.writes: list[tuple[int, int]] = []
        self.received: deque[int] = deque()
        self.transmitted = bytearray()
        self.idle_polls = 0
        self.uart_polled = False
        self.last_read = 0
        self.cycles = 0
        """Advances only inside recorded trigger windows."""
        self.clock_present = True
        self.rng_alive = True
        self.rng_state = 0
        self.rng_reads = 0
        self.rng_read_early = False
        self._rng_period = rng_period
        self._rng_ready_at = 0
        self._board = board

    @property
    def trigger(self) -> bool:
        return bool(self.registers.get(self._gpio.output, 0) >> self._board.trigger_pin & 1)

    def read(self, address: int) -> int:
        self.last_read = self._value(address) & WORD
        return self.last_read

    def _value(self, address: int) -> int:
        if alias := _bit_band(address):
            return self._value(alias[0]) >> alias[1] & 1
        stored = self.registers.get(address, 0)
        uart = self._uart
        if address == uart.status:
            self.uart_polled = True
            if self.received:
                return uart.ready | uart.pending
            self.idle_polls += 1
            return uart.ready
        if address == uart.receive:
            return self.received.popleft() if self.received else 0
        if address in self._map.clock_tree:
            return self._with_ready_flags(address, stored)
        if address in (RNG_SR, RNG_DR):
            running = self.rng_alive and rng_runs(self._board, self.registers)
            return self._read_rng(address) if running else 0
        if address == _CYCCNT:
            return stored + self.cycles
        if address == SYSTICK_VALUE:
            return (stored - self.cycles) % (self.registers.get(_SYSTICK_RELOAD, 0) + 1)
        return stored

    def _with_ready_flags(self, address: int, value: int) -> int:
        for flags in self._map.ready_flags:
            if flags.register == address:
                ready = value << flags.above if flags.above else WORD
                value &= ~flags.mask
                if self.clock_present or not flags.need_scope:
                    value |= ready & flags.mask
        return value

    def _read_rng(self, address: int) -> int:
        """Time stands still while the trigger is low, so a word is always ready then."""
        ready = self.cycles >= self._rng_ready_at
        if address == RNG_SR:
            return int(ready)
        self.rng_read_early |= not ready
        self.rng_reads += 1
        self._rng_ready_at = self.cycles + (self._rng_period if self.trigger else 0)
        return self._random_word()

    def _random_word(self) -> int:
        """The top half of SplitMix64's output models the noise."""
        self.rng_state = self.rng_state + STEP & LOW_64
        return int(mix(self.rng_state) >> 32)

    def write(self, address: int, value: int, mask: int = WORD) -> None:
        """Write the bits of `value` that `mask` selects."""
        if alias := _bit_band(address):
            address, value, mask = alias[0], (value & 1) << alias[1], 1 << alias[1]
        if address == self._uart.transmit:
            self.transmitted.append(value & 0xFF)
            self.idle_polls = 0
            return
        if len(self.writes) < _MAX_LOGGED_WRITES:
            self.writes.append((address, value))
        gpio = self._gpio
        pins = 0xFFFF if gpio.set_has_clear_half else WORD
        if address == gpio.set:
            address, mask = gpio.output, (value | (value & ~pins) >> 16) & pins
        elif address == gpio.clear:
            address, mask, value = gpio.output, value & pins, 0
        elif address == CPACR and self._board.lacks_fpu:
            value = 0
        elif address == _CYCCNT:
            value -= self.cycles
        elif address == SYSTICK_VALUE:
            value = self.cycles
        self.registers[address] = self.registers.get(address, 0) & ~mask | value & mask
        if not self.trigger:
            self._rng_ready_at = 0
