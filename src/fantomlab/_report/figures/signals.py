"""Figures of spectra, and of where a capture was cut."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from fantomlab._core import Array, plural
from fantomlab._datasets import Spectrogram, Spectrum, frequency_unit
from fantomlab._report.figures.axes import BLUE, RED, THRESHOLD_STYLE, as_text, finish, new_axes

if TYPE_CHECKING:
    from fantomlab._assessment import CutTraces

_RANGE_DB = 120


def _frequency_axis(result: Spectrum | Spectrogram) -> tuple[float, str]:
    if result.sample_rate:
        return frequency_unit(result.frequencies[-1])
    return 1.0, result.frequency_unit


def _decibels(power: Array) -> Array:
    floor = power.max() * 10 ** (-_RANGE_DB / 10) or 1
    return np.asarray(10 * np.log10(np.maximum(power, floor)))


def _power_label(result: Spectrum | Spectrogram) -> str:
    if result.units and result.sample_rate:
        return f"power density (dB {result.units}\N{SUPERSCRIPT TWO}/Hz)"
    return "power density (dB)"


def plot_spectrum(result: Spectrum, ax: Axes | None = None) -> Axes:
    ax, (size, unit) = new_axes(ax), _frequency_axis(result)
    ax.plot(result.frequencies[1:] / size, _decibels(result.power)[1:], color=BLUE, linewidth=0.7)
    for line, marker in zip(result.lines, "vos^D", strict=False):
        place, level = line["frequency"] / size, 10 * np.log10(line["power"])
        label = f"{place:.5g} {unit}" if result.sample_rate else f"{place:.5g}"
        ax.plot(place, level, marker, color=RED, fillstyle="none", label=label)
    title = f"Spectrum of {plural(result.traces, f'{result.source} trace')}"
    return finish(ax, title, f"frequency ({unit})", _power_label(result))


def plot_spectrogram(result: Spectrogram, ax: Axes | None = None) -> Axes:
    ax, (size, unit) = new_axes(ax), _frequency_axis(result)
    level, top = _decibels(result.power), result.frequencies[-1] / size
    half_row = top / (len(level) - 1) / 2
    half_column = np.diff(result.samples[:2]).sum() / 2 or result.segment / 2
    left = result.samples[0] - half_column
    image = ax.imshow(
        level,
        origin="lower",
        aspect="auto",
        extent=(left, left + 2 * half_column * result.columns, -half_row, top + half_row),
        vmin=float(np.quantile(level, 0.05)),
    )
    as_text(ax.figure.colorbar(image, ax=ax, label=_power_label(result), pad=0.01).ax.yaxis.label)
    title = f"Spectrogram of {plural(result.traces, f'{result.source} trace')}"
    return finish(ax, title, "sample", f"frequency ({unit})")


def plot_cut(result: "CutTraces", ax: Axes | None = None) -> Axes:
    ax, matches = new_axes(ax), result.matches
    # Several captures are drawn end to end.
    places = matches.captures * result.capture_samples + matches.places
    for chosen, style, color, label in (
        (matches.taken, ".", BLUE, "cut out"),
        (~matches.taken, "x", RED, "passed over"),
    ):
        if chosen.any():
            ax.plot(places[chosen], matches.correlations[chosen], style, color=color, label=label)
    ax.axhline(result.min_correlation, label="min_correlation", **THRESHOLD_STYLE)
    title = f"{plural(len(result), f'{result.info.source} trace')} found by the pattern"
    return finish(ax, title, "sample of the capture", "correlation with the pattern")
