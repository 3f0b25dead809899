"""Text tables: an oscilloscope's channels side by side, or one trace a row."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._core import Floats, InputError, encoding_of
from fantomlab._datasets.exchange.formats.base import Request, TraceSet, some_names
from fantomlab._datasets.exchange.formats.lazy_arrays import FileArray
from fantomlab._datasets.exchange.formats.number_table import NumberTable, read_table

NAME = "csv"
OPTIONS = ("channel", "traces_in", "decimal")

_MOST_CHANNELS = 8
_SECONDS = {"s": 1.0, "second": 1.0, "seconds": 1.0, "sec": 1.0, "ms": 1e-3, "ns": 1e-9}
_SECONDS |= {"ps": 1e-12} | dict.fromkeys(("us", "\u00b5s", "\u03bcs"), 1e-6)
_TIME_NAME = re.compile(
    r"(x|t|x-axis|n|no\.?|nr\.?|#|i|id|idx|index|sequence|sample ?(number|no\.?|index)|"
    r"(\w+[ _])?(time|zeit|temps|tiempo|tempo)(stamp|[ _].*)?|in s)"
)
_SIGNAL_NAME = re.compile(r"(ch|c\d|channel|kanal|ampl|volt|power|current|math|ref|value).*|m?[va]")


def recognises(path: Path, head: bytes) -> bool:
    return bool(head) and encoding_of(head) is not None


def read(path: Path, request: Request) -> list[TraceSet]:
    table = read_table(path, request)
    width = table.values.shape[1]
    axes = _axis_columns(table)
    in_rows = request.traces_in == "rows"
    if request.traces_in is None and request.channel is None and width > _MOST_CHANNELS:
        in_rows = not axes and not any(_SIGNAL_NAME.match(_name(h)) for h in table.headings[:2])
        if in_rows:
            request.notice(
                "each row was read as one trace; if each column is, say --traces-in columns"
            )
    if request.channel is not None and request.traces_in is not None:
        raise InputError("--channel picks one column and --traces-in takes all; give one of them")
    if in_rows:
        return [TraceSet(origin=str(path), traces=_rows_as_traces(table, axes, path, request))]
    signals = [column for column in range(width) if column not in axes]
    details: dict[str, Any] = {}
    segments = 1
    if request.traces_in != "columns" or not signals:
        signals = [_choose_channel(table, signals, axes, path, request.channel)]
        details = {"channel": _label(table, signals[0]), "unit": _unit(table.headings[signals[0]])}
    for axis in set(axes) - set(signals):
        segments, step = _check_time(_column(table, axis), table, path, request)
        if (seconds := _SECONDS.get(_unit(table.headings[axis]).lower())) and step:
            details["sample_interval"] = step * seconds
    _check_record_length(table, segments, path)
    rows = table.values.shape[0]
    values = table.values
    return [
        TraceSet(
            origin=str(path),
            traces=replace(
                values,
                start=column * values.strides[1],
                shape=(segments, rows // segments),
                strides=(rows // segments * values.strides[0], values.strides[0]),
            ),
            details=details,
        )
        for column in signals
    ]


def _column(table: NumberTable, column: int) -> Floats:
    values: Floats = table.values.T[column : column + 1][0]
    return values


def _name(headings: list[str]) -> str:
    return re.sub(r"\s*[(\[].*", "", headings[0].lower()).strip() if headings else ""


def _unit(headings: list[str]) -> str:
    if len(headings) > 1:
        return headings[-1].strip("()[] ")
    bracketed = re.search(r"[(\[](.*)[)\]]", headings[0]) if headings else None
    return bracketed[1] if bracketed else ""


def _label(table: NumberTable, column: int) -> str:
    return next(iter(table.headings[column]), "")


def _is_named_time(headings: list[str]) -> bool:
    name, unit = _name(headings), _unit(headings).lower()
    if unit in _SECONDS or name in _SECONDS:
        return True
    return bool(_TIME_NAME.fullmatch(name)) and not _SIGNAL_NAME.fullmatch(unit)


def _is_ramp(values: Floats) -> bool:
    """Evenly spaced, up to the digits that were printed."""
    if len(values) < 3 or not np.isfinite(values).all() or values[0] == values[-1]:
        return False
    steps = np.diff(values) * np.sign(values[-1] - values[0])
    line = np.linspace(values[0], values[-1], len(values))
    slack = max(0.01 * abs(values[-1] - values[0]), steps.max() if len(values) > 50 else 0)
    return bool(
        steps.min() >= 0 and np.count_nonzero(steps) >= 2 and np.abs(values - line).max() <= slack
    )


def _axis_columns(table: NumberTable) -> list[int]:
    """Columns of times or row numbers: by their headings, or else by their even steps."""
    width = table.values.shape[1]
    named = [column for column in range(width) if _is_named_time(table.headings[column])]
    ramps = [
        column
        for column in range(width if width <= _MOST_CHANNELS else 2)
        if column not in named
        and not _SIGNAL_NAME.fullmatch(_name(table.headings[column]))
        and _is_ramp(_column(table, column))
    ]
    if len(named) + len(ramps) == width > 1:
        ramps = ramps[:-1]  # A signal can be a ramp too.
    return sorted(named + ramps)


def _choose_channel(
    table: NumberTable, signals: list[int], axes: list[int], path: Path, channel: str | None
) -> int:
    if not signals:
        if channel == "1" and not _is_named_time(table.headings[0]):
            return 0
        raise InputError(
            f"{path} holds only a time axis, and no samples; save it with a channel "
            "(if an unnamed column of even steps is the signal, say --channel 1)"
        )
    labels = [_label(table, column) or str(n) for n, column in enumerate(signals, 1)]
    if channel is None:
        if len(signals) == 1:
            return signals[0]
        raise InputError(
            f"{path} has {len(signals)} columns of samples ({some_names(labels)}); pick one with "
            "--channel, or take all with --traces-in columns or --traces-in rows"
        )
    wanted = channel.strip().lower()
    matches = [
        column
        for column, label in zip(signals, labels, strict=True)
        if wanted in (label.lower(), _name([label]), re.sub(r"^(channel|ch) ?", "", _name([label])))
    ]
    numbered = any(re.search(r"\d$", _name([label])) for label in labels)
    if not matches and not numbered and wanted in map(str, range(1, len(signals) + 1)):
        matches = [signals[int(wanted) - 1]]
    if len(matches) == 1:
        return matches[0]
    if any(wanted == _name(table.headings[axis]) for axis in axes):
        raise InputError(
            f"{channel} is the time axis of {path}; its channels are {some_names(labels)}"
        )
    raise InputError(f"--channel {channel} must name exactly one of {some_names(labels)} in {path}")


def _check_time(
    times: Floats, table: NumberTable, path: Path, request: Request
) -> tuple[int, float]:
    """The number of segments, each of which starts the clock again, and the sample interval."""
    if not np.isfinite(times).all():
        row = np.flatnonzero(~np.isfinite(times))[0]
        raise InputError(f"the time in row {row + 1} of {path} is {times[row]}; correct that row")
    steps = np.diff(times)
    restarts = np.flatnonzero(~(steps >= 0)) + 1
    length = int(restarts[0]) if len(restarts) else len(times)
    if len(restarts) and not (
        length >= 3
        and len(times) % length == 0
        and np.array_equal(restarts, np.arange(length, len(times), length))
        and (times[restarts] < times[length // 2]).all()
    ):
        raise InputError(
            f"time runs backwards in {path}, at row {length + 1} of the table that starts on "
            f"line {table.first_line}; sort the rows by time, or save each trace in its own file"
        )
    if length < 2:
        return 1, 0.0
    step = float(times[length - 1] - times[0]) / (length - 1)
    if np.abs(np.delete(steps, restarts - 1) - step).max() > 0.6 * step:
        request.notice("the time column has uneven steps: rows may be missing or repeated")
    if len(restarts):
        request.notice(f"time starts again every {length} rows; each run was read as one trace")
    return len(restarts) + 1, step


def _check_record_length(table: NumberTable, segments: int, path: Path) -> None:
    rows = table.values.shape[0]
    for label, count in (("record length", 1), ("segmentsize", segments)):
        try:
            claimed = float(table.settings.get(label, "").replace(",", ".")) * count
        except ValueError:
            continue
        if claimed > rows:
            raise InputError(
                f"{path} is truncated: its header claims {claimed:.0f} rows, and it has {rows}; "
                "copy it again, or remove that header line if you cut it on purpose"
            )


def _rows_as_traces(table: NumberTable, axes: list[int], path: Path, request: Request) -> FileArray:
    values = table.values
    rows, columns = values.shape
    first = _column(table, 0)
    counts = first[0] in (0, 1) and np.array_equal(first, first[0] + np.arange(rows))
    if counts and (rows >= 4 or table.headings[0]):
        request.notice("the first column numbers the rows, and was left out")
        values = replace(values, start=values.strides[1], shape=(rows, columns - 1))
        axes = [column for column in axes if column > 0]
    # A few rows of samples can be evenly spaced by chance.
    times = [column for column in axes if rows >= 8 or _is_named_time(table.headings[column])]
    if times:
        raise InputError(
            f"column {times[0] + 1} of the table in {path} is a time axis, so its rows are not "
            "traces; use --channel or --traces-in columns"
        )
    top = values[:2]
    if rows > 1 and columns > 4 and _is_ramp(top[0]) and not _is_ramp(top[1]):
        request.notice("the first row is a time axis or numbers the columns, and was left out")
        start = values.start + values.strides[0]
        values = replace(values, start=start, shape=(rows - 1, values.shape[1]))
    return values
