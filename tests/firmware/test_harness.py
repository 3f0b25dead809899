"""The promises that both engines and every leakage test rest on."""

from types import SimpleNamespace

import numpy as np
import pytest

from fantomlab._core.errors import FantomlabError, InputError
from fantomlab._emulator.unicorn.board import EmulatedBoard
from fantomlab._firmware.build.load import load_target
from fantomlab._firmware.serial.client import connect
from fantomlab._firmware.serial.simpleserial import ProtocolError, parse, request
from fantomlab._target.signature import block_cipher
from support.scope_targets import MASKED_XOR, boot, build, pack, random_job, run

DRAW = """
void target_encrypt_masked(uint32_t out[SHARES][4])
{
    for (int i = 0; i < 4 * SHARES; i++)
        out[i / 4][i % 4] = random_word();
}
"""
UNTIDY = """
static uint8_t remembered[16], calls = 7;
void target_encrypt(uint8_t out[16], const uint8_t in[16], const uint8_t key[16])
{
    volatile uint8_t deep[3000];
    for (int i = 0; i < 16; i++) {
        out[i] ^= remembered[i] ^ deep[i] ^ calls;
        deep[i] = remembered[i] = in[i] ^ key[i];
    }
    calls++;
}
"""


def ask(board, command, payload, size=None):
    board.write(request("2.1", command, payload))
    return parse("2.1", board.read(1000, 0), (None,) if size is None else (size, None))


def at_the_rising_edge(image, board, client, job):
    client.send(job)
    assert board.run(until_trigger=True)
    state = board.snapshot()
    stack = state.registers[13]
    below = max(image.stack_limit, stack - 768)
    return SimpleNamespace(
        core=(state.registers, state.flags, state.pc),
        stack=board.peek(below, stack - below),
        job=board.peek(image.symbols["harness_job"], len(job)),
        output=board.peek(image.symbols["harness_output"], image.signature.output_size),
        ram=state.ram,
    )


@pytest.mark.parametrize("name", ["stm32f3", "stm32f0"])
def test_at_the_rising_edge_only_the_job_varies(name):
    image = load_target("fantomas/masked", board=name, shares=3)
    states = []
    for earlier in (0, 2):
        board, client = boot(image)
        for seed in range(earlier):
            run(client, random_job(image.signature, seed + 10)[0])
        job, block, key, _ = random_job(image.signature, earlier)
        states.append(state := at_the_rising_edge(image, board, client, job))
        assert state.job == job
        assert not any(state.stack + state.output)
        assert bytes(block[:4]) not in state.ram
        assert bytes(key[:4]) not in state.ram
    assert states[0].core == states[1].core


@pytest.mark.parametrize("toolchain", ["zig", "gcc"])
def test_a_target_cannot_remember_the_last_trace(tmp_path, toolchain, needs):
    _, client = boot(build(tmp_path, UNTIDY, toolchain=needs(toolchain)))
    for seed in range(3):
        assert run(client, random_job(client.signature, seed)[0]).tolist() == [7] * 16


def test_the_generator_is_xoshiro128_plus_plus_and_can_be_switched_off(tmp_path):
    board, client = boot(build(tmp_path, DRAW), record=True)
    zeros, seed = np.zeros((1, 2, 16), np.uint8), np.array([[1, 2, 3, 4]], "<u4").view(np.uint8)
    outputs = []
    for masks_on in (True, False):
        client.send(pack(client.signature, zeros, zeros, b"", seed, masks_on=masks_on))
        outputs.append(np.frombuffer(client.receive(), "<u4").tolist())
    # The reference implementation's first outputs from the state 1, 2, 3, 4.
    assert outputs[0][:6] == [641, 1573767, 3222811527, 3517856514, 836907274, 4247214768]
    assert outputs[1] == [0] * 8
    assert len(board.windows[0]) == len(board.windows[1]) == client.last_cycles()


def test_an_all_zero_seed_is_an_error(tmp_path):
    board, client = boot(build(tmp_path, MASKED_XOR), record=True)
    with pytest.raises(ProtocolError, match="seed is all zero"):
        run(client, b"\1" * 64 + bytes(16) + b"\xff" * 4)
    with pytest.raises(ProtocolError, match="seed is all zero"):
        ask(board, "s", bytes(16))
    assert board.windows == []


def test_a_dead_generator_is_an_error_until_the_host_sends_a_seed(tmp_path):
    image = build(tmp_path, MASKED_XOR, board="stm32f4")
    board = EmulatedBoard(image)
    assert connect(board, image).identity.rng == "ok"
    assert ask(board, "p", b"\5" * 16, 16) == b"\5" * 16
    board.peripherals.rng_alive = False
    with pytest.raises(ProtocolError, match="generator has failed"):
        ask(board, "p", bytes(16), 16)
    with pytest.raises(FantomlabError, match="generator has failed"):
        connect(board, image)
    ask(board, "s", b"\1" * 16)
    assert ask(board, "p", b"\5" * 16, 16) == b"\5" * 16


def test_a_stuck_generator_counts_as_dead(tmp_path):
    image = build(tmp_path, MASKED_XOR, board="stm32f4")
    board = EmulatedBoard(image)
    board.peripherals._random_word = lambda: 0x12345678
    assert connect(board, image, check_health=False).identity.rng == "failed"


@pytest.mark.parametrize("name", ["stm32f3", "stm32f4"])
def test_stock_commands_share_afresh_unless_masks_are_off(tmp_path, name):
    image = build(tmp_path, MASKED_XOR, board=name)
    board, masks = EmulatedBoard(image), []
    for switch in (1, 1, 1, 0):
        ask(board, "m", bytes([switch]))
        assert ask(board, "p", b"\5" * 16, 16) == b"\5" * 16
        masks.append(board.peek(image.symbols["harness_job"] + 16, 16))
    assert len(set(masks)) == 4
    assert masks[-1] == bytes(16)


def test_pack_pads_each_field_to_words_and_checks_shapes():
    signature = block_cipher(3, 1, 1, shares=2)
    expected = "0101010101010000 02020000 03000000" + "04" * 16 + "ffffffff"
    assert pack(signature, b"\1" * 6, b"\2\2", b"\3", b"\4" * 16) == bytes.fromhex(expected)
    call = signature.trial_calls(1)
    with pytest.raises(InputError, match=r"key must have shape \(1, 2, 1\)"):
        signature.pack(call.with_buffers(key=call.buffers["plaintext"]))
