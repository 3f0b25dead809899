"""Arrays with a row for each trace, which are read only where they are indexed."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fantomlab._core import Array, spans
from fantomlab._datasets.source import BATCH_BYTES, rows_in

Rows = range | Array
"""Row numbers, none of them negative. A range takes no memory."""


def as_numbers(rows: Rows) -> Array:
    return np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows


def row_numbers(chosen: Any, count: int) -> Array:
    """From integers or a mask, as NumPy reads them. The result is a copy."""
    wanted = np.asarray(chosen)
    if wanted.dtype == bool and wanted.shape == (count,):
        return np.flatnonzero(wanted)
    if wanted.dtype == bool or (wanted.size and wanted.dtype.kind not in "iu"):
        raise IndexError(
            f"choose traces by integers, a slice or {count} booleans, not by {wanted.dtype} "
            f"of shape {wanted.shape}"
        )
    if (outside := wanted[(wanted < -count) | (wanted >= count)]).size:
        raise IndexError(f"trace {outside[0]} is outside a dataset of {count} traces")
    wanted = wanted.astype(np.int64)
    return np.where(wanted < 0, wanted + count, wanted)


def runs(keys: Array) -> list[Array]:
    """The places that hold each value of `keys`."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


class LazyRows(ABC):
    """Is indexed like a NumPy array, and gives NumPy arrays that the caller may change."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @abstractmethod
    def take(self, rows: Rows) -> Array:
        """These rows, which exist."""

    def portable(self, rows: Rows) -> "LazyRows":
        """These rows, as something to pickle that holds none of the others."""
        return Selected(self, rows)

    def stretch(self, row: int, start: int, stop: int) -> Array:
        """Some samples of one trace, which may be too long to be read whole."""
        return self.take(range(row, row + 1))[0, start:stop]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<array, read on demand: {self.shape} {self.dtype}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.take(range(len(self))), dtype)

    def __getitem__(self, index: Any) -> Array:
        rows, *rest = (index or (slice(None),)) if isinstance(index, tuple) else (index,)
        if rows is Ellipsis:
            rows, rest = slice(None), [Ellipsis, *rest]
        if isinstance(rows, slice):
            return self._gather(range(len(self))[rows], rest)
        wanted = row_numbers(rows, len(self))
        found: Array
        if wanted.ndim == 0:
            found = self.take(range(int(wanted), int(wanted) + 1))[(0, *rest)]
        elif wanted.ndim == 1 and not any(np.ndim(part) for part in rest):
            found = self._gather(wanted, rest)
        else:
            found = self.take(wanted.ravel())
            found = found[(np.arange(wanted.size).reshape(wanted.shape), *rest)]
        return found

    def blocks(self) -> Iterator[Array]:
        """All rows in order, a few megabytes at a time."""
        return (self[part] for part in spans(len(self), rows_in(BATCH_BYTES, self.row_bytes)))

    def _gather(self, rows: Rows, rest: list[Any]) -> Array:
        """Block by block, so that a few columns of a huge array take little memory."""
        if not rest:
            return self.take(rows)
        columns = (slice(None), *rest)
        out = self._empty(0)[columns]
        out = np.empty((len(rows), *out.shape[1:]), self.dtype)
        for part in spans(len(rows), rows_in(BATCH_BYTES // 4, self.row_bytes)):
            out[part] = self.take(rows[part])[columns]
        return out

    def _empty(self, count: int) -> Array:
        return np.empty((count, *self.shape[1:]), self.dtype)


class Selected(LazyRows):
    def __init__(self, base: LazyRows, rows: Rows) -> None:
        if isinstance(base, Selected):
            rows = base._among(rows)
            base = base._base
        self._base: LazyRows = base
        self._rows: Rows = rows
        self.shape, self.dtype = (len(rows), *base.shape[1:]), base.dtype

    def take(self, rows: Rows) -> Array:
        return self._base.take(self._among(rows))

    def portable(self, rows: Rows) -> LazyRows:
        return self._base.portable(self._among(rows))

    def stretch(self, row: int, start: int, stop: int) -> Array:
        return self._base.stretch(int(self._rows[row]), start, stop)

    @property
    def origins(self) -> Rows:
        """The number that each row has in the array that it was chosen from."""
        return self._rows

    def _among(self, rows: Rows) -> Rows:
        own = self._rows
        if isinstance(rows, range):
            return own[as_slice(rows)]
        return own.start + own.step * rows if isinstance(own, range) else own[rows]


def as_slice(rows: range) -> slice:
    if not rows:
        return slice(0, 0)
    return slice(rows.start, None if rows.stop < 0 else rows.stop, rows.step)


class Repeated(LazyRows):
    """The same row for every trace."""

    def __init__(self, row: Array, count: int) -> None:
        self._row = np.array(row)
        self.shape, self.dtype = (count, *row.shape), row.dtype

    def take(self, rows: Rows) -> Array:
        return np.repeat(self._row[None], len(rows), axis=0)

    def portable(self, rows: Rows) -> LazyRows:
        return Repeated(self._row, len(rows))


class Converted(LazyRows):
    """`convert` takes some rows, and gives as many."""

    def __init__(self, base: LazyRows, convert: Callable[[Array], Array]) -> None:
        self._base, self._convert = base, convert
        first = convert(base[:1])
        self.shape, self.dtype = (len(base), *first.shape[1:]), first.dtype

    def take(self, rows: Rows) -> Array:
        return self._convert(self._base.take(rows)) if len(rows) else self._empty(0)

    def portable(self, rows: Rows) -> LazyRows:
        return Converted(self._base.portable(rows), self._convert)

    def stretch(self, row: int, start: int, stop: int) -> Array:
        return np.asarray(self._convert(self._base.stretch(row, start, stop)[None])[0])


class Joined(LazyRows):
    """Arrays end to end. Matrices are cut, or filled up with zeros, to a `width`."""

    def __init__(self, parts: Sequence[LazyRows], width: int | None = None) -> None:
        self._parts, self._width = list(parts), width
        self._starts = np.cumsum([0, *map(len, parts)])
        row_shape = parts[0].shape[1:] if width is None else (width,)
        self.shape = (int(self._starts[-1]), *row_shape)
        self.dtype = np.result_type(*{part.dtype for part in parts})

    def take(self, rows: Rows) -> Array:
        pieces = list(self._pieces(rows))
        if len(pieces) == 1:
            return self._fitted(pieces[0][1].take(pieces[0][2]))
        out = self._empty(len(rows))
        for places, part, own in pieces:
            out[places] = self._fitted(part.take(own))
        return out

    def portable(self, rows: Rows) -> LazyRows:
        pieces = list(self._pieces(rows))
        # The row-less first part keeps the type, whichever parts these rows lie in.
        parts = [Repeated(np.zeros(self.shape[1:], self.dtype), 0)]
        joined = Joined([*parts, *(part.portable(own) for _, part, own in pieces)], self._width)
        if not pieces or (isinstance(rows, range) and rows.step > 0):
            return joined
        places = np.concatenate([np.arange(len(rows))[each] for each, _, _ in pieces])
        return Selected(joined, np.argsort(places))

    def stretch(self, row: int, start: int, stop: int) -> Array:
        _, part, own = next(self._pieces(range(row, row + 1)))
        out, end = np.zeros(stop - start, self.dtype), min(stop, part.shape[1])
        if start < end:
            out[: end - start] = part.stretch(int(own[0]), start, end)
        return out

    def _pieces(self, rows: Rows) -> Iterator[tuple[slice | Array, LazyRows, Rows]]:
        """For each part with some of `rows`: their places among those, and in the part."""
        if not len(rows):
            return
        if isinstance(rows, range) and rows.step > 0:
            first, last = np.searchsorted(self._starts, [rows[0], rows[-1]], "right") - 1
            for number in range(first, last + 1):
                start, stop = self._starts[number : number + 2].tolist()
                places = slice(*(len(range(rows.start, end, rows.step)) for end in (start, stop)))
                if own := rows[places]:
                    shifted = range(own[0] - start, own[-1] - start + 1, own.step)
                    yield places, self._parts[number], shifted
            return
        numbers = as_numbers(rows)
        owners = np.searchsorted(self._starts, numbers, "right") - 1
        for some in runs(owners):
            owner = owners[some[0]]
            yield some, self._parts[owner], numbers[some] - self._starts[owner]

    def _fitted(self, block: Array) -> Array:
        if self._width is not None and block.shape[1] != self._width:
            missing = max(self._width - block.shape[1], 0)
            block = np.pad(block[:, : self._width], ((0, 0), (0, missing)))
        return block.astype(self.dtype, copy=False)


class Renumbered(LazyRows):
    """The rows of `base`, numbered from `first`. The earlier ones are not there."""

    def __init__(self, base: LazyRows, first: int) -> None:
        self._base, self._first = base, first
        self.shape, self.dtype = (first + len(base), *base.shape[1:]), base.dtype

    def take(self, rows: Rows) -> Array:
        assert isinstance(rows, range)
        assert rows.start >= self._first
        return self._base.take(range(rows.start - self._first, rows.stop - self._first, rows.step))
