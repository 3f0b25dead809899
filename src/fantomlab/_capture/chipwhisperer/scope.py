"""The differences between Lite, Pro, Husky and Nano. All use of the vendor's library is here."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._capture.bench import TransientFaultError
from fantomlab._core import Array, FantomlabError, InputError, import_extra
from fantomlab._options import ScopeOptions
from fantomlab._target import Board

DEFAULT_GAIN_DB = 25.0

_LOCK_SECONDS = 2.0
_RESET_SECONDS = 0.05
_TRIGGER_SECONDS = 2.0
_FEWEST_SAMPLES = 256
_BOOTLOADER_BAUDS = (115_200, 38_400)
_AMPLITUDE_FLAGS = {"ADC clipped", "gain too low error", ""}


@dataclass(frozen=True, kw_only=True)
class Model:
    """Documented limits. The library accepts settings beyond them in silence."""

    name: str
    buffer: int
    """Samples in one capture."""
    bits: int
    multipliers: tuple[int, ...]
    """The samples per cycle on offer."""
    gain_db: tuple[float, float] | None
    fastest: float
    """Samples per second."""
    fastest_stream: float = 0


def _husky(name: str, buffer: int) -> Model:
    return Model(
        name=name,
        buffer=buffer,
        bits=12,
        multipliers=tuple(range(1, 28)),
        gain_db=(-15, 65),
        fastest=200e6,
        fastest_stream=20e6,
    )


_OPENADC: dict[str, Any] = {
    "bits": 10,
    "multipliers": (1, 4),
    "gain_db": (-6.5, 56),
    "fastest": 105e6,
}
SCOPE_MODELS = {
    "cwlite": Model(name="Lite", buffer=24_400, **_OPENADC),
    "cw1200": Model(name="Pro", buffer=96_000, fastest_stream=10e6, **_OPENADC),
    "cwhusky": _husky("Husky", 131_070),
    "cwhuskyplus": _husky("Husky Plus", 327_828),
    "cwnano": Model(
        name="Nano", buffer=50_000, bits=8, multipliers=(1,), gain_db=None, fastest=20e6
    ),
}


class UsbFaultError(TransientFaultError):
    """The scope itself stopped answering."""


def _is_device_error(error: Exception) -> bool:
    # The library raises OSError, the built-in Warning, and libusb's own errors.
    return isinstance(error, OSError | Warning) or type(error).__module__.startswith("usb1")


@contextlib.contextmanager
def device_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not _is_device_error(error):
            raise
        raise UsbFaultError(f"the scope failed: {' '.join(str(error).split())}") from error


def open_device(serial_number: str | None = None) -> Any:
    """The attached ChipWhisperer, or an error that says what to do."""
    library = import_extra("chipwhisperer", "hardware")
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return library.scope(sn=serial_number)
    except Exception as error:
        if not _is_device_error(error):
            raise
        text = " ".join(str(error).split())
        if "Could not find" in text and not serial_number:
            advice = "no ChipWhisperer is connected; check the USB cable"
        elif "Unable to communicate" in text or "ACCESS" in text or "BUSY" in text:
            advice = (
                "the ChipWhisperer is busy or not permitted; close other notebooks that hold it, "
                "and on Linux install NewAE's udev rules"
            )
        elif "libusb" in text.lower():
            advice = f"libusb is not usable ({text}); install libusb 1.0"
        else:
            advice = f"cannot open the ChipWhisperer ({text}); choose one by its serial number"
        raise FantomlabError(
            f"{advice}. Without hardware, use the emulator: --bench emulator"
        ) from error


def model_of(device: Any) -> Model:
    kind = device._getCWType()
    if kind not in SCOPE_MODELS:
        raise FantomlabError(f"the scope is a {kind!r}; Lite, Pro, Husky and Nano are supported")
    return SCOPE_MODELS[kind]


class Scope:
    """One ChipWhisperer, with settings that were checked against its model."""

    def __init__(self, device: Any, board: Board, options: ScopeOptions) -> None:
        gain, samples_per_cycle = options.get("gain"), options.get("samples_per_cycle")
        clock_hz, stream = options["clock_hz"], options["stream"]
        self.device = device
        self.model = model_of(device)
        self.is_nano = self.model.name == "Nano"
        self.stream = stream
        self.gain = DEFAULT_GAIN_DB if gain is None and self.model.gain_db else gain
        self.clock_hz = float(board.clock_hz if clock_hz is None else clock_hz)
        if samples_per_cycle is None:
            samples_per_cycle = 1 if self.is_nano or stream else 4
        self._check(board, samples_per_cycle)
        self.samples_per_cycle = samples_per_cycle
        self._board = board
        self._is_husky = self.model.name.startswith("Husky")
        self._serial_number = device.sn
        self._window: tuple[int, int] | None = None

    def _check(self, board: Board, multiplier: int) -> None:
        model, name = self.model, f"the {self.model.name}"
        if self.is_nano and board.name != "stm32f0":
            raise InputError(
                f"board is {board.name}, but {name} has an STM32F030; use board stm32f0"
            )
        if self.gain is not None:
            if model.gain_db is None:
                raise InputError(f"{name} has a fixed gain; leave gain out")
            low, high = model.gain_db
            if not low <= self.gain <= high:
                raise InputError(f"gain must be {low} to {high} dB on {name}, not {self.gain}")
        if multiplier not in model.multipliers:
            choices = " or ".join(map(str, model.multipliers))
            choices = choices if len(model.multipliers) < 3 else f"1 to {model.multipliers[-1]}"
            raise InputError(f"samples_per_cycle must be {choices} on {name}, not {multiplier!r}")
        # Flash runs without wait states, and the F4's PLL has a narrow input range.
        slowest, fastest = (4e6, 8e6) if board.name == "stm32f4" else (1e6, 24e6)
        if self.is_nano and self.clock_hz != board.clock_hz:
            raise InputError(f"{name} runs its target at {board.clock_hz} Hz; leave clock_hz out")
        if not slowest <= self.clock_hz <= fastest:
            raise InputError(
                f"clock_hz must be {slowest:.0f} to {fastest:.0f} for {board.name}, "
                f"not {self.clock_hz:.0f}"
            )
        if self.stream and not model.fastest_stream:
            raise InputError(f"{name} cannot stream; leave stream out")
        limit = model.fastest_stream if self.stream else model.fastest
        if multiplier * self.clock_hz > limit:
            raise InputError(
                f"{multiplier * self.clock_hz / 1e6:.1f} MS/s is beyond the {limit / 1e6:.0f} MS/s "
                f"of {name}{' when streaming' if self.stream else ''}; lower samples_per_cycle"
            )

    @property
    def port(self) -> Any:
        return self.device._get_usart()

    @property
    def granted_clock_hz(self) -> float:
        """The target's clock, which is only near the one that was asked for."""
        return float(self.device.io.clkout if self.is_nano else self.device.clock.clkgen_freq)

    def set_baud(self, nominal: int) -> None:
        """The target's divider is fixed, so its speed follows the clock that was granted."""
        self.port.init(round(nominal * self.granted_clock_hz / self._board.clock_hz), 1, "none")

    def configure(self) -> None:
        device = self.device
        self._window = None
        if self.is_nano:
            device.default_setup()
            return
        device.default_setup(verbose=False)
        # These survive `default_setup`, from whatever the scope did before.
        device.adc.decimate = 1
        device.adc.presamples = 0
        if self.model.fastest_stream:
            device.adc.stream_mode = self.stream
        device.clock.clkgen_freq = self.clock_hz
        if self._is_husky:
            device.adc.bits_per_sample = self.model.bits
            device.clock.adc_mul = self.samples_per_cycle
        else:
            device.clock.adc_src = f"clkgen_x{self.samples_per_cycle}"
        self.set_gain(self.gain)
        self.wait_for_lock()

    def set_gain(self, gain: float | None) -> None:
        if gain is not None:
            self.device.gain.db = float(gain)

    def _is_locked(self) -> bool:
        return self.is_nano or bool(self.device.clock.adc_locked)

    def wait_for_lock(self) -> None:
        """The clock takes a moment, and may need a reset."""
        for attempt in range(4):
            if attempt:
                self.device.clock.reset_adc()
            for _ in range(10):
                if self._is_locked():
                    return
                time.sleep(_LOCK_SECONDS / 40)
        raise FantomlabError("the scope's sampling clock does not lock; unplug it and try again")

    def reconnect(self) -> None:
        with contextlib.suppress(UsbFaultError), device_errors():
            self.device.dis()
        self.device.con(sn=self._serial_number)
        self.configure()

    def flash(self, hex_file: Path) -> None:
        library = import_extra("chipwhisperer", "hardware")
        programmer = library.programmers.STM32FProgrammer
        for baud in _BOOTLOADER_BAUDS:
            try:
                # It prints its progress, and standard output may be promised to JSON.
                with contextlib.redirect_stdout(sys.stderr):
                    library.program_target(self.device, programmer, str(hex_file), baud=baud)
            except Exception as error:  # noqa: BLE001 - its errors derive from Exception alone
                failure = error
                logging.getLogger(__name__).warning("flashing at %d baud failed: %s", baud, error)
            else:
                return
        hint = ", and the CW308's 1.2 V supply" if self._board.name == "stm32f4" else ""
        raise FantomlabError(
            f"cannot flash the target ({failure}); check that it is an {self._board.part} "
            f"(the Husky kit's SAM4S is not supported), its power and cable{hint}"
        )

    def reset_target(self) -> None:
        for level in ("low", "high_z"):
            self.device.io.nrst = level
            time.sleep(_RESET_SECONDS)

    def reset_phase(self) -> None:
        """On the Nano, an unlucky phase between the two clocks makes the ADC clip."""
        self.device.reset_clock_phase()

    @property
    def capacity(self) -> int:
        """The samples in one capture: whole cycles."""
        buffer = 1 << 31 if self.stream else self.model.buffer
        return buffer - buffer % self.samples_per_cycle

    def set_window(self, offset: int, samples: int) -> None:
        """Record from `offset` at least `samples`, or as many as fit."""
        window = (int(offset), min(max(int(samples), _FEWEST_SAMPLES), self.capacity))
        if window == self._window:
            return
        self.device.adc.samples = window[1]
        if not self.is_nano:
            self.device.adc.offset = window[0]
            duration = sum(window) / self.samples_per_cycle / self.clock_hz
            self.device.adc.timeout = _TRIGGER_SECONDS + duration
        self._window = window

    def arm(self) -> None:
        self.device.arm()

    def capture(self) -> Array:
        """The ADC codes of the window. After a failure the scope holds junk or the last trace."""
        assert self._window is not None
        if self.device.capture():
            raise TransientFaultError("the scope saw no trigger, or lost samples")
        if self._is_husky and (flags := self.device.adc.errors):
            self.device.errors.clear()
            if set(map(str.strip, flags.split(","))) - _AMPLITUDE_FLAGS:
                raise TransientFaultError(f"the scope reports: {flags.strip(', ')}")
        if not self._is_locked():
            raise TransientFaultError("the scope's sampling clock lost its lock")
        codes = np.array(self.device.get_last_trace(as_int=True), np.int16)
        if len(codes) < self._window[1]:
            raise TransientFaultError(f"the scope gave {len(codes)} samples of {self._window[1]}")
        return codes[: self._window[1]]

    def trigger_cycles(self) -> int:
        """The length of the last pulse. Valid only after the target has answered."""
        first, second = self.device.adc.trig_count, self.device.adc.trig_count
        if first != second:
            raise TransientFaultError("the trigger is still high after the target has answered")
        return round(int(first) / self.samples_per_cycle)
