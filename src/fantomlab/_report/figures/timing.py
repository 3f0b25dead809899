"""The figures of timing tests and cache attacks."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fantomlab._report.figures.statistics import BLUE, ORANGE, new_axes, set_title

if TYPE_CHECKING:
    from fantomlab._analysis import TimingResult
    from fantomlab._assessment import CacheAttackResult


def timing_figure(result: "TimingResult", title: str) -> Figure:
    figure = Figure(figsize=(9, 6), layout="constrained")
    figure.suptitle(title, x=0.01, horizontalalignment="left")
    result.plot(figure.add_subplot(2, 1, 1))
    result.plot_history(figure.add_subplot(2, 1, 2))
    return figure


def plot_cache_attack(result: "CacheAttackResult", ax: Axes | None) -> Axes:
    ax = new_axes(ax)
    bits = [result.first_round_bits, result.last_round_bits, result.key_bits]
    bars = ax.barh(["first round", "last round", "both"], bits, color=[BLUE, BLUE, ORANGE])
    ax.bar_label(bars, fmt="%.1f", padding=3)
    ax.set(xlim=(0, 136), xticks=np.arange(0, 129, 16), xlabel="key bits learned, of 128")
    ax.invert_yaxis()
    outcome = "key recovered" if result.key else "key not recovered"
    title = f"Emulated cache attack on {result.target}: {outcome}\n{result.observation}"
    return set_title(ax, title)
