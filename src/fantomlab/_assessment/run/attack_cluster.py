"""Shares the rows of a dataset or batch among the workers of a Dask cluster."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from fantomlab._assessment.run.cluster import connected, wait_for
from fantomlab._assessment.run.source import take
from fantomlab._core import spans
from fantomlab._datasets import Batch, Dataset

Outcome = TypeVar("Outcome")


def run_on_cluster(
    cluster: Any,
    job: Callable[[Batch | Path, slice], Outcome],
    source: Dataset | Batch,
    rows: slice,
) -> Iterator[tuple[int, Outcome]]:
    """The size and outcome of each share of `rows`, in order.

    `cluster` is a client or a scheduler's address. Workers open a dataset by its path, and are
    sent their share of a batch. Sums are large, so each worker thread gets one share only.
    """
    with connected(cluster) as client, ExitStack() as cleanup:
        workers = max(sum(client.nthreads().values()), 1)
        shares = spans(rows.stop, -((rows.start - rows.stop) // workers), rows.start)
        futures: list[Any] = []
        cleanup.callback(client.cancel, futures)
        for share in shares:
            if isinstance(source, Dataset):
                arguments: tuple[Batch | Path, slice] = source.path.resolve(), share
            else:
                arguments = take(source, share), slice(0, share.stop - share.start)
            futures.append(client.submit(job, *arguments, pure=False))
        for share, future in zip(shares, futures, strict=True):
            yield share.stop - share.start, wait_for(client, future)
