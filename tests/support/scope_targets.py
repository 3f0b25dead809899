"""Small targets for the firmware and bench tests, and ways to run them."""

import numpy as np

from fantomlab._emulator.unicorn.board import EmulatedBoard
from fantomlab._firmware.build.load import load_target
from fantomlab._firmware.serial.client import connect
from fantomlab._target.formats import write_hex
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
    path.write_bytes(write_hex(image.flash.replace(b"fantomlab image", b"someone's image")))
    return load_target(path, board=image.board.name, **options)


def random_job(harness, seed=0, masks_on=True):
    """A job, with its unshared block, key and tweak."""
    random = np.random.default_rng(seed)
    blocks = random.integers(0, 256, (1, harness.shares, harness.block_size), np.uint8)
    keys = random.integers(0, 256, (1, harness.shares, harness.key_size), np.uint8)
    tweaks = random.integers(0, 256, (1, harness.tweak_size), np.uint8)
    seeds = random.integers(1, 256, (1, 16), np.uint8)
    job = harness.pack(blocks, keys, tweaks, seeds, masks_on).tobytes()
    return job, np.bitwise_xor.reduce(blocks[0]), np.bitwise_xor.reduce(keys[0]), tweaks[0]


def boot(image, **options):
    board = EmulatedBoard(image, **options)
    return board, connect(board, image)


def run(client, job):
    """The unshared output."""
    client.send(job)
    shares = np.frombuffer(client.receive(), np.uint8).reshape(client.harness.shares, -1)
    return np.bitwise_xor.reduce(shares)


def vendor_library():
    try:
        import chipwhisperer
    except ImportError:
        unavailable("chipwhisperer is not installed")
    return chipwhisperer
