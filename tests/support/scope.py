"""A ChipWhisperer as seen over USB, with its faults, wired to an emulated board.

The vendor's own classes run above it, once `stand_in_for_usb` has been called.
"""

import re
import tempfile
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fantomlab._emulator.unicorn.board import EmulatedBoard
from fantomlab._firmware.build.load import load_target
from fantomlab._target.boards import BOARDS
from fantomlab._target.formats import write_hex
from support.bootloaders import Sam4s, Stm32
from support.scope_samplers import HuskySampler, NanoSampler, OpenAdcSampler
from support.scope_targets import vendor_library
from support.scope_usb import Bus


class Product(NamedTuple):
    name: str
    number: int
    sampler: type
    hardware: int = 0
    depth: int = 0
    """What its FPGA gives as the size of the buffer."""


PRODUCTS = {
    "cwlite": Product("ChipWhisperer Lite", 0xACE2, OpenAdcSampler, 8, 24_445),
    "cw1200": Product("ChipWhisperer CW1200", 0xACE3, OpenAdcSampler, 9, 98_164),
    "cwhusky": Product("ChipWhisperer Husky", 0xACE5, HuskySampler, 10, 131_124),
    "cwhuskyplus": Product("ChipWhisperer Husky Plus", 0xACE6, HuskySampler, 11, 327_828),
    "cwnano": Product("ChipWhisperer Nano", 0xACE0, NanoSampler),
}
_FIRMWARE_VERSION, _SERIAL_DATA, _SERIAL_SETTINGS = 0x17, 0x1A, 0x1B
SERIAL_BUFFER = 127
_BAUD_REGISTERS = {0x4001380C: 1, 0x40011008: 1, 0x400E0620: 16}
"""With the clock cycles that each step of the divider stands for."""
_RECORDED = {}
"""Pulses by the state in which they began: a bench repeats its trial many times."""


class WatchedBoard(EmulatedBoard):
    """Records like `record=True`, but leaves all outside the pulse unwatched, which is faster."""

    def __init__(self, image):
        super().__init__(image)
        self._twin = EmulatedBoard(image, record=True)

    def run(self):
        while super().run(until_trigger=True):
            start = self.snapshot()
            state = (self.image.flash, start.ram, start.registers, start.flags, start.pc)
            if (key := hash(state)) not in _RECORDED:
                self._twin.restore(start)
                self._twin.run(until_trigger=False)
                (_RECORDED[key],) = self._twin.windows
            self.windows.append(_RECORDED[key])
            self.peripherals.cycles += len(self.windows[-1])


class ScopeDouble:
    """Plugged in once it is made. `device` is the library's own scope object, opened on it.

    `faults` maps the number of an arming, from 1 since `inject`, to what then goes wrong.
    The other attributes set before `conditions` apply are lasting conditions.
    """

    def __init__(self, kind="cwlite", *, board=None, **conditions):
        library = vendor_library()
        self.bus = library.usb1.USBContext
        assert isinstance(self.bus, Bus), "call stand_in_for_usb first"
        self.kind, self.product, self.log = kind, PRODUCTS[kind], []
        self.vendor_folder = Path(library.__file__).parent / "hardware" / "firmware" / kind
        self.board_name = board or ("stm32f0" if kind == "cwnano" else "stm32f3")
        self.board = None
        self.amplitude = 1.0
        self.bootloader_bauds = (115_200, 38_400)
        self.target_baud = None
        self.greeting = b""
        self.clock_reaches_target = self.rng_alive = self.trigger_wired = True
        self.counter = "good"
        self.polls_until_lock = 0
        self.stuck = ()
        """The registers that ignore what is written to them."""
        self.bad_phase = self.wedged = self.unplugged = self.gone = self.busy = False
        assert conditions.keys() <= vars(self).keys()
        vars(self).update(conditions)

        self.inject({})
        chip = Sam4s if self.board_name == "sam4s" else Stm32
        self.chip = chip(BOARDS[self.board_name].chip_ids[0])
        self.chip.flash.clear()
        self._loaded, self._pdic_low_at = b"", self.bus.now
        self._baud, self._pending, self._pins = 38_400, self.chip.replies, {}
        self._handle, self.last_pulse = lambda: None, None
        self.sampler = self.product.sampler(self)
        self.serial_number = f"double{len(self.bus.scopes)}"
        self.bus.scopes.append(self)

    @cached_property
    def device(self):
        return vendor_library().scope(sn=self.serial_number)

    def inject(self, faults):
        self.faults, self.arms, self._fault = faults, 0, None

    def strikes(self, fault):
        struck = self._fault == fault
        if struck:
            self._fault = None
        return struck

    # USB

    def opened(self, handle):
        self.log.append("open")
        self._handle, self.wedged, self.unplugged = handle, False, False

    @property
    def is_open(self):
        return self._handle() is not None

    def control_write(self, request, value, data):
        if request == _SERIAL_DATA:
            self._transmit(data)
        elif (request, value) == (_SERIAL_SETTINGS, 0x10):
            self._baud = int.from_bytes(data[:4], "little")
            if data[5]:  # Only the bootloader has parity.
                self.log.append(f"flash {self._baud}")
        else:
            self.sampler.control_write(request, value, data)

    def control_read(self, request, value, size):
        if request == _SERIAL_DATA:
            data = self._pending[:size]
            del self._pending[:size]
            return data
        if request == _SERIAL_SETTINGS:
            return [len(self._pending) if value == 0x14 else 0, 0, 0, 0]
        if request == _FIRMWARE_VERSION:
            return map(int, re.findall(r"\d+", (self.vendor_folder / "version.txt").read_text()))
        return self.sampler.control_read(request, value, size)

    # The target

    def drive(self, pin, level):
        """Set nRST, or PDIC, which is BOOT0. None lets it float."""
        if self._pins.get("pdic"):
            self.chip.pdic_was_high(self.bus.now - self._pdic_low_at)
        else:
            self._pdic_low_at = self.bus.now
        released = pin == "nrst" and self._pins.get(pin) is False and level is not False
        self._pins[pin] = level
        if released:
            self.reset_target()

    def load(self, image):
        """As if it had been flashed earlier."""
        self.chip.flash[:] = self._loaded = image.flash
        self.board = WatchedBoard(image)

    def reset_target(self):
        self.log.append("reset")
        self.chip.boot(bool(self._pins.get("pdic")))
        if self.chip.flash and not self.chip.dialogue:
            if not (self._loaded and self.chip.flash.startswith(self._loaded)):
                self.load(_image_of(bytes(self.chip.flash), self.board_name))
            self.board.reset()
            self.board.peripherals.clock_present = self.clock_reaches_target
            self.board.peripherals.rng_alive = self.rng_alive
            self._pending += self.greeting
            self.board.run()

    # The serial port

    def _in_step(self):
        if self.board is None:
            return False
        writes = self.board.register_writes
        divider = next(v * _BAUD_REGISTERS[at] for at, v in writes if at in _BAUD_REGISTERS)
        clock = self.sampler.clock_hz
        if not self.clock_reaches_target:
            clock = 16e6 if self.board_name == "stm32f4" else 8e6
        return abs((self.target_baud or clock / divider) / self._baud - 1) < 0.025

    def _transmit(self, data):
        if self.chip.dialogue:
            if self._baud in self.bootloader_bauds:
                for byte in data:
                    self.chip.dialogue.send(byte)
        elif not self._in_step():
            self._pending += b"\xfe\x80"
        elif not self.strikes("request-lost"):
            self._pending += self._answer(bytearray(data))
            del self._pending[SERIAL_BUFFER:]

    def _answer(self, data):
        if self.strikes("request-damaged"):
            data[5] ^= 0x40 if data[5] != 0x40 else 0x41
        if self.strikes("target-resets"):
            self.reset_target()
        self.board.windows.clear()
        self.board.write(bytes(data))
        reply = bytearray(self.board.read(4096))
        for window in self.board.windows:
            self._pulse(window, at=self.bus.now + 10 * len(data) / self._baud)
        if reply and self.strikes("reply-damaged"):
            reply[7] ^= 0x40 if reply[7] != 0x40 else 0x41
        if reply and self.strikes("no-ack"):
            del reply[-4:]
        if reply and self.strikes("no-reply"):
            reply.clear()
        return reply

    # The scope

    def is_locked(self):
        self.polls_until_lock -= 1
        return self.polls_until_lock < 0

    def on_arm(self):
        self.arms += 1
        self._fault = self.faults.get(self.arms)
        self.wedged |= self.strikes("wedge")
        self.unplugged |= self.strikes("usb")

    def _pulse(self, window, at):
        self.last_pulse = window
        if not self.trigger_wired or self.wedged or self.strikes("missed-trigger"):
            return
        if self.strikes("lock-lost"):
            self.polls_until_lock = 1
        amplitude = self.amplitude * (30 if self.strikes("spike") else 1)
        self.sampler.pulse(self.codes(window, amplitude), at)

    def codes(self, window, amplitude=1.0):
        """What the ADC makes of noise-free leakage: more current gives a lower code."""
        sampler = self.sampler
        levels, gain = 1 << sampler.bits, 10 ** ((sampler.gain_db - 25) / 20)
        swing = np.repeat(window, sampler.multiplier) * (amplitude * gain * levels / 1024)
        codes = np.rint(levels * (0.0 if self.bad_phase else 0.5) - swing)
        return np.clip(codes, 0, levels - 1).astype(int)


@cache
def _image_of(flash, board):
    if board == "sam4s":  # It is written in whole pages, whose padding is no part of the image.
        flash = flash.rstrip(b"\xff")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "flashed.hex")
        path.write_bytes(write_hex(flash, BOARDS[board].flash.start))
        return load_target(path, board=board)
