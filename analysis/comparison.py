"""Every Fantomas variant against every test and attack, from one seed, on the emulator.

    python analysis/comparison.py

Prints the table of docs/comparison.md and draws its figure.
"""

from pathlib import Path

from matplotlib.figure import Figure

import fantomlab
from fantomlab._catalogue.sources import shipped_sources

FIGURE = Path(__file__).resolve().parents[1] / "docs" / "figures" / "comparison.png"
NOISE = (4.5, 18.0)


def main() -> None:
    names = sorted([*shipped_sources(), "fantomas/hardened"])
    targets = [name for name in names if name.startswith("fantomas/")]
    targets.sort(key=lambda name: ("hardened" in name, "masked" in name))
    result = fantomlab.compare(targets, shares=(2, 3, 4), noise=NOISE, seed=1)
    print(result)
    figure = Figure(figsize=(11, 6.2), layout="constrained")
    axes = figure.subplots(1, len(NOISE), sharey=True)
    for ax, noise in zip(axes, NOISE, strict=True):
        result.plot(ax, noise=noise)
    axes[0].get_legend().remove()
    figure.savefig(FIGURE, dpi=100)


if __name__ == "__main__":
    main()
