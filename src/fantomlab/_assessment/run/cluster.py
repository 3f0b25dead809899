"""Reaching a Dask cluster, and waiting for it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from fantomlab._core import FantomlabError, InputError, import_extra

_WORKER_WAIT_SECONDS = 60


@contextmanager
def connected(cluster: Any) -> Iterator[Any]:
    """A client for `cluster`, which is a client already or a scheduler's address."""
    distributed = import_extra("distributed", "cluster")
    if isinstance(cluster, distributed.Client):
        yield cluster
        return
    try:
        client = distributed.Client(cluster, timeout=10, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"no Dask scheduler answers at {cluster}: {error}") from None
    with client:
        yield client


def thread_count(client: Any) -> int:
    return max(int(sum(client.nthreads().values())), 1)


def run_in_order(client: Any, tasks: Iterable[Callable[[], Any]]) -> Iterator[Any]:
    """Each task's result. Few are submitted ahead, since results are large."""
    ahead = 2 * thread_count(client)
    pending: deque[Any] = deque()
    try:
        for task in tasks:
            pending.append(client.submit(task, pure=False))
            if len(pending) >= ahead:
                yield wait_for(client, pending.popleft())
        while pending:
            yield wait_for(client, pending.popleft())
    finally:
        client.cancel(list(pending))


def wait_for(client: Any, future: Any) -> Any:
    """The future's result; an error rather than a hang if nobody is left to compute it."""
    while not future.done():
        try:
            future.exception(timeout=_WORKER_WAIT_SECONDS)
        except TimeoutError:
            if not client.nthreads():
                raise FantomlabError("the Dask cluster has no workers") from None
    if isinstance(future.exception(), import_extra("distributed", "cluster").KilledWorker):
        raise FantomlabError(f"Dask workers keep dying: {future.exception()}")
    return future.result()
