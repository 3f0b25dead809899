"""Text tables: an oscilloscope's channels side by side, or one trace a row."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._core import Floats, InputError, encoding_of
from fantomlab._datasets.exchange.formats import raw
from fantomlab._datasets.exchange.formats.base import Request, TraceSet, some_names
from fantomlab._datasets.exchange.formats.csv_rows import named_rows, plain_rows, stated_rows
from fantomlab._datasets.exchange.formats.headings import (
    MOST_CHANNELS,
    SIGNAL_NAME,
    axis_columns,
    heading_of_numbers,
    heading_with_fields,
    is_metadata,
    is_named_time,
    name_of,
    unit_of,
)
from fantomlab._datasets.exchange.formats.names import SECONDS, axes_in, positive
from fantomlab._datasets.exchange.formats.number_table import NoTableError, NumberTable, TextTable

NAME = "csv"
OPTIONS = ("channel", "traces_in", "decimal", "data_layout", "header")
_MANY_TRACES = 8


def recognises(path: Path, head: bytes) -> bool:
    return bool(head) and encoding_of(head) is not None


def read(path: Path, request: Request) -> list[TraceSet]:
    if request.channel is not None and request.traces_in is not None:
        raise InputError("--channel picks one column and --traces-in takes all; give one of them")
    try:
        return _read(TextTable(path, request), request)
    except NoTableError as error:
        raise InputError(f"{error}; {raw.HINT}") from None


def _read(text: TextTable, request: Request) -> list[TraceSet]:
    in_columns = request.channel is not None or request.traces_in == "columns"
    if request.data_layout is not None:
        if in_columns:
            raise InputError("--data-layout is for a table with one trace a row, and all of it")
        return [stated_rows(text, request)]
    in_rows = request.traces_in == "rows"
    if not in_columns and (heading := heading_with_fields(text, in_rows=in_rows)) is not None:
        return [named_rows(text, heading, request)]
    heading = heading_of_numbers(text, set(), request)
    table = text.read(-1 if heading is None else heading)
    axes = axis_columns(table)
    if not in_columns and not in_rows and table.values.shape[1] > MOST_CHANNELS:
        in_rows = not axes and not any(SIGNAL_NAME.match(name_of(h)) for h in table.headings[:2])
        if in_rows:
            request.notice(
                "each row was read as one trace; if each column is, say --traces-in columns"
            )
    if in_rows:
        return [plain_rows(text, table, axes, request)]
    return _columns_as_traces(text, table, axes, request)


def _columns_as_traces(
    text: TextTable, table: NumberTable, axes: list[int], request: Request
) -> list[TraceSet]:
    path, values = text.path, table.values
    rows, width = values.shape
    signals = [column for column in range(width) if column not in axes]
    details: dict[str, Any] = axes_in(table.settings)
    segments = 1
    others = []
    if request.traces_in != "columns" or not signals:
        chosen = _choose_channel(table, signals, axes, path, request.channel)
        others = [
            _label(table, i) or f"column {table.columns[i] + 1}" for i in signals if i != chosen
        ]
        signals = [chosen]
        details["channel"] = _label(table, chosen)
    if len(units := {unit_of(table.headings[column]) for column in signals}) == 1:
        details["unit"] = units.pop() or details.get("unit")
    _account_for_the_rest(text, table, signals, others, request)
    for axis in set(axes) - set(signals):
        segments, step = _check_time(table.column(axis), table, path, request)
        if (seconds := _seconds_in_a_step(table, axis)) and step:
            # The header's figure has more digits than the column's steps.
            stated = details.get("sample_interval", 0)
            close = abs(stated - step * seconds) < 0.01 * stated
            details["sample_interval"] = stated if close else float(f"{step * seconds:.9g}")
    _check_record_length(table, segments, path)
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


def _account_for_the_rest(
    text: TextTable, table: NumberTable, signals: list[int], others: list[str], request: Request
) -> None:
    """Refuse metadata among the samples, and name the columns that are left out."""
    for column in signals if request.channel is None else ():
        if is_metadata(label := _label(table, column), surely=True):
            raise InputError(
                f"the column {label} of {text.path} does not hold samples; if each row is a "
                "trace say --traces-in rows, or pick a column with --channel"
            )
    for _, label in text.cells_in(table, table.text_columns[:1]) if table.text_columns else ():
        if table.text_columns[0] < table.columns[0] and is_metadata(label, surely=True):
            raise InputError(
                f"{text.path} has a row named {label}, which does not hold samples; save the "
                "table with one trace a row"
            )
    for row in (0, table.values.shape[0] - 1) if len(signals) >= _MANY_TRACES else ():
        if _holds_classes(table, signals, row):
            request.notice(
                f"row {row + 1} of the table holds only 0 and 1, unlike the next, and was read as "
                "a sample; if it is the groups, take it out and give it as --groups"
            )
    others = others + [table.name_above(i) or f"column {i + 1}" for i in table.text_columns]
    if others:
        request.notice(f"these columns were not imported: {some_names(others)}")


def _holds_classes(table: NumberTable, signals: list[int], row: int) -> bool:
    """Whether the first or last row looks like groups, which would be a certain leak."""
    start = max(row - 1, 0)
    found = [set(each[signals].tolist()) for each in table.values[start : start + 2]]
    return found[row - start] == {0, 1} and not all(each <= {0, 1} for each in found)


def _seconds_in_a_step(table: NumberTable, axis: int) -> float | None:
    """The unit of an axis, from its heading or from the settings of a scope that we know."""
    headings, settings = table.headings[axis], table.settings
    for unit in (unit_of(headings), name_of(headings).removeprefix("in ")):
        if unit.lower() in SECONDS:
            return SECONDS[unit.lower()]
    if suffix := re.fullmatch(r"(t|time)[ _/]+(in )?(\w+)", name_of(headings)):
        return SECONDS.get(suffix[3])
    if unit_of(headings) == "Sequence" and len(table.heading_rows) == 2:  # Rigol
        return positive(dict(zip(*table.heading_rows, strict=False)).get("Increment"))
    if name_of(headings) in ("time", "") and "horizontal units" in settings:  # Tektronix
        return SECONDS.get(settings["horizontal units"].lower())
    return 1.0 if name_of(headings) == "time" and "segmentsize" in settings else None  # LeCroy


def _label(table: NumberTable, column: int) -> str:
    return next(iter(table.headings[column]), "")


def _choose_channel(
    table: NumberTable, signals: list[int], axes: list[int], path: Path, channel: str | None
) -> int:
    if not signals:
        if channel == "1" and not is_named_time(table.headings[0]):
            return 0
        if table.text_columns:
            raise InputError(
                f"{path} has a time axis, but column {table.text_columns[0] + 1} is not plain "
                "numbers; write the samples without units or words"
            )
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
        if wanted
        in (label.lower(), name_of([label]), re.sub(r"^(channel|ch) ?", "", name_of([label])))
    ]
    numbered = any(re.search(r"\d$", name_of([label])) for label in labels)
    if not matches and not numbered and wanted in map(str, range(1, len(signals) + 1)):
        matches = [signals[int(wanted) - 1]]
    if len(matches) == 1:
        return matches[0]
    if any(wanted == name_of(table.headings[axis]) for axis in axes):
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
