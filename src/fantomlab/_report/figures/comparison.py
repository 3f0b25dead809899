"""The figure of a comparison."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fantomlab._assessment import Comparison
from fantomlab._core import InputError
from fantomlab._report.figures.axes import BLUE, GREEN, ORANGE, as_text, finish, new_axes


def plot_comparison(result: Comparison, ax: Axes | None, noise: float) -> Axes:
    rows = [row for row in result.rows if row.noise == noise]
    if not rows:
        raise InputError(f"the comparison has no noise level {noise}")
    ax, beyond = new_axes(ax), 2.5 * result.traces
    places = np.arange(len(rows))
    for counts, shift, marker, colour, label in (
        ([row.first_order for row in rows], -0.27, "o", BLUE, "first-order leak"),
        ([row.second_order for row in rows], -0.09, "s", ORANGE, "second-order leak"),
    ):
        shown = [count or beyond for count in counts]
        ax.plot(shown, places + shift, marker, color=colour, markersize=4.5, label=label)
    fewest = 50.0
    for ranges, shift, marker, colour, label in (
        ([row.key_range for row in rows], 0.09, "D", "black", "key, by CPA"),
        ([row.profiled_range for row in rows], 0.27, "^", GREEN, "key, profiled"),
    ):
        if tried := [place for place, found in enumerate(ranges) if found]:
            least, middle, most = np.minimum([found for found in ranges if found], beyond).T
            style: dict[str, Any] = {
                "fmt": marker,
                "color": colour,
                "markersize": 4.5,
                "linewidth": 1,
            }
            spread = np.array([middle - least, most - middle])
            ax.errorbar(middle, places[tried] + shift, xerr=spread, label=label, **style)
            fewest = min(fewest, least.min())
    for edge in places[1:] - 0.5:
        ax.axhline(edge, color="0.85", linewidth=0.6, zorder=1)
    ax.axvspan(1.5 * result.traces, 4 * result.traces, color="0.9", zorder=0)
    ax.set_xscale("log")
    # One just below the last would run into its label.
    ticks = [10**power for power in range(1, 9) if fewest <= 10**power <= result.traces / 2]
    ax.set_xticks([*ticks, beyond], [*(f"$10^{len(str(tick)) - 1}$" for tick in ticks), "more"])
    names = [f"{result._name(row)}: {row.cycles:,} cycles" for row in rows]
    ax.set_yticks(places, names, fontsize="small")
    as_text(*ax.get_yticklabels())
    ax.minorticks_off()
    ax.set(xlim=(0.7 * fewest, 4 * result.traces), ylim=(len(rows) - 0.5, -0.5))
    x = f"traces needed, of at most {result.traces:,}"
    return finish(ax, f"Emulated {result._family or 'targets'}, noise {noise:g}", x)
