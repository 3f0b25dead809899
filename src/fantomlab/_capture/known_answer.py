"""One encryption the whole way: boot from reset in Unicorn, and talk over the UART."""

import numpy as np

from fantomlab._capture.schedule import Schedule, combine
from fantomlab._core import Bytes, BytesLike, as_bytes
from fantomlab._emulator import HIGHEST_MAX_CYCLES, MAX_CYCLES, EmulatedBoard
from fantomlab._firmware import connect
from fantomlab._target import Image


def encrypt_over_uart(
    image: Image, block: BytesLike, key: BytesLike | None, tweak: BytesLike | None = None
) -> Bytes:
    """A key or tweak that is left out is all zero."""
    # Only our harness takes the many shares that make a call this long.
    limit = HIGHEST_MAX_CYCLES if image.harness and image.harness.masked else MAX_CYCLES
    client = connect(EmulatedBoard(image, max_cycles=limit), image)
    harness = client.harness
    blocks = as_bytes(block, "block", harness.block_size)[None]
    keys = as_bytes(bytes(harness.key_size) if key is None else key, "key", harness.key_size)[None]
    schedule = Schedule.create(image, tweak=bytes(harness.tweak_size) if tweak is None else tweak)
    shared = schedule.share(0, blocks, keys)
    if image.harness is None:
        job = np.hstack([blocks, keys])
    else:
        job = harness.pack(
            shared.plaintext_shares, shared.key_shares, shared.tweaks, shared.mask_seeds, True
        )
    client.send(job.tobytes())
    shares = np.frombuffer(client.receive(), np.uint8).reshape(1, harness.shares, -1)
    return combine(shares).reshape(-1)
