"""Adds the sample buffer to exact sums by class and cycle, so that no trace is stored."""

from typing import NamedTuple

import numpy as np

from fantomlab._core import Array
from fantomlab._emulator.batch.kernel_noise import NO_ADC, Adc, digitise_across, digitise_along
from fantomlab._emulator.batch.simd import WIDTH, as_int64, helper
from fantomlab._emulator.batch.simd_samples import SUMMABLE, sample_at, sum_lanes
from fantomlab._emulator.lowering.microcode import BUFFER, CYCLE_STRIDE, Slot


class RunningSums(NamedTuple):
    """Of one batch. Cycles beyond the arrays' end are left out."""

    members: Array
    """(2, jobs) int16, all ones in a job's class. The jobs that fill the last vector have none."""
    powers: Array
    """(class, the samples and their squares, cycle) int64"""
    clipped: Array
    """Whether a sample of that cycle was at a limit of the ADC."""
    adc: Adc

    @classmethod
    def empty(cls, groups: Array, cycles: int, adc: Adc) -> "RunningSums":
        members = np.zeros((2, len(groups) + -len(groups) % WIDTH), np.int16)
        members[:, : len(groups)] -= groups == [[0], [1]]
        return cls(members, np.zeros((2, 2, cycles), np.int64), np.zeros(cycles, bool), adc)


NO_SUMS = RunningSums.empty(np.empty(0), 0, NO_ADC)


@helper
def add_across(sums: RunningSums, work: Array, slots: Array, first: int) -> None:
    """Every lane has every buffered cycle, and they are its cycles from number `first` on."""
    members, powers, clipped, adc = sums
    job, width, top = slots[Slot.FIRST_JOB.value], slots[Slot.WIDTH.value], as_int64(adc.top)
    count = min(slots[Slot.BUFFERED.value], len(clipped) - first)
    lowest, beyond = 0, SUMMABLE
    if top:
        digitise_across(adc, job, work, width, first, count)
        lowest, beyond = 1, min(top, SUMMABLE)
    for cycle in range(first, first + count):
        row = 2 * BUFFER + (cycle - first) * CYCLE_STRIDE
        a, b, a2, b2, highest = sum_lanes(work, row, width, members, job, lowest)
        if lowest + highest >= beyond:  # a sample is large, or clipped
            a = b = a2 = b2 = touched = 0
            second = members[1, job:]
            for lane in range(slots[Slot.JOBS.value]):
                sample = as_int64(sample_at(work, row + lane))
                own = sample & second[lane]
                a, b = a + sample - own, b + own
                a2, b2 = a2 + sample * (sample - own), b2 + sample * own
                touched |= (sample == 0) | (sample == top)
            clipped[cycle] |= (top != 0) & (touched != 0)
        powers[0, 0, cycle] += a
        powers[0, 1, cycle] += a2
        powers[1, 0, cycle] += b
        powers[1, 1, cycle] += b2


@helper
def add_along(sums: RunningSums, job: int, samples: Array, first: int) -> None:
    """`samples` are those of one job from cycle `first` on."""
    group, top = -sums.members[1, job], as_int64(sums.adc.top)
    plain, squares = sums.powers[group, 0, first:], sums.powers[group, 1, first:]
    clipped = sums.clipped[first:]
    samples = samples[: len(clipped)]
    if top:
        digitise_along(sums.adc, job, samples, first)
        for i in range(len(samples)):
            clipped[i] |= (samples[i] == 0) | (samples[i] == top)
    for i in range(len(samples)):
        plain[i] += samples[i]
        squares[i] += samples[i] * samples[i]
