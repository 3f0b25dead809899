"""Programs the target through its bootloader, once it has shown to be the board's chip.

The scope's PDIC line is BOOT0 on an STM32, and ERASE on a SAM4S. The vendor's STM32 programmer
holds it high for seconds before it asks anything, so it may run only when an STM32 has answered.
"""

import contextlib
import logging
import sys
import time
from pathlib import Path
from typing import Any

from fantomlab._core import FantomlabError, InputError
from fantomlab._target import Board, Bootloader, board_names

_STM32_BAUDS = (115_200, 38_400)
_STM32_START_SECONDS = 1.0
_SYNC, _ACK = b"\x7f", b"\x79"
_SYNC_ATTEMPTS = 3
_SAM_WITHOUT_VERSION = 0x7FFF_FFE0
_UNHARMED = "nothing was erased"
_PULSED = "the ERASE pin was pulsed, but nothing was written"
_log = logging.getLogger(__name__)


def flash_target(library: Any, device: Any, board: Board, hex_file: Path) -> None:
    """`library` is the vendor's, whose errors derive from `Exception` alone."""
    program = {Bootloader.STM32: _program_stm32, Bootloader.SAM_BA: _program_sam}
    assert board.bootloader is not None
    # It prints its progress, and standard output may be promised to JSON.
    with contextlib.redirect_stdout(sys.stderr):
        program[board.bootloader](library, device, board, str(hex_file))


def _program_stm32(library: Any, device: Any, board: Board, hex_file: str) -> None:
    failure: object = f"no STM32's bootloader answers, so {_UNHARMED}"
    for baud in _STM32_BAUDS:
        if (chip_id := _stm32_id(device, baud)) is None:
            continue
        _check_chip(board, Bootloader.STM32, chip_id, _UNHARMED)
        try:
            library.program_target(
                device, library.programmers.STM32FProgrammer, hex_file, baud=baud
            )
        except Exception as error:  # noqa: BLE001
            failure = error
            _log.warning("flashing at %d baud failed: %s", baud, error)
        else:
            return
    raise _cannot_flash(board, failure)


def _stm32_id(device: Any, baud: int) -> int | None:
    """None if no bootloader answers. The target runs its own firmware again afterwards."""
    stm32, before = device.scopetype.serialstm32f, device.io.pdic
    stm32.scope = device
    stm32.open_port(baud)
    try:
        # BOOT0 counts only as the reset ends. These 35 ms are too short for a SAM4S's ERASE,
        # which takes 200.
        try:
            stm32.set_boot(True)
            stm32.reset()
        finally:
            stm32.set_boot(False)
        time.sleep(_STM32_START_SECONDS)
        for _ in range(_SYNC_ATTEMPTS):
            stm32.sp.flush()
            stm32.sp.write(_SYNC)
            if stm32.sp.read(1) == _ACK:
                with contextlib.suppress(Exception):  # a running firmware may send that byte too
                    return int(stm32.cmdGetID())
        return None
    finally:
        stm32.reset()
        stm32.close_port()
        device.io.pdic = before


def _program_sam(library: Any, device: Any, board: Board, hex_file: str) -> None:
    """Only ERASE starts SAM-BA, so its ID comes too late to save another SAM. An STM32 is safe."""
    programmer = library.programmers.SAM4SProgrammer()
    programmer.scope = device
    try:
        programmer.find()
        chip_id = programmer.get_prog().chip_id() & _SAM_WITHOUT_VERSION
    except Exception as error:
        if (other := _stm32_id(device, _STM32_BAUDS[0])) is not None:
            _check_chip(board, Bootloader.STM32, other, _UNHARMED)
        raise _cannot_flash(board, f"{error}; {_PULSED}") from error
    _check_chip(board, Bootloader.SAM_BA, chip_id, _PULSED)
    try:
        programmer.erase()
        programmer.program(hex_file)
        programmer.close()
    except Exception as error:
        raise _cannot_flash(board, error) from error


def _check_chip(board: Board, bootloader: Bootloader, chip_id: int, harm: str) -> None:
    def fits(each: Board) -> bool:
        return each.bootloader is bootloader and chip_id in each.chip_ids

    if not fits(board):
        advice = (
            f"use --board {names}" if (names := board_names(fits)) else "no board has that chip"
        )
        if not names and bootloader is board.bootloader:
            advice += f"; if it runs {board.name}'s images, flash it yourself and use --no-flash"
        raise InputError(
            f"board is {board.name}, but the target's chip has the ID {chip_id:#x}, which is no "
            f"{board.part}'s; {advice} ({harm})"
        )


def _cannot_flash(board: Board, cause: object) -> FantomlabError:
    others = board_names(lambda each: each.bootloader not in (None, board.bootloader))
    return FantomlabError(
        f"cannot flash the target ({cause}); check "
        f"{', and '.join(('its power and cable', *board.to_check))}. If it is no {board.part}, "
        f"try --board {others}; the XMEGA is not supported"
    )
