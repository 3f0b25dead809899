"""What the emulator needs to know of each family's peripherals, from the vendors' headers."""

from dataclasses import dataclass, replace
from typing import NamedTuple


class RegisterWrite(NamedTuple):
    address: int
    value: int


class ReadyFlags(NamedTuple):
    """Bits of a register that say, at once, that a clock runs."""

    register: int
    mask: int
    above: int = 0
    """Each is a copy of the bit this far below it. With 0, they are always set."""
    need_scope: bool = False
    """They stay clear if the scope's clock does not reach the chip."""


@dataclass(frozen=True, kw_only=True)
class Gpio:
    """The registers of port A."""

    output: int
    set: int
    clear: int
    set_has_clear_half: bool
    """Bit n + 16 of `set` clears pin n."""
    ports: int
    port_size: int


@dataclass(frozen=True, kw_only=True)
class Uart:
    name: str
    status: int
    receive: int
    transmit: int
    clear: int
    """Written to clear error flags."""
    ready: int
    """The bits of `status` that are always set, since sending takes no time."""
    pending: int
    """The one that says that a byte has come."""


@dataclass(frozen=True, kw_only=True)
class RegisterMap:
    windows: tuple[range, ...]
    """Where the peripherals lie, in whole pages."""
    clock_tree: range
    """The clock and flash controllers, which may read back other than what was written."""
    after_reset: tuple[tuple[int, int], ...]
    """(address, value) of the registers that do not start as zero."""
    ready_flags: tuple[ReadyFlags, ...]
    gpio: Gpio
    uart: Uart


def _stm32(rcc_cr: int, rcc_cfgr: int, gpio_a: int, uart: Uart) -> RegisterMap:
    return RegisterMap(
        windows=(
            range(0x4000_0000, 0x4003_0000),  # APB1, APB2, AHB1
            range(0x4800_0000, 0x4800_2000),  # GPIO of the F0 and F3
            range(0x5000_0000, 0x5006_1000),  # ADC of the F3; USB and RNG of the F4
        ),
        clock_tree=range(0x4002_1000, 0x4002_4000),
        after_reset=((rcc_cr, 0x83),),
        ready_flags=(
            ReadyFlags(rcc_cr, 1 << 1, above=1),  # HSIRDY
            ReadyFlags(rcc_cr, 1 << 17 | 1 << 25, above=1, need_scope=True),  # HSERDY, PLLRDY
            ReadyFlags(rcc_cfgr, 3 << 2, above=2, need_scope=True),  # SWS
        ),
        gpio=Gpio(
            output=gpio_a + 0x14,
            set=gpio_a + 0x18,
            clear=gpio_a + 0x28,
            set_has_clear_half=True,
            ports=8,
            port_size=0x400,
        ),
        uart=uart,
    )


_F3_USART = Uart(
    name="USART1",
    status=0x4001_381C,
    receive=0x4001_3824,
    transmit=0x4001_3828,
    clear=0x4001_3820,
    ready=1 << 6 | 1 << 7 | 1 << 21 | 1 << 22,  # TC, TXE and both enable acknowledgements
    pending=1 << 5,
)
_F4_USART = replace(
    _F3_USART, status=0x4001_1000, receive=0x4001_1004, transmit=0x4001_1004, clear=0x4001_1000
)
F0_F3_REGISTERS = _stm32(0x4002_1000, 0x4002_1004, 0x4800_0000, _F3_USART)
F4_REGISTERS = _stm32(0x4002_3800, 0x4002_3808, 0x4002_0000, _F4_USART)

_CKGR_MOR, _PMC_MCKR, _PMC_SR = 0x400E_0420, 0x400E_0430, 0x400E_0468
SAM4S_REGISTERS = RegisterMap(
    windows=(range(0x400E_0000, 0x400E_2000),),  # the system controller, with UART0 and the pins
    clock_tree=range(0x400E_0400, 0x400E_0600),
    after_reset=((_CKGR_MOR, 1 << 3), (_PMC_MCKR, 1)),
    ready_flags=(
        ReadyFlags(_PMC_SR, 1 << 3 | 7 << 8 | 1 << 17),  # MCKRDY, PCKRDY, MOSCRCS
        ReadyFlags(_PMC_SR, 7 | 1 << 16, need_scope=True),  # MOSCXTS, LOCKA, LOCKB, MOSCSELS
    ),
    gpio=Gpio(
        output=0x400E_0E38,
        set=0x400E_0E30,
        clear=0x400E_0E34,
        set_has_clear_half=False,
        ports=2,
        port_size=0x200,
    ),
    uart=Uart(
        name="UART0",
        status=0x400E_0614,
        receive=0x400E_0618,
        transmit=0x400E_061C,
        clear=0x400E_0600,
        ready=1 << 1 | 1 << 9,  # TXRDY, TXEMPTY
        pending=1 << 0,
    ),
)
