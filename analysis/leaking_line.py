"""The README's picture: a trace of masked C, its t-test, and the line behind the highest peak.

python analysis/leaking_line.py
"""

import argparse
import textwrap
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fantomlab

ROOT = Path(__file__).resolve().parents[1]
TARGET = "fantomas/masked"
AROUND = 70
"""Samples on each side of the leak."""
RED = "#c0392b"


def main() -> None:
    argparse.ArgumentParser(description=__doc__.splitlines()[0]).parse_args()
    result = fantomlab.assess(TARGET, traces=4000, seed=1, audit=False, progress=False)
    test, leak = result.runs[0].power, result.leaks[0]
    assert result.trace is not None
    t = np.abs(test.t).ravel()
    peak = max(leak.samples, key=lambda sample: t[sample])
    shown = np.arange(max(peak - AROUND, 0), min(peak + AROUND, len(t)))

    figure = Figure(figsize=(9, 4.3), layout="constrained")
    power, statistic, source = figure.subplots(3, height_ratios=(2, 2, 2.6))
    power.plot(shown, result.trace[shown], linewidth=1)
    power.set_title(f"{TARGET}, emulated: {result.verdict}", loc="left")
    power.set(ylabel="power", xticks=[], yticks=[])
    statistic.plot(shown, t[shown], color="0.25", linewidth=1)
    statistic.axhline(test.threshold, color="0.25", linestyle="--", linewidth=0.8)
    statistic.text(shown[0], 1.3 * test.threshold, " threshold", fontsize=8, va="bottom")
    statistic.set(ylabel="|t|")
    statistic.set_xlabel("cycle", loc="right")
    for ax in power, statistic:
        ax.axvspan(peak - 1, peak + 1, color=RED, alpha=0.25, linewidth=0)
        ax.set_xlim(shown[0], shown[-1])
        ax.spines[["top", "right"]].set_visible(False)

    assert leak.file
    assert leak.line
    lines = (ROOT / leak.file).read_text("utf-8").splitlines()[leak.line - 2 : leak.line + 1]
    source.set(ylim=(5.6, -0.4))
    source.axis("off")
    source.text(0, 0, f"{leak.file}:{leak.line}", weight="bold", va="center", color=RED)
    source.axhspan(1.5, 2.5, color=RED, alpha=0.15, linewidth=0)
    for row, line in enumerate(textwrap.dedent("\n".join(lines)).splitlines(), 1):
        source.text(0, row, f"{leak.line - 2 + row:4}  {line}", family="monospace", va="center")
    cause = textwrap.fill(f"{leak.instruction}: {leak.cause}".replace("`", ""), 120)
    source.text(0, 4.6, cause, va="center", color=RED)
    figure.savefig(ROOT / "docs" / "figures" / "leaking-line.png", dpi=100)


if __name__ == "__main__":
    main()
