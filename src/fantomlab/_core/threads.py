"""Work spread over threads, with results in order and memory bounded."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from fantomlab._core.checks import check_whole

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_WORK_WORTH_THREADS = 1 << 22


def ordered_map(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int, ahead: int | None = None
) -> Iterator[_Result]:
    """Like `map`, at most `ahead` items ahead of its consumer: by default, `threads` + 1."""
    if threads == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[_Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > (ahead or threads + 1):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def check_threads(threads: int | None) -> int | None:
    return None if threads is None else check_whole("threads", threads, 1)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(
    function: Callable[[_Item], _Result], tasks: Sequence[_Item], threads: int | None, work: int
) -> Iterator[_Result]:
    """`map`, in order. `work` is roughly the number of samples that all tasks touch."""
    workers = min(threads or usable_cores(), len(tasks))
    worthwhile = workers > 1 and work >= _WORK_WORTH_THREADS
    return ordered_map(function, tasks, workers if worthwhile else 1, ahead=2 * workers + 1)


def spans(total: int, step: int, start: int = 0) -> list[slice]:
    """Slices of `step` that cover start to total."""
    return [slice(first, min(first + step, total)) for first in range(start, total, step)]


def ranges(rows: range, size: int) -> Iterator[range]:
    """`rows`, `size` at a time."""
    return (rows[first : first + size] for first in range(0, len(rows), size))
