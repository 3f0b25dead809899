"""The boards that images are built for. Each has its HAL in firmware/hal/NAME.c.

No other module names one: they all go by these descriptions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from fantomlab._core import InputError
from fantomlab._target.register_maps import (
    F0_F3_REGISTERS,
    F4_REGISTERS,
    SAM4S_REGISTERS,
    RegisterMap,
    RegisterWrite,
)

FLASH_BASE = 0x0800_0000
RAM_BASE = 0x2000_0000
_CCM_BASE = 0x1000_0000
"""Where an STM32 has its memories. The engines go by `Image.board` instead."""

CORES = ("m0", "m3", "m4")
GENERATORS = ("xoshiro", "drbg", "rng", "rng-fast", "rng-polled")
"""Of masks; the first is the default. firmware/harness/random.c has them."""
INLINE_GENERATORS = ("rng-fast", "rng-polled")
"""Read with one load. Any other generator is a call of random_word."""
MOST_SHARES = 128
DEFAULT_BOARD = "stm32f3"
GENERIC = "generic"
"""An STM32F4's peripherals around any core and megabytes of memory. Only the emulator has it."""
HOST = "host"
"""This computer. It runs a target directly, with no image and no traces."""


@dataclass(frozen=True, kw_only=True)
class CycleRules:
    """Where a chip's cycles differ from the instruction table's: docs/reference/cycle-rules.md."""

    measured: bool = False
    branch_refill: int | None = None
    """The empty cycles after a taken branch that is no load. None leaves them to the table."""
    pop_refill: int | None = None
    """Those after a POP or LDM that loads the program counter."""
    straddle_stall: bool = False
    """One more after any jump to a 32-bit instruction that lies across two words."""
    run_stall: bool = False
    """One before a run of three or more of those, if its first two process data."""
    overlaps_any_store: bool = False
    """A load also overlaps a following store whose offset is an immediate."""
    address_stall: bool = False
    """An empty cycle after a result from which the next instruction makes its address."""
    overlaps_literals: bool = True
    """A load relative to the program counter overlaps its neighbours like any other."""


MANUAL_RULES = CycleRules()
_F303_RULES = CycleRules(
    measured=True,
    branch_refill=1,
    pop_refill=3,
    straddle_stall=True,
    run_stall=True,
    overlaps_any_store=True,
    address_stall=True,
    overlaps_literals=False,
)


class Bootloader(Enum):
    STM32 = auto()
    SAM_BA = auto()


@dataclass(frozen=True, kw_only=True)
class Board:
    """Sizes are in bytes. The trigger is pin `trigger_pin` of GPIO port A.

    An image that calls into a foreign ELF file has a copy with that file's memory.
    """

    name: str
    part: str
    core: str
    flash: range
    ram: tuple[range, ...]
    """Regions of whole pages. Our own builds use the first alone."""
    registers: RegisterMap
    trigger_pin: int
    cycle_rules: CycleRules = MANUAL_RULES
    """With its own core. Any other core has the manuals'."""
    lacks_fpu: bool = False
    """Although its core is an M4."""
    has_rng: bool = False
    has_flash_cache: bool = False
    """The emulator models both as an STM32F4 has them."""

    clock_hz: int = 7_372_800
    """The clock that the scope feeds to the board."""
    clock_limits: tuple[float, float] = (1e6, 24e6)
    """Of any other. Flash runs without wait states."""
    bootloader: Bootloader | None
    """None if only the emulator has the board."""
    chip_ids: tuple[int, ...] = ()
    """As the bootloader gives them."""
    built_into: str | None = None
    """The model of scope that has this target and no other."""
    to_check: tuple[str, ...] = ()
    """If flashing fails, besides power and cable."""

    @property
    def flash_size(self) -> int:
        return len(self.flash)

    @property
    def ram_size(self) -> int:
        return len(self.ram[0])

    @property
    def is_real(self) -> bool:
        return self.bootloader is not None

    @property
    def trigger_rise(self) -> RegisterWrite:
        """How our own code raises the trigger. A zero at that address moves no pin."""
        return RegisterWrite(self.registers.gpio.set, 1 << self.trigger_pin)

    @property
    def trigger_fall(self) -> RegisterWrite:
        gpio, bit = self.registers.gpio, 1 << self.trigger_pin
        if gpio.set_has_clear_half:
            return RegisterWrite(gpio.set, bit << 16)
        return RegisterWrite(gpio.clear, bit)


def _kb(base: int, size: int) -> range:
    return range(base, base + (size << 10))


_BOARDS = (
    Board(
        name="stm32f3",
        part="STM32F303RC",
        core="m4",
        flash=_kb(FLASH_BASE, 256),
        ram=(_kb(RAM_BASE, 40), _kb(_CCM_BASE, 8)),
        registers=F0_F3_REGISTERS,
        trigger_pin=12,
        cycle_rules=_F303_RULES,
        bootloader=Bootloader.STM32,
        chip_ids=(0x422,),
    ),
    Board(
        name="stm32f4",
        part="STM32F405/415",
        core="m4",
        flash=_kb(FLASH_BASE, 1024),
        ram=(_kb(RAM_BASE, 128), _kb(_CCM_BASE, 64)),
        registers=F4_REGISTERS,
        trigger_pin=12,
        has_rng=True,
        has_flash_cache=True,
        clock_limits=(4e6, 8e6),  # the input range of the RNG's PLL
        bootloader=Bootloader.STM32,
        chip_ids=(0x413,),
        to_check=("the CW308's 1.2 V supply",),
    ),
    Board(
        name="stm32f0",
        part="STM32F030",
        core="m0",
        flash=_kb(FLASH_BASE, 16),
        ram=(_kb(RAM_BASE, 4),),
        registers=F0_F3_REGISTERS,
        trigger_pin=7,
        clock_hz=7_500_000,
        bootloader=Bootloader.STM32,
        chip_ids=(0x444, 0x445),  # many Nanos report the second, which is the STM32F04x's
        built_into="Nano",
    ),
    Board(
        name="stm32f071",
        part="STM32F071RB",
        core="m0",
        flash=_kb(FLASH_BASE, 128),
        ram=(_kb(RAM_BASE, 16),),
        registers=F0_F3_REGISTERS,
        trigger_pin=12,
        bootloader=Bootloader.STM32,
        chip_ids=(0x448,),
    ),
    Board(
        name="sam4s",
        part="ATSAM4S2",
        core="m4",
        flash=_kb(0x0040_0000, 128),
        ram=(_kb(RAM_BASE, 64),),
        registers=SAM4S_REGISTERS,
        trigger_pin=7,
        lacks_fpu=True,
        clock_limits=(1e6, 20e6),
        bootloader=Bootloader.SAM_BA,
        chip_ids=(0x288B_07E0, 0x289B_07E0, 0x28AB_07E0),  # in its three packages
        to_check=("that the scope's clock reaches it",),
    ),
    Board(
        name=GENERIC,
        part="emulator only",
        core="m4",
        flash=_kb(FLASH_BASE, 4096),
        ram=(_kb(RAM_BASE, 4096),),
        registers=F4_REGISTERS,
        trigger_pin=12,
        has_rng=True,
        bootloader=None,
    ),
)
BOARDS = {board.name: board for board in _BOARDS}


def get_board(name: str) -> Board:
    if not isinstance(name, str) or name not in BOARDS:
        hint = "; the host is for encrypt, cost and timing only" if name == HOST else ""
        raise InputError(f"board must be one of {', '.join(BOARDS)}, not {name!r}{hint}")
    return BOARDS[name]


def built_in_board(scope_model: str) -> Board | None:
    return next((board for board in BOARDS.values() if board.built_into == scope_model), None)


def board_names(fits: Callable[[Board], bool]) -> str:
    """For a message, as "a or b". Empty if none fits."""
    return " or ".join(name for name, board in BOARDS.items() if fits(board))
