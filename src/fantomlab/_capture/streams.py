"""Random bytes that follow from a seed and a trace's index."""

import secrets
from functools import lru_cache

import numpy as np

from fantomlab._core import Bytes, check_whole
from fantomlab._target import dense_copy


def choose_seed(seed: int | None) -> int:
    """The given seed, or a fresh one that any JSON reader holds exactly."""
    if seed is None:
        return secrets.randbits(48)
    check_whole("seed", seed, 0, (1 << 64) - 1)
    return int(seed)


def random_bytes(seed: int, run: int, stream: int, rows: range, size: int) -> Bytes:
    if len(rows) == 1:  # every batch asks again for the fixed values and the noise's seed
        return _remembered(seed, run, stream, rows, size).copy()
    return _generated(seed, run, stream, rows, size)


def _generated(seed: int, run: int, stream: int, rows: range, size: int) -> Bytes:
    # Philox is a keyed function of a counter, so any trace's bytes can be had without the others'.
    blocks, (high, low) = -(-size // 32), divmod(stream, 256)
    key = np.array([seed, high << 48 | run << 8 | low], np.uint64)
    words = np.random.Philox(key=key, counter=rows.start * blocks).random_raw(
        4 * blocks * len(rows)
    )
    return dense_copy(words.view(np.uint8).reshape(len(rows), 32 * blocks)[:, :size])


_remembered = lru_cache(maxsize=32)(_generated)
