"""Which addresses exist on a board."""

from collections.abc import Iterable

import numpy as np

from fantomlab._core import Array
from fantomlab._target import BOARDS, Board, Image

PERIPHERALS, AHB2, CORE_PERIPHERALS = 0x40000000, 0x50000000, 0xE0000000
BIT_BAND, BIT_BAND_SIZE = 0x42000000, 0x600000
"""Each word here stands for one bit of the registers from PERIPHERALS. ST's HAL uses them."""
PERIPHERAL_WINDOWS = (
    *sorted({(x.start, len(x)) for board in BOARDS.values() for x in board.registers.windows}),
    (BIT_BAND, BIT_BAND_SIZE),
    (CORE_PERIPHERALS, 0x43000),  # with the counters
)
"""(base, size) of those of all boards, so that the kernels have them as constants."""


def ram_regions(board: Board) -> list[tuple[int, int]]:
    """(base, size) of each region, in the order of a snapshot."""
    return [(region.start, len(region)) for region in board.ram]


def region_table(regions: Iterable[range]) -> Array:
    """(base, size) of each region, for a kernel."""
    return np.array([(region.start, len(region)) for region in regions], np.int64).reshape(-1, 2)


def offset_in(regions: Iterable[range], address: int) -> int:
    """The place of `address` if the regions are laid end to end, or -1 if it is in none."""
    before = 0
    for region in regions:
        if region.start <= address < region.stop:
            return before + address - region.start
        before += len(region)
    return -1


def is_peripheral(address: int) -> bool:
    return any(base <= address < base + size for base, size in PERIPHERAL_WINDOWS)


def in_flash(board: Board, address: int) -> bool:
    return board.flash.start <= address < board.flash.stop


def whole_flash(image: Image) -> bytes:
    """The image, followed by erased flash."""
    return bytes(image.flash).ljust(image.board.flash_size, b"\xff")


def stack_floor(image: Image) -> int:
    """The lowest legal stack pointer; 0 for a stack that does not sit above the variables."""
    return image.stack_limit if image.stack_top > image.stack_limit else 0
