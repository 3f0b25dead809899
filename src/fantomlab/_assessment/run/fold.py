"""The one loop from a source to an accumulator: threads, Dask, progress and checkpoints."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from typing import Any, Generic, Protocol, Self, TypeVar, runtime_checkable

from fantomlab._analysis import check_traces
from fantomlab._assessment.run.cluster import connected, run_in_order, thread_count
from fantomlab._capture import SummedCampaign
from fantomlab._core import InputError, progress_bar, ranges
from fantomlab._datasets import Batch, Source


class Accumulator(Protocol):
    def update(self, batch: Batch) -> None: ...

    def merge(self, other: Self) -> None: ...


@runtime_checkable
class Numbering(Protocol):
    """An accumulator that names traces is told the number of each batch's first."""

    def seek(self, row: int) -> None: ...


_Sums = TypeVar("_Sums", bound=Accumulator)


@dataclass(frozen=True)
class Workers:
    """Who does the work. None of this changes a campaign's numbers."""

    threads: int | None = None
    cluster: Any = None
    """A Dask client or a scheduler's address, in place of this process's threads."""
    progress: bool = False


@dataclass
class Subtotal(Generic[_Sums]):
    """How far a fold has come. Given to another fold, it is carried on."""

    traces: int = 0
    sums: _Sums | None = None


@dataclass
class Fed:
    """A statistic on arrays as an accumulator of batches. `feed` may be sent to a worker."""

    statistic: Any
    feed: Callable[[Any, Batch], None]
    traces: int = 0

    def update(self, batch: Batch) -> None:
        self.feed(self.statistic, batch)
        self.traces += len(batch)

    def merge(self, other: "Fed") -> None:
        self.statistic.merge(other.statistic)
        self.traces += other.traces


def feeding(new: Callable[[], Any], feed: Callable[[Any, Batch], None]) -> Callable[[], Fed]:
    """What `fold` takes, from a maker of statistics on arrays."""
    return lambda: Fed(new(), feed)


def fold(
    source: Source,
    new: Callable[[], _Sums],
    rows: range,
    *,
    task: str,
    workers: Workers,
    size: int | None = None,
    goal: int | None = None,
    subtotal: Subtotal[_Sums] | None = None,
    checkpoint: Callable[[], object] | None = None,
    exact: bool = False,
) -> _Sums:
    """A `new` accumulator, fed these rows in batches of `size`.

    The progress bar is called `task`, and ends at `goal` traces if later folds are to carry on.
    `subtotal` is brought up to date after each stretch of traces, and `checkpoint` then called.
    Sums that are `exact` are the same however they are merged, so one accumulator takes all the
    stretches, in half the memory.
    """
    subtotal = subtotal or Subtotal()
    source.announce((goal or len(rows)) - subtotal.traces)
    if exact and workers.cluster is None:
        total = subtotal.sums = new() if subtotal.sums is None else subtotal.sums
        new = partial(_itself, total)
    left, size = rows[subtotal.traces :], size or source.batch_size
    with progress_bar(workers.progress, task, goal or len(rows), initial=subtotal.traces) as bar:
        for stretch, sums in _stretch_sums(source, new, left, size, workers, bar.update):
            if subtotal.sums is None:
                subtotal.sums = sums
            elif sums is not subtotal.sums:
                subtotal.sums.merge(sums)
            del sums
            subtotal.traces += len(stretch)
            if checkpoint:
                checkpoint()
    return new() if subtotal.sums is None else subtotal.sums


def _itself(sums: _Sums) -> _Sums:
    return sums


def _stretch_sums(
    source: Source,
    new: Callable[[], _Sums],
    rows: range,
    size: int,
    workers: Workers,
    advance: Callable[[int], object],
) -> Iterator[tuple[range, _Sums]]:
    if workers.cluster is None:
        stretches = _stretches(source, rows, 1)
        for stretch, batches in _read(source, stretches, size, workers.threads):
            yield stretch, _fold_batches(new, size, stretch.start, stretch, batches, advance)
        return
    job = partial(_fold_stretch, new, size)
    with connected(workers.cluster) as client:
        stretches = _stretches(source, rows, thread_count(client))
        # A stretch depends on nothing but its arguments, so Dask redoes those of a lost worker.
        tasks = (partial(job, each.start, *source.for_worker(each)) for each in stretches)
        for stretch, sums in zip(stretches, run_in_order(client, tasks), strict=True):
            yield stretch, sums
            advance(len(stretch))


def _stretches(source: Source, rows: range, threads: int) -> list[range]:
    if (size := source.stretch) is None:
        return list(ranges(rows, max(-(-len(rows) // threads), 1)))
    edges = [rows.start, *range(rows.start - rows.start % size + size, rows.stop, size), rows.stop]
    return [range(start, stop) for start, stop in pairwise(edges) if start < stop]


def _read(
    source: Source, stretches: list[range], size: int, threads: int | None
) -> Iterator[tuple[range, Iterator[Batch]]]:
    if not isinstance(source, SummedCampaign):
        yield from ((each, source.read(each, size, threads)) for each in stretches)
        return
    # Its batches are few and small, so the threads need not rest between two stretches.
    parts = (part for each in stretches for part in ranges(each, size))
    batches: Iterator[Any] = source.read_parts(parts, threads)
    yield from ((each, islice(batches, len(each[::size]))) for each in stretches)


def _fold_stretch(
    new: Callable[[], _Sums], size: int, first: int, source: Source, rows: range
) -> _Sums:
    return _fold_batches(new, size, first, rows, source.read(rows, size, 1))


def _fold_batches(
    new: Callable[[], _Sums],
    size: int,
    first: int,
    rows: range,
    batches: Iterator[Batch],
    advance: Callable[[int], object] | None = None,
) -> _Sums:
    """`first` is the number of the first of `rows`, which a worker may know by another."""
    sums = new()
    parts = ranges(rows, size)
    for batch in batches:
        part = next(parts)  # `zip` would hold on to each batch while the next is made
        number = first + part.start - rows.start
        if isinstance(sums, Numbering):
            sums.seek(number)
        try:
            if len(batch):
                sums.update(batch)
        except InputError:
            # A statistic may have seen only some traces, and so would misnumber a bad one.
            check_traces(batch.traces, batch.lengths, None, number).require_finite()
            raise
        del batch
        if advance:
            advance(len(part))
    return sums
