"""The figure of a target's cost."""

from matplotlib.axes import Axes

from fantomlab._assessment import Cost
from fantomlab._report.figures.axes import BLUE, new_axes, set_title


def plot_cost(cost: Cost, ax: Axes | None) -> Axes:
    ax = new_axes(ax)
    sizes = {"flash": cost.flash_bytes, "RAM": cost.ram_bytes, "randomness": cost.random_bytes}
    known = {name: size for name, size in sizes.items() if size is not None}
    ax.bar_label(ax.barh(list(known), list(known.values()), color=BLUE), fmt="{:,.0f}", padding=3)
    ax.invert_yaxis()
    ax.set(xlabel="bytes", ylabel="resource")
    return set_title(ax, f"{cost.target} on {cost.core}, {cost.source}: {cost.cycles:,} cycles")
