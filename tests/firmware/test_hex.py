"""Intel HEX files as other tools write them, and as they get damaged."""

import random

import pytest

from fantomlab import InputError
from fantomlab._target.formats import read_hex, write_hex

FLASH = bytes(range(18))
CLEAN = (
    ":020000040800F2\n"
    ":10000000000102030405060708090A0B0C0D0E0F78\n"
    ":020010001011CD\n"
    ":00000001FF\n"
)  # fmt: skip
BASE, FIRST, SECOND, END = CLEAN.splitlines(keepends=True)


def test_the_written_records():
    assert write_hex(FLASH).decode() == CLEAN


def test_flash_of_several_pages_comes_back():
    flash = random.Random(0).randbytes(140_001)
    assert read_hex(write_hex(flash)).flash == flash


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.lower(),
        "\ufeff" + CLEAN.replace("\n", " \r\n\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN + "\x1a",
        CLEAN.replace("1011", " 10 11 "),
        BASE + SECOND + FIRST + FIRST + END,
        BASE + FIRST + SECOND + ":0400000508000101ED\n" + END,
    ],
    ids=["lower case", "notepad", "cr", "dos", "spaces", "unordered and repeated", "start address"],
)
def test_other_spellings_give_the_same_flash(text):
    assert read_hex(text.encode()).flash == FLASH


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + FIRST, "end record is missing"),
        (BASE + FIRST[:21], "line 2 is not"),
        (CLEAN.replace("0A", "0G"), "line 2 is not"),
        (CLEAN.replace("1011", "1012"), "line 3 has a wrong checksum"),
        (BASE + ":00000006FA\n" + END, "line 2 has the unknown record type 6"),
        (BASE + FIRST + ":02000004FFFFFC\n" + SECOND + END, "at 0xffff0010, outside"),
    ],
)
def test_damage_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read_hex(text.encode())
