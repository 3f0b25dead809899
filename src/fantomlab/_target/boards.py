"""The boards that images are built for. Each has its HAL in firmware/hal/NAME.c."""

from dataclasses import dataclass

from fantomlab._core import InputError

FLASH_BASE = 0x0800_0000
RAM_BASE = 0x2000_0000
CCM_BASE = 0x1000_0000

CORES = ("m0", "m3", "m4")
GENERATORS = ("xoshiro", "drbg", "rng", "rng-fast", "rng-polled")
"""Of masks; the first is the default. firmware/harness/random.c has them."""
INLINE_GENERATORS = ("rng-fast", "rng-polled")
"""Read with one load. Any other generator is a call of random_word."""
MOST_SHARES = 128
DEFAULT_BOARD = "stm32f3"
HOST = "host"
"""This computer. It runs a target directly, with no image and no traces."""


@dataclass(frozen=True)
class Board:
    """Sizes are in bytes. The trigger is pin `trigger_pin` of GPIO port A."""

    name: str
    core: str
    flash_size: int
    ram_size: int
    ccm_size: int
    trigger_pin: int
    clock_hz: int
    """The clock that the scope feeds to the board."""
    part: str


BOARDS = {
    board.name: board
    for board in (
        Board("stm32f3", "m4", 256 << 10, 40 << 10, 8 << 10, 12, 7_372_800, "STM32F303RC"),
        Board("stm32f4", "m4", 1 << 20, 128 << 10, 64 << 10, 12, 7_372_800, "STM32F405/415"),
        Board("stm32f0", "m0", 16 << 10, 4 << 10, 0, 7, 7_500_000, "STM32F030"),
    )
}


def get_board(name: str) -> Board:
    if not isinstance(name, str) or name not in BOARDS:
        hint = "; the host is for encrypt, cost and timing only" if name == HOST else ""
        raise InputError(f"board must be one of {', '.join(BOARDS)}, not {name!r}{hint}")
    return BOARDS[name]
