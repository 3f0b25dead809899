"""The figures of attacks and of success rates."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from fantomlab._core import Floats, Regions, plural
from fantomlab._report.figures.axes import (
    BLUE,
    GREEN,
    KEY_OUTCOMES,
    ORANGE,
    THRESHOLD_STYLE,
    draw_curve,
    finish,
    new_axes,
)
from fantomlab._report.figures.statistics import PREPROCESSED, draw_family, sample_axis

if TYPE_CHECKING:
    from fantomlab._assessment import (
        CpaResult,
        GuessCurves,
        Profile,
        ProfiledResult,
        RankCurve,
        SuccessResult,
    )

_ATTACKS = {"difference of means": "DPA", "mutual information (bits)": "MIA"}
_MOST_GUESSES_DRAWN = 256


def plot_cpa(result: "CpaResult", ax: Axes | None, regions: Regions, quantity: str) -> Axes:
    ax = new_axes(ax)
    start, stop = result.window
    curves = result.correlations if result.differences is None else result.differences
    label = f"top guess of each {'S-box' if result.cipher else 'part'}"
    if result.order == 2 and curves.any():
        start, stop = _draw_pairs(ax, curves, start, label)
    else:
        draw_family(ax, curves, start, label, "its peak")
    if result.differences is None:  # Noise gives each sample another difference.
        ax.axhline(result.noise_peak, label="reach of pure noise", **THRESHOLD_STYLE)
    if quantity == "correlation":
        ax.axhline(-result.noise_peak, **THRESHOLD_STYLE)
    ax.autoscale_view(scalex=False)  # or such a line may lie on the very edge
    x = sample_axis(ax, start, stop, result.source, regions)
    x = PREPROCESSED if result.sample_numbers else x
    if result.order == 2:
        x += ", the first of each pair that was attacked"
    attack = _ATTACKS.get(quantity, "CPA")
    attack = f"Second-order {attack}" if result.order == 2 else attack
    attack = f"{attack} of {result.cipher}" if result.cipher else attack
    title = f"{attack}, {result.traces:,} {result.source} traces: {KEY_OUTCOMES[result.verified]}"
    return finish(ax, title + (", doubtful" if result.doubtful else ""), x, quantity)


def _draw_pairs(ax: Axes, curves: Floats, start: int, label: str) -> tuple[int, int]:
    """As dots, since a sample at which no attacked pair starts has no value. Gives their span."""
    parts, columns = np.nonzero(curves)
    ax.plot(start + columns, curves[parts, columns], ".", color=BLUE, ms=3, alpha=0.45, label=label)
    parts = np.unique(parts)
    peaks = np.abs(curves[parts]).argmax(axis=1)
    style: dict[str, Any] = {"color": ORANGE, "markersize": 4, "clip_on": False}
    ax.plot(start + peaks, curves[parts, peaks], "o", label="its peak", **style)
    return start + int(columns.min()), start + int(columns.max()) + 1


def plot_guess_curves(curves: "GuessCurves", ax: Axes | None) -> Axes:
    ax = new_axes(ax)
    x, values, best, known = curves.x, curves.values, curves.best, curves.known

    def draw(guess: int, **style: Any) -> None:
        if (np.diff(x) == 1).all() and len(x) > 1:
            draw_curve(ax, values[guess], x[0], **style)
        else:
            ax.plot(x, values[guess], **{"linewidth": 0.7, "marker": ".", "ms": 2, **style})

    others = [guess for guess in range(len(values)) if guess not in (best, known)]
    label = "other guesses"
    if len(others) > _MOST_GUESSES_DRAWN:
        heights = values[:, -1] if curves.x_label == "traces" else np.abs(values).max(axis=1)
        others = sorted(others, key=lambda guess: -heights[guess])[:_MOST_GUESSES_DRAWN]
        label = f"the {len(others)} strongest others"
    for index, guess in enumerate(others):
        draw(guess, color="0.7", alpha=0.6, label=None if index else label)
    if known not in (None, best):
        draw(known, color=GREEN, linewidth=1.1, label=f"known {known:02x}")
    label = f"best {best:02x}" + (", as known" if known == best else "")
    draw(best, color=ORANGE, linewidth=1.1, label=label)
    if curves.x_label == "traces":
        _count_axis(ax.xaxis)
    else:
        ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    title = f"Every guess of part {curves.part}, on {curves.source} traces"
    return finish(ax, title, curves.x_label, curves.y_label)


def plot_rank_curve(curve: "RankCurve", ax: Axes | None) -> Axes:
    ax = new_axes(ax)
    lines = ax.plot(curve.counts, curve.ranks, color=BLUE, alpha=0.35, lw=0.9, clip_on=False)
    lines[0].set_label("each part")
    worst = curve.ranks.max(axis=1)
    ax.plot(curve.counts, worst, ".-", color=ORANGE, label="the worst", clip_on=False)
    if needed := curve.traces_needed:
        ax.axvline(needed, label=f"all first from {needed:,}", **THRESHOLD_STYLE)
    _count_axis(ax.xaxis)
    _count_axis(ax.yaxis)
    ax.set_ylim(1, max(1.2 * worst.max(), 2))
    return finish(ax, f"Rank of the {curve.against}, on {curve.source} traces", "traces", "rank")


def _count_axis(axis: Axis) -> None:
    assert axis.axes is not None
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axis.set_minor_formatter(NullFormatter())


def plot_scores(result: "ProfiledResult", ax: Axes | None) -> Axes:
    ax = new_axes(ax)
    ordered = np.sort(result.scores, axis=1) / np.log(2)
    behind = ordered[:, :-1] - ordered[:, -1:]
    parts = np.arange(len(behind))
    others = np.repeat(parts, behind.shape[1]), behind.ravel()
    ax.plot(*others, "_", color=BLUE, alpha=0.3, markersize=12, label="other guesses")
    ax.plot(parts, np.zeros(len(parts)), "o", color=ORANGE, label="top guess")
    ax.set_xticks(parts)
    title = f"Profiled attack on {result.cipher}, {result.traces:,} {result.source} traces"
    y = "log2 of likelihood, against the top guess"
    return finish(ax, f"{title}: {KEY_OUTCOMES[result.verified]}", "S-box", y)


def plot_information(profile: "Profile", ax: Axes | None) -> Axes:
    ax = new_axes(ax)
    parts = np.arange(len(profile.perceived_information))
    ax.bar(parts, profile.perceived_information, yerr=profile.standard_error, color=BLUE)
    ax.set_xticks(parts)
    title = f"Profile by {profile.method}, from {profile.traces:,} {profile.source} traces"
    return finish(ax, title, "S-box", "perceived information (bits a trace)")


def plot_success(result: "SuccessResult", ax: Axes | None, label: str | None) -> Axes:
    ax = new_axes(ax)
    counts, level = result.counts, f"{100 * result.confidence:g} % intervals"
    (line,) = ax.plot(counts, result.guessing_entropy, ".-", label=label, clip_on=False)
    ax.fill_between(counts, *result.entropy_interval.T, color=line.get_color(), alpha=0.2, lw=0)
    ax.set_ylim(0, result.key_bits)
    _count_axis(ax.xaxis)
    if label is None:
        line.set_color(BLUE)
        ax.yaxis.label.set_color(BLUE)
        rates = ax.twinx()
        rates.plot(counts, result.success_rate, ".-", color=ORANGE, clip_on=False)
        rates.fill_between(counts, *result.success_interval.T, color=ORANGE, alpha=0.2, lw=0)
        rates.set_ylim(0, 1)
        rates.set_ylabel("success rate", color=ORANGE)
        rates.spines["top"].set_visible(False)
    title = f"{plural(len(result.ranks), 'experiment')} on {result.source} traces, with {level}"
    return finish(ax, title, "traces", "guessing entropy (bits)")
