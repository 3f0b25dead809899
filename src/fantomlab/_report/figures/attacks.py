"""The figures of profiled attacks and of success rates."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from fantomlab._core import plural
from fantomlab._report.figures.axes import BLUE, KEY_OUTCOMES, ORANGE, finish, new_axes

if TYPE_CHECKING:
    from fantomlab._assessment import Profile, ProfiledResult, SuccessResult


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
    ax.set(xscale="log", ylim=(0, result.key_bits))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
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
