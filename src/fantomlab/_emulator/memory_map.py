"""Which addresses exist on a board."""

from fantomlab._target import CCM_BASE, FLASH_BASE, RAM_BASE, Board, Image

PERIPHERALS, AHB2, CORE_PERIPHERALS = 0x40000000, 0x50000000, 0xE0000000
CLOCK_TREE, CLOCK_TREE_SIZE = 0x40021000, 0x3000
"""The clock and flash controllers of every board."""
BIT_BAND, BIT_BAND_SIZE = 0x42000000, 0x600000
"""Each word here stands for one bit of the registers from PERIPHERALS. ST's HAL uses them."""
PERIPHERAL_WINDOWS = (
    (PERIPHERALS, 0x30000),  # APB1, APB2, AHB1
    (BIT_BAND, BIT_BAND_SIZE),
    (0x48000000, 0x2000),  # GPIO of the F0 and F3
    (AHB2, 0x61000),  # ADC of the F3; USB and RNG of the F4
    (CORE_PERIPHERALS, 0x43000),  # with the counters
)


def ram_regions(board: Board) -> list[tuple[int, int]]:
    """(base, size) of the main RAM, then of the core-coupled RAM if there is one."""
    regions = [(RAM_BASE, board.ram_size), (CCM_BASE, board.ccm_size)]
    return [(base, size) for base, size in regions if size]


def is_peripheral(address: int) -> bool:
    return any(base <= address < base + size for base, size in PERIPHERAL_WINDOWS)


def in_flash(board: Board, address: int) -> bool:
    return FLASH_BASE <= address < FLASH_BASE + board.flash_size


def whole_flash(image: Image) -> bytes:
    """The image, followed by erased flash."""
    return bytes(image.flash).ljust(image.board.flash_size, b"\xff")


def stack_floor(image: Image) -> int:
    """The lowest legal stack pointer; 0 for a stack that does not sit above the variables."""
    top = int.from_bytes(image.flash[:4], "little")
    return image.stack_limit if top > image.stack_limit else 0
