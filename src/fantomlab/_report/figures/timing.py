"""The figures of timing tests and cache attacks."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fantomlab._report.figures.axes import (
    BLUE,
    ORANGE,
    RED,
    THRESHOLD_STYLE,
    as_text,
    finish,
    new_axes,
    set_title,
)

if TYPE_CHECKING:
    from fantomlab._analysis import TimingResult
    from fantomlab._assessment import CacheAttackResult, TimingSweep

_HISTOGRAM_BINS = 80
_DWARFING_SHARE = 0.8
_VERDICT_COLOURS = {"leak": RED, "inconclusive": ORANGE, "no-leak-found": BLUE}


def plot_timings(result: "TimingResult", ax: Axes | None, target: str = "") -> Axes:
    ax = new_axes(ax)
    values, counts = result.values, result.histograms
    cumulative = np.cumsum(counts, axis=1)
    low = values[0]
    # Interrupts give a long tail, which would squeeze the body into one bin.
    body = values[max(np.searchsorted(row, 0.9 * row[-1]) for row in cumulative)]
    high = values[-1]
    if len(values) > _HISTOGRAM_BINS // 4:
        high = min(high, 2 * body - low if body > low else values[_HISTOGRAM_BINS // 4])
    if (values == np.rint(values)).all():
        step = np.ceil((high - low + 1) / _HISTOGRAM_BINS)
        # Times often come in multiples of a stall. Bins of another width would look like a comb.
        unit = np.gcd.reduce((values - low).astype(np.int64)) if step > 1 else 1
        step = unit * np.ceil(step / unit)
        edges = np.arange(low - unit / 2 - 2 * step, high + 3 * step, step)
        ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    else:
        margin = (high - low or high or 1) / _HISTOGRAM_BINS
        edges = np.linspace(low - margin, high + margin, _HISTOGRAM_BINS)
    styles: list[dict[str, Any]] = [
        {"color": BLUE, "fill": True, "alpha": 0.5},
        {"color": RED, "linewidth": 1.4},
    ]
    bars = np.array([np.histogram(values, edges, weights=x / max(x.sum(), 1))[0] for x in counts])
    for group, row in enumerate(counts):
        ax.stairs(bars[group], edges, label=f"class {group} ({row.sum():,})", **styles[group])
    y = "share of the class"
    # If one input in 256 takes another time, as at an early exit, its bar is under a pixel high.
    if bars.max(axis=1).min() > _DWARFING_SHARE and np.count_nonzero(bars, axis=1).max() > 1:
        ax.set(yscale="log", ylim=(bars[bars > 0].min() / 3, 1.5))
        y += " (log scale)"
    hidden = int(counts[:, values > edges[-1]].sum())
    ax.ticklabel_format(axis="x", useOffset=False)
    x = f"time ({result.unit})"
    if hidden:
        x += f"; {hidden:,} slower runs are not shown"
    runs = f"{counts.sum():,} {result.source} runs" + (f" of {target}" if target else "")
    return finish(ax, f"Time alone, of {runs}: {result.verdict}", x, y)


def plot_timing_history(result: "TimingResult", ax: Axes | None) -> Axes:
    ax = new_axes(ax)
    ax.plot(*result.history.T, ".-", color=BLUE, label="largest finite |t|", clip_on=False)
    ax.axhline(result.threshold, label=f"threshold {result.threshold:g}", **THRESHOLD_STYLE)
    ax.set_xscale("log")
    ax.set_ylim(0, 1.1 * max(result.threshold, result.history[:, 1].max()))
    title = f"Tests on time alone, of {result.source} runs: {result.verdict}"
    return finish(ax, title, "measurements", "|t|")


def timing_figure(result: "TimingResult", title: str) -> Figure:
    figure = Figure(figsize=(9, 6), layout="constrained")
    as_text(figure.suptitle(title, x=0.01, horizontalalignment="left"))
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


def plot_sweep(sweep: "TimingSweep", ax: Axes | None) -> Axes:
    ax, findings, builds = new_axes(ax), sweep.findings, sweep.builds
    counts = [sum(build.name in each.builds for each in findings) for build in builds]
    bars = ax.barh([build.name for build in builds], counts, color=RED)
    labels = ax.bar_label(bars, [build.verdict.replace("-", " ") for build in builds], padding=4)
    for label, build in zip(labels, builds, strict=True):
        label.set_color(_VERDICT_COLOURS[build.verdict])
    ax.invert_yaxis()
    ax.set_xlim(0, max(*counts, 1) * 1.15)
    ax.locator_params("x", integer=True)
    title = f"Builds of {sweep.target}, {sweep.source}: {sweep.verdict}"
    return finish(ax, title, "lines on which a secret steers", "build")


def sweep_figure(sweep: "TimingSweep") -> Figure:
    figure = Figure(figsize=(9, 1.2 + 0.3 * len(sweep.builds)), layout="constrained")
    plot_sweep(sweep, figure.add_subplot())
    return figure
