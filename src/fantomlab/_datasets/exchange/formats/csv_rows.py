"""A text table with one trace a row: which columns are samples, and which are fields."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fantomlab._core import Array, InputError
from fantomlab._datasets.exchange.formats.base import Request, TraceSet, some_names
from fantomlab._datasets.exchange.formats.data_layout import parse_layout
from fantomlab._datasets.exchange.formats.headings import (
    heading_of_numbers,
    heading_with_fields,
    is_metadata,
    is_named_time,
    is_ramp,
    is_row_number,
    role_in,
    stem_of,
    unit_of,
)
from fantomlab._datasets.exchange.formats.hex_text import blocks_in_cells, labels_in_cells
from fantomlab._datasets.exchange.formats.lazy_arrays import LazyArray, columns_of, in_memory
from fantomlab._datasets.exchange.formats.names import BYTE_ROLES, field_name
from fantomlab._datasets.exchange.formats.number_table import NumberTable, TextTable
from fantomlab._datasets.exchange.formats.strings import hex_rows

_Places = dict[str, list[int]]
"""For each field, its places among the cells of a line."""

_AS_WRITTEN = (*BYTE_ROLES, "groups")
"""These may be hex or words, so they are not read as numbers."""
_SAMPLE_STEM = re.compile(r"([stxv]|sample|point|time|trace|wave|power|value|feature|col(umn)?)?s?")
_EDGE_ROWS = 4096
_OPTION = "--data-layout, as in plaintext:16,samples,group:1"


def stated_rows(text: TextTable, request: Request) -> TraceSet:
    """With the columns that `--data-layout` names."""
    spans = parse_layout(str(request.data_layout), text.width, "columns", text.path)
    places = {name: list(span) for name, span in spans.items()}
    read = {i for name, span in places.items() if name not in _AS_WRITTEN for i in span}
    aside = set(range(text.width)) - read
    heading = heading_with_fields(text, in_rows=True)
    if heading is None:
        heading = heading_of_numbers(text, aside, request)
    table = text.read(-1 if heading is None else heading, aside)
    samples = places.pop("traces")
    if words := sorted(set(samples) - set(table.columns)):
        raise InputError(
            f"--data-layout has column {words[0] + 1} of {text.path} among the samples, but it "
            "does not hold numbers; name it, or skip it"
        )
    return _trace_set(text, table, samples, places, request)


def named_rows(text: TextTable, heading: int, request: Request) -> TraceSet:
    """Under a heading that names some field."""
    places: _Places = defaultdict(list)
    cells = text.cells(heading)
    stems: dict[str, set[str]] = defaultdict(set)
    for column, cell in enumerate(cells):
        if role := role_in(cell):
            places[role].append(column)
            stems[role].add(stem_of(cell))
    for role, columns in places.items():
        # Two names for one role may be the same bytes twice, or different things.
        if len(stems[role]) > 1 or len({cells[i] for i in columns}) < len(columns):
            raise InputError(
                f"{text.path} has several columns for the {role} "
                f"({some_names(cells[i] for i in columns)}); say what each is with {_OPTION}"
            )
        columns[:] = _in_order(columns, cells)
    table = text.read(heading, {column for columns in places.values() for column in columns})
    return _sort_columns(text, table, dict(places), request)


def plain_rows(text: TextTable, table: NumberTable, axes: list[int], request: Request) -> TraceSet:
    values = table.values
    rows, columns = values.shape
    for column in axes:
        headings = table.headings[column]
        if column == 0 and _counts_rows(table):
            continue
        # A few rows of samples can be evenly spaced by chance.
        if (rows >= 8 or is_named_time(headings)) and not (headings and is_row_number(headings[0])):
            raise InputError(
                f"column {column + 1} of the table in {text.path} is a time axis, so its rows are "
                "not traces; use --channel or --traces-in columns, or name it with --data-layout"
            )
    top = values[:2]
    if _counts_rows(table):
        top = top[:, 1:]
    axis_above = rows > 1 and columns > 4 and is_ramp(top[0]) and not is_ramp(top[1])
    if axis_above and request.header is None:
        request.notice("the first row is a time axis or numbers the columns, and was left out")
        below = replace(values, start=values.strides[0], shape=(rows - 1, columns))
        table = replace(table, values=below, first_line=table.first_line + 1)
    return _sort_columns(text, table, {}, request)


def _in_order(columns: list[int], cells: Sequence[str]) -> list[int]:
    """By the numbers in their names, since a sorted table has s10 before s2."""
    return sorted(columns, key=lambda i: [int(n) for n in re.findall(r"[0-9]{1,9}", cells[i])])


def _counts_rows(table: NumberTable) -> bool:
    first = table.column(0)
    counts = first[0] in (0, 1) and np.array_equal(first, first[0] + np.arange(len(first)))
    named = any(table.headings[0])
    return bool(counts and (len(first) >= 4 or table.heading_rows)) and (
        not named or is_row_number(table.headings[0][0]) or not is_metadata(table.headings[0][0])
    )


def _sort_columns(
    text: TextTable, table: NumberTable, places: _Places, request: Request
) -> TraceSet:
    """Samples share a stem, as s0, s1, s2 do. Every other column is a field."""
    taken = {column for columns in places.values() for column in columns}
    numeric = set(table.columns)
    used = numeric | set(table.text_columns)
    used |= {i for row in table.heading_rows[:1] for i, cell in enumerate(row) if cell.strip()}
    names = [table.name_above(i) for i in range(max(used) + 1)]
    families: _Places = defaultdict(list)
    for column in sorted(used - taken):
        name = names[column]
        if column == table.columns[0] and _counts_rows(table) and not re.search(r"[^\W\d]", name):
            request.notice("the first column numbers the rows, and was left out")
        elif column in numeric or name:
            counter = column == table.columns[0] and _counts_rows(table)
            own = (
                counter or (is_row_number(name) and not name[-1].isdigit()) or column not in numeric
            )
            families[f" {stem_of(name)}" if own else stem_of(name)].append(column)
        else:
            request.notice(
                f"column {column + 1} holds text and has no heading, so it was not imported; "
                "--data-layout can name it"
            )
    stems = _sample_stems(families, names, text)
    samples = sorted(column for stem in stems for column in families.pop(stem))
    if len(stems) == 1 and all(re.fullmatch(r"[^\d.,-]*\d+\D*", names[i]) for i in samples):
        samples = _in_order(samples, names)
    if stems == [""] or len(stems) > 1:  # No name says that these are samples.
        _refuse_unnamed_bytes(text, table, samples)
    for stem, columns in families.items():
        label = names[columns[0]] if len(columns) == 1 else stem
        places[field_name(label, places)] = _in_order(columns, names)
    return _trace_set(text, table, samples, places, request)


def _sample_stems(families: _Places, names: list[str], text: TextTable) -> list[str]:
    possible = [
        stem
        for stem, columns in families.items()
        if not stem.startswith(" ") and not is_metadata(names[columns[0]])
    ]
    several = [stem for stem in possible if len(families[stem]) > 1]
    usual = [stem for stem in several if _SAMPLE_STEM.fullmatch(stem)]
    if len(usual) == 1:
        return usual
    if len(several) == 1 and len(families[several[0]]) >= len(possible):
        return several
    singles = [stem for stem in possible if not is_named_time([names[families[stem][0]]])]
    if singles and not several:
        return singles
    found = some_names(names[families[stem][0]] or "no name" for stem in possible)
    raise InputError(
        f"cannot tell which columns of {text.path} hold the samples (they may start at: {found}); "
        f"say what each is with {_OPTION}"
    )


def _refuse_unnamed_bytes(text: TextTable, table: NumberTable, samples: list[int]) -> None:
    """An input or a class that passed for a sample would be a certain leak."""
    block = _numbers(table, samples)[: min(_EDGE_ROWS, max(8, (1 << 21) // len(samples)))]
    if len(block) < 8 or len(samples) < 3 or not np.isfinite(block).all():
        return
    low, high = block.min(axis=0), block.max(axis=0)
    whole = (block == block.round()).all(axis=0)
    byte = whole & (low >= 0) & (high <= 255) & (low < high)
    spread = block.std(axis=0)
    suspects = _whole_among_fractions(block, whole & (low < high))
    for edge, other in ((0, -1), (-1, 0)):
        inner = slice(1, None) if edge == 0 else slice(None, -1)
        two_values = high[edge] == 1 and (high - low)[inner].min() > 1
        wider = high[edge] - low[edge] > 128 and spread[edge] > 5 * np.quantile(spread, 0.1) > 0
        alone = wider and np.mean(spread > spread[edge] / 2) < 0.9 and _steps_down(spread, other)
        if byte[edge] and (not whole.all() or two_values or alone):
            suspects.append(edge)
    for place in suspects:
        name = table.name_above(samples[place])
        named = f"is named {name}" if stem_of(name) else "has no name"
        raise InputError(
            f"column {samples[place] + 1} of {text.path} {named}, and its whole numbers "
            f"({low[place]:.0f} to {high[place]:.0f}) are unlike the samples; say what the "
            f"columns are with {_OPTION}, or --data-layout samples if all are samples"
        )


def _whole_among_fractions(block: Array, whole: Array) -> list[int]:
    """The `whole` columns, unless samples like the others could be so by chance."""
    others = block[:, ~whole & (np.ptp(block, axis=0) > 0)]
    share = float(np.mean(others == others.round())) if others.size else 1.0
    unlikely = share < 0.2 and len(whole) * share ** len(block) < 1e-6
    return np.flatnonzero(whole).tolist() if unlikely else []


def _steps_down(spread: Array, towards: int) -> bool:
    """Whether the columns at one edge are all wide, and the next is suddenly narrow."""
    spread = spread if towards == -1 else spread[::-1]
    first_narrow = int(np.argmax(spread < spread[0] / 2))
    return bool(spread[first_narrow] < spread[0] / 4)


def _numbers(table: NumberTable, columns: list[int]) -> LazyArray:
    position = {column: index for index, column in enumerate(table.columns)}
    return columns_of(table.values, [position[column] for column in columns])


def _trace_set(
    text: TextTable, table: NumberTable, samples: list[int], places: _Places, request: Request
) -> TraceSet:
    fields: dict[str, LazyArray] = {}
    unused = []
    for name, columns in places.items():
        cells = text.cells_in(table, columns)
        if name == "groups":
            fields[name] = labels_in_cells(cells, text.path)
        elif name in BYTE_ROLES:
            fields[name] = blocks_in_cells(cells, name, text.path, request)
        elif set(columns) <= set(table.columns):
            values = in_memory(_numbers(table, columns))
            if (np.abs(values) >= 2**53).any():
                values = _all_digits(values, [cell for _, cell in cells], name, text)
            fields[name] = _as_field(values)
        elif (found := _from_words([cell for _, cell in cells])) is not None:
            fields[name] = found
        else:
            unused.append(table.name_above(columns[0]) or name)
    if unused:
        request.notice(
            f"these columns lack a number in some rows, and were not imported: {some_names(unused)}"
        )
    if further := [name for name in fields if name not in _AS_WRITTEN]:
        request.notice(f"these columns were kept as fields, not as samples: {some_names(further)}")
    units = {unit_of(table.headings[table.columns.index(i)]) for i in (samples[0], samples[-1])}
    return TraceSet(
        origin=str(text.path),
        traces=_numbers(table, samples),
        fields=fields,
        details={"unit": units.pop().strip("-") if len(units) == 1 else None},
    )


def _all_digits(values: Array, cells: list[str], name: str, text: TextTable) -> Array:
    """Seeds, nonces and times in nanoseconds have more digits than a float keeps."""
    words = [word for cell in cells for word in re.split(r"[\s,;]+", cell.strip())]
    if len(words) != values.size or not all(re.fullmatch(r"[-+]?[0-9]+", word) for word in words):
        return values
    for kind in (np.int64, np.uint64):
        with suppress(OverflowError, ValueError):
            return np.array([int(word) for word in words], kind).reshape(values.shape)
    raise InputError(
        f"the {name} of {text.path} has numbers of more than 64 bits, which would lose digits; "
        "write them as hex with 0x, or skip that column with --data-layout"
    )


def _as_field(values: Array) -> Array:
    values = values[:, 0] if values.shape[1] == 1 else values
    if values.dtype.kind != "f":
        return values
    whole = (np.abs(values) < 2**53).all() and (values == values.round()).all()
    return values.astype(np.int64) if whole else values


def _from_words(cells: list[str]) -> Array | None:
    if {cell.lower() for cell in cells} <= {"true", "false"}:
        return np.array([cell.lower() == "true" for cell in cells])
    return hex_rows(cells)
