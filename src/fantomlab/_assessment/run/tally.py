"""Streams stretches of a run from the bench into accumulators, here or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from fantomlab._analysis import TimingTest
from fantomlab._assessment.leakage.labels import LEFT_OUT
from fantomlab._assessment.leakage.passes import Accumulator, feed
from fantomlab._assessment.plan.runs import Run
from fantomlab._assessment.run.cluster import connected, wait_for
from fantomlab._capture import Bench, Campaign, EmulatedBench, EmulatorOptions, capture_doubts
from fantomlab._core import InputError
from fantomlab._target import Image

_BATCHES_A_STRETCH = 16


@dataclass
class Tally:
    """All that is kept of some traces."""

    tests: list[Accumulator]
    timing: TimingTest
    retries: dict[str, int] = field(default_factory=dict)
    doubts: set[str] = field(default_factory=set)
    """Why these traces cannot show that nothing leaks."""

    def merge(self, other: "Tally") -> None:
        for ours, theirs in zip(self.tests, other.tests, strict=True):
            ours.merge(theirs)  # type: ignore[arg-type]
        self.timing.merge(other.timing)
        for name, count in other.retries.items():
            self.retries[name] = self.retries.get(name, 0) + count
        self.doubts |= other.doubts


def stretches(bench: Bench, start: int, stop: int) -> list[range]:
    """The units of work. They are the same everywhere, so sums are added in the same order."""
    size = _BATCHES_A_STRETCH * bench.batch_size
    edges = [start, *range(start - start % size + size, stop, size), stop]
    return [range(a, b) for a, b in pairwise(edges) if a < b]


def tally_stretch(
    bench: Bench,
    run: Run,
    alpha: float,
    span: range,
    threads: int | None,
    advance: Callable[[int], object],
) -> Tally:
    campaign = Campaign(bench, run.schedule)
    timing = TimingTest(
        noise_free=bench.emulated, alpha=alpha, source=campaign.source, unit="cycles"
    )
    tally = Tally(deepcopy(list(run.tests)), timing)
    for batch in campaign.batches(span.start, span.stop, threads):
        groups = run.classes.of(batch) if run.classes else batch.groups
        assert groups is not None
        assert batch.cycles is not None
        feed(tally.tests, batch, groups)
        timing.update(batch.cycles[groups != LEFT_OUT], groups[groups != LEFT_OUT])
        tally.doubts.update(capture_doubts(batch, bench.signal))
        advance(len(batch))
    tally.retries = campaign.retries
    if isinstance(bench, EmulatedBench):
        for name in bench.machine.unmodelled:
            tally.doubts.add(f"the leakage model does not see all the data that {name} moves")
    return tally


class Workforce:
    """This process's threads, or the workers of a Dask client."""

    def __init__(self, bench: Bench, threads: int | None, client: Any = None) -> None:
        self._bench, self._threads, self._client = bench, threads, client

    def tallies(
        self, run: Run, alpha: float, spans: Iterable[range], advance: Callable[[int], object]
    ) -> Iterator[tuple[range, Tally]]:
        """Each span with its tally, in order."""
        bench, client = self._bench, self._client
        if client is None:
            for span in spans:
                yield span, tally_stretch(bench, run, alpha, span, self._threads, advance)
            return
        assert isinstance(bench, EmulatedBench)
        # A stretch depends on nothing but its arguments, so Dask redoes those of a lost worker.
        job = _RemoteRun(bench.image, bench.options, run, alpha)
        ahead = 2 * max(sum(client.nthreads().values()), 1)
        waiting, pending = deque(spans), deque[tuple[range, Any]]()
        try:
            while waiting or pending:
                while waiting and len(pending) < ahead:
                    span = waiting.popleft()
                    pending.append((span, client.submit(job, span, pure=False)))
                span, future = pending.popleft()
                yield span, wait_for(client, future)
                advance(len(span))
        finally:
            client.cancel([future for _, future in pending])


_worker_benches: dict[tuple[str, str], EmulatedBench] = {}


@dataclass(frozen=True)
class _RemoteRun:
    """Carries the built image, so that workers need neither the source nor a compiler."""

    image: Image
    options: EmulatorOptions
    run: Run
    alpha: float

    def __call__(self, span: range) -> Tally:
        key = self.image.sha256, f"{self.image!r} {self.options!r}"
        if (bench := _worker_benches.get(key)) is None:
            bench = EmulatedBench(self.image, self.options)
            _worker_benches.clear()
            _worker_benches[key] = bench
        return tally_stretch(bench, self.run, self.alpha, span, 1, lambda count: None)


@contextmanager
def workforce(bench: Bench, threads: int | None, cluster: Any) -> Iterator[Workforce]:
    """`cluster` is None, a Dask client, or a scheduler's address."""
    if cluster is None:
        yield Workforce(bench, threads)
        return
    if not bench.emulated:
        raise InputError("a cluster can share the emulator's work, but not a real board's")
    with connected(cluster) as client:
        yield Workforce(bench, threads, client)
