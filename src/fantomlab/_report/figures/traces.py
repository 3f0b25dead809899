"""Figures of traces themselves."""

import math
import time
from collections.abc import Sequence
from functools import partial
from html import escape
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fantomlab._analysis import Window
from fantomlab._assessment import open_source, window_within
from fantomlab._core import (
    Array,
    FantomlabError,
    Floats,
    InputError,
    Regions,
    check_flag,
    check_whole,
    import_extra,
    plural,
)
from fantomlab._datasets import BATCH_BYTES, Batch, Recorded, row_numbers, rows_in
from fantomlab._report.figures.axes import (
    BLUE,
    GREEN,
    ORANGE,
    PURPLE,
    RED,
    draw_curve,
    draw_regions,
    finish,
    new_axes,
    of_target,
    set_title,
)
from fantomlab._report.figures.envelope import Envelope
from fantomlab._report.html import figure_uri, png

Chosen = int | slice | Sequence[int] | Array

COLORS = (BLUE, ORANGE, GREEN, PURPLE, RED)
_TRACES_SHOWN, _SAMPLES_SHOWN = 3, 10_000_000
_AVERAGED, _FEWEST_AVERAGED, _SAMPLES_AVERAGED = 1000, 10, 100_000_000
_MOST_GROUPS = 20
_BAND_POINTS = 2000
_TIME_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "\N{MICRO SIGN}s"), (1e-9, "ns"))


def plot_trace(
    trace: Array, title: str, regions: Regions, ax: Axes | None, unit: str = "model units"
) -> Axes:
    ax = new_axes(ax)
    draw_curve(ax, trace, color=BLUE)
    ax.set(xlim=(0, len(trace)), xlabel="sample", ylabel=f"leakage ({unit})")
    draw_regions(ax, regions)
    return set_title(ax, title)


def plot_traces(
    data: Recorded,
    ax: Axes | None,
    traces: Chosen | None,
    window: Window | None,
    mean: bool = False,
    by: str | None = None,
) -> Axes:
    check_flag("mean", mean)
    window = window_within(window, open_source(data).samples)
    if mean or by is not None:
        usual = min(max(_SAMPLES_AVERAGED // max(data.samples, 1), _FEWEST_AVERAGED), _AVERAGED)
        rows = chosen_rows(data, usual if traces is None else traces)
        return _plot_means(data, new_axes(ax), rows, window, by)
    rows = chosen_rows(data, len(COLORS) if traces is None else traces)
    if ax is None and data._before is not None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(9, 5.4), layout="constrained")
        return _before_and_after(data, figure, rows, window)
    return _plot_rows(data, new_axes(ax), rows, window)


def chosen_rows(data: Recorded, traces: Chosen) -> list[int]:
    """A count means the first so many. Anything else chooses traces as an index does."""
    if isinstance(traces, slice | range | list | tuple) or np.ndim(traces):
        try:
            if isinstance(traces, slice):
                rows = list(range(len(data))[traces])
            else:
                rows = row_numbers(traces, len(data)).ravel().tolist()
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(f"traces: {error}") from None
    else:
        rows = list(range(min(check_whole("traces", traces, 1), len(data))))
    if not rows:
        raise InputError("traces chooses none; give a count, or the numbers of some traces")
    return rows


def trace_label(data: Recorded, row: int) -> str:
    groups = data.lazy_arrays().get("groups")
    return f"trace {row}" if groups is None else f"trace {row}, group {groups[row]}"


def value_label(data: Recorded) -> str:
    return f"value ({data.info.units})" if data.info.units else "value"


def traces_title(data: Recorded, count: int) -> str:
    title = plural(len(data), f"{data.info.source} trace")
    title = f"{count:,} of {title}" if count < len(data) else title
    title += of_target(data.info._target)
    steps = ", ".join(str(step.get("step")) for step in data.info.steps)
    return f"{title}, after {steps}" if steps else title


def _plot_rows(data: Recorded, ax: Axes, rows: list[int], window: Window, title: str = "") -> Axes:
    few = len(rows) <= len(COLORS)
    for index, row in enumerate(rows):
        style: dict[str, Any] = {"label": trace_label(data, row)} if few else {}
        points = Envelope.of_trace(data, row).within(*window).points(*window)
        color = COLORS[index % len(COLORS)]
        ax.plot(*points, color=color, linewidth=0.7, alpha=0.8 if few else 0.5, **style)
    return _label(data, ax, window, title or traces_title(data, len(rows)))


def _before_and_after(data: Recorded, figure: Figure, rows: list[int], window: Window) -> Axes:
    before = data._before
    assert before is not None
    upper, lower = figure.subplots(2)
    first = list(range(min(len(rows), len(before))))
    title = f"Before: the first {plural(len(first), 'trace')}"
    _plot_rows(before, new_axes(upper), first, (0, before.samples), title)
    return _plot_rows(data, new_axes(lower), rows, window)


def _plot_means(data: Recorded, ax: Axes, rows: list[int], window: Window, by: str | None) -> Axes:
    groups = {"mean": rows} if by is None else _groups(data, rows, by)
    for index, (label, members) in enumerate(groups.items()):
        mean, spread = _mean_and_spread(data, members, window)
        color = COLORS[index] if len(groups) <= len(COLORS) else colormaps["tab20"](index)
        draw_curve(ax, mean, window[0], color=color, label=label)
        starts = np.arange(0, len(mean), -(-len(mean) // _BAND_POINTS))
        low, high = np.fmin.reduceat(mean - spread, starts), np.fmax.reduceat(mean + spread, starts)
        style: dict[str, Any] = {"color": color, "alpha": 0.25, "linewidth": 0}
        ax.fill_between(window[0] + starts, low, high, **style)
    title = f"Mean \N{PLUS-MINUS SIGN} standard deviation of {traces_title(data, len(rows))}"
    return _label(data, ax, window, title)


def _groups(data: Recorded, rows: list[int], by: str) -> dict[str, list[int]]:
    arrays = data.lazy_arrays()
    names = [name for name in data.fields if name in arrays and arrays[name].row_bytes]
    names = [name for name in names if math.prod(arrays[name].shape[1:]) == 1]
    if not isinstance(by, str) or by not in names:
        raise InputError(
            f"by must name a field with one value for each trace, not {by!r}; "
            f"these traces have {', '.join(names) or 'none: add one with with_'}"
        )
    values, owners = np.unique(arrays[by][rows].ravel(), return_inverse=True)
    if len(values) > _MOST_GROUPS:
        raise InputError(f"by={by!r} makes {len(values)} groups; at most {_MOST_GROUPS} are drawn")
    name = "group" if by == "groups" else by
    members = [np.compress(owners == index, rows).tolist() for index in range(len(values))]
    return {
        f"{name} {value}: {plural(len(own), 'trace')}": own
        for value, own in zip(values, members, strict=True)
    }


def _mean_and_spread(data: Recorded, rows: list[int], window: Window) -> tuple[Floats, Floats]:
    """At each sample, of the traces that reach it; NaN where none does."""
    start, stop = window
    count, mean, squares = np.zeros((3, stop - start))
    chosen, size = data[rows], rows_in(BATCH_BYTES, 8 * data.samples)
    for first in range(0, len(rows), size):
        for values in chosen.values(first, first + size)[:, start:stop]:
            present = np.isfinite(values)
            count += present
            step = np.where(present, values - mean, 0)
            mean += step / np.maximum(count, 1)
            squares += step**2 * (1 - 1 / np.maximum(count, 1))
    return np.where(count, mean, np.nan), np.sqrt(squares / np.maximum(count - 1, 1))


def _label(data: Recorded, ax: Axes, window: Window, title: str) -> Axes:
    if window[1]:
        ax.set_xlim(*window)
    if data.info.sample_rate:
        _time_axis(ax, data.info.sample_rate, window[1])
    return finish(ax, title, "sample", value_label(data))


def source_bundle(data: Recorded) -> dict[str, str]:
    """What Jupyter shows. It reads a bounded number of samples, however large the source."""
    text, picture = _summary(data), ""
    if len(data) and data.samples:
        window = (0, min(data.samples, _SAMPLES_SHOWN))
        rows = chosen_rows(data, min(_SAMPLES_SHOWN // window[1], _TRACES_SHOWN))
        figure = Figure(figsize=(9, 2.8 if data._before is None else 5), layout="constrained")
        try:
            if data._before is None:
                _plot_rows(data, new_axes(figure.add_subplot()), rows, window)
            else:
                _before_and_after(data, figure, rows, window)
        except (FantomlabError, OSError) as error:
            text += f"\n  the traces cannot be read: {error}"
        else:
            if window[1] < data.samples:
                text += f"\n  the picture ends at sample {window[1]:,}; plot() draws them all"
            picture = f'<img alt="The first traces" src="data:image/png;base64,{png(figure)}">'
    return {"text/plain": text, "text/html": f"<pre>{escape(text)}</pre>{picture}"}


def _summary(data: Recorded) -> str:
    info = data.info
    count = plural(len(data), f"{info.source} trace")
    facts = [f"{count} of {plural(data.samples, 'sample')}", info.cipher]
    if info.sample_rate:
        facts.append(f"{info.sample_rate / 1e6:g} MS/s")
    lines = [", ".join(filter(None, facts))]
    if path := getattr(data, "path", None):
        lines.append(f"stored in {path}")
    if data.fields:
        lines.append(f"fields: {', '.join(data.fields)}")
    if info.steps:
        lines.append(f"steps: {', '.join(str(step.get('step')) for step in info.steps)}")
    return "\n  ".join([*lines, *(f"doubt: {doubt}" for doubt in info.doubts)])


def _time_axis(ax: Axes, rate: float, samples: int) -> None:
    size, unit = next((each for each in _TIME_UNITS if samples / rate >= each[0]), _TIME_UNITS[-1])
    to_time, to_sample = partial(np.multiply, 1 / (rate * size)), partial(np.multiply, rate * size)
    top = ax.secondary_xaxis("top", functions=(to_time, to_sample))
    top.set_xlabel(f"time ({unit})", loc="right")


class LivePlot:
    """In a notebook, shows the newest trace of a capture: `record(..., on_batch=LivePlot())`."""

    def __init__(self, *, seconds: float = 1.0) -> None:
        self._display = import_extra("IPython.display", "notebooks")
        self._seconds = seconds
        self._due = 0.0
        self._count = 0
        self._handle = self._display.display(self._display.HTML(""), display_id=True)

    def __call__(self, batch: Batch) -> None:
        self._count += len(batch)
        if time.monotonic() < self._due or self._handle is None:
            return
        trace = batch.traces[-1, : batch.lengths[-1]]
        title = f"Trace {self._count:,} of this capture, {getattr(batch, 'source', 'unlabelled')}"
        uri = figure_uri(lambda ax: plot_trace(trace, title, (), ax, "ADC code"))
        self._handle.update(self._display.HTML(f'<img alt="{escape(title)}" src="{uri}">'))
        self._due = time.monotonic() + self._seconds
