"""The sensor's noise and ADC, along one trace or across the lanes of the sample buffer.

Sample i of a trace takes quarter i % 4 of word i // 4 of the trace's own SplitMix64 stream.
"""

from typing import NamedTuple

import numpy as np

from fantomlab._core import Array
from fantomlab._emulator.batch.simd import WIDTH, as_index, as_int64, helper, inlined, kernel
from fantomlab._emulator.batch.simd_samples import DIGITISED, digitise, spread_bits
from fantomlab._emulator.lowering.microcode import BUFFER, CYCLE_STRIDE, LANES
from fantomlab._emulator.splitmix import STEP, mix

_GOLDEN = np.uint64(STEP)
_SAMPLES_AT_ONCE = 4 * LANES
_mix = inlined(mix)


class Adc(NamedTuple):
    """For some traces, in one thread. code = sum * gain + quantile * noise_gain + base."""

    streams: Array
    bases: Array
    """Both have an entry for each trace, and fill their last vector."""
    gain: np.float32
    noise_gain: np.float32
    top: np.float32
    """The highest code, or 0 if the sums stay as they are."""
    quantiles: Array
    words: Array
    spare: Array
    """Both are scratch."""

    @classmethod
    def of(
        cls, streams: Array, bases: Array, factors: tuple[float, ...], quantiles: Array
    ) -> "Adc":
        gain, noise_gain, top = map(np.float32, factors)
        scratch = np.empty(LANES + DIGITISED, np.uint64), np.empty(4 * CYCLE_STRIDE, np.int16)
        return cls(streams, bases.astype(np.float32), gain, noise_gain, top, quantiles, *scratch)


NO_ADC = Adc.of(np.empty(0, np.uint64), np.empty(0), (0, 0, 0), np.empty(0, np.int16))


@kernel
def seed_streams(seed: np.uint64, streams: Array) -> None:
    """Replace the numbers of some traces by the states at which their streams start."""
    for row in range(len(streams)):
        streams[row] = _mix(_mix(seed + _GOLDEN) + streams[row] * _GOLDEN)


@helper
def digitise_along(adc: Adc, job: int, samples: Array, first: int) -> None:
    """`samples` are those of a trace from number `first` on."""
    words, spare, base, skipped = adc.words, adc.spare, adc.bases[job], first & 3
    for start in range(0, len(samples), _SAMPLES_AT_ONCE):
        count = min(len(samples) - start, _SAMPLES_AT_ONCE)
        state = adc.streams[job] + np.uint64(first + start >> 2) * _GOLDEN
        for word in range(skipped + count + DIGITISED - 1 >> 2):
            state += _GOLDEN
            words[word] = _mix(state)
        whole = count - count % DIGITISED
        for i in range(0, whole, DIGITISED):
            digitise(samples, start + i, words, skipped + i, base, adc)
        if whole < count:
            for i in range(count - whole):
                spare[i] = samples[as_index(start + whole + i)]
            digitise(spare, 0, words, skipped + whole, base, adc)
            for i in range(count - whole):
                samples[as_index(start + whole + i)] = spare[i]


@kernel
def digitise_traces(adc: Adc, traces: Array, lengths: Array) -> None:
    for job in range(len(traces)):
        digitise_along(adc, job, traces[job, : lengths[job]], as_int64(0))


@helper
def digitise_across(adc: Adc, job: int, work: Array, width: int, first: int, count: int) -> None:
    """The buffer has `count` cycles from number `first` on, of the traces from number `job` on."""
    words, spare, streams = adc.words, adc.spare, adc.streams[job:]
    for cycle in range(count):
        quarter = first + cycle & 3
        if not quarter or not cycle:
            advance = np.uint64((first + cycle >> 2) + 1) * _GOLDEN
            for lane in range(width):
                words[lane] = _mix(streams[lane] + advance)
            for lane in range(0, width, WIDTH):
                spread_bits(spare, lane, words, lane)
        row = 2 * BUFFER + cycle * CYCLE_STRIDE
        for lane in range(0, width, DIGITISED):
            digitise(work, row + lane, spare, quarter * CYCLE_STRIDE + lane, job + lane, adc)
