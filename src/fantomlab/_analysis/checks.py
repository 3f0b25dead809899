"""The one place where the arrays and objects handed to a statistic are checked."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fantomlab._core import Array, FantomlabError, InputError, as_array, is_whole

Window = tuple[int, int]
"""Samples start to stop, stop excluded."""

_SAMPLES_PER_SCAN = 1 << 22


@dataclass(frozen=True)
class Traces:
    """A checked batch, cut to a window."""

    whole: Array
    full_lengths: Array
    start: int
    """Index of the window's first sample."""
    lengths: Array
    """Samples of each trace inside the window."""
    width: int
    """The largest of `lengths`."""
    first_trace: int
    """How many traces came before this batch."""

    def __len__(self) -> int:
        return len(self.whole)

    @property
    def samples(self) -> Array:
        return self.whole[:, self.start : self.start + self.width]

    @property
    def integers(self) -> bool:
        return self.whole.dtype.kind != "f"

    @property
    def ragged(self) -> bool:
        return bool((self.lengths < self.width).any())

    @property
    def short_integers(self) -> bool:
        """Whether the exact 32-bit kernels apply."""
        return self.integers and self.whole.itemsize <= 2 and not self.ragged

    def require_finite(self) -> None:
        if self.integers:
            return
        step = max(1, _SAMPLES_PER_SCAN // max(self.width, 1))
        for first in range(0, len(self), step):
            finite = np.isfinite(self.samples[first : first + step])
            if finite.all():
                continue
            bad = ~finite & (np.arange(self.width) < self.lengths[first : first + step, None])
            if bad.any():
                row, column = np.argwhere(bad)[0]
                raise InputError(
                    f"trace {self.first_trace + first + row}, sample {self.start + column} is "
                    f"{self.samples[first + row, column]}; samples must be finite, so repair or "
                    "drop that trace"
                )


def check_traces(
    traces: ArrayLike, lengths: ArrayLike | None, window: Window | None, first_trace: int
) -> Traces:
    try:
        whole = np.asarray(traces)
    except ValueError:
        raise InputError(
            "traces differ in length; pad them to one array and give lengths"
        ) from None
    if whole.ndim != 2 or whole.dtype.kind not in "biuf":
        raise InputError(
            f"traces must be a (traces, samples) array of real numbers, "
            f"not {whole.dtype} of shape {whole.shape}"
        )
    count, columns = whole.shape
    if lengths is None:
        full = np.full(count, columns, np.int64)
    else:
        full = check_labels(lengths, "lengths", count, columns + 1)
    start, stop = window or (0, columns)
    inside = np.clip(full - start, 0, stop - start)
    return Traces(whole, full, start, inside, int(inside.max(initial=0)), first_trace)


def check_array(value: ArrayLike, name: str, *, least_ndim: int = 1, whole: bool = False) -> Array:
    array = as_array(value, name)
    if array.ndim < least_ndim or array.dtype.kind not in ("biu" if whole else "biuf"):
        expected = f"an array of {'whole' if whole else 'real'} numbers"
        raise InputError(f"{name} must be {expected}, not {array.dtype} of shape {array.shape}")
    return array


def check_labels(labels: ArrayLike, name: str, count: int, limit: int, ndim: int = 1) -> Array:
    """`count` rows of whole numbers from 0 to `limit` - 1, as int64."""
    array = as_array(labels, name)
    if ndim == 2 and array.ndim == 1:
        array = array[:, None]
    if array.ndim != ndim or array.dtype.kind not in "biuf" or 0 in array.shape[1:]:
        raise InputError(
            f"{name} must be a {ndim}-dimensional array of whole numbers, "
            f"not {array.dtype} of shape {array.shape}"
        )
    if len(array) != count:
        raise InputError(f"there are {count} traces but {len(array)} {name}; give one for each")
    valid = (array >= 0) & (array <= np.float64(limit - 1))
    if array.dtype.kind == "f":
        valid &= array == np.floor(array)
    if not valid.all():
        where = tuple(np.argwhere(~valid)[0])
        expected = "0 or 1" if limit == 2 else f"whole numbers from 0 to {limit - 1}"
        raise InputError(f"{name} must be {expected}, but entry {where[0]} is {array[where]}")
    return array.astype(np.int64)


def check_window(window: Any) -> Window | None:
    if window is None:
        return None
    try:
        start, stop = window
        if is_whole(start) and is_whole(stop) and 0 <= start < stop:
            return int(start), int(stop)
    except (TypeError, ValueError):
        pass
    raise InputError(f"window must be (start, stop) with 0 <= start < stop, not {window!r}")


def check_mergeable(own: object, other: object, *settings: str) -> None:
    if type(other) is not type(own):
        raise InputError(f"cannot merge a {type(other).__name__} into a {type(own).__name__}")
    if other is own:
        raise InputError("cannot merge a statistic with itself: its traces would count twice")
    for setting in settings:
        ours, theirs = getattr(own, setting), getattr(other, setting)
        if not np.array_equal(ours, theirs):
            found = f" ({ours} and {theirs})" if max(np.ndim(ours), np.ndim(theirs)) < 2 else ""
            raise InputError(f"cannot merge statistics that differ in {setting}{found}")


def require_whole(half_updated: bool, what: str) -> None:
    """Sums that change in place are useless once an update has been cut short."""
    if half_updated:
        raise FantomlabError(
            f"this {what} was interrupted halfway through a batch; start a new one"
        )


def widened(array: Array, width: int, fill: float = 0) -> Array:
    """`array` with its last axis padded to at least `width`; the same array if it is that wide."""
    if array.shape[-1] >= width:
        return array
    wider = np.full((*array.shape[:-1], width), fill, array.dtype)
    wider[..., : array.shape[-1]] = array
    return wider
