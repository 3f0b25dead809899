"""An emulated board behind the scope interface that ChipWhisperer's own code expects."""

import os
from typing import Unpack

import numpy as np

from fantomlab._capture.emulated.models import counted_weights, for_image, load_model
from fantomlab._core import Array, FantomlabError, InputError
from fantomlab._emulator import EmulatedBoard, model_weights
from fantomlab._firmware import load_target
from fantomlab._isa import Term
from fantomlab._options import BuildOptions, EmulatorOptions, settle
from fantomlab._target import Image

_LEVELS = 1 << 10


class _Usb:
    def check_feature(self, name: str) -> bool:
        return True


class _Board(EmulatedBoard):
    """It also keeps the bit counts behind the first of its `windows`, as (cycles, terms)."""

    bits: Array

    def run(self, *, until_trigger: bool | None = None, until_start: bool = False) -> bool:
        first = not self.windows
        arrived = super().run(until_trigger=until_trigger, until_start=until_start)
        if first and self.windows:
            self.bits = np.array([each.counts for each in self.last_windows[0]], np.int16)
        return arrived


class _Port:
    def __init__(self, board: EmulatedBoard) -> None:
        self._usb = _Usb()
        self.write, self.read, self.inWaiting = board.write, board.read, board.inWaiting
        self.xonxoff = self.currently_xoff = False

    def init(self, baud: int = 115_200, stopbits: float = 1, parity: str = "none") -> None:
        """The emulated line has no speed."""

    def in_waiting_tx(self) -> int:
        return 0


class EmulatedScope:
    """Stands in for `cw.scope()` in `cw.target` and `cw.capture_trace`.

    A trace is the whole trigger pulse at one sample per cycle: the leakage model's sum plus
    Gaussian noise, as a 10-bit code. This runs on the slow reference engine; for many traces use
    `fantomlab.simulate`. Other options are those of a target, such as `board` and `protocol`.

    A calibration as `model` gives its samples and its units instead; the codes take these to be a
    ChipWhisperer's, from -0.5 to 0.5. `noise=None` stands for the model's own noise.
    """

    def __init__(
        self,
        target: str | os.PathLike[str] | Image,
        *,
        model: str | os.PathLike[str] = "pipeline",
        noise: float | None = 0.0,
        seed: int | None = None,
        **options: Unpack[BuildOptions],
    ) -> None:
        chosen = settle(EmulatorOptions, {"model": model, "noise": noise})
        if isinstance(target, Image) and options:
            raise InputError(f"the image is already built; leave out {', '.join(options)}")
        image = target if isinstance(target, Image) else load_target(target, **options)
        fitted = load_model(chosen["model"])
        self._probe = fitted and for_image(fitted, image)
        weights = counted_weights(fitted) if fitted else model_weights(str(model))
        self._board = _Board(image, record=True, weights=weights)
        self._port = _Port(self._board)
        self._noise = fitted.noise if fitted and noise is None else chosen["noise"]
        self._random = np.random.default_rng(seed)
        self._values: Array | None = None

    def _get_usart(self) -> _Port:
        return self._port

    def _getNAEUSB(self) -> _Usb:
        return self._port._usb

    def default_setup(self) -> None:
        """There is nothing to set up."""

    def dis(self) -> None:
        """There is nothing to disconnect."""

    def arm(self) -> None:
        """Wait for the next trigger."""
        self._board.run()
        self._board.windows.clear()
        self._values = None

    def capture(self, poll_done: bool = False) -> bool:
        """True on failure, as in ChipWhisperer: the trigger did not pulse."""
        self._board.run()
        if not self._board.windows:
            return True
        exact = self._board.windows[0]
        if probe := self._probe:
            bits = self._board.bits.T[:, None]
            exact = probe.level + probe.predict(dict(zip(Term, bits, strict=True)))[0]
        noisy = exact + self._random.normal(0, self._noise, len(exact))
        self._values = noisy if probe else _codes(np.rint(noisy) + _LEVELS // 8) / _LEVELS - 0.5
        return False

    def get_last_trace(self, as_int: bool = False) -> Array:
        """The samples of the last capture; with `as_int`, as the ADC's codes."""
        if self._values is None:
            raise FantomlabError("there is no trace: arm, send a block, and then capture")
        return _codes((self._values + 0.5) * _LEVELS) if as_int else self._values


def _codes(levels: Array) -> Array:
    return np.clip(np.rint(levels), 0, _LEVELS - 1).astype(np.int16)
