"""Chips in their bootloaders, behind a scope's pins and serial line. Nothing real is opened."""

import re
import struct
from binascii import crc_hqx
from types import SimpleNamespace

OLD_FIRMWARE = b"what the user had on it"
ACK = b"\x79"


class Chip:
    """Deaf, as an XMEGA is to both programmers. `dialogue` is sent each byte that arrives."""

    def __init__(self, chip_id=None, bauds=(115_200, 38_400)):
        self.chip_id, self.bauds = chip_id, bauds
        self.flash, self.replies, self.dialogue = bytearray(OLD_FIRMWARE), bytearray(), None

    def pdic_was_high(self, seconds):
        pass

    def boot(self, pdic):
        self.dialogue = self.serve() if self.enters_bootloader(pdic) else None
        if self.dialogue:
            next(self.dialogue)

    def enters_bootloader(self, pdic):
        return False

    def take(self, count, answer=b""):
        data = bytearray()
        while len(data) < count:
            data.append((yield))
        self.replies += answer
        return data

    def store(self, offset, data):
        """Flash only ever clears bits."""
        self.flash += b"\xff" * (offset + len(data) - len(self.flash))
        for place, byte in enumerate(data, offset):
            self.flash[place] &= byte


class Stm32(Chip):
    """ST's AN3155."""

    parity = "even"

    def enters_bootloader(self, pdic):
        return pdic

    def serve(self):
        assert (yield from self.take(1, ACK)) == b"\x7f"
        while True:
            command, complement = yield from self.take(2, ACK)
            assert command ^ complement == 0xFF
            if command == 0x00:
                self.replies += b"\x01\x31\x44" + ACK
            elif command == 0x02:
                self.replies += struct.pack(">BH", 1, self.chip_id) + ACK
            elif command == 0x44:
                yield from self.take(3, ACK)
                self.flash.clear()
            else:
                offset = int.from_bytes((yield from self.take(5, ACK))[:4]) - 0x0800_0000
                size = (yield from self.take(1))[0] + 1
                data = yield from self.take(1 + size * (command == 0x31), ACK)
                if command == 0x31:
                    self.store(offset, data[:-1])
                else:
                    self.replies += self.flash[offset : offset + size]


class Sam4s(Chip):
    """SAM-BA over the UART, with XMODEM, and the flash controller."""

    parity = "none"
    boots_from_flash = True
    _FLASH, _APPLET, _PAGE = 0x0040_0000, 0x2000_1000, 512

    def pdic_was_high(self, seconds):
        if seconds >= 0.1:  # half of what ERASE is said to take
            self.flash.clear()
            self.boots_from_flash = False

    def enters_bootloader(self, pdic):
        return not self.boots_from_flash

    def serve(self):
        self._words, self._buffers = {0x400E_0740: self.chip_id, 0x400E_0A08: 1}, {}
        while True:
            text = b""
            while not text.endswith(b"#"):
                text += yield from self.take(1)
            letter, numbers = text[:1], [int(x, 16) for x in re.findall(rb"[0-9A-F]+", text[1:])]
            if letter == b"w":
                self.replies += struct.pack("<I", self._words.get(numbers[0], 0))
            elif letter == b"W":
                self._write_word(*numbers)
            elif letter == b"S":
                self._buffers[numbers[0]] = yield from self._receive()
            elif letter == b"R":
                yield from self._send(self._buffers[numbers[0]])
            elif letter == b"G":
                self._copy_page()
            else:
                self.replies += b"\n\r" if letter == b"N" else b"\n\r>"

    def _write_word(self, address, value):
        self._words[address] = value
        if address == 0x400E_0A04:
            key, argument, command = value >> 24, value >> 8 & 0xFFFF, value & 0xFF
            assert key == 0x5A
            if command == 0x05:
                self.flash.clear()
            elif command == 0x01:
                self.store(argument * self._PAGE, self._buffers["latch"])
            elif (command, argument) == (0x0B, 1):
                self.boots_from_flash = True
            self._words[0x400E_0A0C] = self.boots_from_flash << 1

    def _copy_page(self):
        """What the programmer's applet does."""
        to, source = (self._words[self._APPLET + offset] for offset in (0x28, 0x2C))
        if source in self._buffers:
            self._buffers["latch"] = self._buffers[source]
        else:
            self._buffers[to] = self.flash[source - self._FLASH :][: self._PAGE]

    def _receive(self):
        self.replies += b"C"
        data = bytearray()
        while (yield) == 0x01:
            data += (yield from self.take(132, b"\x06"))[2:130]
        self.replies += b"\x06"
        return data

    def _send(self, data):
        yield
        for number, start in enumerate(range(0, len(data), 128), 1):
            block = data[start : start + 128]
            self.replies += bytes([1, number, number ^ 0xFF]) + block
            self.replies += crc_hqx(block, 0).to_bytes(2)
            yield
        self.replies += b"\x04"
        yield


class Line:
    """The members of the vendor's `USART` that its programmers use."""

    def __init__(self, chip):
        self._chip, self.timeout = chip, 200
        self.init(38_400)

    def init(self, baud=115_200, stopbits=1, parity="none"):
        self._baud, self._stopbits, self._parity = baud, stopbits, parity

    def write(self, data):
        chip = self._chip
        if chip.dialogue and self._baud in chip.bauds and self._parity == chip.parity:
            for byte in data.encode("latin-1") if isinstance(data, str) else data:
                chip.dialogue.send(byte)

    def read(self, count):
        data = self._chip.replies[:count]
        del self._chip.replies[:count]
        return data

    def flush(self):
        self._chip.replies.clear()

    def close(self):
        pass


class Pins:
    """Time passes only by `sleep`, and by 2 ms for each change of a pin."""

    def __init__(self, chip):
        idle = dict.fromkeys(("pdic", "pdid", "nrst", "tio3"), "high_z")
        vars(self).update(idle, tio1="serial_rx", tio2="serial_tx", _chip=chip, _high_for=0)

    def sleep(self, seconds):
        if self.pdic == "high":
            vars(self)["_high_for"] += seconds
            self._chip.pdic_was_high(self._high_for)
        else:
            vars(self)["_high_for"] = 0

    def __setattr__(self, pin, value):
        self.sleep(0.002)
        level = {0: "low", "low": "low", 1: "high", "high": "high"}.get(value, "high_z")
        if pin == "nrst" and self.nrst == "low" != level:
            self._chip.boot(self.pdic == "high")
        vars(self)[pin] = level


def wired_to(chip, monkeypatch):
    """A scope, as far as the vendor's programmers look at one."""
    from chipwhisperer.capture.api.cwcommon import ChipWhispererCommonInterface
    from chipwhisperer.hardware.naeusb.programmer_stm32fserial import STM32FSerial

    device, line = ChipWhispererCommonInterface(), Line(chip)
    device.io, device._get_usart = Pins(chip), lambda: line
    device.scopetype = SimpleNamespace(serialstm32f=STM32FSerial(cwserial=line))
    monkeypatch.setattr("time.sleep", device.io.sleep)
    return device
