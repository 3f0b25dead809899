"""What each HAL writes, against addresses and bits from ST's headers."""

import pytest

from fantomlab._core.errors import FantomlabError
from fantomlab._emulator.unicorn.board import EmulatedBoard
from fantomlab._firmware.build.load import load_target
from fantomlab._firmware.serial.client import connect
from support.scope_targets import boot, random_job, run

F3 = {
    "cr": 0x40021000,
    "cfgr": 0x40021004,
    "gpio_clock": (0x40021014, 1 << 17),
    "uart_clock": (0x40021018, 1 << 14),
    "gpio": 0x48000000,
    "brr": 0x4001380C,
    "cr1": (0x40013800, 0b1101),
    "function": 7,
    "pin": 12,
    "dividers": {"2.1": 32, "1.1": 192, "internal": 35},
    "others": {0x40013808: 1 << 12, 0x40021030: 1},
}
EXPECTED = {
    "stm32f3": F3,
    "stm32f0": F3 | {"function": 1, "pin": 7, "dividers": {"2.1": 33, "1.1": 195, "internal": 35}},
    "stm32f071": F3 | {"function": 1},
    "stm32f4": {
        "cr": 0x40023800,
        "cfgr": 0x40023808,
        "gpio_clock": (0x40023830, 1),
        "uart_clock": (0x40023844, 1 << 4),
        "gpio": 0x40020000,
        "brr": 0x40011008,
        "cr1": (0x4001100C, 1 << 13 | 0b1100),
        "function": 7,
        "pin": 12,
        "dividers": {"2.1": 32, "1.1": 192, "internal": 69},
        "others": {0x40023804: 0x05412004, 0x40023834: 1 << 6, 0x50060800: 1 << 2},
    },
}
DEBUG_PINS = 0xA8000000


@pytest.mark.parametrize("protocol", ["2.1", "1.1"])
@pytest.mark.parametrize("name", EXPECTED)
def test_clock_pins_and_baud_rate(name, protocol):
    expected = EXPECTED[name]
    gpio, pin = expected["gpio"], expected["pin"]
    board = EmulatedBoard(load_target("fantomas/table", board=name, protocol=protocol))
    board.peripherals.registers[gpio] = DEBUG_PINS
    board.run()
    writes = board.register_writes
    final, order = dict(writes), [address for address, _ in writes]

    bypass, on = 1 << 18, 1 << 16
    assert [(address, value & (bypass | on)) for address, value in writes[:2]] == [
        (expected["cr"], bypass),
        (expected["cr"], bypass | on),
    ]
    assert writes[2] == (expected["cfgr"], 1)
    assert final[expected["cfgr"]] == 1
    assert final[gpio] == DEBUG_PINS | 2 << 18 | 2 << 20 | 1 << 2 * pin
    assert final[gpio + 0x0C] == 1 << 18 | 1 << 20
    assert final[gpio + 0x24] == expected["function"] * 0x110
    assert final[gpio + 0x18] == 1 << pin + 16
    assert final[expected["brr"]] == expected["dividers"][protocol]
    assert writes[-1] == expected["cr1"]
    assert expected["others"].items() <= final.items()
    first_pin_write = min(i for i, address in enumerate(order) if gpio <= address < gpio + 0x400)
    assert writes.index(expected["gpio_clock"]) < first_pin_write
    assert writes.index(expected["uart_clock"]) < order.index(expected["brr"])


@pytest.mark.parametrize("name", EXPECTED)
def test_an_operation_is_one_pulse_with_nothing_inside(name):
    board, client = boot(load_target("fantomas/masked", board=name))
    board.register_writes.clear()
    run(client, random_job(client.signature)[0])
    port, pin = EXPECTED[name]["gpio"] + 0x18, EXPECTED[name]["pin"]
    systick = 0xE000E018
    assert board.register_writes == [(systick, systick), (port, 1 << pin), (port, 1 << pin + 16)]


@pytest.mark.parametrize("name", EXPECTED)
def test_without_the_scopes_clock_it_talks_but_is_refused(name):
    image = load_target("fantomas/table", board=name)
    board = EmulatedBoard(image)
    board.peripherals.clock_present = False
    with pytest.raises(FantomlabError, match="internal oscillator"):
        connect(board, image)
    assert (EXPECTED[name]["brr"], EXPECTED[name]["dividers"]["internal"]) in board.register_writes
