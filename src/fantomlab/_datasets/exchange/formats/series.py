"""Containers with an array or a group for each trace: trace_0, trace_1, or 0/samples, 1/samples."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fantomlab._core import Array, InputError
from fantomlab._datasets.exchange.formats.base import Request, some_names
from fantomlab._datasets.exchange.formats.lazy_arrays import LazyArray
from fantomlab._datasets.exchange.formats.names import axes_in, role_of

_MOST_CHANNELS = 8
_NUMBER = re.compile(r"(?i)((?<![a-z])(?:c|ch|channel)[ _]?)?([0-9]{1,18})")

_Pattern = tuple[str, str]
"""What stands before the trace's number in a path, and what after."""


@dataclass(frozen=True)
class Stacked:
    """Vectors as the rows of one table. The shorter ones are filled up with zeros."""

    rows: list[LazyArray]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), max(math.prod(row.shape) for row in self.rows)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{row.dtype for row in self.rows})

    @property
    def T(self) -> LazyArray:
        return self[:].T

    def __getitem__(self, rows: slice, /) -> Array:
        chosen = self.rows[rows]
        table = np.zeros((len(chosen), self.shape[1]), self.dtype)
        for place, row in zip(table, chosen, strict=True):
            place[: math.prod(row.shape)] = row[:].ravel()
        return table

    def lengths(self, origin: object, request: Request) -> dict[str, LazyArray]:
        """The field of that name, if they differ."""
        lengths = np.array([math.prod(row.shape) for row in self.rows])
        if lengths.min() == lengths.max():
            return {}
        if not request.ragged:
            raise InputError(
                f"the traces of {origin} are ragged, with {lengths.min()} to {lengths.max()} "
                "samples; --ragged keeps each at its own length"
            )
        return {"lengths": lengths}


def stack_series(
    tables: dict[str, LazyArray | str], settings: dict[str, Any], origin: object, request: Request
) -> str | None:
    """If the traces are numbered vectors, join them and all that is numbered alike, in place.

    Returns the name of the joined traces.
    """
    wanted = (request.variable or "").strip("/")
    if wanted in tables:
        return None
    series: dict[_Pattern, dict[int, str]] = defaultdict(dict)
    for name in (*tables, *settings):
        if numbers := [match for match in _NUMBER.finditer(name) if not match[1]]:
            last = numbers[-1]
            members = series[name[: last.start()], name[last.end() :]]
            members.setdefault(int(last[2]), name)
    pattern = _choose(series, tables, wanted, origin)
    if pattern is None:
        return None
    if request.traces_in is not None:
        raise InputError(f"--traces-in does not apply to {origin}, which has an array a trace")
    order = sorted(series[pattern])
    if order[-1] - order[0] >= len(order):
        request.notice(f"the numbering of the traces in {origin} has gaps")
    for name in series[pattern].values():
        if isinstance(tables[name], str):
            raise InputError(f"{name} in {origin} {tables[name]}")
    joined: dict[str, LazyArray | str] = {}
    for other, members in series.items():
        if sorted(members) != order:
            continue
        rows = [_pop(members[number], tables, settings) for number in order]
        # What is numbered like the traces belongs beside them, wherever it stood.
        name = "traces" if other == pattern else _plain(other).rpartition("/")[2]
        if other == pattern:
            joined[name] = Stacked(rows)
        elif name in joined or name == "traces":
            joined["#".join(other)] = "has the name of another array"
        else:
            joined[name] = _column(rows)
            if not isinstance(table := joined[name], str) and len(table.shape) == 1:
                values = set(table[:].tolist())
                if len(values) == 1 and axes_in({name: (value := values.pop())}):
                    settings[name] = value
                    del joined[name]
    home = "".join(pattern[0].rpartition("/")[:2])
    if role_of(home.rstrip("/")) == "traces":
        home = "".join(home.rstrip("/").rpartition("/")[:2])
    for name, table in joined.items():
        tables[home + name + ("_2" if home + name in tables else "")] = table
    return next(name for name, table in tables.items() if table is joined["traces"])


def _plain(pattern: _Pattern) -> str:
    parts = "".join(pattern).split("/")
    return "/".join(filter(None, (part.strip("_- .#") for part in parts)))


def _choose(
    series: dict[_Pattern, dict[int, str]],
    tables: dict[str, LazyArray | str],
    wanted: str,
    origin: object,
) -> _Pattern | None:
    def is_chosen(name: str) -> bool:
        return f"{name}/".startswith(f"{wanted}/") or not wanted

    vectors = [
        pattern
        for pattern, members in series.items()
        if len(members) > 1
        and role_of(_plain(pattern)) in (None, "traces")
        and (is_chosen(_plain(pattern)) or is_chosen("#".join(pattern)))
        and all(name in tables and _is_vector(tables[name]) for name in members.values())
    ]
    numbered = {name for pattern in vectors for name in series[pattern].values()}
    others = [name for name in tables if name not in numbered and is_chosen(name)]
    if any(role_of(name) == "traces" and not _is_vector(tables[name]) for name in others):
        return None
    named = [pattern for pattern in vectors if role_of(_plain(pattern)) == "traces"]
    # A few numbered vectors may be channels, and several beside a matrix may be its labels.
    unnamed = [
        pattern
        for pattern in vectors
        if wanted
        or not _plain(pattern)
        or any(role_of(part) == "traces" for part in _plain(pattern).split("/"))
        or len(series[pattern]) > _MOST_CHANNELS
    ]
    if not wanted and any(role_of(name) == "traces" for name in others):
        if named:
            raise InputError(
                f"cannot tell which arrays of {origin} hold the traces; choose with --variable "
                f"among {some_names(['#'.join(named[0]), *others])}"
            )
        return None
    if any(role_of(name) is None and not _is_vector(tables[name]) for name in others):
        unnamed = [pattern for pattern in unnamed if wanted]
    candidates = named or unnamed
    if len(candidates) > 1:
        raise InputError(
            f"cannot tell which arrays of {origin} hold the traces; choose with --variable among "
            f"{some_names('#'.join(pattern) for pattern in candidates)}"
        )
    return candidates[0] if candidates else None


def _is_vector(table: LazyArray | str) -> bool:
    """One that cannot be read counts, so that it is reported and not passed over."""
    if isinstance(table, str):
        return True
    return table.dtype.kind in "iuf" and math.prod(table.shape) == max(table.shape) > 1


def _pop(name: str, tables: dict[str, LazyArray | str], settings: dict[str, Any]) -> Any:
    return tables.pop(name) if name in tables else np.atleast_1d(settings.pop(name))


def _column(rows: list[Any]) -> LazyArray | str:
    if any(isinstance(row, str) for row in rows) or len({row.shape for row in rows}) > 1:
        return "differs in shape from trace to trace"
    if len({row.dtype.kind in "iufb" for row in rows}) > 1:
        return "differs in type from trace to trace"
    if math.prod(rows[0].shape) == 1:
        return np.array([row[:].ravel()[0] for row in rows])
    if _is_vector(rows[0]):
        return Stacked(rows)
    return np.array([row[:] for row in rows])
