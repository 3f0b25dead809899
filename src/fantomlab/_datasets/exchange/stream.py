"""Trace sets end to end, as the batches of one dataset."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._core import Array, InputError
from fantomlab._datasets.checks import Limits, limits_in
from fantomlab._datasets.exchange.fields import field_rows, one_per_trace, read_field
from fantomlab._datasets.exchange.formats.base import Request, TraceSet, some_names
from fantomlab._datasets.exchange.formats.lazy_arrays import LazyArray, row_bytes
from fantomlab._datasets.exchange.formats.outgoing import OTHER_WAY
from fantomlab._datasets.exchange.paths import check_alike
from fantomlab._datasets.store.header import ARRAYS

_BLOCK_BYTES = 16 << 20
_BLOCK_ROWS = 1 << 16


@dataclass(frozen=True)
class Stream:
    sets: list[TraceSet]
    given: dict[str, tuple[LazyArray, object]]
    """The fields that the user gave for all the sets, and where each is from."""
    dtype: np.dtype[Any]
    field_types: dict[str, np.dtype[Any]]
    """Of the fields that a block cipher does not have."""
    rescale: bool
    """The files' scales differ, so their codes mean different things and values are stored."""
    limits: Sequence[float] | None

    def __len__(self) -> int:
        return sum(map(len, self.sets))

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(len(part) * self._row_bytes(part) for part in self.sets)

    def _row_bytes(self, part: TraceSet) -> int:
        fields = sum(map(row_bytes, part.fields.values()))
        return part.traces.shape[1] * self.dtype.itemsize + fields

    def first_fields(self, count: int) -> dict[str, Array]:
        """Those of the first traces, from however many files."""
        parts, done = [], 0
        for part in self.sets:
            parts.append(self._fields(part, 0, min(len(part), count - done), done))
            done += len(part)
            if done >= count:
                break
        shapes = {name: array.shape[1:] for name, array in parts[0].items()}
        return {
            name: np.concatenate([each[name] for each in parts])
            for name, shape in shapes.items()
            if all(each[name].shape[1:] == shape for each in parts)
        }

    def blocks(self) -> Iterator[dict[str, Array]]:
        """ "traces", "lengths" and the fields, some rows at a time."""
        done = 0
        for part in self.sets:
            step = min(_BLOCK_ROWS, max(1, _BLOCK_BYTES // self._row_bytes(part)))
            for start in range(0, len(part), step):
                stop = min(start + step, len(part))
                arrays = {"lengths": np.full(stop - start, part.traces.shape[1])}
                arrays |= self._fields(part, start, stop, done)
                yield {"traces": self._samples(part, start, stop, arrays["lengths"]), **arrays}
            done += len(part)

    def _fields(self, part: TraceSet, start: int, stop: int, done: int) -> dict[str, Array]:
        fields = {}
        for name, table in part.fields.items():
            if name in self.field_types:
                fields[name] = table[start:stop].astype(self.field_types[name])
            else:
                fields[name] = field_rows(table[start:stop], name, part.origin)
        for name, (table, origin) in self.given.items():
            fields[name] = field_rows(table[done + start : done + stop], name, origin)
        return fields

    def _samples(self, part: TraceSet, start: int, stop: int, lengths: Array) -> Array:
        traces = part.traces[start:stop].astype(self.dtype, copy=False)
        if self.dtype.kind == "f" and not np.isfinite(traces).all():
            wrong = ~np.isfinite(traces) & (np.arange(traces.shape[1]) < lengths[:, None])
            if wrong.any():
                row, sample = np.unravel_index(wrong.argmax(), wrong.shape)
                raise InputError(
                    f"trace {start + row}, sample {sample} of {part.origin} is "
                    f"{traces[row, sample]}; samples must be finite, so remove or repeat that trace"
                )
        return np.asarray(traces * part.scale + part.offset) if self.rescale else traces


def join(
    sets: list[TraceSet], given: dict[str, Any], request: Request, stated: Limits | None
) -> Stream:
    count, samples = sum(map(len, sets)), sets[0].traces.shape[1]
    for part in sets:
        _restore_export(part)
        for role in [role for role in part.fields if given.get(role) is not None]:
            request.notice(f"the {role} that you gave replace those in the trace file")
            del part.fields[role]
        for name, table in part.fields.items():
            if name in ARRAYS:
                table = one_per_trace(table, name, part.origin, (len(part), samples), request)
            elif table.shape[0] != len(part):
                raise InputError(
                    f"{part.origin} has {len(part)} traces but {table.shape[0]} {name}"
                )
            part.fields[name] = table
        _tell_of_lengths(part, request)
    field_types = _common_fields(sets, request)
    check_alike(sets, ragged=request.ragged)
    tables: dict[str, tuple[LazyArray, object]] = {}
    for role, value in given.items():
        if isinstance(value, str | os.PathLike):
            table, origin = read_field(Path(value), role, count, request), str(value)
        elif value is not None:
            table, origin = np.atleast_1d(value), "the array given"
        else:
            continue
        tables[role] = one_per_trace(table, role, origin, (count, samples), request), origin
    rescale = len({(part.scale, part.offset) for part in sets}) > 1
    dtype = np.result_type(*{part.traces.dtype.name for part in sets})
    if rescale:
        request.notice("the files differ in scale or offset, so float64 values were stored")
        dtype = np.dtype(np.float64)
    elif dtype == np.float16:
        dtype = np.dtype(np.float32)
    own = None if rescale else sets[0].limits
    limits = own if stated is None else limits_in(dtype, stated)
    return Stream(sets, tables, dtype, field_types, rescale, limits)


def _tell_of_lengths(part: TraceSet, request: Request) -> None:
    """Another program's "length" may be that of a message or a password."""
    if request.ragged or part.description is not None or "lengths" not in part.fields:
        return
    shortest = field_rows(part.fields["lengths"][:], "lengths", part.origin).min(initial=2**53)
    if shortest < part.traces.shape[1]:
        request.notice(
            f"the lengths in {part.origin} cut its traces to as few as {shortest} samples; "
            "rename that array if it means something else"
        )


def _common_fields(sets: list[TraceSet], request: Request) -> dict[str, np.dtype[Any]]:
    """The type of each further field that all sets have alike. The others are taken out."""
    types, unlike = {}, []
    for name in dict.fromkeys(n for part in sets for n in part.fields if n not in ARRAYS):
        tables = [part.fields[name] for part in sets if name in part.fields]
        if len(tables) == len(sets) and len({table.shape[1:] for table in tables}) == 1:
            types[name] = np.result_type(*{table.dtype.name for table in tables})
        else:
            unlike.append(name)
            for part in sets:
                part.fields.pop(name, None)
    if unlike:
        request.notice(
            f"these fields are not alike in all files, and were not imported: {some_names(unlike)}"
        )
    return types


def _restore_export(part: TraceSet) -> None:
    """Take back what `export_traces` noted in a file."""
    if (noted := part.description) is None:
        return
    part.scale, part.offset = noted.scale, noted.offset
    part.limits = None if noted.limits is None else list(noted.limits)
    part.details["unit"] = noted.units
    part.details["sample_interval"] = noted.sample_rate and 1 / noted.sample_rate
    if noted.swapped:
        part.fields = {OTHER_WAY.get(name, name): table for name, table in part.fields.items()}
