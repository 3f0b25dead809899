"""Anything that gives traces: a dataset, a batch in memory, a campaign, or a view of one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fantomlab._core import UNKNOWN_SOURCE, Array

if TYPE_CHECKING:
    from fantomlab._datasets.batch import Batch

BATCH_BYTES = 16 << 20
"""Small enough for the allocator to reuse a batch's memory instead of mapping fresh pages."""
_MOST_ROWS = 1 << 16


@dataclass(frozen=True, kw_only=True)
class Info:
    """What holds for all of some traces. What is unknown is None."""

    source: str = UNKNOWN_SOURCE
    """ "emulated", "measured" or "imported"."""
    cipher: str | None = None
    scale: float | None = None
    offset: float | None = None
    """A sample's value is `code * scale + offset`."""
    limits: tuple[float, float] | None = None
    """The codes at which the ADC clips."""
    sample_rate: float | None = None
    """In samples a second."""
    units: str | None = None
    """Of a sample's value, such as "V"."""
    seed: int | None = None
    provenance: Mapping[str, Any] = field(default_factory=dict)
    steps: list[dict[str, Any]] = field(default_factory=list)
    """The preprocessing that was applied."""
    doubts: tuple[str, ...] = ()
    """Why the traces cannot show that nothing leaks."""
    retries: Mapping[str, int] = field(default_factory=dict)
    """Repeated acquisitions, by class."""


class Source(ABC):
    """Traces that are numbered from 0, and can be read in batches."""

    info: Info
    stretch: int | None = None
    """Traces that are summed by themselves and then merged, so that a run can be resumed or shared
    out without changing a digit. If None, each worker takes one share of the traces."""

    @property
    @abstractmethod
    def batch_size(self) -> int:
        """The traces that are best read at a time."""

    @abstractmethod
    def read(self, rows: range, size: int, threads: int | None = None) -> Iterator["Batch"]:
        """One batch for each `size` of the rows, in order. A view may leave traces out of it."""

    def for_worker(self, rows: range) -> tuple["Source", range]:
        """What to send to another process, so that it can read these rows."""
        return self, rows


class Recorded(Source):
    """Traces that exist already, in memory or on disk. Row i of each field belongs to trace i."""

    traces: Any
    """(n, longest), in the ADC's own type. Samples past a trace's length are padding."""
    fields: Mapping[str, Array]
    """All else that is known about each trace, by name."""

    def __len__(self) -> int:
        return len(self.traces)

    @property
    @abstractmethod
    def samples(self) -> int:
        """The length of the longest trace."""

    @property
    def batch_size(self) -> int:
        return rows_in(BATCH_BYTES, self.traces.shape[1] * self.traces.dtype.itemsize)


def rows_in(size: int, row_bytes: int) -> int:
    """How many traces make a batch of about `size` bytes."""
    return min(max(size // max(row_bytes, 1), 1), _MOST_ROWS)
