"""Emulated traces of the caller's own inputs, in memory."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from fantomlab._capture.campaign import Campaign
from fantomlab._capture.schedule import Schedule
from fantomlab._capture.setup import TargetName, load_image, open_emulator
from fantomlab._core import Bytes, BytesLike, InputError, as_bytes, ordered_map, ranges
from fantomlab._datasets import Batch, join
from fantomlab._options import SetupOptions


def simulate(
    target: TargetName,
    plaintexts: BytesLike,
    key: BytesLike,
    *,
    seed: int | None = None,
    tweak: BytesLike | None = None,
    masks: bool = True,
    threads: int | None = None,
    **options: Unpack[SetupOptions],
) -> Batch:
    """Run `target` on the emulator once for each row of `plaintexts`.

    `key` is one key, or one a row. A masked target gets fresh shares for every trace.
    `options` choose the build and the emulator's settings, as on the command line;
    with `noise=0` the samples are the model's exact sums. Otherwise they are ADC codes, and
    a sample in the model's units is `code * scale + offset`.

    >>> batch = simulate("fantomas/table", np.zeros((4, 16), np.uint8), bytes(16), noise=0)
    >>> batch.ciphertexts.shape
    (4, 16)
    """
    image = load_image(target, options)
    schedule = Schedule.create(image, seed=seed, tweak=tweak, masks=masks)
    blocks, keys = matched_inputs(schedule, plaintexts, key)
    campaign = Campaign(open_emulator(image, options), schedule)
    # The schedule's own inputs were not used.
    provenance = campaign.provenance() | {"schedule": {"seed": schedule.seed, "masks": masks}}
    return replace(run_inputs(campaign, blocks, keys, threads), provenance=provenance)


def matched_inputs(
    schedule: Schedule, plaintexts: BytesLike, key: BytesLike
) -> tuple[Bytes, Bytes]:
    """Both as (n, bytes)."""
    blocks = np.atleast_2d(
        as_bytes(plaintexts, "each plaintext", schedule.signature.size_of("plaintext"))
    )
    keys = np.atleast_2d(as_bytes(key, "key", schedule.signature.size_of("key")))
    if blocks.ndim != 2 or not len(blocks):
        raise InputError(f"plaintexts must be one or more rows of bytes, not shape {blocks.shape}")
    if keys.ndim != 2 or len(keys) not in (1, len(blocks)):
        raise InputError(
            f"{len(blocks)} plaintexts need one key or as many, not shape {keys.shape}"
        )
    return blocks, np.broadcast_to(keys, (len(blocks), keys.shape[1]))


def run_inputs(campaign: Campaign, blocks: Bytes, keys: Bytes, threads: int | None) -> Batch:
    def acquire(span: range) -> Batch:
        rows = {"plaintext": blocks[span.start : span.stop], "key": keys[span.start : span.stop]}
        return campaign.acquire(campaign.schedule.share(span, rows))

    parts = ranges(range(len(blocks)), campaign.batch_size)
    return join(ordered_map(acquire, parts, campaign.threads(threads)), len(blocks), campaign.info)
