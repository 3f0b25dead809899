"""Figures of traces themselves."""

import time
from html import escape

from matplotlib.axes import Axes

from fantomlab._core import Array, Regions, import_extra
from fantomlab._datasets import Batch
from fantomlab._report.figures.axes import BLUE, draw_curve, draw_regions, new_axes, set_title
from fantomlab._report.html import figure_uri


def plot_trace(
    trace: Array, title: str, regions: Regions, ax: Axes | None, unit: str = "model units"
) -> Axes:
    ax = new_axes(ax)
    draw_curve(ax, trace, color=BLUE)
    ax.set(xlim=(0, len(trace)), xlabel="sample", ylabel=f"leakage ({unit})")
    draw_regions(ax, regions)
    return set_title(ax, title)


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
