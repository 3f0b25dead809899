"""Every Fantomas variant against every test and attack, from one seed, on the emulator.

    python analysis/comparison.py FOLDER

Prints the manual's comparison and draws its figure. Each finished variant is saved in FOLDER, so
an interrupted study carries on. Give a new folder after changing the code or the model.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import fantomlab

FIGURE = Path(__file__).resolve().parents[1] / "docs" / "figures" / "comparison.png"
NOISE = (4.5, 18.0)
TRACES = 1_024_000  # its halves are round numbers
KEYS = 20
UNMASKED = (
    *("compact", "ct", "ct-parity", "ct-parity-ise", "ct-parity-x2", "preload", "table"),
    "table-x2",
)
REPAIRED = " repaired"
BUILDS = [
    *((name, 1) for name in UNMASKED),
    *product(("masked", "masked-ct"), (2, 3, 4)),
    *((name + REPAIRED, 2) for name in ("masked", "masked-ct")),
    *product(("hardened", "hardened-ct"), (2, 3, 4)),
]


def measure(folder: Path, build: tuple[str, int]) -> Any:
    variant, shares = build
    record = folder / f"{variant}-{shares}"
    if not record.exists():
        target = name = f"fantomas/{variant}"
        if variant.endswith(REPAIRED):
            folder.mkdir(exist_ok=True)
            source, out = name.removesuffix(REPAIRED), folder / f"{variant}.S"
            target = fantomlab.repair(source, out=out, seed=1, progress=False).out
        result = fantomlab.compare(
            [target],
            cipher="fantomas",
            shares=[shares],
            noise=NOISE,
            traces=TRACES,
            keys=KEYS,
            profiled=True,
            seed=1,
            progress=False,
        )
        replace(result, rows=[replace(row, target=name) for row in result.rows]).save(record)
    return fantomlab.load(record)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the finished variants are kept")
    with ThreadPoolExecutor(2) as pool:
        # The slowest go first, so that both threads end together.
        parts = list(pool.map(partial(measure, parser.parse_args().folder), BUILDS[::-1]))[::-1]
    result = replace(parts[0], rows=[row for part in parts for row in part.rows])
    print(result)
    figure = Figure(figsize=(11, 8), layout="constrained")
    axes = figure.subplots(1, len(NOISE), sharey=True)
    for ax, noise in zip(axes, NOISE, strict=True):
        result.plot(ax, noise=noise)
    axes[0].get_legend().remove()
    figure.savefig(FIGURE, dpi=100)


if __name__ == "__main__":
    main()
