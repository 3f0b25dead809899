"""Bits and nibbles of blocks. The first is the most significant one of the first byte."""

from collections.abc import Sequence

import numpy as np

from fantomlab._core import Array, Bytes


def to_words(blocks: Bytes) -> Array:
    """(n, 8) bytes as (n,) 64-bit words."""
    return np.ascontiguousarray(blocks).view(">u8")[:, 0].astype(np.uint64)


def from_words(words: Array) -> Bytes:
    return np.ascontiguousarray(words, ">u8")[:, None].view(np.uint8)


def to_nibbles(blocks: Bytes) -> Bytes:
    pairs = np.stack([blocks >> 4, blocks & 15], axis=-1)
    return np.asarray(pairs.reshape(*blocks.shape[:-1], 2 * blocks.shape[-1]))


def from_nibbles(nibbles: Bytes) -> Bytes:
    return np.asarray(nibbles[..., ::2] << 4 | nibbles[..., 1::2], np.uint8)


class Wiring:
    """On 64-bit words: bit i of the result is bit `sources[i]`, or 0 where that is negative."""

    def __init__(self, sources: Sequence[int] | Array) -> None:
        self.sources = np.asarray(sources)
        single = np.zeros((8, 256, 8), np.uint8)
        single[np.arange(8), :, np.arange(8)] = np.arange(256)
        bits = np.unpackbits(single.reshape(-1, 8), axis=1)[:, self.sources] * (self.sources >= 0)
        self._by_byte = to_words(np.packbits(bits, axis=1)).reshape(8, 256)

    def __call__(self, words: Array) -> Array:
        result = np.zeros(len(words), np.uint64)
        for table, byte in zip(self._by_byte, from_words(words).T, strict=True):
            result |= table.take(byte)
        return result

    def inverse(self) -> "Wiring":
        """Puts each bit back where it came from."""
        sources, used = np.full(64, -1), np.flatnonzero(self.sources >= 0)
        sources[self.sources[used]] = used
        return Wiring(sources)
