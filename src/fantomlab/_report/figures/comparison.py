"""The figure of a comparison."""

import numpy as np
from matplotlib.axes import Axes

from fantomlab._assessment import Comparison
from fantomlab._core import InputError
from fantomlab._report.figures.axes import BLUE, ORANGE, as_text, finish, new_axes


def plot_comparison(result: Comparison, ax: Axes | None, noise: float) -> Axes:
    rows = [row for row in result.rows if row.noise == noise]
    if not rows:
        raise InputError(f"the comparison has no noise level {noise}")
    ax, beyond = new_axes(ax), 2.5 * result.traces
    places = np.arange(len(rows))
    for counts, shift, marker, colour, label in (
        ([row.first_order for row in rows], -0.22, "o", BLUE, "first-order leak"),
        ([row.second_order for row in rows], 0, "s", ORANGE, "second-order leak"),
    ):
        shown = [count or beyond for count in counts]
        ax.plot(shown, places + shift, marker, color=colour, markersize=5, label=label)
    least, middle, most = np.minimum([row.key_range for row in rows], beyond).T
    spread = [middle - least, most - middle]
    ax.errorbar(middle, places + 0.22, xerr=spread, fmt="kD", markersize=5, label="key, by CPA")
    ax.axvspan(1.5 * result.traces, 4 * result.traces, color="0.9", zorder=0)
    ax.set_xscale("log")
    ticks = [10**power for power in range(2, 9) if 10**power <= result.traces]
    ax.set_xticks([*ticks, beyond], [*(f"{tick:,}" for tick in ticks), "more"])
    ax.set_yticks(places, [f"{row.name}: {row.cycles:,} cycles" for row in rows], fontsize="small")
    as_text(*ax.get_yticklabels())
    ax.minorticks_off()
    ax.grid(axis="y", color="0.92")
    ax.set(xlim=(35, 4 * result.traces), ylim=(len(rows) - 0.5, -0.5))
    x = f"traces needed, of at most {result.traces:,}"
    return finish(ax, f"Emulated, noise {noise:g}", x)
