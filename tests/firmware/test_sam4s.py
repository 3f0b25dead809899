"""The SAM4S, against addresses and bits from Atmel's headers."""

import numpy as np
import pytest

import fantomlab
from fantomlab._core.errors import FantomlabError, InputError
from fantomlab._emulator.unicorn.board import EmulatedBoard
from fantomlab._firmware.build.load import load_target
from fantomlab._firmware.serial.client import connect
from support.scope_targets import boot, random_job, run
from support.targets import blocks, build_foreign, need_toolchain, write_target

PMC, UART0, EFC0, PIOA, WDT = 0x400E0400, 0x400E0600, 0x400E0A00, 0x400E0E00, 0x400E1450
MOR, MCKR, SODR, CODR, ODSR = PMC + 0x20, PMC + 0x30, PIOA + 0x30, PIOA + 0x34, PIOA + 0x38
BYPASS, SELECT = 0x37 << 16 | 1 << 3 | 1 << 1, 1 << 24
PA7, PA9, PA10 = 1 << 7, 1 << 9, 1 << 10
ENGINES = ("batch", "reference")


def table(**options):
    return load_target("fantomas/table", board="sam4s", **options)


def simulate(target, engine):
    return fantomlab.simulate(target, blocks(2), bytes(16), board="sam4s", engine=engine, noise=0)


@pytest.mark.parametrize(("protocol", "divider"), [("2.1", 2), ("1.1", 12)])
def test_watchdog_clock_flash_pins_and_baud_rate(protocol, divider):
    board = EmulatedBoard(table(protocol=protocol))
    board.peripherals.registers |= {PIOA + 0x70: 0xFFFF, PIOA + 0x74: 0xFFFF}
    board.run()
    assert [write for write in board.register_writes if write[0] < 0xE0000000] == [
        (WDT + 4, 1 << 15),
        *[(MCKR, 0), (MOR, BYPASS | SELECT), (MCKR, 1)],
        (EFC0, 0),
        (PMC + 0x10, 1 << 8 | 1 << 11),
        *[(PIOA + offset, 0xFFFF ^ PA9 ^ PA10) for offset in (0x70, 0x74)],
        *[(PIOA + 0x64, PA9), (PIOA + 0x04, PA9 | PA10)],
        *[(CODR, PA7), (PIOA + 0x60, PA7), (PIOA + 0x10, PA7), (PIOA, PA7)],
        *[(UART0, 0x10C), (UART0 + 4, 4 << 9), (UART0 + 0x20, divider), (UART0, 0x50)],
    ]


def test_an_operation_is_one_pulse_with_nothing_inside():
    board, client = boot(table())
    board.register_writes.clear()
    run(client, random_job(client.signature)[0])
    assert board.register_writes[1:] == [(SODR, PA7), (CODR, PA7)]


def test_without_the_scopes_clock_it_goes_back_to_its_own_and_is_refused():
    board = EmulatedBoard(table())
    board.peripherals.clock_present = False
    with pytest.raises(FantomlabError, match="internal oscillator"):
        connect(board, board.image)
    assert board.register_writes[2:5] == [(MOR, BYPASS | SELECT), (MOR, BYPASS), (MCKR, 1)]


def test_a_stock_image_runs_on_every_engine(tmp_path, caplog):
    elf, intel_hex = build_foreign(tmp_path, "-DSAM4S", flash=0x0040_0000)
    batch, reference = simulate(intel_hex, "batch"), simulate(elf, "reference")
    assert "reference engine" not in caplog.text
    assert np.array_equal(batch.ciphertexts, blocks(2) + np.arange(16, dtype=np.uint8))
    assert np.array_equal(batch.traces, reference.traces)
    assert fantomlab.timing(elf, board="sam4s", seed=1).verdict == "no-leak-found"


def store(address, value):
    return f"*(volatile uint32_t *){address:#x} = {value:#x};"


@pytest.mark.parametrize(
    ("writes", "drops"),
    [
        # Bit 23 is a pin here, not an STM32's "clear PA7".
        ([(SODR, PA7 << 16), (CODR, PA7 << 16), (CODR + 0x200, PA7), (ODSR, PA7)], False),
        ([(CODR, PA7)], True),
        ([(ODSR, 0)], True),
    ],
)
def test_which_writes_move_the_trigger(tmp_path, caplog, writes, drops):
    body = "".join(store(*each) for each in writes) + '__asm__(".rept 100; nop; .endr");'
    batch, reference = (simulate(write_target(tmp_path, body), engine) for engine in ENGINES)
    assert "reference engine" not in caplog.text
    assert np.array_equal(batch.traces, reference.traces)
    assert (batch.cycles[0] < 100) == drops


@pytest.mark.parametrize("engine", ENGINES)
def test_it_has_no_fpu(tmp_path, engine):
    with pytest.raises(InputError, match="hard_float needs an FPU, and sam4s has none"):
        table(hard_float=True)
    body = store(0xE000ED88, 0xF << 20) + '__asm__(".inst.w 0xEE000A10");'  # vmov s0, r0
    with pytest.raises(FantomlabError, match="FPU, which the sam4s lacks"):
        simulate(write_target(tmp_path, body), engine)


@pytest.mark.parametrize(("board", "chip"), [("sam4s", "sam4s"), ("stm32f071", "a Cortex-M0")])
def test_no_error_advises_the_hard_float_that_would_be_refused(tmp_path, board, chip):
    source = write_target(tmp_path, '__asm__("vmov s0, r0");')
    with pytest.raises(InputError, match=f"FPU's registers; {chip} has no FPU$"):
        load_target(source, board=board)


@pytest.mark.parametrize("abi", ["softfp", "hard"])
def test_code_that_is_compiled_for_an_fpu_is_told_to_do_without(tmp_path, abi):
    need_toolchain("gcc")
    source = write_target(tmp_path, "out[0] = in[0] * 1.5f;")
    flags = f"-mfloat-abi={abi} -mfpu=fpv4-sp-d16"
    with pytest.raises(InputError, match="-mfloat-abi=soft") as refusal:
        load_target(source, board="sam4s", toolchain="gcc", cflags=flags)
    assert "sam4s has no FPU" in str(refusal.value)
    assert "--hard-float" not in str(refusal.value)
