"""The figure of a collision attack."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from fantomlab._report.figures.axes import BLUE, KEY_OUTCOMES, ORANGE, draw_curve, finish, new_axes

if TYPE_CHECKING:
    from fantomlab._assessment import CollisionResult


def plot_collision(result: "CollisionResult", ax: Axes | None) -> Axes:
    ax, start = new_axes(ax), result.window[0]
    for part, curve in enumerate(result.evidence):
        draw_curve(ax, curve, start, color=BLUE, alpha=0.35, label=None if part else "each S-box")
    heights = result.evidence[np.arange(len(result.places)), result.places - start]
    ax.plot(result.places, heights, "o", color=ORANGE, markersize=4, label="where it collides")
    for part, place in enumerate(zip(result.places, heights, strict=True)):
        ax.annotate(
            str(part), place, (0, 4), textcoords="offset points", ha="center", fontsize="x-small"
        )
    ax.margins(x=0, y=0.08)
    title = f"Collisions in {result.cipher}, {result.traces:,} {result.source} traces"
    y = "dependence on the S-box (sigma)"
    return finish(ax, f"{title}: {KEY_OUTCOMES[result.verified]}", "sample", y)
