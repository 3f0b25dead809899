"""A ChipWhisperer double: the vendor's interface, habits and faults, around an emulated board."""

import numpy as np

from fantomlab._emulator.unicorn.board import EmulatedBoard
from fantomlab._firmware.build.load import load_target

BUFFERS = {"cwlite": 24_400, "cw1200": 96_000, "cwhusky": 131_070, "cwnano": 50_000}
BITS = {"cwlite": 10, "cw1200": 10, "cwhusky": 12, "cwnano": 8}
SERIAL_BUFFER = 127
_BAUD_REGISTERS = (0x4001380C, 0x40011008)


class WatchedBoard(EmulatedBoard):
    """Records like `record=True`, but leaves all outside the pulse unwatched, which is faster."""

    def __init__(self, image):
        super().__init__(image)
        self._twin = EmulatedBoard(image, record=True)

    def run(self):
        while super().run(until_trigger=True):
            self._twin.restore(self.snapshot())
            self._twin.run(until_trigger=False)
            self.windows += self._twin.windows
            self.peripherals.cycles += len(self.windows[-1])


class Part:
    """A group of settings. Notes each name that is used, and refuses those that it lacks."""

    def __init__(self, scope, path, **members):
        vars(self).update(_scope=scope, _path=path, values=members)

    def __getattr__(self, name):
        if name not in self.values:
            raise AttributeError(f"{self._scope.kind} has no {self._path}.{name}")
        self._scope.used.add((self._path, name, "get"))
        value = self.values[name]
        return value.fget() if isinstance(value, property) else value

    def __setattr__(self, name, value):
        # The real classes only log this, and then read the value back.
        assert name in self.values, f"{self._scope.kind} has no {self._path}.{name}"
        if name in ("samples", "offset"):
            assert type(value) is int
        self._scope.used.add((self._path, name, "set"))
        if name == "clkgen_freq":
            value = self._scope.granted_clock or value
        self.values[name] = value
        if name == "nrst" and value != "low":
            self._scope.reset_target()


class ScopeDouble:
    """Hand `device` to the bench.

    `faults` maps the number of an `arm` call, from 1 since `inject`, to what then goes wrong.
    The other attributes set in `__init__` are lasting conditions.
    """

    def __init__(self, kind="cwlite", *, board=None, **conditions):
        self.kind, self.used, self.log = kind, set(), []
        self.board_name = board or ("stm32f0" if kind == "cwnano" else "stm32f3")
        self.board = None
        self.buffer = BUFFERS[kind]
        self.amplitude = 1.0
        self.bootloader_bauds = (115_200, 38_400)
        self.target_baud = self.granted_clock = None
        self.greeting = b""
        self.clock_reaches_target = self.rng_alive = self.trigger_wired = True
        self.counter = "good"
        self.polls_until_lock = 0
        self.bad_phase = self.wedged = self.unplugged = self.gone = False
        assert conditions.keys() <= vars(self).keys()
        vars(self).update(conditions)

        self.inject({})
        self._baud, self._pending, self._count = 38_400, bytearray(), 0
        self._trace, self._armed = np.zeros(0, int), False
        self._build_parts()

    def inject(self, faults):
        self.faults, self.arms, self._fault = faults, 0, None

    def _build_parts(self):
        members = {"sn": "double", "fw_version_str": "0.65.0", "_getCWType": lambda: self.kind}
        for name in ("arm", "capture", "get_last_trace", "con", "dis"):
            members[name] = getattr(self, name)
        port = Part(
            self, "port", init=self.init, write=self.write, read=self.read, inWaiting=self.waiting
        )
        members["_get_usart"] = lambda: port
        if self.kind == "cwnano":
            self.adc = Part(self, "adc", samples=5000)
            members["io"] = Part(self, "io", nrst=None, clkout=7.5e6)
            members["default_setup"] = lambda: None
            members["reset_clock_phase"] = lambda: setattr(self, "bad_phase", False)
        else:
            # As an earlier experiment might have left them.
            adc = {"samples": 5000, "offset": 0, "decimate": 2, "presamples": 30, "timeout": 2}
            clock = {"clkgen_freq": 7.37e6, "adc_locked": property(self._locked)}
            if self.kind != "cwlite":
                adc["stream_mode"] = True
            if self.kind == "cwhusky":
                adc |= {"errors": False, "bits_per_sample": 8}
                clock["adc_mul"] = 4
                clear = lambda: self.adc.values.update(errors=False)  # noqa: E731
                members["errors"] = Part(self, "errors", clear=clear)
            else:
                clock["adc_src"] = "clkgen_x4"
            self.adc = Part(self, "adc", trig_count=property(self._trig_count), **adc)
            self.clock = Part(
                self, "clock", reset_adc=lambda: self.log.append("reset_adc"), **clock
            )
            self.gain = Part(self, "gain", db=25)
            members |= {"clock": self.clock, "gain": self.gain, "io": Part(self, "io", nrst=None)}
            members["default_setup"] = lambda verbose=True: self.adc.values.update(
                samples=5000, offset=0
            )
        self.device = Part(self, "scope", adc=self.adc, **members)

    # The target

    def program(self, path, baud):
        print("Attempting to program")
        self.log.append(f"flash {baud}")
        if baud not in self.bootloader_bauds:
            raise OSError("Could not detect STM32F")
        self.load(load_target(path, board=self.board_name))

    def load(self, image):
        self.board = WatchedBoard(image)
        self.reset_target()

    def reset_target(self):
        self.log.append("reset")
        if self.board:
            self.board.reset()
            self.board.peripherals.clock_present = self.clock_reaches_target
            self.board.peripherals.rng_alive = self.rng_alive
            self._pending += self.greeting
            self.board.run()

    # The serial port

    def init(self, baud, stopbits, parity):
        self._baud = baud

    def _in_step(self):
        if self.board is None:
            return False
        divider = next(v for address, v in self.board.register_writes if address in _BAUD_REGISTERS)
        clock = 7.5e6 if self.kind == "cwnano" else self.clock.values["clkgen_freq"]
        if not self.clock_reaches_target:
            clock = 16e6 if self.board_name == "stm32f4" else 8e6
        return abs((self.target_baud or clock / divider) / self._baud - 1) < 0.025

    def write(self, data):
        self._check_usb()
        data = bytearray(data)
        if not self._in_step():
            self._pending += b"\xfe\x80"
            return
        if self._strikes("request-lost"):
            return
        if self._strikes("request-damaged"):
            data[5] ^= 0x40 if data[5] != 0x40 else 0x41
        if self._strikes("target-resets"):
            self.reset_target()
        self.board.write(bytes(data))
        reply = bytearray(self.board.read(4096))
        if self._strikes("reply-damaged"):
            reply[7] ^= 0x40 if reply[7] != 0x40 else 0x41
        if self._strikes("no-ack"):
            del reply[-4:]
        if self._strikes("no-reply"):
            reply.clear()
        self._pending += reply
        del self._pending[SERIAL_BUFFER:]

    def read(self, count, timeout):
        self._check_usb()
        data, self._pending = self._pending[:count], self._pending[count:]
        return data

    def waiting(self):
        return len(self._pending)

    # The scope

    def _strikes(self, fault):
        struck = self._fault == fault
        if struck:
            self._fault = None
        return struck

    def _check_usb(self):
        if self.unplugged or self.gone:
            raise OSError("USB device disappeared")

    def con(self, sn=None):
        self.log.append("con")
        self.wedged = self.unplugged = False
        self._check_usb()

    def dis(self):
        self.log.append("dis")

    def _locked(self):
        self.polls_until_lock -= 1
        return self.polls_until_lock < 0

    def _trig_count(self):
        if self._strikes("trigger-still-high"):
            return self._count // 2
        return self._count

    @property
    def multiplier(self):
        if self.kind == "cwnano":
            return 1
        return self.clock.values.get("adc_mul") or int(self.clock.values["adc_src"][-1])

    def arm(self):
        self.arms += 1
        self._fault, self._armed = self.faults.get(self.arms), True
        self.wedged |= self._strikes("wedge")
        self.unplugged |= self._strikes("usb")
        self._check_usb()
        self.board.windows.clear()

    def capture(self, poll_done=False):
        assert self._armed
        self._armed, settings = False, self.adc.values
        if not self.board.windows or not self.trigger_wired or self.wedged:
            return True
        if self._strikes("missed-trigger"):
            return True
        (window,) = self.board.windows
        pulse = len(window) * self.multiplier
        self._count = {"good": pulse, "piles-up": self._count + pulse, "dead": -1}[self.counter]
        if self._strikes("miscount"):
            self._count += 40
        if self._strikes("lock-lost"):
            self.polls_until_lock = 1

        codes = self.codes(window, self.amplitude * (30 if self._strikes("spike") else 1))
        samples, offset = settings["samples"], settings.get("offset", 0)
        if not settings.get("stream_mode"):
            samples = min(samples, self.buffer)
        idle = np.full(offset + samples, 1 << BITS[self.kind] - 1)
        codes = np.concatenate([idle[: settings.get("presamples", 0)], codes, idle])
        self._trace = codes[offset :: settings.get("decimate", 1)][:samples]
        if self._strikes("short-read"):
            self._trace = self._trace[:-3]
        if self.kind == "cwhusky":
            flags = "ADC clipped, " * int(self._trace.min() == 0)
            flags += "fast FIFO overflow, " * self._strikes("fifo")
            settings["errors"] = settings["errors"] or flags or False
        return False

    def codes(self, window, amplitude=1.0):
        """What the ADC makes of noise-free leakage: more current gives a lower code."""
        levels = 1 << BITS[self.kind]
        gain = 1 if self.kind == "cwnano" else 10 ** ((self.gain.values["db"] - 25) / 20)
        swing = np.repeat(window, self.multiplier) * (amplitude * gain * levels / 1024)
        codes = np.rint(levels * (0.0 if self.bad_phase else 0.5) - swing)
        return np.clip(codes, 0, levels - 1).astype(int)

    def get_last_trace(self, as_int=False):
        assert as_int
        return self._trace.astype({8: np.uint8, 10: np.int16, 12: np.uint16}[BITS[self.kind]])
