"""The figures of an audit and of a repair."""

import numpy as np
from matplotlib.axes import Axes

from fantomlab._assessment import Audit, Repair
from fantomlab._core import plural
from fantomlab._report.figures.axes import BLUE, RED, THRESHOLD_STYLE, finish, new_axes

_FLOOR = 3


def plot_audit(audit: Audit, ax: Axes | None) -> Axes:
    ax, tested = new_axes(ax), audit.tested
    scores = np.maximum([score for _, score in tested.strongest], _FLOOR)
    leaking = scores > tested.threshold
    counts = leaking
    if tested.exempt:
        listed = [site.address for leak in tested.leaks for site in (leak, leak.partner) if site]
        counts = leaking & np.isin([address for address, _ in tested.strongest], listed)
    for chosen, color, label in (
        (~leaking, BLUE, "quiet"),
        (leaking & ~counts, "0.55", "does not count"),
        (counts, RED, "leaks"),
    ):
        if chosen.any():
            ax.plot(np.flatnonzero(chosen), scores[chosen], ".", color=color, label=label)
    if tested.runs:
        ax.axhline(tested.threshold, label="threshold", **THRESHOLD_STYLE)
    _scale_for_scores(ax)
    title = f"Audit of {audit.target}, {audit.source}: {audit.verdict}"
    return finish(ax, title, "instruction, by address", f"largest z, if above {_FLOOR}")


def plot_repair(repair: Repair, ax: Axes | None) -> Axes:
    ax = new_axes(ax)
    for name, audit, cycles, marker, color in (
        ("before", repair.before, repair.cycles_before, "x", RED),
        ("after", repair.after, repair.cycles_after, ".", BLUE),
    ):
        scores = sorted((max(score, _FLOOR) for _, score in audit.tested.strongest), reverse=True)
        label = f"{name}: {plural(len(audit.leaks), 'leak')}, {cycles:,} cycles"
        ax.plot(scores, marker, color=color, label=label)
    if repair.after.tested.runs:
        ax.axhline(repair.after.tested.threshold, label="threshold", **THRESHOLD_STYLE)
    _scale_for_scores(ax)
    title = f"Repair of {repair.target}, {repair.source}: {repair.verdict}"
    return finish(ax, title, "instruction, the strongest first", f"largest z, if above {_FLOOR}")


def _scale_for_scores(ax: Axes) -> None:
    ax.locator_params("x", integer=True)
    ax.set_yscale("log")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(lambda value, _: f"{value:g}" if str(value)[0] in "235" else "")
