"""Anything that gives traces: a dataset, a batch in memory, a campaign, or a view of one."""

import dataclasses
import operator
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from fantomlab._core import (
    FIRST_REVISION,
    UNKNOWN_SOURCE,
    Array,
    Floats,
    InputError,
    check_whole,
    plural,
    render,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fantomlab._datasets.batch import Batch
    from fantomlab._datasets.spectrum import Spectrogram, Spectrum
    from fantomlab._datasets.store.dataset import Dataset
    from fantomlab._datasets.views.rows import LazyRows
    from fantomlab._datasets.views.view import View

BATCH_BYTES = 16 << 20
"""Small enough for the allocator to reuse a batch's memory instead of mapping fresh pages."""
_MOST_ROWS = 1 << 16
FITTED_STEPS = ("Align", "Warp", "PCA", "RejectOutliers", "Resample", "Centre")
"""Those that learn from the first traces how to treat all of them."""
UNFIT = "unfit_for_tvla"
"""The entry of a provenance that says why a capture cannot show that nothing leaks."""
CODES = "codes_before_steps"
"""The entry of a provenance with the scale and offset of the codes that steps have worked on."""
REVISION = "model_revision"
"""The entry of a provenance with the revision of the model that gave emulated traces."""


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
    model_revision: int | None = None
    """Of the emulator's model. Emulated traces always have one, and others never."""

    def __post_init__(self) -> None:
        revision = self.model_revision or recorded_revision(self.source, self.provenance)
        object.__setattr__(self, "model_revision", revision if self.source == "emulated" else None)

    @property
    def _target(self) -> str | None:
        """The name of the code that gave the traces, if they record it."""
        image = noted(self.provenance, "image")
        return str(image["target"]) if isinstance(image, Mapping) and "target" in image else None


INFO_NAMES = tuple(part.name for part in dataclasses.fields(Info))


def recorded_revision(source: str | None, provenance: Mapping[str, Any]) -> int | None:
    if source != "emulated":
        return None
    return check_whole(REVISION, noted(provenance, REVISION) or FIRST_REVISION, FIRST_REVISION)


def with_revision(provenance: Mapping[str, Any], revision: int | None) -> dict[str, Any]:
    """The provenance to store, from which `recorded_revision` gives the revision back."""
    if revision in (None, recorded_revision("emulated", provenance)):
        return dict(provenance)
    return {**provenance, REVISION: revision}


def unfitness(provenance: Any) -> str | None:
    """What a provenance says under `UNFIT`, or did before the traces were exported."""
    reason = noted(provenance, UNFIT)
    return str(reason) if reason else None


def noted(provenance: Any, entry: str) -> Any:
    """An entry of a provenance, which an export and an import have moved further down."""
    while isinstance(provenance, Mapping):
        if provenance.get(entry):
            return provenance[entry]
        provenance = provenance.get("exported_from")
    return None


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

    def announce(self, traces: int) -> None:  # noqa: B027
        """Called before so many traces are read, for a source that should warn of the time."""

    def for_worker(self, rows: range) -> tuple["Source", range]:
        """What to send to another process, so that it can read these rows."""
        return self, rows


class Recorded(Source):
    """Traces that exist already, in memory or on disk. Row i of each field belongs to trace i."""

    traces: Any
    """(n, longest), in the ADC's own type. Samples past a trace's length are padding."""
    lengths: Array
    """(n,) samples in each trace."""
    fields: Mapping[str, Array]
    """All else that is known about each trace, by name."""
    _before: "Recorded | None" = None
    """A copy of the first traces as they were before `preprocess`, for the picture."""

    __iter__ = None  # or Python would try data[0], data[1] and so on

    def __len__(self) -> int:
        return len(self.traces)

    @property
    @abstractmethod
    def samples(self) -> int:
        """The length of the longest trace."""

    @property
    def batch_size(self) -> int:
        return rows_in(BATCH_BYTES, self.traces.shape[1] * self.traces.dtype.itemsize)

    @abstractmethod
    def lazy_arrays(self) -> "dict[str, LazyRows]":
        """The "traces", their "lengths" and each field. Indexing one reads only those rows."""

    def __repr__(self) -> str:
        count = plural(len(self), f"{self.info.source} trace")
        fields = f", with {', '.join(self.fields)}" if self.fields else ""
        return f"<{type(self).__name__}: {count} of {plural(self.samples, 'sample')}{fields}>"

    def __getitem__(self, index: Any) -> "View":
        """The traces that a slice, a mask or a list of numbers chooses. Nothing is copied."""
        from fantomlab._datasets.views.view import select

        return select(self, index)

    def with_(self, **changes: Any) -> "View":
        """The same traces with other fields or facts, as `from_arrays` takes them.

        None drops a field. This source stays as it is, and nothing is copied.
        """
        from fantomlab._datasets.views.describing import described

        return described(self, changes)

    def save(self, path: str | os.PathLike[str], *, progress: bool = False) -> "Dataset":
        """Copy everything into a new dataset, which appears only when it is complete."""
        from fantomlab._datasets.views.saving import save

        return save(self, path, progress)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        traces: int | slice | Sequence[int] | Array | None = None,
        window: tuple[int, int] | None = None,
        mean: bool = False,
        by: str | None = None,
    ) -> "Axes":
        """Draw the values of some traces, at the samples of `window`.

        traces: how many of the first (by default 5, or up to 1,000 for a mean), or which ones.
        mean: draw their mean and standard deviation instead.
        by: draw those for each value of this field, such as "groups".
        """
        axes: Axes = render("plot_traces", self, ax, traces, window, mean, by)
        return axes

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return dict(render("source_bundle", self))

    def spectrum(self, *, segment: int | None = None, traces: int = 1000) -> "Spectrum":
        """The mean spectrum of the first `traces`, from stretches of `segment` samples."""
        from fantomlab._datasets.spectrum import power_spectrum

        return power_spectrum(self, segment=segment, traces=traces)

    def spectrogram(self, *, segment: int | None = None, traces: int = 1) -> "Spectrogram":
        """How the spectrum changes along the trace, averaged over the first `traces`."""
        from fantomlab._datasets.spectrum import spectrogram

        return spectrogram(self, segment=segment, traces=traces)

    def values(self, start: int = 0, stop: int | None = None) -> Floats:
        """Traces start..stop-1 as float64 in the source's units; NaN past a trace's length."""
        arrays, info = self.lazy_arrays(), self.info
        values = arrays["traces"][start:stop].astype(np.float64, copy=False)
        values *= 1.0 if info.scale is None else info.scale
        values += info.offset or 0.0
        values[np.arange(values.shape[1]) >= arrays["lengths"][start:stop][:, None]] = np.nan
        return values

    def batches(
        self, rows: int | None = None, *, start: int = 0, stop: int | None = None
    ) -> Iterator["Batch"]:
        """Traces start..stop-1 in order, `rows` at a time (default: about 16 MB of samples).

        Every batch is as wide as `traces`. The next two are read while the caller works.
        """
        rows = self.batch_size if rows is None else operator.index(rows)
        if rows < 1:
            raise InputError(f"rows must be at least 1, not {rows}")
        start, stop, _ = slice(start, stop).indices(len(self))
        return self.read(range(start, stop), rows)


def rows_in(size: int, row_bytes: int) -> int:
    """How many traces make a batch of about `size` bytes."""
    return min(max(size // max(row_bytes, 1), 1), _MOST_ROWS)
