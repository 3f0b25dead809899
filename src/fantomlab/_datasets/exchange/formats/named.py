"""Finding the traces, and what belongs to them, among the named arrays of a container."""

import math
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from fantomlab._core import InputError
from fantomlab._datasets.exchange.formats.base import Request, TraceSet, as_traces, some_names
from fantomlab._datasets.exchange.formats.description import Description
from fantomlab._datasets.exchange.formats.lazy_arrays import Arrays, LazyArray, RowView, row_bytes
from fantomlab._datasets.exchange.formats.names import axes_in, field_name, positive, role_of
from fantomlab._datasets.exchange.formats.series import Stacked, stack_series
from fantomlab._datasets.exchange.formats.strings import hex_rows, raw_rows
from fantomlab._datasets.store.chunks import FIELD_TYPES

_MOST_ROW_BYTES = 1 << 16
"""A wider array is another channel of samples rather than a fact about each trace."""
_NOTED_SETTINGS = 50


def trace_set(
    arrays: Arrays,
    origin: object,
    request: Request,
    settings: Mapping[str, Any] | None = None,
    description: Description | None = None,
) -> TraceSet:
    """`settings` are the file's single values and attributes, by path like the arrays."""
    tables, settings = dict(arrays), dict(settings or {})
    fields = description.restore(tables) if description and request.variable is None else {}
    name = stack_series(tables, settings, origin, request)
    name = name or _traces_name(tables, origin, request.variable)
    stored = _readable(tables, name, origin)
    del tables[name]
    if isinstance(stored, Stacked):
        traces: LazyArray = stored
        fields |= stored.lengths(origin, request)
    else:
        traces = as_traces(stored, f"{origin} ({name})", request)
    found = TraceSet(origin=str(origin), traces=traces, fields=fields, description=description)
    parent = PurePosixPath(name).parent
    places = {PurePosixPath(name), parent, parent / "metadata", *parent.parents}
    settings = {
        key: value for key, value in settings.items() if PurePosixPath(key).parent in places
    }
    if unused := _take_fields(found, _relatives(tables, name), parent, settings, request):
        request.notice(f"these arrays were not imported: {some_names(unused)}")
    found.details = {"variable": name, **axes_in(settings), "attributes": _as_notes(settings)}
    if "sample_interval" not in found.details:
        found.details["sample_interval"] = _interval(tables, found, parent)
    return found


def _relatives(tables: Arrays, name: str) -> Arrays:
    """Without the groups that hold another set of traces."""
    own = PurePosixPath(name).parents
    groups = {PurePosixPath(other).parent for other in tables if role_of(other) == "traces"}
    groups -= set(own)
    return {
        other: table
        for other, table in tables.items()
        if groups.isdisjoint(PurePosixPath(other).parents)
    }


def _take_fields(
    found: TraceSet,
    tables: Arrays,
    parent: PurePosixPath,
    settings: dict[str, Any],
    request: Request,
) -> list[str]:
    """Move each array into the fields or the settings. Returns those that fit neither."""
    count, samples = found.traces.shape
    unused = []
    takers: dict[str, str] = {}
    beside = (parent, parent / "metadata")
    for other in sorted(tables, key=lambda other: PurePosixPath(other).parent not in beside):
        path, table, role = PurePosixPath(other), tables[other], role_of(other)
        if isinstance(table, str) or role == "traces" or parent not in path.parents:
            unused.append(other)
            continue
        single = math.prod(table.shape) == 1
        if role == "time" and math.prod(table.shape) == samples:
            continue
        if single and role in (None, "lengths", "time"):
            settings[other] = table[:].item()
            if count > 1 or role == "lengths" or axes_in({other: settings[other]}):
                continue
        standard = role not in (None, "time") and role not in found.fields
        if role and standard and (path.parent in beside or table.shape[0] == count):
            found.fields[role], takers[role] = table, other
        elif (rows := _rows_of(table, count, samples, request)) is not None:
            label = path.name if path.parent in beside else str(path.relative_to(parent))
            found.fields[kept := field_name(label, found.fields)] = rows
            if role in takers:
                request.notice(
                    f"both {takers[role]} and {other} are named like the {role}; {takers[role]} "
                    f"was taken for them, and the other is the field {kept}"
                )
        elif math.prod(table.shape):
            unused.append(other)
    return unused


def _rows_of(table: LazyArray, count: int, samples: int, request: Request) -> LazyArray | None:
    """The table with a row of numbers for each trace, if it has that."""
    shape = table.shape
    if shape == (1, count):  # MATLAB has no vectors.
        table = RowView(table, (count,))
    elif len(shape) == 2 and shape[1] == count and request.traces_in == "columns":
        table = table.T
    elif count == 1 and len(shape) == 1 and 1 < shape[0] != samples:
        table = RowView(table, (1, *shape))
    if table.shape[0] != count or not 0 < row_bytes(table) <= _MOST_ROW_BYTES:
        return None
    if table.dtype.name in FIELD_TYPES:
        return table
    return hex_rows(table[:]) if (raw := raw_rows(table)) is None else raw


def _interval(tables: Arrays, found: TraceSet, parent: PurePosixPath) -> float | None:
    """From a time axis whose name gives its unit."""
    axis, samples = tables.get(str(parent / "seconds"), ""), found.traces.shape[1]
    if isinstance(axis, str) or axis.dtype.kind != "f" or not 1 < math.prod(axis.shape) == samples:
        return None
    times = axis[:].ravel()
    return positive((times[-1] - times[0]) / (samples - 1))


def _as_notes(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Some of them, as short JSON values."""
    notes = {}
    for name, value in list(settings.items())[:_NOTED_SETTINGS]:
        plain = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
        notes[name] = value if plain else str(np.asarray(value).tolist())[:200]
    return notes


def field_in(arrays: Arrays, role: str, origin: object) -> LazyArray:
    """The array of a file that was given for one field, such as the plaintexts."""
    names = [name for name in arrays if role_of(name) == role]
    names = names or [name for name in arrays if _could_be_traces(arrays[name])] or list(arrays)
    if len(names) != 1:
        raise InputError(
            f"cannot tell which array of {origin} holds the {role} (it has {some_names(names)}); "
            f"name that one {role!r}, or save it alone as .npy"
        )
    return _readable(arrays, names[0], origin)


def _readable(arrays: Arrays, name: str, origin: object) -> LazyArray:
    table = arrays[name]
    if isinstance(table, str):
        raise InputError(f"{name} in {origin} {table}")
    return table


def _traces_name(arrays: Arrays, origin: object, variable: str | None) -> str:
    names = list(arrays)
    if variable is not None:
        variable = variable.strip("/")
        if variable in arrays:
            if role_of(variable) == "time" and len(variable.rpartition("/")[2]) > 1:
                raise InputError(f"{variable} in {origin} is a time axis; choose the samples")
            return variable
        names = [name for name in names if name.startswith(f"{variable}/")]
        if not names:
            raise InputError(
                f"{origin} has no array or group {variable!r}; it has {some_names(arrays)}"
            )
    candidates = [name for name in names if role_of(name) == "traces"] or [
        name for name in names if role_of(name) is None and _could_be_traces(arrays[name])
    ]
    if len(candidates) == 1:
        return candidates[0]
    raise InputError(
        f"cannot tell which array of {origin} holds the traces; choose with --variable among "
        f"{some_names(candidates or names)}"
    )


def _could_be_traces(table: LazyArray | str) -> bool:
    return isinstance(table, str) or (table.dtype.kind in "iuf" and math.prod(table.shape) > 1)
