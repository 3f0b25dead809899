"""What all figures share. Each draws on the axes given, or on a new pyplot figure."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation

from fantomlab._core import Array, InputError, Regions
from fantomlab._report.figures.envelope import extremes

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PURPLE, RED = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00"
THRESHOLD_STYLE: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 0.9}
_LETTERS_ACROSS = 120
KEY_OUTCOMES = {True: "key verified", False: "no key found", None: "key not verified"}
_MOST_POINTS = 4000
_UNLABELLED = re.compile(r"_child\d+|_nolegend_")
_UNPRINTABLE = re.compile("[\0-\t\v-\x1f\ud800-\udfff]")


class StripAxes(Axes):
    """Axes that go straight into a page, so that nobody gives them another title later.

    Labels above them can then be plain text, where an axis for them would nearly double the time.
    """

    labelled_height = 0.0
    """In points."""

    def label_above(self, labels: Sequence[tuple[str, float]]) -> None:
        gap = ScaledTranslation(0, rcParams["xtick.major.pad"] / 72, self.figure.dpi_scale_trans)
        above = self.get_xaxis_transform() + gap
        style: dict[str, Any] = {"ha": "center", "va": "bottom", "fontsize": "x-small"}
        texts = [self.text(x, 1, label, transform=above, **style) for label, x in labels]
        as_text(*texts)
        top = texts[0].get_window_extent().y1
        self.labelled_height = (top - self.bbox.y1) * 72 / self.figure.dpi


def new_axes(ax: Axes | None, size: tuple[float, float] = (9, 3.4)) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    elif not isinstance(ax, Axes):
        raise InputError(f"ax must be matplotlib axes, not {type(ax).__name__}")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def as_text(*texts: Text) -> None:
    """Show these as they are: matplotlib would take a name with two dollar signs for a formula.

    No setting does this, since the ticks of logarithmic axes are formulas.
    """
    for text in texts:
        printable = _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text.get_text())
        text.set(text=printable, usetex=False)
        if "$" in printable:  # Otherwise the caller may still put a formula in its place.
            text.set_parse_math(False)


def draw_curve(ax: Axes, values: Array, start: int = 0, **style: Any) -> None:
    """A long curve is drawn by each stretch's lowest and highest point, so no peak is lost."""
    places = extremes(np.asarray(values), -(-2 * len(values) // _MOST_POINTS))
    ax.plot(start + places, values[places], **{"linewidth": 0.7, **style})


def draw_regions(ax: Axes, regions: Regions) -> None:
    """Alternating bands, labelled above the axes."""
    left, right = ax.get_xlim()
    shown = [(n, max(a, left), min(b, right)) for n, a, b in regions if a < right and b > left]
    for index, (_, start, stop) in enumerate(shown):
        ax.axvspan(start, stop, color="0.5", alpha=0.05 if index % 2 else 0.14, linewidth=0)
    # A label that is wider than its band would run into its neighbours.
    room = [(n, a, b, _LETTERS_ACROSS * (b - a) / (right - left)) for n, a, b in shown]
    labels = [(n if len(n) <= fit else n.split()[-1], a, b, fit) for n, a, b, fit in room if n]
    fitting = [(label, (a + b) / 2) for label, a, b, fit in labels if len(label) <= fit]
    if fitting and isinstance(ax, StripAxes):
        ax.label_above(fitting)
    elif fitting:
        top = ax.secondary_xaxis("top")
        top.set_xticks([middle for _, middle in fitting], [label for label, _ in fitting])
        as_text(*top.get_xticklabels())
        top.tick_params(length=0, labelsize="x-small")
        top.spines["top"].set_visible(False)


def of_target(target: str | None) -> str:
    return f" of {target}" if target else ""


def set_title(ax: Axes, title: str) -> Axes:
    """Every figure ends with this, after its axes are labelled."""
    style: dict[str, Any] = {"loc": "left", "fontsize": "medium"}
    if isinstance(ax, StripAxes) and ax.labelled_height:
        style |= {"y": 1, "pad": ax.labelled_height + rcParams["axes.titlepad"]}
    as_text(ax.set_title(title, **style), ax.xaxis.label, ax.yaxis.label)
    return ax


def finish(ax: Axes, title: str, x: str, y: str = "") -> Axes:
    ax.set(xlabel=x, ylabel=y)
    _draw_legend(ax)
    return set_title(ax, title)


def _draw_legend(ax: Axes) -> None:
    # Matplotlib leaves out each label that starts with an underscore, so the texts are set last.
    lines = [line for line in ax.lines if not _UNLABELLED.fullmatch(str(line.get_label()))]
    handles = list(dict.fromkeys([*lines, *ax.get_legend_handles_labels()[0]]))
    if handles:
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        legend = ax.legend(handles, [""] * len(handles), frameon=False, fontsize="small", **place)
        for text, handle in zip(legend.get_texts(), handles, strict=True):
            text.set_text(str(handle.get_label()))
            as_text(text)
