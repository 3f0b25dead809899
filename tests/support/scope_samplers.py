"""The sampling side of each ChipWhisperer: registers, clocks, and the buffer with its timing.

The Lite's and Pro's follows trigger_unit.v and fifo_top_stream.v of ChipWhisperer 5.7.0.
"""

import math
import re
import struct
import threading
from collections import defaultdict

import numpy as np

from support.scope_usb import await_stream

_BULK_READ, _BULK_WRITE, _READ, _WRITE = 0x10, 0x11, 0x12, 0x13
_RESET, _HIGH_GAIN, _ARM, _STREAM, _TRIGGER_NOW = 0x01, 0x02, 0x08, 0x10, 0x40
_SYSTEM_HZ = 96e6
_COUNTER_STEP_HZ = _SYSTEM_HZ / 2**23
_COUNTER_LAG_SECONDS = 0.4
_IDLE_POLL_SECONDS = 0.25
"""While no trigger is coming, so that a time-out takes few polls."""


def _number(data):
    return int.from_bytes(data, "little")


class Sampler:
    """What all models share. `scope` is the ScopeDouble, which decides on faults."""

    def __init__(self, scope):
        self.scope, self.bus = scope, scope.bus
        self.armed, self.triggered_at, self.signal = False, None, np.zeros(0, int)

    def arm(self):
        self.armed, self.triggered_at = True, None
        self.scope.on_arm()

    def pulse(self, codes, at):
        """The trigger rises at time `at`, and stays high for these ADC codes."""
        if self.armed and self.triggered_at is None:
            self.triggered_at, self.signal = at, codes

    def recorded(self, offset, count):
        codes = self.signal[offset : offset + count]
        return np.concatenate([codes, np.full(count - len(codes), 1 << self.bits - 1)])

    def waits(self):
        if self.armed and self.triggered_at is None:
            self.bus.sleep(_IDLE_POLL_SECONDS)
            return True
        return self.armed and self.bus.now < self.triggered_at


class NanoSampler(Sampler):
    bits, multiplier, gain_db = 8, 1, 25
    _CLOCK_OUT, _ADC_CLOCK = 0x27, 0x28

    def __init__(self, scope):
        super().__init__(scope)
        self._kept = defaultdict(bytes)

    @property
    def clock_hz(self):
        return 240e6 / self._kept[self._CLOCK_OUT][0]

    def control_write(self, request, value, data):
        if request == 0x29:
            self.arm()
        elif request == 0x25 and value in (2, 3, 4):  # A pin floats, falls or rises.
            if pin := {0x10: "pdic", 0x40: "nrst"}.get(data[0]):
                self.scope.drive(pin, {2: None, 3: False, 4: True}[value])
        elif (request, value) == (0x22, 0xF0):
            self.scope.bad_phase = False
        elif request not in self.scope.stuck:
            self._kept[request] = data

    def control_read(self, request, value, size):
        if request == 0x29:
            return [not self.waits()]
        return self._kept[request].ljust(size, b"\0")

    def bulk_read(self, size):
        return self.recorded(0, size).astype(np.uint8).tobytes()


class FpgaSampler(Sampler):
    """Registers read back what was written, unless `_read` knows better."""

    def __init__(self, scope):
        super().__init__(scope)
        text = (scope.vendor_folder / "registers.v").read_text()
        defined = re.findall(r"^`define\s+(\w+)\s+(\d+)\s", text, re.MULTILINE)
        self._addresses = {name: int(number) for name, number in defined}
        self._memory = defaultdict(lambda: bytearray(16))
        self._selected, self._length = None, 0
        self._stream_begun = threading.Event()

    def __getitem__(self, name):
        return self._memory[self._addresses[name]]

    def _is_selected(self, *names):
        return any(self._addresses.get(name) == self._selected for name in names)

    @property
    def rate(self):
        return self.clock_hz * self.multiplier

    @property
    def offset(self):
        return _number(self["OFFSET_ADDR"])

    def control_write(self, request, value, data):
        if request in (_BULK_READ, _BULK_WRITE, _READ, _WRITE):
            _, self._selected = struct.unpack("<II", data[:8])
        if request == _WRITE and not self._is_selected(*self.scope.stuck):
            register = self._memory[self._selected]
            before = register[0]
            register[: len(data) - 8] = data[8:]
            self._written(rose=register[0] & ~before, fell=before & ~register[0])

    def _written(self, rose, fell):
        if self._is_selected("CW_IOROUTE_ADDR"):
            for pin, shift in {"nrst": 0, "pdic": 4}.items():
                mode = self["CW_IOROUTE_ADDR"][6] >> shift
                self.scope.drive(pin, bool(mode & 2) if mode & 1 else None)
        if not self._is_selected("SETTINGS_ADDR"):
            return
        if rose & _RESET:
            self["SAMPLES_ADDR"][:4] = struct.pack("<I", self.scope.product.depth)
        if rose & _ARM:
            self._stream_begun.clear()
            self._length *= self.scope.counter == "piles-up"
            self.arm()
        if rose & _TRIGGER_NOW:
            self._trigger(np.zeros(0, int), self.bus.now)
        if fell & _ARM:
            self.armed, self._disarmed_at = False, self.bus.now

    def pulse(self, codes, at):
        self._length += len(codes) + 40 * self.scope.strikes("miscount")
        self._trigger(codes, at)

    def _trigger(self, codes, at):
        super().pulse(codes, at)
        if self.armed and self["SETTINGS_ADDR"][0] & _STREAM:
            self._stream_begun.set()
            await_stream()

    def stream(self, size):
        assert self._stream_begun.wait(60), "the scope was armed, and then forgotten"
        return self._streamed(size)

    def control_read(self, request, value, size):
        if request == 0x15:  # The FPGA is programmed.
            return [1, 1, 0, 0]
        return self.bulk_read(size) if request == _READ else bytes(size)

    def bulk_read(self, size):
        if self._is_selected("ADCREAD_ADDR"):
            data = self._buffer(size)
            return data[: len(data) // 6 * 3] if self.scope.strikes("short-read") else data
        value = self._read()
        if value is None:
            value = _number(self._memory[self._selected])
        return int(value).to_bytes(16, "little").ljust(size, b"\0")[:size]

    def _read(self):
        if self._is_selected("VERSION_ADDR"):
            return self.scope.product.hardware << 11 | 1
        if self._is_selected("SYSTEMCLK_ADDR"):
            return _SYSTEM_HZ
        if self._is_selected("STATUS_ADDR"):
            # Bit 1 says "not storing", which is as true during the offset as after the end.
            return 3 if self.waits() else 2 * (not self._stores_at(self.bus.now))
        if self._is_selected("TRIGGER_DUR_ADDR"):
            factor = {"dead": 0, "doubles": 2}.get(self.scope.counter, 1)
            return self._length * factor // (2 if self.scope.strikes("trigger-still-high") else 1)
        return None

    def _samples_since_trigger(self, moment):
        return -math.inf if self.triggered_at is None else (moment - self.triggered_at) * self.rate

    def _stores_at(self, moment):
        return self.armed and 0 <= self._samples_since_trigger(moment) - self.offset < self._stored

    @property
    def _cut_short(self):
        return self._samples_since_trigger(self._disarmed_at) < self.offset + self._stored

    def _spread(self, count):
        """With the decimation and the samples before the trigger that the registers ask for."""
        step, early = _number(self["DECIMATE_ADDR"]) + 1, _number(self["PRESAMPLES_ADDR"])
        return np.roll(self.recorded(self.offset, count * step)[::step], early)


class OpenAdcSampler(FpgaSampler):
    """The Lite and the Pro."""

    bits = 10
    _WORDS_BEFORE_TRIGGER = 32

    def __init__(self, scope):
        super().__init__(scope)
        self["ADVCLOCK_ADDR"][1:3] = 1, 1
        self._rates = [(-math.inf, self.rate)]

    @property
    def clock_hz(self):
        _, multiplier, divider = self["ADVCLOCK_ADDR"][:3]
        return _SYSTEM_HZ * (multiplier + 1) / (divider + 1)

    @property
    def multiplier(self):
        return 1 if self["ADVCLOCK_ADDR"][0] & 2 else 4

    @property
    def gain_db(self):
        base = 5.5 if self["SETTINGS_ADDR"][0] & _HIGH_GAIN else -6.5
        return base + 50 * 3.3 * self["GAIN_ADDR"][0] / 256

    @property
    def _stored(self):
        """The whole buffer, however few samples were asked for."""
        return self.scope.product.depth - 6

    def _written(self, rose, fell):
        if self._is_selected("ADVCLOCK_ADDR"):
            self._rates.append((self.bus.now, self.rate))
        super()._written(rose, fell)

    def _read(self):
        if self._is_selected("ADVCLOCK_ADDR"):
            flags = 0xE0 if self.scope.is_locked() else 0xA0
            return _number(self["ADVCLOCK_ADDR"]) & ~0xE0 | flags | 2 << 24
        if self._is_selected("ADCFREQ_ADDR"):
            past = [rate for at, rate in self._rates if at < self.bus.now - _COUNTER_LAG_SECONDS]
            return past[-1] / _COUNTER_STEP_HZ
        if self._is_selected("RETSAMPLES_ADDR"):
            return (self.scope.product.depth + 96) // 12 * 16
        if self._is_selected("RECONFIG_REG"):
            return 0
        return super()._read()

    def _words(self, count):
        codes = self._spread(3 * count).reshape(-1, 3)
        return codes[:, 0] | codes[:, 1] << 10 | codes[:, 2] << 20

    def _buffer(self, size):
        """Disarmed too soon, the FIFO runs on, and holds only words from no capture."""
        words = np.full(size // 4 + 1, 3 << 30 | 512 * 0x100401)
        if not self._cut_short:
            after = words[self._WORDS_BEFORE_TRIGGER :]
            after[:] = self._words(len(after))
        return (b"\xac" + words.astype(">u4").tobytes())[:size]

    def _streamed(self, size):
        data = self._words(size // 4).astype(">u4").tobytes()
        return b"".join(b"\xac" + data[at : at + 4095] for at in range(0, size, 4095))[:size]


class HuskySampler(FpgaSampler):
    bits = 12
    _START_STREAM, _PLL = 0x14, 0x29
    _FIFO_UNDERFLOW, _FIFO_OVERFLOW, _CLIPPED, _LOW_GAIN = 1, 8, 32, 256

    def __init__(self, scope):
        super().__init__(scope)
        self._pll, self._pll_selected, self._flags = defaultdict(int), 0, 0

    @property
    def clock_hz(self):
        feedback, prescaler = self._pll[0x1D], 4 + (self._pll[0x1E] >> 2 & 3)
        oscillator = 12e6 * (feedback & 0x3FFF) * (4 + (feedback >> 14))
        return oscillator / prescaler / (self._pll[0x25] & 0x3FFF)

    @property
    def multiplier(self):
        return (self._pll[0x25] & 0x3FFF) // (self._pll[0x31] & 0x3FFF)

    @property
    def gain_db(self):
        return (15 if self["CW_VMAG_CTRL"][0] else -15) + 50 * self["GAIN_ADDR"][0] / 109

    @property
    def _stored(self):
        return _number(self["SAMPLES_ADDR"])

    def control_write(self, request, value, data):
        if request == self._PLL:
            self._pll_selected = data[1]
            if data[0]:
                self._pll[data[1]] = _number(data[3:5])
        elif request == self._START_STREAM:
            self._stream_size = _number(data[8:])
        super().control_write(request, value, data)

    def control_read(self, request, value, size):
        if request != self._PLL:
            return super().control_read(request, value, size)
        if self._pll_selected == 7:
            return struct.pack("<BH", 2, self.scope.is_locked() << 11)
        return struct.pack("<BH", 2, self._pll[self._pll_selected])

    def _written(self, rose, fell):
        if self._is_selected("FIFO_STAT"):
            self._flags = 0
        for block in ("CG1", "CG2", "LA"):  # Each clock manager's memory is behind two registers.
            if self._is_selected(f"{block}_DRP_ADDR"):
                command, port = self[f"{block}_DRP_ADDR"][0], self[f"{block}_DRP_DATA"]
                cell = self._memory[block, command & 0x7F]
                port[:] = cell[:] = port if command & 0x80 else cell
        super()._written(rose, fell)

    def _read(self):
        if self._is_selected("FIFO_STAT"):
            return self._flags
        if self._is_selected("MAX_SAMPLES_ADDR", "MAX_SEGMENT_SAMPLES_ADDR"):
            return self.scope.product.depth
        if self._is_selected("SAD_REF_SAMPLES"):
            return 192
        if self._is_selected("SAD_BITS_PER_SAMPLE", "SAD_COUNTER_WIDTH"):
            return 8
        return super()._read()

    def _buffer(self, size):
        overrun = self._cut_short or self._stored > self.scope.product.depth
        self._flags |= self._FIFO_UNDERFLOW * overrun
        return self._packed(size)

    def _streamed(self, size):
        return self._packed(min(size, self._stream_size))

    def _packed(self, size):
        codes = self._spread(size // 3 * 2 + 2)
        kept = codes[: self._stored]
        self._flags |= self._CLIPPED * bool(np.isin(kept, (0, 4095)).any())
        self._flags |= self._LOW_GAIN * bool(0x700 <= kept.min() <= kept.max() < 0xA00)
        self._flags |= self._FIFO_OVERFLOW * self.scope.strikes("fifo")
        pairs = (codes[::2] << 12 | codes[1::2]).astype(">u4")
        return pairs.view(np.uint8).reshape(-1, 4)[:, 1:].tobytes()[:size]
