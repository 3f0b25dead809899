"""`flush`, for any count of buffered cycles and the most extreme samples."""

import numpy as np
import pytest

from fantomlab._emulator.batch.kernel_noise import NO_ADC
from fantomlab._emulator.batch.kernel_sums import RunningSums
from fantomlab._emulator.batch.kernel_trace import SCRATCH_SHAPE, Sink, flush
from fantomlab._emulator.batch.simd import WIDTH, kernel
from fantomlab._emulator.lowering.microcode import BUFFER, CYCLE_STRIDE, LENGTH, RAM, Slot

COUNTS = [0, 1, 31, 256, 32, 33, 7, 255, 64, 2]
CYCLES = sum(COUNTS)


@kernel
def flush_once(work, slots, sink):
    flush(work, slots, sink)


def feed(samples, sink):
    """`samples` are (cycles, jobs), and -1 where a lane does not run."""
    work, slots, jobs = np.zeros(RAM, np.uint32), np.zeros(len(Slot), np.int64), samples.shape[1]
    slots[Slot.JOBS], slots[Slot.WIDTH] = jobs, jobs + -jobs % WIDTH
    buffer = work.view(np.int16)[2 * BUFFER :][: max(COUNTS) * CYCLE_STRIDE]
    for part in np.split(samples, np.cumsum(COUNTS)[:-1]):
        buffer[:] = 77
        buffer.reshape(-1, CYCLE_STRIDE)[: len(part), :jobs] = part
        slots[Slot.BUFFERED], slots[Slot.RAGGED] = len(part), (part < 0).any()
        flush_once(work, slots, sink)
    return work[LENGTH : LENGTH + jobs]


@pytest.mark.parametrize("jobs", [1, 45, 256])
@pytest.mark.parametrize("capacity", [CYCLES, 300])
@pytest.mark.parametrize("ragged", [False, True])
def test_traces_and_sums_are_those_of_numpy(jobs, capacity, ragged):
    random = np.random.default_rng(jobs)
    samples = random.integers(0, 4096, (CYCLES, jobs)).astype(np.int16)
    samples[40:44] = np.array([0, 4095, 4096, 32_767])[:, None]
    if ragged:
        samples[290:320][random.random((30, jobs)) < 0.3] = -1
    expected = np.zeros((jobs, CYCLES), np.int64)
    for trace, lane in zip(expected, samples.T, strict=True):
        trace[: (lane >= 0).sum()] = lane[lane >= 0]
    expected = expected[:, :capacity]

    traces = np.zeros((jobs + 1, capacity), np.int16)
    lengths = feed(samples, Sink(traces[:jobs]))
    np.testing.assert_array_equal(lengths, (samples >= 0).sum(axis=0))
    np.testing.assert_array_equal(
        traces[:jobs] * (np.arange(capacity) < lengths[:, None]), expected
    )
    assert not traces[jobs].any()

    for groups in (random.integers(0, 2, jobs), np.ones(jobs, int)):
        sums = RunningSums.empty(groups, capacity, NO_ADC)
        sink = Sink(np.empty(SCRATCH_SHAPE, np.int16), sums)
        np.testing.assert_array_equal(feed(samples, sink), lengths)
        powers = [[(expected[groups == g] ** p).sum(axis=0) for p in (1, 2)] for g in (0, 1)]
        np.testing.assert_array_equal(sums.powers, powers)
        assert not sums.clipped.any()
