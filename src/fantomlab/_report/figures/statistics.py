"""The figures of results. Each draws on the axes given, or on a new pyplot figure."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from fantomlab._core import Array, Floats, InputError, Regions

if TYPE_CHECKING:
    from fantomlab._analysis import SnrResult, TimingResult
    from fantomlab._assessment import CpaResult, TvlaResult

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PURPLE, RED = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00"
_ORDER_COLOURS = (BLUE, ORANGE, GREEN, PURPLE)
_THRESHOLD_STYLE: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 0.9}
_LETTERS_ACROSS = 120
KEY_OUTCOMES = {True: "key verified", False: "no key found", None: "key not verified"}
_MOST_POINTS = 4000
_HISTOGRAM_BINS = 80


def new_axes(ax: Axes | None, size: tuple[float, float] = (9, 3.4)) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    elif not isinstance(ax, Axes):
        raise InputError(f"ax must be matplotlib axes, not {type(ax).__name__}")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def draw_curve(ax: Axes, values: Array, start: int = 0, **style: Any) -> None:
    """A long curve is drawn by each stretch's lowest and highest point, so no peak is lost."""
    places = np.arange(len(values))
    if len(values) > _MOST_POINTS:
        step = -(-2 * len(values) // _MOST_POINTS)
        stretches = np.pad(values, (0, -len(values) % step), mode="edge").reshape(-1, step)
        ends = np.sort([stretches.argmin(axis=1), stretches.argmax(axis=1)], axis=0)
        places = (ends + step * np.arange(len(stretches))).T.ravel()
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
    if fitting := [(label, (a + b) / 2) for label, a, b, fit in labels if len(label) <= fit]:
        top = ax.secondary_xaxis("top")
        top.set_xticks([middle for _, middle in fitting], [label for label, _ in fitting])
        top.tick_params(length=0, labelsize="x-small")
        top.spines["top"].set_visible(False)


def set_title(ax: Axes, title: str) -> Axes:
    ax.set_title(title, loc="left", fontsize="medium")
    return ax


def finish(ax: Axes, title: str, x: str, y: str = "") -> Axes:
    ax.set(xlabel=x, ylabel=y)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return set_title(ax, title)


def _sample_axis(ax: Axes, start: int, stop: int, source: str) -> str:
    ax.set_xlim(start - 0.5, stop - 0.5)
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return "sample (modelled clock cycle)" if source == "emulated" else "sample"


def _mark(ax: Axes, samples: Array | list[int], height: float, **style: Any) -> None:
    if len(samples):
        heights = np.full(len(samples), height)
        ax.plot(samples, heights, ls="", markersize=4, transform=ax.get_xaxis_transform(), **style)


def plot_tvla(result: "TvlaResult", ax: Axes | None, regions: Regions) -> Axes:
    ax = new_axes(ax)
    start, stop = result.window
    top = 1.15 * max(result.max_abs_t, result.threshold)
    if result.pair_peaks is not None:
        peaks = np.minimum(result.pair_peaks, top)
        draw_curve(ax, peaks, start, color="0.45", label="strongest pair, |t|")
    for row, curve in enumerate(np.clip(result.t, -top, top)):
        style = {"color": _ORDER_COLOURS[row], "zorder": 3 - row / 10, "alpha": 0.9}
        draw_curve(ax, curve, start, label=f"order {row + 1}", **style)
    ax.axhline(result.threshold, label=f"threshold ±{result.threshold:.2f}", **_THRESHOLD_STYLE)
    ax.axhline(-result.threshold, **_THRESHOLD_STYLE)
    _mark(ax, result.certain, 0.98, marker="^", color=RED, label="certain (infinite t)")
    _mark(ax, result.untested, 0.02, marker="x", color="black", label="untested")
    ax.set_ylim(-top, top)
    x = _sample_axis(ax, start, stop, result.source)
    draw_regions(ax, regions)
    title = f"TVLA of {sum(result.traces):,} {result.source} traces: {result.verdict}"
    return finish(ax, title, x, "Welch's t")


def plot_cpa(result: "CpaResult", ax: Axes | None, regions: Regions) -> Axes:
    ax = new_axes(ax)
    start, stop = result.window
    curves = result.correlations
    if result.order == 2 and len(used := np.flatnonzero(curves.any(axis=0))):
        curves = curves[:, used[0] : used[-1] + 1]  # the search for pairs may have ended early
        start, stop = start + int(used[0]), start + int(used[-1]) + 1
    _draw_family(ax, curves, start, "top guess of each S-box", "its peak")
    noise = np.sqrt(2 * np.log(result.scores.shape[1] * (stop - start)) / result.traces)
    if noise < 1:
        ax.axhline(noise, label="peak of pure noise", **_THRESHOLD_STYLE)
        ax.axhline(-noise, **_THRESHOLD_STYLE)
    x = _sample_axis(ax, start, stop, result.source)
    draw_regions(ax, regions)
    attack = "Second-order CPA" if result.order == 2 else "CPA"
    title = f"{attack} of {result.cipher}, {result.traces:,} {result.source} traces"
    return finish(ax, f"{title}: {KEY_OUTCOMES[result.verified]}", x, "correlation")


def plot_snr(result: "SnrResult", ax: Axes | None) -> Axes:
    ax = new_axes(ax)
    floor = float(result.noise_floor.max())
    exact = np.isinf(result.snr)
    top = 1.1 * max(result.snr[~exact].max(initial=0), floor)
    _draw_family(ax, np.minimum(result.snr, top), result.start, "each variable", "its peak")
    noiseless = result.start + np.flatnonzero(exact.any(axis=0))
    _mark(ax, noiseless, 0.98, marker="^", color=RED, label="infinite")
    ax.axhline(floor, label="mean of pure noise", **_THRESHOLD_STYLE)
    x = _sample_axis(ax, result.start, result.start + result.snr.shape[1], result.source)
    title = f"SNR of {result.labels}, {result.traces:,} {result.source} traces"
    return finish(ax, title, x, "signal-to-noise ratio")


def _draw_family(ax: Axes, curves: Floats, start: int, label: str, peak_label: str) -> None:
    for index, curve in enumerate(curves):
        draw_curve(ax, curve, start, color=BLUE, alpha=0.45, label=None if index else label)
    peaks = np.abs(curves).argmax(axis=1)
    heights = curves[np.arange(len(curves)), peaks]
    ax.plot(start + peaks, heights, "o", color=ORANGE, markersize=4, label=peak_label)


def plot_timings(result: "TimingResult", ax: Axes | None) -> Axes:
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
        edges = np.arange(low - 0.5 - 2 * step, high + 3 * step, step)
        ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    else:
        margin = (high - low or high or 1) / _HISTOGRAM_BINS
        edges = np.linspace(low - margin, high + margin, _HISTOGRAM_BINS)
    styles: list[dict[str, Any]] = [
        {"color": BLUE, "fill": True, "alpha": 0.5},
        {"color": RED, "linewidth": 1.4},
    ]
    for group, row in enumerate(counts):
        shares = np.histogram(values, edges, weights=row / max(row.sum(), 1))[0]
        ax.stairs(shares, edges, label=f"class {group} ({row.sum():,})", **styles[group])
    hidden = int(counts[:, values > edges[-1]].sum())
    ax.ticklabel_format(axis="x", useOffset=False)
    x = f"time ({result.unit})"
    if hidden:
        x += f"; {hidden:,} slower runs are not shown"
    title = f"Timing of {counts.sum():,} {result.source} runs: {result.verdict}"
    return finish(ax, title, x, "share of the class")


def plot_timing_history(result: "TimingResult", ax: Axes | None) -> Axes:
    ax = new_axes(ax)
    ax.plot(*result.history.T, ".-", color=BLUE, label="largest finite |t|", clip_on=False)
    ax.axhline(result.threshold, label=f"threshold {result.threshold:g}", **_THRESHOLD_STYLE)
    ax.set_xscale("log")
    ax.set_ylim(0, 1.1 * max(result.threshold, result.history[:, 1].max()))
    title = f"Timing tests on {result.source} runs: {result.verdict}"
    return finish(ax, title, "measurements", "|t|")
