"""The figure of `diff`: the old and the new result's curves, one over the other."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fantomlab._assessment import Assessment, Audit, Changes, TvlaResult
from fantomlab._report.figures.axes import (
    BLUE,
    GREEN,
    ORANGE,
    RED,
    THRESHOLD_STYLE,
    draw_curve,
    finish,
    new_axes,
)

_STYLES: tuple[dict[str, Any], ...] = (
    {"color": ORANGE, "linewidth": 2.2, "alpha": 0.7},
    {"color": BLUE, "linewidth": 0.8},
)


def plot_changes(changes: Changes, ax: Axes | None) -> Axes:
    ax = new_axes(ax)
    tests = _alike(*map(_tests, changes.results))
    if any(tests):
        labels = _draw_tests(ax, tests)
        _mark_leaks(ax, changes)
    elif any(isinstance(result, Audit) for result in changes.results):
        labels = _draw_audits(ax, changes)
    else:
        labels = _draw_times(ax, changes)
    if not ax.has_data():
        ax.text(0.5, 0.5, "neither result has curves", ha="center", transform=ax.transAxes)
    targets = dict.fromkeys(getattr(result, "target", None) for result in changes.results)
    names = " to ".join(filter(None, targets))
    return finish(ax, f"{names}: {changes.summary}" if names else changes.summary, *labels)


def _tests(result: Any) -> list[TvlaResult]:
    tests = [run.power for run in result.runs] if isinstance(result, Assessment) else [result]
    return [test for test in tests if isinstance(test, TvlaResult) and test.t.size]


def _alike(old: list[TvlaResult], new: list[TvlaResult]) -> list[list[TvlaResult]]:
    """Those that both made, if the first leak ended one plan sooner."""
    count = min(len(old), len(new)) or None
    return [old[:count], new[:count]]


def _draw_tests(ax: Axes, tests: list[list[TvlaResult]]) -> tuple[str, str]:
    every = [test for own in tests for test in own]
    top = 1.15 * max(max(test.max_abs_t, test.threshold) for test in every)
    for name, own, style in zip(("old", "new"), tests, _STYLES, strict=True):
        if not own:
            continue
        curves = [row for test in own for row in (*test.t, test.pair_peaks) if row is not None]
        peaks = np.zeros(max(map(len, curves)))
        for curve in curves:
            peaks[: len(curve)] = np.fmax(peaks[: len(curve)], np.abs(curve))
        label = f"{name}: {max(sum(test.traces) for test in own):,} {own[0].source} traces"
        draw_curve(ax, np.minimum(peaks, top), own[0].window[0], label=label, **style)
    ax.axhline(every[-1].threshold, label="threshold", **THRESHOLD_STYLE)
    ax.set_ylim(0, 1.05 * top)
    ax.locator_params("x", integer=True)
    return "sample", "largest |t|"


def _mark_leaks(ax: Axes, changes: Changes) -> None:
    for name, marker, color, height in (("new", "v", RED, 0.98), ("fixed", "o", GREEN, 0.94)):
        leaks = [(leak.tested or leak.audited) for leak in getattr(changes, name)]
        if samples := [parts[0].samples[-1] for parts in leaks if parts]:
            style: dict[str, Any] = {"color": color, "transform": ax.get_xaxis_transform()}
            ax.plot(samples, [height] * len(samples), marker, label=f"{name} leak", **style)


def _draw_audits(ax: Axes, changes: Changes) -> tuple[str, str]:
    for name, result, style in zip(("old", "new"), changes.results, _STYLES, strict=True):
        if isinstance(result, Audit) and result.tested.strongest:
            scores = np.array([score for _, score in result.tested.strongest])
            draw_curve(ax, scores, label=f"{name}, emulated", **style)
            threshold = result.tested.threshold
    if ax.has_data():
        ax.axhline(threshold, label="threshold", **THRESHOLD_STYLE)
    ax.locator_params("x", integer=True)
    return "instruction, by address", "largest z"


def _draw_times(ax: Axes, changes: Changes) -> tuple[str, str]:
    unit = ""
    for name, result, style in zip(("old", "new"), changes.results, _STYLES, strict=True):
        if times := getattr(result, "times", None):
            unit = times.unit
            for group, counts in enumerate(times.histograms):
                shares = np.append(0, np.cumsum(counts) / max(counts.sum(), 1))
                values = np.append(times.values[0], times.values)
                label = f"{name}, {times.source}, class {group}"
                ax.step(values, shares, where="post", ls=("-", ":")[group], label=label, **style)
    return unit, "share of runs that took no longer" if unit else ""
