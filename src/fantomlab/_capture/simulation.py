"""Emulated traces of the caller's own inputs, in memory."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fantomlab._capture.campaign import Campaign, Captured
from fantomlab._capture.schedule import Schedule
from fantomlab._capture.setup import TargetName, load_image, open_emulator
from fantomlab._core import Array, Bytes, BytesLike, InputError, as_bytes, ordered_map
from fantomlab._datasets import Batch


@dataclass(frozen=True, kw_only=True)
class Simulation(Captured):
    """A `Batch` from the emulator. A sample in the model's units is `code * scale + offset`."""

    seed: int
    cipher: str | None
    scale: float
    offset: float
    limits: tuple[int, int] | None


def simulate(
    target: TargetName,
    plaintexts: BytesLike,
    key: BytesLike,
    *,
    seed: int | None = None,
    tweak: BytesLike | None = None,
    masks: bool = True,
    threads: int | None = None,
    **options: Any,
) -> Simulation:
    """Run `target` on the emulator once for each row of `plaintexts`.

    `key` is one key, or one a row. A masked target gets fresh shares for every trace.
    `options` choose the build and the emulator's settings, as on the command line;
    with `noise=0` the samples are the model's exact sums.

    >>> batch = simulate("fantomas/table", np.zeros((4, 16), np.uint8), bytes(16), noise=0)
    >>> batch.ciphertexts.shape
    (4, 16)
    """
    image = load_image(target, options)
    schedule = Schedule.create(image, seed=seed, tweak=tweak, masks=masks)
    blocks, keys = matched_inputs(schedule, plaintexts, key)
    campaign = Campaign(open_emulator(image, options), schedule)
    return run_inputs(campaign, blocks, keys, threads)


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


def run_inputs(campaign: Campaign, blocks: Bytes, keys: Bytes, threads: int | None) -> Simulation:
    def acquire(span: range) -> Batch:
        rows = {"plaintext": blocks[span.start : span.stop], "key": keys[span.start : span.stop]}
        return campaign.acquire(campaign.schedule.share(span, rows))

    arrays: dict[str, Array] = {}
    first = 0
    for batch in ordered_map(acquire, campaign.spans(0, len(blocks)), campaign.threads(threads)):
        for field in fields(Batch):
            if (part := getattr(batch, field.name)) is None:
                continue
            if field.name not in arrays:
                arrays[field.name] = np.zeros((len(blocks), *part.shape[1:]), part.dtype)
            whole = arrays[field.name]
            if field.name == "traces":
                if (missing := part.shape[1] - whole.shape[1]) > 0:
                    whole = arrays["traces"] = np.pad(whole, ((0, 0), (0, missing)))
                whole = whole[:, : part.shape[1]]
            whole[first : first + len(batch)] = part
        first += len(batch)
    signal = campaign.bench.signal
    return Simulation(
        **arrays,
        source=campaign.source,
        seed=campaign.schedule.seed,
        cipher=campaign.bench.image.cipher,
        scale=signal.scale,
        offset=signal.offset,
        limits=signal.limits,
    )
