"""Some traces in memory, with everything that is known about each."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fantomlab._core import Array, Bytes, InputError, as_bytes, spans
from fantomlab._datasets.source import BATCH_BYTES, INFO_NAMES, Info, Recorded, Source, rows_in
from fantomlab._datasets.views.foreign import lazy
from fantomlab._datasets.views.rows import LazyRows, Repeated


@dataclass(frozen=True, kw_only=True)
class _Arrays:
    traces: Array
    """(n, longest), in the ADC's own type. Samples past a trace's length are padding."""
    lengths: Array
    """(n,) samples in each trace."""
    plaintexts: Bytes | None = None
    ciphertexts: Bytes | None = None
    keys: Bytes | None = None
    tweaks: Bytes | None = None
    groups: Bytes | None = None
    """(n,) 0 for the fixed class, 1 for the random one."""
    cycles: Array | None = None
    """(n,) clock cycles for which the trigger was high."""
    plaintext_shares: Bytes | None = None
    """(n, shares, block bytes)"""
    key_shares: Bytes | None = None
    """(n, shares, key bytes)"""
    mask_seeds: Bytes | None = None
    """(n, 16) seed of the target's mask generator."""


_ATTRIBUTES = tuple(part.name for part in dataclasses.fields(_Arrays))


@dataclass(frozen=True, kw_only=True, repr=False)
class Batch(Recorded, Info, _Arrays):
    """Row i of every array belongs to trace i. What is unknown or does not apply is None."""

    other_fields: Mapping[str, Array] = field(default_factory=dict)
    """Those that a block cipher does not have."""

    def __eq__(self, other: object) -> bool:
        """Lists take one array as equal to itself. From Python 3.13 on, a dataclass does not."""
        if other.__class__ is not self.__class__:
            return NotImplemented
        names = [part.name for part in dataclasses.fields(self)]
        return [getattr(self, x) for x in names] == [getattr(other, x) for x in names]

    @classmethod
    def of(cls, arrays: Mapping[str, Any], info: Info | None = None) -> "Batch":
        """From "traces", "lengths" and any fields."""
        own = {name: array for name, array in arrays.items() if name in _ATTRIBUTES}
        others = {name: array for name, array in arrays.items() if name not in own}
        return cls(**own, other_fields=others, **vars(info or Info()))

    @property
    def info(self) -> Info:  # type: ignore[override]
        return Info(**{name: getattr(self, name) for name in INFO_NAMES})

    @property
    def arrays(self) -> dict[str, Array]:
        arrays = {name: getattr(self, name) for name in _ATTRIBUTES} | dict(self.other_fields)
        return {name: array for name, array in arrays.items() if array is not None}

    @property
    def fields(self) -> dict[str, Array]:  # type: ignore[override]
        return {name: a for name, a in self.arrays.items() if name not in ("traces", "lengths")}

    @property
    def samples(self) -> int:
        return int(np.max(self.lengths, initial=0))

    def lazy_arrays(self) -> dict[str, LazyRows]:
        self.check_rows()
        own = self._by_trace()
        return {
            name: lazy(array, name) if name in own else Repeated(as_bytes(array, name), len(self))
            for name, array in self.arrays.items()
            if name != "tweaks" or np.size(array)  # a cipher with no tweak has some of no bytes
        }

    def take(self, rows: slice | Array) -> "Batch":
        taken = {name: array[rows] for name, array in self._by_trace().items()}
        return Batch.of(self.arrays | taken, self.info)

    def read(self, rows: range, size: int, threads: int | None = None) -> Iterator["Batch"]:
        return map(self.take, spans(rows.stop, size, rows.start))

    def for_worker(self, rows: range) -> tuple[Source, range]:
        return self.take(slice(rows.start, rows.stop)), range(len(rows))

    def required(self, name: str, purpose: str) -> Array:
        if name not in self.fields:
            option = "--key" if name == "keys" else f"--{name}"
            raise InputError(
                f"{purpose} needs {name}, and these traces have none; import them with {option}"
            )
        return self.fields[name]

    def check_rows(self) -> None:
        for name, array in self._by_trace().items():
            if len(array) != len(self):
                raise InputError(f"there are {len(self)} traces but {len(array)} {name}")

    def _by_trace(self) -> dict[str, Array]:
        """A key that is given as bytes, hex or a list of bytes holds for every trace."""
        return {
            name: array
            for name, array in self.arrays.items()
            if hasattr(array, "shape")
            or (isinstance(array, list | tuple) and len(array) == len(self))
        }


def join(batches: Iterable[Batch], most: int, info: Info, room: Array | None = None) -> Batch:
    """Batches of at most `most` traces in all, as one. Each is let go once it is copied.

    The traces go into `room`, if they fit. Those that lie in their rows of it are not copied.
    """
    whole: dict[str, Array] = {} if room is None else {"traces": room}
    count = widest = 0
    for batch in batches:
        rows = slice(count, count + len(batch))
        for name, part in batch.arrays.items():
            if name not in whole:
                # Unlike zeros, this asks for huge pages in any NumPy: a tenth of the time to fill.
                whole[name] = np.empty((most, *part.shape[1:]), part.dtype)
            if name != "traces":
                whole[name][rows] = part
                continue
            widest = max(widest, part.shape[1])
            if widest > whole[name].shape[1]:
                earlier, whole[name] = whole[name], np.empty((most, widest), whole[name].dtype)
                _put_padded(whole[name][:count], earlier[:count])
                del earlier
            _put_padded(whole[name][rows], part)
        count = rows.stop
    arrays = {name: array[:count] for name, array in whole.items()}
    if room is not None:
        arrays["traces"] = _closed_up(arrays["traces"], widest)
    return Batch.of(arrays, info)


def _put_padded(place: Array, traces: Array) -> None:
    place[:, : traces.shape[1]] = traces  # NumPy does nothing if they are the same view
    place[:, traces.shape[1] :] = 0


def _closed_up(traces: Array, width: int) -> Array:
    """The first `width` samples of each, contiguous, in the same memory."""
    if width == traces.shape[1]:
        return traces
    closed = traces.reshape(-1)[: len(traces) * width].reshape(len(traces), width)
    for rows in spans(len(traces), rows_in(BATCH_BYTES, traces[0].nbytes)):
        closed[rows] = traces[rows, :width]
    return closed
