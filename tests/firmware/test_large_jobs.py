"""Many shares and long fields."""

import numpy as np
import pytest

import fantomlab
from fantomlab import InputError
from fantomlab._firmware.serial.simpleserial import ProtocolError, parse, request
from support.scope_targets import boot, build, masked_xor_of_sizes, random_job, run


@pytest.mark.parametrize(
    ("sizes", "shares", "protocol"),
    [
        ((1024, 1024, 1024), 2, "2.1"),
        ((199, 1, 3), 128, "2.1"),  # input and output of over 256 chunks
        ((94, 1, 108), 128, "1.1"),  # exactly 256 chunks
        ((94, 1, 109), 128, "1.1"),
    ],
)
def test_over_the_uart(tmp_path, sizes, shares, protocol):
    options = {"board": "stm32f4", "shares": shares, "protocol": protocol}
    image = build(tmp_path, masked_xor_of_sizes(*sizes), **options)
    board, client = boot(image)
    job, block, key, tweak = random_job(client.signature)
    expected = block ^ np.resize(key, len(block)) ^ np.resize(tweak, len(block))
    np.testing.assert_array_equal(run(client, job), expected)
    if sizes[0] > 240:
        batch = fantomlab.simulate(image.hex, block, key, tweak=tweak)
        np.testing.assert_array_equal(batch.ciphertexts[0], expected)
        board.write(request(protocol, "p", bytes(16)))
        with pytest.raises(ProtocolError, match="unknown command"):
            parse(protocol, board.read(100), (None,))


def test_shares_that_do_not_fit_are_counted(tmp_path):
    with pytest.raises(InputError, match=r"128 KB of RAM.* 147,480 bytes in 128 share"):
        build(tmp_path, masked_xor_of_sizes(512, 128, 4), board="stm32f4", shares=128)


def test_a_frame_that_assembly_takes_in_several_steps_must_fit(tmp_path):
    def frame(steps):
        lines = [".syntax unified", ".thumb", ".global target_encrypt", "target_encrypt:"]
        lines += ["subw sp, sp, #4000"] * steps + ["addw sp, sp, #4000"] * steps
        return build(tmp_path, "\n".join([*lines, "bx lr", ""]), "own.S")

    assert frame(9).board.ram_size == 40 << 10
    with pytest.raises(InputError, match=r"40 KB of RAM.* stack 44,000"):
        frame(11)


def test_encrypt_outlasts_the_limit_for_traces(tmp_path, cli):
    wait = 'for (int i = 0; i < 3000000; i++) __asm__ volatile("nop; nop");\n    for (int share'
    (tmp_path / "slow.c").write_text(masked_xor_of_sizes(2, 0, 0).replace("for (int share", wait))
    assert cli("encrypt", tmp_path / "slow.c", "--block", "1234").out == "1234\n"
