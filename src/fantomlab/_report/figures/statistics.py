"""The figures of statistics that have a value at each sample."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from fantomlab._core import Array, Floats, Regions
from fantomlab._report.figures.axes import (
    BLUE,
    GREEN,
    ORANGE,
    PURPLE,
    RED,
    THRESHOLD_STYLE,
    draw_curve,
    draw_regions,
    finish,
    new_axes,
    of_target,
)

if TYPE_CHECKING:
    from fantomlab._analysis import SnrResult
    from fantomlab._assessment import TvlaResult

_ORDER_COLOURS = (BLUE, ORANGE, GREEN, PURPLE)
_MOST_MARKS = 2000
PREPROCESSED = "sample, after preprocessing"


def sample_axis(ax: Axes, start: int, stop: int, source: str, regions: Regions = ()) -> str:
    ax.set_xlim(start - 0.5, stop - 0.5)
    draw_regions(ax, regions)
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return "sample (emulated)" if source == "emulated" else "sample"


def _mark(ax: Axes, samples: Array | list[int], height: float, **style: Any) -> None:
    if len(samples):
        if len(samples) > _MOST_MARKS:  # one for each stretch that has any
            samples = np.asarray(samples)
            stretches = samples // (samples[-1] // _MOST_MARKS + 1)
            samples = samples[np.unique(stretches, return_index=True)[1]]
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
    ax.axhline(result.threshold, label=f"threshold ±{result.threshold:.2f}", **THRESHOLD_STYLE)
    ax.axhline(-result.threshold, **THRESHOLD_STYLE)
    certain = start + np.flatnonzero(np.isinf(result.t).any(axis=0))  # more than are listed
    certain = np.union1d(certain, result.certain)
    _mark(ax, certain, 0.98, marker="^", color=RED, label="certain (infinite t)")
    _mark(ax, result.untested, 0.02, marker="x", color="black", label="untested")
    if spans := [(first - 0.5, end - first) for first, end in result.set_aside]:
        shade = {"color": "0.55", "alpha": 0.55, "lw": 0, "zorder": 4, "label": "not judged"}
        ax.broken_barh(spans, (-top, 2 * top), **shade)  # type: ignore[arg-type]
    ax.set_ylim(-top, top)
    x = sample_axis(ax, start, stop, result.source, regions)
    x = PREPROCESSED if result.sample_numbers else x
    title = f"TVLA of {sum(result.traces):,} {result.source} traces{of_target(result._target)}"
    return finish(ax, f"{title}: {result.verdict}", x, "Welch's t")


def plot_snr(result: "SnrResult", ax: Axes | None) -> Axes:
    ax = new_axes(ax)
    floor = float(result.noise_floor.max())
    exact, threshold = np.isinf(result.snr), float(result.threshold.max())
    top = 1.1 * max(result.snr[~exact].max(initial=0), threshold)
    draw_family(ax, np.minimum(result.snr, top), result.start, "each variable", "its peak")
    noiseless = result.start + np.flatnonzero(exact.any(axis=0))
    _mark(ax, noiseless, 0.98, marker="^", color=RED, label="infinite")
    ax.axhline(threshold, label="highest threshold for a peak", **THRESHOLD_STYLE)
    ax.axhline(floor, label="mean of pure noise", color="black", ls=":", lw=1, zorder=4)
    x = sample_axis(ax, result.start, result.start + result.snr.shape[1], result.source)
    x = PREPROCESSED if result.sample_numbers else x
    title = f"SNR of {result.labels}, {result.traces:,} {result.source} traces"
    return finish(ax, title + of_target(result._target), x, "signal-to-noise ratio")


def draw_family(ax: Axes, curves: Floats, start: int, label: str, peak_label: str) -> None:
    for index, curve in enumerate(curves):
        draw_curve(ax, curve, start, color=BLUE, alpha=0.45, label=None if index else label)
    peaks = np.abs(curves).argmax(axis=1)
    heights = curves[np.arange(len(curves)), peaks]
    ax.plot(start + peaks, heights, "o", color=ORANGE, markersize=4, label=peak_label)
