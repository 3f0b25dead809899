"""Figures for a page, and the places in one where links go."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fantomlab._assessment import TvlaResult
from fantomlab._report.document.lines import Line
from fantomlab._report.figures.axes import StripAxes
from fantomlab._report.html import drawn_figure, png_uri

_DPI = 140
MOST_PEAKS = 20
_MARK_INCHES = 0.27
"""The diameter of a link on the page, with a little room."""
_STEPS = sorted(product(range(-4, 5), range(-3, 4)), key=lambda step: math.hypot(*step))


@dataclass(frozen=True)
class Peak:
    line: Line
    left: float
    top: float
    """In per cent of the picture."""


@dataclass(frozen=True)
class Picture:
    caption: str
    uri: str | None = None
    """None if the caption says it all."""
    peaks: list[Peak] = field(default_factory=list)


def picture(caption: str, draw: Callable[[Axes], object], height: float = 3.2) -> Picture:
    return Picture(caption, png_uri(drawn_figure(draw, height), _DPI))


def strip(caption: str, draw: Callable[[Axes], object], height: float = 2.5) -> Picture:
    """A curve along the samples. All strips have the same margins, so that they line up."""
    return Picture(caption, png_uri(_strip_figure(draw, height), _DPI))


def _strip_figure(draw: Callable[[Axes], object], height: float) -> Figure:
    figure = Figure(figsize=(9, height), dpi=_DPI)
    figure.subplots_adjust(left=0.09, right=0.8, bottom=0.5 / height, top=1 - 0.5 / height)
    draw(figure.add_subplot(axes_class=StripAxes))
    return figure


def linked_strip(
    caption: str, test: TvlaResult, draw: Callable[[Axes], object], lines: Sequence[Line]
) -> Picture:
    """The t-curve, with a place for a link at the peak of each of the first lines."""
    figure = _strip_figure(draw, 3.4)
    ax, (width, height) = figure.axes[0], figure.get_size_inches()
    to_inches = ax.transData + figure.dpi_scale_trans.inverted()
    room = ax.get_position().transformed(figure.transFigure + figure.dpi_scale_trans.inverted())
    taken: list[tuple[float, float]] = []
    peaks: list[Peak] = []
    for line in lines:
        if (tip := _tip(test, line, ax)) is None:
            continue
        x, y = to_inches.transform(tip)
        # The link sits on the tip, or as near as those before it allow.
        for across, up in _STEPS:
            spot = x + across * _MARK_INCHES, y + up * _MARK_INCHES
            free = all(math.dist(spot, other) > 0.99 * _MARK_INCHES for other in taken)
            if free and room.padded(0.01).contains(*spot):
                taken.append(spot)
                peaks.append(Peak(line, 100 * spot[0] / width, 100 - 100 * spot[1] / height))
                if across or up:
                    ends = np.transpose([tip, to_inches.inverted().transform(spot)])
                    ax.plot(
                        *ends,
                        ".-",
                        color="0.25",
                        lw=0.6,
                        ms=3,
                        zorder=5,
                        scalex=False,
                        scaley=False,
                    )
                break
    return Picture(caption, png_uri(figure, _DPI), peaks)


def _tip(test: TvlaResult, line: Line, ax: Axes) -> tuple[float, float] | None:
    """None for a leak that this curve does not show: one of timing, or of the audit alone."""
    leak = line.leak
    if leak is None or leak.test == "timing" or leak.t == leak.z or not leak.samples:
        return None
    column = leak.samples[-1] - test.window[0]
    if not 0 <= column < test.t.shape[1]:
        return None
    heights = list(test.t[:, column])
    if test.pair_peaks is not None and len(leak.samples) > 1:
        heights = list(test.pair_peaks[column : column + 1])
    tallest = max(np.nan_to_num(heights), key=abs, default=0.0)
    if abs(tallest) <= test.threshold:
        return None
    return leak.samples[-1], float(np.clip(tallest, *ax.get_ylim()))
