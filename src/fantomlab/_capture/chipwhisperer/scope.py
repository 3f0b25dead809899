"""The differences between Lite, Pro, Husky and Nano. All use of the vendor's library is here."""

import contextlib
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._capture.bench import TransientFaultError
from fantomlab._capture.chipwhisperer.flashing import flash_target
from fantomlab._capture.chipwhisperer.readback import confirm_settings, write_settings
from fantomlab._core import Array, FantomlabError, InputError, import_extra
from fantomlab._options import ScopeOptions
from fantomlab._target import Board, built_in_board

DEFAULT_GAIN_DB = 25.0

_LOCK_SECONDS = 2.0
_COUNTER_SECONDS = 0.5
_RESET_SECONDS = 0.05
_TRIGGER_SECONDS = 2.0
_FEWEST_SAMPLES = 256
_LOW_GAIN_FLAG = "gain too low error"
_AMPLITUDE_FLAGS = {"ADC clipped", _LOW_GAIN_FLAG}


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
    slowest_clock_hz: float = 0


def _husky(name: str, buffer: int) -> Model:
    return Model(
        name=name,
        buffer=buffer,
        bits=12,
        multipliers=tuple(range(1, 28)),
        gain_db=(-15, 65),
        fastest=200e6,
        fastest_stream=16e6,  # with 12 bits a sample
        slowest_clock_hz=5e6,
    )


_OPENADC: dict[str, Any] = {
    "bits": 10,
    "multipliers": (1, 4),
    "gain_db": (-6.5, 56),
    "fastest": 105e6,
    "slowest_clock_hz": 3.2e6,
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
        self.low_gain = self._is_husky
        """Whether the scope has flagged the gain as too low in every capture so far."""

    def _check(self, board: Board, multiplier: int) -> None:
        model, name = self.model, f"the {self.model.name}"
        if (own := built_in_board(model.name)) and own.name != board.name:
            raise InputError(
                f"board is {board.name}, but {name} has an {own.part}; use board {own.name}"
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
        slowest, fastest = board.clock_limits
        if self.is_nano and self.clock_hz != board.clock_hz:
            raise InputError(f"{name} runs its target at {board.clock_hz} Hz; leave clock_hz out")
        if not slowest <= self.clock_hz <= fastest:
            raise InputError(
                f"clock_hz must be {slowest:.0f} to {fastest:.0f} for {board.name}, "
                f"not {self.clock_hz:.0f}"
            )
        if self.stream and not model.fastest_stream:
            raise InputError(f"{name} cannot stream; leave stream out")
        if self.clock_hz < model.slowest_clock_hz:
            raise InputError(
                f"clock_hz must be at least {model.slowest_clock_hz:.0f} on {name}, "
                f"not {self.clock_hz:.0f}"
            )
        limit = model.fastest_stream if self.stream else model.fastest
        if multiplier * self.clock_hz > limit:
            raise InputError(
                f"{multiplier * self.clock_hz / 1e6:.1f} MS/s is beyond the {limit / 1e6:.0f} MS/s "
                f"of {name}{' when streaming' if self.stream else ''}; lower samples_per_cycle"
            )

    @property
    def port(self) -> Any:
        return self.device._get_usart()

    def set_baud(self, nominal: int) -> None:
        """The target's divider is fixed, so its speed follows the clock that was granted."""
        self.port.init(round(nominal * self.granted_clock_hz / self._board.clock_hz), 1, "none")

    def configure(self) -> None:
        """Set the scope up, and refuse to go on unless it has taken every setting."""
        device, settings = self.device, self._settings()
        self._window = None
        if self.is_nano:
            device.default_setup()
        else:
            device.default_setup(verbose=False)
        write_settings(device, settings)
        self.wait_for_lock()
        if self._is_husky:
            device.errors.clear()
        elif not self.is_nano:
            # The library reads the frequency counter once, and times every capture by that.
            time.sleep(_COUNTER_SECONDS)
        granted = confirm_settings(device, settings)
        self.granted_clock_hz = float(granted["io.clkout" if self.is_nano else "clock.clkgen_freq"])
        """The target's clock, which is only near the one that was asked for."""
        self.granted_gain: float | None = granted.get("gain.db")
        if not self.is_nano:
            rate = self.samples_per_cycle * self.granted_clock_hz
            confirm_settings(device, {"clock.adc_freq": rate})

    def _settings(self) -> dict[str, Any]:
        """Many of them survive `default_setup`, from whatever the scope did before."""
        if self.is_nano:
            return {"adc.clk_src": "int", "adc.clk_freq": self.clock_hz, "io.clkout": self.clock_hz}
        settings: dict[str, Any] = {
            "adc.decimate": 1,
            "adc.presamples": 0,
            "adc.basic_mode": "rising_edge",
            "trigger.triggers": "tio4",
            "io.hs2": "clkgen",
            "clock.clkgen_src": "system",
            "clock.clkgen_freq": self.clock_hz,
            "gain.db": self.gain,
        }
        if self.model.name != "Lite":
            settings |= {"adc.stream_mode": self.stream, "trigger.module": "basic"}
        if self._is_husky:
            return settings | {
                "adc.bits_per_sample": self.model.bits,
                "adc.segments": 1,
                "adc.segment_cycles": 0,
                "clock.adc_mul": self.samples_per_cycle,
            }
        return settings | {
            "adc.fifo_fill_mode": "normal",
            "clock.adc_src": f"clkgen_x{self.samples_per_cycle}",
        }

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
        flash_target(library, self.device, self._board, hex_file)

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
        settings = {"adc.samples": window[1]}
        if not self.is_nano:
            settings["adc.offset"] = window[0]
            duration = sum(window) / self.samples_per_cycle / self.clock_hz
            self.device.adc.timeout = _TRIGGER_SECONDS + duration
        if offset and not self._is_husky:
            # A Lite or Pro always fills its whole buffer, and looks finished during the offset.
            # The library then waits only for offset + samples, and disarming spoils the buffer.
            settings["adc.samples"] = max(window[1], self.device.hwinfo.maxSamples())
        self._window = None
        write_settings(self.device, settings)
        confirm_settings(self.device, settings)
        self._window = window

    def arm(self) -> None:
        self.device.arm()

    def capture(self) -> Array:
        """The ADC codes of the window. After a failure the scope holds junk or the last trace."""
        assert self._window is not None
        if self.device.capture():
            raise TransientFaultError("the scope saw no trigger, or lost samples")
        if self._is_husky:
            self._heed_flags()
        if not self._is_locked():
            raise TransientFaultError("the scope's sampling clock lost its lock")
        return np.array(self.device.get_last_trace(as_int=True)[: self._window[1]], np.int16)

    def _heed_flags(self) -> None:
        flags = {flag.strip() for flag in (self.device.adc.errors or "").split(",")} - {""}
        if flags:
            self.device.errors.clear()
        if faults := flags - _AMPLITUDE_FLAGS:
            raise TransientFaultError(f"the scope reports: {', '.join(sorted(faults))}")
        self.low_gain &= _LOW_GAIN_FLAG in flags

    def trigger_cycles(self) -> int:
        """The length of the last pulse. Valid only after the target has answered."""
        first, second = self.device.adc.trig_count, self.device.adc.trig_count
        if first != second:
            raise TransientFaultError("the trigger is still high after the target has answered")
        return round(int(first) / self.samples_per_cycle)
