"""Figures of traces themselves."""

import time
from functools import partial
from html import escape

import numpy as np
from matplotlib.axes import Axes

from fantomlab._analysis import Window
from fantomlab._assessment import open_source, window_within
from fantomlab._core import Array, Regions, check_whole, import_extra, plural
from fantomlab._datasets import Batch, Recorded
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
    set_title,
)
from fantomlab._report.html import figure_uri

_COLORS = (BLUE, ORANGE, GREEN, PURPLE, RED)
_TIME_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "\N{MICRO SIGN}s"), (1e-9, "ns"))


def plot_trace(
    trace: Array, title: str, regions: Regions, ax: Axes | None, unit: str = "model units"
) -> Axes:
    ax = new_axes(ax)
    draw_curve(ax, trace, color=BLUE)
    ax.set(xlim=(0, len(trace)), xlabel="sample", ylabel=f"leakage ({unit})")
    draw_regions(ax, regions)
    return set_title(ax, title)


def plot_traces(data: Recorded, ax: Axes | None, traces: int, window: Window | None) -> Axes:
    count = min(check_whole("traces", traces, 1), len(open_source(data)))
    start, stop = window_within(window, data.samples)
    ax, info, arrays = new_axes(ax), data.info, data.lazy_arrays()
    scale, offset = info.scale or 1.0, info.offset or 0.0
    few = count <= len(_COLORS)
    for row in range(count):  # One at a time, since a single trace may be huge.
        codes = arrays["traces"][row][: arrays["lengths"][row]][start:stop]
        group = f", group {arrays['groups'][row]}" if "groups" in arrays else ""
        style = {"label": f"trace {row}{group}"} if few else {"alpha": 0.5}
        values = codes.astype(float) * scale + offset
        draw_curve(ax, values, start, color=_COLORS[row % len(_COLORS)], **style)
    ax.set_xlim(start, stop)
    if info.sample_rate:
        _time_axis(ax, info.sample_rate, stop)
    title = plural(len(data), f"{info.source} trace")
    title = f"{count:,} of {title}" if count < len(data) else title
    return finish(ax, title, "sample", f"value ({info.units})" if info.units else "value")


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
