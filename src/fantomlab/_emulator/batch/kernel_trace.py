"""Collects the batch engine's samples, a cycle at a time, and turns them into traces or sums."""

from typing import NamedTuple

from fantomlab._core import Array
from fantomlab._emulator.batch.kernel_sums import NO_SUMS, RunningSums, add_across, add_along
from fantomlab._emulator.batch.simd import (
    WIDTH,
    add_halves,
    any_set,
    as_int64,
    complement,
    helper,
    kernel,
    load,
    splat,
    store,
)
from fantomlab._emulator.batch.simd_samples import (
    BLOCK_CYCLES,
    BLOCK_LANES,
    sample_at,
    store_samples,
    transpose,
)
from fantomlab._emulator.lowering.microcode import (
    ACTIVE,
    BUFFER,
    BUFFERED_CYCLES,
    CYCLE_STRIDE,
    ELAPSED,
    FLIPS,
    LANES,
    LENGTH,
    RECORDING,
    SAMPLE,
    Slot,
)

SCRATCH_SHAPE = LANES, BUFFERED_CYCLES + BLOCK_CYCLES
_ABSENT = -1
"""Stands for the sample of a lane that did not run in a buffered cycle."""


class Sink(NamedTuple):
    """Where `flush` puts the samples."""

    traces: Array
    """With sums, only scratch of `SCRATCH_SHAPE`, for the cycles of lanes that are out of step."""
    sums: RunningSums = NO_SUMS


@helper
def emit_shared(work: Array, slots: Array) -> None:
    """End a cycle in which every lane ran and recorded."""
    row = 2 * BUFFER + slots[Slot.BUFFERED.value] * CYCLE_STRIDE
    for i in range(0, slots[Slot.WIDTH.value], WIDTH):
        store_samples(work, row + i, add_halves(load(work, SAMPLE + i)))
        store(work, SAMPLE + i, splat(0))
    slots[Slot.BUFFERED.value] += 1


@helper
def emit_partial(work: Array, slots: Array) -> None:
    """End a cycle of the active lanes."""
    row = 2 * BUFFER + slots[Slot.BUFFERED.value] * CYCLE_STRIDE
    recorded = splat(0)
    for i in range(0, slots[Slot.WIDTH.value], WIDTH):
        active = load(work, ACTIVE + i)
        present = active & load(work, RECORDING + i)
        recorded = recorded | present
        store(work, ELAPSED + i, load(work, ELAPSED + i) - active)
        store_samples(work, row + i, add_halves(load(work, SAMPLE + i)) | complement(present))
        store(work, SAMPLE + i, splat(0))
    if any_set(recorded):
        slots[Slot.RAGGED.value] = 1
        slots[Slot.BUFFERED.value] += 1


@helper
def _append(work: Array, slots: Array, traces: Array, lengths: int) -> None:
    """Append the buffered cycles to traces whose lengths are in that row of `work`."""
    buffered, jobs, capacity = slots[Slot.BUFFERED.value], slots[Slot.JOBS.value], traces.shape[1]
    # The last block overlaps the one before. If there is none, it writes beyond the buffered
    # cycles, where later ones or the final zeros will go.
    last_block = max(buffered - BLOCK_CYCLES, 0)
    for first in range(0, jobs, BLOCK_LANES):
        shortest = longest = work[lengths + first]
        for lane in range(first, first + BLOCK_LANES):
            shortest = min(shortest, work[lengths + lane])
            longest = max(longest, work[lengths + lane])
        # Lanes that once branched apart differ in length, but still gain the same cycles.
        in_step = not slots[Slot.RAGGED.value] and first + BLOCK_LANES <= jobs
        whole = 0
        if in_step and shortest >= capacity:
            whole = buffered
        elif in_step and longest + last_block + BLOCK_CYCLES <= capacity:
            whole = buffered
            for block in range(0, buffered, BLOCK_CYCLES):
                cycle = min(block, last_block)
                start = 2 * BUFFER + cycle * CYCLE_STRIDE + first
                transpose(traces, first * capacity + cycle, capacity, work, start, lengths + first)
        for lane in range(first, min(first + BLOCK_LANES, jobs)):
            position = work[lengths + lane] + whole
            for cycle in range(whole, buffered):
                sample = sample_at(work, 2 * BUFFER + cycle * CYCLE_STRIDE + lane)
                if position < capacity:
                    traces[lane, position] = sample
                position += sample != _ABSENT
            work[lengths + lane] = position


@helper
def flush(work: Array, slots: Array, sink: Sink) -> None:
    """Append the buffered cycles to the traces or the sums. What does not fit is only counted."""
    jobs, job, first = slots[Slot.JOBS.value], slots[Slot.FIRST_JOB.value], as_int64(work[LENGTH])
    summing, apart = len(sink.sums.clipped) > 0, slots[Slot.RAGGED.value]
    for lane in range(jobs):
        apart |= work[LENGTH + lane] ^ first
    if not summing:
        _append(work, slots, sink.traces, as_int64(LENGTH))
    elif not apart:
        add_across(sink.sums, work, slots, first)
        for lane in range(jobs):
            work[LENGTH + lane] += slots[Slot.BUFFERED.value]
    else:
        for i in range(0, slots[Slot.WIDTH.value], WIDTH):
            store(work, FLIPS + i, splat(0))  # scratch, which counts each lane's samples here
        _append(work, slots, sink.traces, as_int64(FLIPS))
        for lane in range(jobs):
            samples = sink.traces[lane, : work[FLIPS + lane]]
            add_along(sink.sums, job + lane, samples, as_int64(work[LENGTH + lane]))
            work[LENGTH + lane] += len(samples)
    slots[Slot.BUFFERED.value] = slots[Slot.RAGGED.value] = 0


@helper
def finish(work: Array, slots: Array, sink: Sink) -> None:
    """Flush for the last time, and pad the traces."""
    flush(work, slots, sink)
    if len(sink.sums.clipped):
        return
    for lane in range(slots[Slot.JOBS.value]):
        for cycle in range(work[LENGTH + lane], sink.traces.shape[1]):
            sink.traces[lane, cycle] = 0


@kernel
def close_up(samples: Array, rows: int, width: int, narrower: int) -> None:
    """Move the first samples of each row together, in the same memory."""
    whole = narrower - narrower % (2 * WIDTH)
    for row in range(1, rows):
        for i in range(0, whole, 2 * WIDTH):
            store(samples, row * narrower + i, load(samples, row * width + i))
        for i in range(whole, narrower):
            samples[row * narrower + i] = samples[row * width + i]
