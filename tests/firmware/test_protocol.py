"""Frames against bytes that ChipWhisperer's own classes wrote, and the firmware's refusals."""

import numpy as np
import pytest

from fantomlab._core.errors import FantomlabError, InputError
from fantomlab._emulator.unicorn.board import EmulatedBoard
from fantomlab._firmware.serial.client import connect
from fantomlab._firmware.serial.simpleserial import (
    ProtocolError,
    crc8,
    parse,
    parse_stock_reply,
    request,
    stock_request,
)
from support.scope_targets import MASKED_XOR, XOR, boot, build, disguise, random_job, run

KEY, BLOCK, OUTPUT = bytes(range(16)), bytes(range(0, 256, 17)), bytes(range(0, 256, 16))
SET_KEY = bytes.fromhex("04 01 02 10 11 0102030405060708090a0b0c0d0e0f fc 00")
ENCRYPT = bytes.fromhex("04 01 01 10 11 112233445566778899aabbccddeeff f1 00")
REPLY = bytes.fromhex("03 72 10 11 102030405060708090a0b0c0d0e0f0 ab 00")
ACK = {
    0: bytes.fromhex("03 65 01 02 eb 00"),
    1: bytes.fromhex("05 65 01 01 a6 00"),
    2: bytes.fromhex("05 65 01 02 71 00"),
    4: bytes.fromhex("05 65 01 04 92 00"),
    5: bytes.fromhex("05 65 01 05 df 00"),
}
REQUESTS = {"2.1": SET_KEY + ENCRYPT, "1.1": f"k{KEY.hex()}\np{BLOCK.hex()}\n".encode()}
ANSWERS = {"2.1": ACK[0] + REPLY + ACK[0], "1.1": f"z00\nr{OUTPUT.hex().upper()}\nz00\n".encode()}

both_protocols = pytest.mark.parametrize("protocol", ["2.1", "1.1"])


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("xor")
    return {protocol: build(folder, XOR, protocol=protocol) for protocol in REQUESTS}


def ask(board, data):
    board.write(data)
    return board.read(1000, 0)


def test_the_crc_has_its_check_value():
    assert crc8(b"123456789") == 0xC3


@both_protocols
def test_host_and_firmware_agree_with_the_golden_frames(images, protocol):
    assert request(protocol, "k", KEY) + request(protocol, "p", BLOCK) == REQUESTS[protocol]
    assert ask(EmulatedBoard(images[protocol]), REQUESTS[protocol]) == ANSWERS[protocol]
    assert parse_stock_reply(protocol, ANSWERS[protocol]) == OUTPUT


@both_protocols
def test_vectorised_requests_equal_single_ones(protocol):
    random = np.random.default_rng(0)
    blocks, keys = random.integers(0, 256, (2, 2000, 16), np.uint8) * (
        random.random((2, 2000, 16)) < 0.7
    )
    blocks[0] = 0
    for row, block, key in zip(
        stock_request(protocol, np.hstack([blocks, keys])), blocks, keys, strict=True
    ):
        assert bytes(row) == request(protocol, "k", bytes(key)) + request(
            protocol, "p", bytes(block)
        )


def test_every_damaged_or_short_reply_is_refused():
    good = ANSWERS["2.1"]
    damaged = [good[:end] for end in range(len(good))] + [good + b"\1", good + ACK[0]]
    for position in range(len(good)):
        for bit in range(8):
            damaged.append(
                good[:position] + bytes([good[position] ^ 1 << bit]) + good[position + 1 :]
            )
    for data in damaged:
        with pytest.raises(ProtocolError):
            parse_stock_reply("2.1", data)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"A0", b"G0", "malformed"),
        (b"A0", b"", "15 byte"),
        (b"0\nz00", b"0\nz07", "0x07"),
        (b"r", b"q", "'q'"),
    ],
)
def test_a_wrong_version_one_reply_is_refused(old, new, message):
    with pytest.raises(ProtocolError, match=message):
        parse_stock_reply("1.1", ANSWERS["1.1"].replace(old, new))


@pytest.mark.parametrize(
    ("frame", "answer"),
    [
        (request("2.1", "q"), ACK[1]),
        (request("2.1", "\1"), ACK[1]),
        (ENCRYPT[:-2] + b"\xf2\0", ACK[2]),
        (request("2.1", "p", b"four"), ACK[4]),
        (request("2.1", "i", bytes(249)), ACK[4]),
        (b"\x55" * 1000 + b"\0", ACK[4]),
        (ENCRYPT[:9] + b"\0", ACK[5]),
        (b"\0\0", b""),
    ],
    ids=range(8),
)
def test_a_bad_frame_gets_its_error_and_the_target_carries_on(images, frame, answer):
    board = EmulatedBoard(images["2.1"])
    assert ask(board, frame) == answer
    assert ask(board, REQUESTS["2.1"]) == ANSWERS["2.1"]


@pytest.mark.parametrize(
    "noise",
    [b"x" * 24, b"p0011\n", b"p0011", b"q\n", b"p" + b"0" * 600 + b"\n", b"p" + b"g" * 32 + b"\n"],
    ids=range(6),
)
def test_version_one_drops_a_bad_request_and_carries_on(images, noise):
    assert ask(EmulatedBoard(images["1.1"]), noise + REQUESTS["1.1"]) == ANSWERS["1.1"]


def test_key_and_block_may_come_in_one_frame(images):
    packet = bytes([1, 3, 32]) + KEY + BLOCK
    runs = (packet + bytes([crc8(packet)])).split(b"\0")
    frame = b"".join(bytes([len(part) + 1]) + part for part in runs) + b"\0"
    assert ask(EmulatedBoard(images["2.1"]), frame) == REPLY + ACK[0]


@both_protocols
def test_chunks_out_of_sequence_start_nothing(tmp_path, protocol):
    board, client = boot(build(tmp_path, MASKED_XOR, shares=8, protocol=protocol))
    chunk = b"\1" * (96 if protocol == "2.1" else 48)
    parse(protocol, ask(board, request(protocol, "j", b"\0" + chunk)), (None,))
    for command, payload in [("j", b"\2" + chunk), ("j", b"\1" + chunk), ("o", b"\x09")]:
        with pytest.raises(ProtocolError, match="out of sequence"):
            parse(protocol, ask(board, request(protocol, command, payload)), (None,))
    job, block, key, _ = random_job(client.signature)
    assert np.array_equal(run(client, job), block ^ key)


@both_protocols
def test_a_foreign_image_is_detected_past_its_greeting(images, tmp_path, protocol):
    image = disguise(images[protocol], tmp_path)
    board = EmulatedBoard(image)
    board.peripherals.transmitted += b"hello\n"
    client = connect(board, image)
    assert (image.has_harness, client.protocol) == (False, protocol)
    assert run(client, BLOCK + KEY).tobytes() == OUTPUT
    with pytest.raises(InputError, match="32 bytes, not 4"):
        client.send(b"four")


def test_another_image_is_recognised(images, tmp_path):
    with pytest.raises(FantomlabError, match=r"speaks SimpleSerial 1\.1"):
        connect(EmulatedBoard(images["1.1"]), images["2.1"])
    with pytest.raises(FantomlabError, match=r"runs target\.c, build \w{16}, not other\.c"):
        connect(EmulatedBoard(images["2.1"]), build(tmp_path, XOR, "other.c"))
