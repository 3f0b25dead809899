"""The host's view of `struct job` in firmware/harness/harness.h."""

from dataclasses import dataclass

import numpy as np

from fantomlab._core import Bytes, InputError

SEED_SIZE = 16


def _whole_words(size: int) -> int:
    return -(-size // 4) * 4


@dataclass(frozen=True)
class Harness:
    """What a target takes. Sizes are in bytes; an unmasked target has one share."""

    block_size: int
    key_size: int
    tweak_size: int
    shares: int
    masked: bool

    @property
    def key_offset(self) -> int:
        return _whole_words(self.shares * self.block_size)

    @property
    def tweak_offset(self) -> int:
        return self.key_offset + _whole_words(self.shares * self.key_size)

    @property
    def seed_offset(self) -> int:
        return self.tweak_offset + _whole_words(self.tweak_size)

    @property
    def job_size(self) -> int:
        return self.seed_offset + SEED_SIZE + 4

    @property
    def output_size(self) -> int:
        return self.shares * self.block_size

    def pack(
        self,
        plaintext_shares: Bytes,
        key_shares: Bytes,
        tweaks: Bytes,
        mask_seeds: Bytes,
        masks_on: bool,
    ) -> Bytes:
        """The bytes of `harness_job` for each trace, as (n, job_size).

        Shapes are (n, shares, block_size), (n, shares, key_size), (n, tweak_size) and (n, 16).
        """
        count = len(plaintext_shares)
        jobs = np.zeros((count, self.job_size), np.uint8)
        for name, values, offset, shape in (
            ("plaintext_shares", plaintext_shares, 0, (self.shares, self.block_size)),
            ("key_shares", key_shares, self.key_offset, (self.shares, self.key_size)),
            ("tweaks", tweaks, self.tweak_offset, (self.tweak_size,)),
            ("mask_seeds", mask_seeds, self.seed_offset, (SEED_SIZE,)),
        ):
            if values.shape != (count, *shape):
                raise InputError(f"{name} must have shape {(count, *shape)}, not {values.shape}")
            size = int(np.prod(shape))
            jobs[:, offset : offset + size] = values.reshape(count, size)
        if masks_on:
            jobs.view(np.uint32)[:, -1] = 0xFFFF_FFFF
        return jobs


STOCK_HARNESS = Harness(16, 16, 0, 1, False)
"""What is assumed of a foreign image: stock `k` and `p` commands of 16 bytes each."""
