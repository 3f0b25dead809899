"""ChipWhisperer's own programmers, above stand-ins for the chips' bootloaders."""

import pytest

from fantomlab._capture.chipwhisperer.flashing import flash_target
from fantomlab._core.errors import FantomlabError, InputError
from fantomlab._firmware.build.load import load_target
from fantomlab._target.boards import BOARDS
from support.bootloaders import OLD_FIRMWARE, Chip, Sam4s, Stm32, wired_to
from support.scope_targets import vendor_library

# From the tables of the vendor's programmers, and from logs of Nanos in its tutorials.
CHIPS = [
    ("stm32f3", Stm32, 0x422),
    ("stm32f4", Stm32, 0x413),
    ("stm32f0", Stm32, 0x444),
    ("stm32f0", Stm32, 0x445),
    ("stm32f071", Stm32, 0x448),
    ("sam4s", Sam4s, 0x288B07E0),
    ("sam4s", Sam4s, 0x289B07E1),  # a later revision
]
REAL = [name for name, board in BOARDS.items() if board.is_real]


@pytest.fixture
def flash(monkeypatch):
    library = vendor_library()

    def run(board, chip):
        image = load_target("fantomas/table", board=board)
        run.device = wired_to(chip, monkeypatch)
        flash_target(library, run.device, image.board, image.hex)
        return image

    return run


def test_every_real_board_has_a_chip_here():
    assert {name for name, _, _ in CHIPS} == set(REAL)


@pytest.mark.parametrize(("board", "kind", "chip_id"), CHIPS)
def test_the_right_chip_gets_the_image_and_boots_it(flash, capsys, board, kind, chip_id):
    chip = kind(chip_id)
    image = flash(board, chip)
    assert chip.flash.rstrip(b"\xff") == image.flash.rstrip(b"\xff")
    assert chip.dialogue is None
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(("right", "kind", "chip_id"), CHIPS)
def test_another_boards_chip_is_named_and_never_erased(flash, right, kind, chip_id):
    for board in set(REAL) - {right}:
        chip = kind(chip_id)
        with pytest.raises(FantomlabError, match=rf"--board {right}\b") as refusal:
            flash(board, chip)
        assert "nothing was erased" in str(refusal.value)
        assert chip.flash == OLD_FIRMWARE
        assert chip.dialogue is None
        assert (flash.device.io.pdic, flash.device.io.nrst) == ("high_z", "high_z")
        assert flash.device._get_usart()._parity == "none"


def test_the_vendors_stm32_programmer_alone_would_erase_a_sam4s(monkeypatch):
    library, chip = vendor_library(), Sam4s(0x288B07E0)
    with pytest.raises(OSError, match="Could not detect STM32F"):
        library.program_target(
            wired_to(chip, monkeypatch), library.programmers.STM32FProgrammer, ""
        )
    assert chip.flash == b""


@pytest.mark.parametrize("board", ["stm32f3", "sam4s"])
def test_a_chip_of_no_board_is_left_alone(flash, board):
    f2 = Stm32(0x411)
    with pytest.raises(InputError, match=r"ID 0x411.*no board has that chip") as refusal:
        flash(board, f2)
    assert ("--no-flash" in str(refusal.value)) == (board == "stm32f3")
    assert f2.flash == OLD_FIRMWARE
    with pytest.raises(FantomlabError, match=r"cannot flash.*the XMEGA is not supported"):
        flash(board, Chip())


@pytest.mark.parametrize("chip_id", [0x289C0CE0, 0x12345660])
def test_another_sam_gets_nothing_written_and_its_erasure_is_told(flash, chip_id):
    chip = Sam4s(chip_id)
    with pytest.raises(FantomlabError, match=rf"{chip_id:x}.*ERASE pin was pulsed"):
        flash("sam4s", chip)
    assert chip.flash == b""


def test_a_slow_line_is_tried_next_and_checked_too(flash):
    chip = Stm32(0x422, bauds=(38_400,))
    with pytest.raises(InputError, match="use --board stm32f3"):
        flash("stm32f4", chip)
    assert chip.flash == OLD_FIRMWARE
    image = flash("stm32f3", chip)
    assert chip.flash == image.flash


@pytest.mark.parametrize(("board", "kind", "chip_id"), [CHIPS[0], CHIPS[-1]])
def test_flash_that_does_not_take_the_image_is_an_error(flash, board, kind, chip_id):
    class Worn(kind):
        def store(self, offset, data):
            super().store(offset, bytes(len(data)))

    with pytest.raises(FantomlabError, match=r"cannot flash the target \(Verify"):
        flash(board, Worn(chip_id))
