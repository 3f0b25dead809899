"""A campaign whose traces the emulator sums by class as it makes them, and never stores."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from fantomlab._capture.campaign import Campaign
from fantomlab._capture.emulated.bench import EmulatedBench
from fantomlab._core import Array, ordered_map, ranges
from fantomlab._datasets import Source
from fantomlab._emulator import LANES

_BYTES_A_SAMPLE = 33
_FEWEST_BATCHES = 8
_SAMPLES_A_BATCH = 1 << 26
"""So many hide what a batch costs in Python."""
_ARGUMENT_BYTES = 32 << 20


@dataclass(frozen=True)
class SummedBatch:
    """Stands for a `Batch` of two classes. The arrays are those of a `SummedExecution`."""

    powers: Array
    clipped: Array
    cycles: Array
    groups: Array
    doubts: list[str]

    def __len__(self) -> int:
        return len(self.cycles)


class SummedCampaign(Source):
    """Gives a `SummedBatch`, up to sample `stop`, where `campaign` gives a `Batch`.

    Its bench must be one that `can_sum`. About so many `traces` will be read at a time.
    """

    def __init__(self, campaign: Campaign, stop: int, traces: int) -> None:
        self._campaign, self._stop = campaign, stop
        self.info, self.stretch = campaign.info, campaign.stretch
        bench = self._bench
        fitting = max(_ARGUMENT_BYTES // bench.argument_bytes, bench.batch_size)
        wanted = max(min(_SAMPLES_A_BATCH // bench.samples, traces // _FEWEST_BATCHES), LANES)
        size = campaign.stretch or bench.batch_size
        while size > fitting or (size >= 2 * wanted and size % (2 * LANES) == 0):
            size //= 2
        self._size = size

    @property
    def batch_size(self) -> int:
        return self._size

    @property
    def _bench(self) -> EmulatedBench:
        assert isinstance(self._campaign.bench, EmulatedBench)
        return self._campaign.bench

    def read(self, rows: range, size: int, threads: int | None = None) -> Iterator[Any]:
        return self.read_parts(ranges(rows, size), threads)

    def read_parts(self, parts: Iterable[range], threads: int | None) -> Iterator[SummedBatch]:
        """Of each of the parts in turn. Every thread sums a part by itself."""
        bench = self._bench
        size = _BYTES_A_SAMPLE * min(bench.samples, self._stop)
        count = self._campaign.threads(threads, size + self.batch_size * bench.argument_bytes)
        return ordered_map(self._batch, parts, count, ahead=count if bench.is_long else None)

    def _batch(self, rows: range) -> SummedBatch:
        campaign, bench = self._campaign, self._bench
        stimuli = campaign.schedule.draw(rows)
        assert stimuli.groups is not None
        summed = bench.sum_classes(stimuli, self._stop)
        campaign.check(stimuli, bench.image.signature.unpack(summed.outputs))
        doubts = campaign.doubts(summed.cycles, summed.cycles)
        return SummedBatch(summed.powers, summed.clipped, summed.cycles, stimuli.groups, doubts)
