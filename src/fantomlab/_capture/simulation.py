"""Emulated traces of the caller's own inputs, in memory."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Unpack

import numpy as np

from fantomlab._capture.bench import Bench
from fantomlab._capture.campaign import Campaign
from fantomlab._capture.emulated.bench import EmulatedBench
from fantomlab._capture.oracle import cipher_arguments
from fantomlab._capture.schedule import HELD, Schedule
from fantomlab._capture.setup import TargetName, load_image, open_emulator
from fantomlab._core import Bytes, BytesLike, InputError, check_known, require_memory
from fantomlab._datasets import Batch, join
from fantomlab._options import SetupOptions
from fantomlab._target import Role, Target

Inputs = BytesLike | Mapping[str, BytesLike] | None
"""Plaintexts, or the values of any arguments by name."""


def simulate(
    target: TargetName,
    plaintexts: Inputs,
    key: BytesLike | None = None,
    *,
    seed: int | None = None,
    tweak: BytesLike | None = None,
    masks: bool = True,
    threads: int | None = None,
    **options: Unpack[SetupOptions],
) -> Batch:
    """Run `target` on the emulator once for each row of `plaintexts`.

    `key` is one key, or one a row. A masked target gets fresh shares for every trace.
    For a function declared with `call`, `plaintexts` is a dict of rows by argument, and arguments
    that it leaves out have one value, from the seed.
    `options` choose the build and the emulator's settings, as on the command line;
    with `noise=0` the samples are the model's exact sums. Otherwise they are ADC codes, and
    a sample in the model's units is `code * scale + offset`.

    >>> batch = simulate("fantomas/table", np.zeros((4, 16), np.uint8), bytes(16), noise=0)
    >>> batch.ciphertexts.shape
    (4, 16)
    """
    image = load_image(target, options)
    schedule = Schedule.create(image, seed=seed, tweak=tweak, masks=masks)
    values, count = matched_inputs(image, plaintexts, key)
    campaign = Campaign(open_emulator(image, options), schedule)
    # The schedule's own inputs were not used.
    provenance = campaign.provenance() | {"schedule": {"seed": schedule.seed, "masks": masks}}
    return replace(_run(campaign, values, count, threads), provenance=provenance)


def matched_inputs(
    target: Target, plaintexts: Inputs, key: BytesLike | None
) -> tuple[dict[str, Bytes], int]:
    """By argument, each as (n, bytes); and n."""
    signature, names = target.signature, cipher_arguments(target)
    given = dict(plaintexts) if isinstance(plaintexts, Mapping) else {}
    parts = {"plaintext": None if isinstance(plaintexts, Mapping) else plaintexts, "key": key}
    for part, value in parts.items():
        if value is None and signature.is_block_cipher and part not in given:
            raise InputError(f"{target.name} needs a {part}")
        if value is not None and part not in names:
            raise InputError(
                f"{target.name} has no argument named {part}; give its arguments by name"
            )
        if value is not None:
            given[names[part]] = value
    check_known("argument", given, [x.name for x in signature.with_role(Role.SECRET, Role.PUBLIC)])
    values = {}
    for name, value in given.items():
        called = "each plaintext" if name == "plaintext" else name
        rows = values[name] = np.atleast_2d(signature[name].read(value, called))
        if rows.ndim != 2 or not len(rows):
            raise InputError(f"{name}s must be one or more rows of bytes, not shape {rows.shape}")
    # A block cipher runs once for each plaintext.
    most = (
        "plaintext"
        if signature.is_block_cipher
        else max(values, key=lambda x: len(values[x]), default="")
    )
    count = len(values[most]) if values else 1
    for name, rows in values.items():
        if len(rows) not in (1, count):
            raise InputError(f"{count} {most}s need one {name} or as many, not shape {rows.shape}")
    return {name: np.broadcast_to(v, (count, v.shape[1])) for name, v in values.items()}, count


def _run(campaign: Campaign, values: Mapping[str, Bytes], count: int, threads: int | None) -> Batch:
    def acquire(span: range) -> Batch:
        rows = slice(span.start, span.stop)
        stimuli = campaign.schedule.share(span, {name: each[rows] for name, each in values.items()})
        return campaign.acquire(stimuli, None if room is None else room[rows])

    room = None
    if isinstance(bench := campaign.bench, EmulatedBench):
        what = f"{count:,} traces of {bench.samples:,} samples"
        size = bench.trace_bytes * (count + min(count, bench.batch_size))
        require_memory(size, what, "simulate fewer at a time, or `record` them to disk")
        room = np.empty((count, bench.samples), np.int16)
    batches = campaign.in_order(acquire, range(count), campaign.batch_size, threads)
    whole = join(batches, count, campaign.info, room)
    return replace(whole, doubts=tuple(campaign.doubts(whole.lengths, whole.fields["cycles"])))


def traces_to_attack(bench: Bench, schedule: Schedule, count: int, threads: int | None) -> Batch:
    """Random plaintexts under one key, for a target whose cipher is known."""
    varied = (cipher_arguments(bench.image)["plaintext"],)
    schedule = replace(schedule, inputs="random", varied=varied, common=HELD)
    values = schedule.draw(range(count)).values
    return _run(Campaign(bench, schedule), {varied[0]: values[varied[0]]}, count, threads)
