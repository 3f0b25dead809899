"""Small targets for the firmware and bench tests, and ways to run them."""

import sys

import numpy as np
import pytest

from fantomlab._emulator.unicorn.board import EmulatedBoard
from fantomlab._firmware.build.load import load_target
from fantomlab._firmware.serial.client import connect
from fantomlab._target.formats import write_hex
from fantomlab._target.signature import Calls
from support import unavailable

XOR = """
void target_encrypt(uint8_t out[16], const uint8_t in[16], const uint8_t key[16])
{
    for (int i = 0; i < 16; i++)
        out[i] = in[i] ^ key[i];
}
"""

MASKED_XOR = """
void target_encrypt_masked(uint8_t out[SHARES][16], const uint8_t in[SHARES][16],
                           const uint8_t key[SHARES][16])
{
    for (int share = 0; share < SHARES; share++)
        for (int i = 0; i < 16; i++)
            out[share][i] = in[share][i] ^ key[share][i];
    uint8_t mask = (uint8_t)random_word();
    out[0][0] ^= mask;
    out[1][0] ^= mask;
}
"""


def masked_xor_of_sizes(block, key, tweak):
    """Key and tweak are repeated, or cut, to the size of the block."""
    terms = f" ^ key[share][i % {key}]" * bool(key)
    terms += f" ^ (share ? 0 : tweak[i % {tweak}])" * bool(tweak)
    return f"""
#define TARGET_BLOCK_SIZE {block}
#define TARGET_KEY_SIZE {key}
#define TARGET_TWEAK_SIZE {tweak}
void target_encrypt_masked(uint8_t out[SHARES][{block}], const uint8_t in[SHARES][{block}],
                           const uint8_t key[SHARES][{key}], const uint8_t *tweak)
{{
    for (int share = 0; share < SHARES; share++)
        for (int i = 0; i < {block}; i++)
            out[share][i] = in[share][i]{terms};
}}
"""


def build(folder, source, name="target.c", **options):
    (folder / name).write_text(source)
    return load_target(folder / name, **options)


def disguise(image, folder, **options):
    """The image without its descriptor: a foreign one, which knows only `k` and `p`."""
    path = folder / "foreign.hex"
    flash = image.flash.replace(b"fantomlab image", b"someone's image")
    path.write_bytes(write_hex(flash, image.board.flash.start))
    return load_target(path, board=image.board.name, **options)


def random_job(signature, seed=0, masks_on=True):
    """A job, with its unshared block, key and tweak."""
    random = np.random.default_rng(seed)
    buffers = {
        each.name: random.integers(0, 256, (1, each.shares, each.size), np.uint8)
        for each in signature.inputs
    }
    call = Calls(buffers=buffers, masks_on=masks_on)
    values = (call.values[name][0] for name in ("plaintext", "key", "tweak"))
    return signature.pack(call).tobytes(), *values


def pack(signature, *fields, masks_on=True):
    """One job, from the bytes of each input in order."""
    buffers = {
        each.name: np.frombuffer(field, np.uint8).reshape(1, each.shares, each.size)
        for each, field in zip(signature.inputs, fields, strict=True)
    }
    return signature.pack(Calls(buffers=buffers, masks_on=masks_on)).tobytes()


def boot(image, **options):
    board = EmulatedBoard(image, **options)
    return board, connect(board, image)


def run(client, job):
    """The unshared output."""
    client.send(job)
    shares = np.frombuffer(client.receive(), np.uint8).reshape(client.signature.shares, -1)
    return np.bitwise_xor.reduce(shares)


def vendor_library():
    try:
        import chipwhisperer
    except ImportError:
        if sys.version_info >= (3, 13):
            pytest.skip("the hardware extra needs Python 3.11 or 3.12")
        unavailable("chipwhisperer is not installed")
    return chipwhisperer
