"""Encryption with an LS-design as vector code, from the gates and constants of its NumPy model.

It is several times as fast and needs no GIL, so a campaign's outputs are checked with it.
"""

import numpy as np
from numba.extending import register_jitable

from fantomlab._ciphers.ls_designs import LsDesign
from fantomlab._ciphers.ls_gates import fantomas_five_bit, fantomas_sbox, robin_feistel, robin_sbox
from fantomlab._core import Array, Bytes, cached_kernel, source_digest

_TILE = 256
"""Blocks at a time. With a constant, the compiler sees that the rows do not overlap."""

for _gates in (fantomas_five_bit, fantomas_sbox, robin_feistel, robin_sbox):
    register_jitable(_gates)


def encrypt_compiled(cipher: LsDesign, blocks: Bytes, keys: Bytes) -> Bytes:
    """`cipher.encrypt`, for (n, 16) blocks."""
    states = np.bitwise_xor(blocks, keys, order="C").view("<u2")
    keys = np.require(np.broadcast_to(keys, blocks.shape), requirements=["C", "W"]).view("<u2")
    assert states.shape == keys.shape == (len(blocks), 8)
    images, is_robin = cipher._lbox[1 << np.arange(16)], cipher._sbox_gates is robin_sbox
    scratch = np.zeros((2, 8 * _TILE), np.uint16)
    _kernel(states, keys, cipher._constants, images, is_robin, *scratch)
    return states.view(np.uint8)


def _rounds(
    states: Array, keys: Array, constants: Array, images: Array, is_robin: bool, x: Array, k: Array
) -> None:
    """In place. `x` and `k` hold a tile's states and keys, row after row."""
    for first in range(0, len(states), _TILE):
        count = min(_TILE, len(states) - first)
        for i in range(count):
            for row in range(8):
                x[row * _TILE + i] = states[first + i, row]
                k[row * _TILE + i] = keys[first + i, row]
        for number in range(len(constants)):
            for row in range(8):
                constant = constants[number, row]
                for i in range(_TILE):
                    x[row * _TILE + i] ^= constant
            for i in range(_TILE):
                low = x[i], x[_TILE + i], x[2 * _TILE + i], x[3 * _TILE + i]
                high = x[4 * _TILE + i], x[5 * _TILE + i], x[6 * _TILE + i], x[7 * _TILE + i]
                wires = robin_sbox(low + high) if is_robin else fantomas_sbox(low + high)
                for row in range(8):
                    x[row * _TILE + i] = wires[row]
            # The L-box bit by bit, from the top: look-ups would not be vectorised.
            for i in range(8 * _TILE):
                total, bits = k[i], np.int16(x[i])
                for bit in range(16):
                    total = np.uint16(total ^ (images[15 - bit] & np.uint16(bits >> 15)))
                    bits = np.int16(bits + bits)
                x[i] = total
        for i in range(count):
            for row in range(8):
                states[first + i, row] = x[row * _TILE + i]


_kernel = cached_kernel(_rounds, source_digest("_ciphers")[:12], nogil=True, _nrt=False)
