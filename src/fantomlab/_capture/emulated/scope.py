"""An emulated board behind the scope interface that ChipWhisperer's own code expects."""

import os
from typing import Unpack

import numpy as np

from fantomlab._core import Array, FantomlabError, InputError
from fantomlab._emulator import EmulatedBoard, model_weights
from fantomlab._firmware import load_target
from fantomlab._options import BuildOptions, EmulatorOptions, settle
from fantomlab._target import Image

_LEVELS = 1 << 10


class _Usb:
    def check_feature(self, name: str) -> bool:
        return True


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
    """

    def __init__(
        self,
        target: str | os.PathLike[str] | Image,
        *,
        model: str = "pipeline",
        noise: float = 0.0,
        seed: int | None = None,
        **options: Unpack[BuildOptions],
    ) -> None:
        settle(EmulatorOptions, {"model": model, "noise": noise})
        if isinstance(target, Image) and options:
            raise InputError(f"the image is already built; leave out {', '.join(options)}")
        image = target if isinstance(target, Image) else load_target(target, **options)
        self._board = EmulatedBoard(image, record=True, weights=model_weights(model))
        self._port = _Port(self._board)
        self._noise, self._random = noise, np.random.default_rng(seed)
        self._codes: Array | None = None

    def _get_usart(self) -> _Port:
        return self._port

    def _getNAEUSB(self) -> _Usb:
        return self._port._usb

    def default_setup(self) -> None:
        """There is nothing to set up."""

    def dis(self) -> None:
        """There is nothing to disconnect."""

    def arm(self) -> None:
        self._board.run()
        self._board.windows.clear()
        self._codes = None

    def capture(self, poll_done: bool = False) -> bool:
        """True on failure, as in ChipWhisperer: the trigger did not pulse."""
        self._board.run()
        if not self._board.windows:
            return True
        sums = self._board.windows[0]
        noisy = sums + self._random.normal(0, self._noise, len(sums))
        self._codes = np.clip(np.rint(noisy) + _LEVELS // 8, 0, _LEVELS - 1).astype(np.int16)
        return False

    def get_last_trace(self, as_int: bool = False) -> Array:
        if self._codes is None:
            raise FantomlabError("there is no trace: arm, send a block, and then capture")
        return self._codes if as_int else self._codes / _LEVELS - 0.5
