"""Fantomas and Robin beside the masked ciphers of Tornado and of Goudarzi and Rivain, emulated.

    python analysis/rivals.py [PART ...]

Prints the manual's tables on rivals and draws their figures. The parts are proofs, word-sliced,
bitsliced, quadratics, ranking, criteria and verdicts; the last takes twenty minutes.
"""

import argparse
import json
import re
import subprocess
import sys
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

import fantomlab
from fantomlab.masking import criteria, load_circuit, prove

HERE = Path(__file__).resolve().parent
FIGURES = HERE.parent / "docs" / "figures"
PUBLISHED = tomllib.loads((HERE / "rivals.toml").read_text(encoding="utf-8"))
CIPHERS = ["fantomas", "robin", *PUBLISHED["bitsliced"]["rng-fast"], "aes128", "present80"]

TORNADO_SHARES = (1, 4, 8, 16, 32, 64, 128)
FITTED_SHARES = (2, 3, 4, 6, 8, 10)
RANKED_SHARES = (2, 4, 8, 16)
BOARD = "stm32f4"
TEST: dict[str, Any] = {"noise": 0, "seed": 1, "attack": False, "audit": False, "progress": False}
TEST |= {"board": BOARD, "generator": "rng-fast"}
CYCLES_A_RUN, FEWEST_TRACES, MOST_TRACES = 200_000_000, 2_000, 20_000

Rows = Iterator[Sequence[object]]


def polynomial_targets() -> list[str]:
    listing = subprocess.check_output([sys.executable, "-m", "fantomlab", "list", "--json"])
    methods = re.compile(rf"({'|'.join(CIPHERS)})/(rp|khl|fg|crv|decomposition)(-.*)?")
    return sorted(filter(methods.fullmatch, json.loads(listing)["targets"]))


def cycles(target: str, shares: int, generator: str = "rng-fast") -> int:
    return fantomlab.cost(target, shares=shares, board=BOARD, generator=generator).cycles


def per_byte(target: str, shares: int, generator: str = "rng-fast") -> float:
    return fantomlab.cost(target, shares=shares, board=BOARD, generator=generator).cycles_per_byte


def short(count: float) -> str:
    if count >= 999_500:
        scale, unit = 1_000_000, "M"
    elif count >= 999.5:
        scale, unit = 1000, "k"
    else:
        scale, unit = 1, ""
    return f"{count / scale:#.3g}".rstrip(".") + unit


def proofs() -> Rows:
    yield "Circuit", "Products", "Register model", "Seconds", "Bit model", "Seconds"
    for name in (*CIPHERS, "aes128_expanded", "present80_expanded"):
        row: list[object] = [f"`{name}`", load_circuit(name).count()["product"]]
        for proof in (prove(name, model=model) for model in ("register", "bit")):
            row += ["secure" if proof.secure else f"{proof.refreshes} refreshes"]
            row += [f"{proof.seconds:.2f}"]
        yield row


def tornado(slicing: str) -> Rows:
    """Each cell has our cycles and then the article's, and is bold where we are not faster."""
    tables = PUBLISHED[slicing]
    suffix, measure = ("-x8", per_byte) if slicing == "bitsliced" else ("", cycles)
    columns = TORNADO_SHARES[: max(map(len, tables["rng-fast"].values()))]
    yield "Primitive", "RNG", "No masks", f"{columns[1]} shares", *columns[2:]
    for name, generator in product(tables["rng-fast"], tables):
        cells = []
        for shares, theirs in zip(columns, tables[generator][name], strict=False):
            variant = "hardened" if shares > 1 else "unmasked"
            ours = measure(f"{name}/{variant}{suffix}", shares, generator)
            mark = "**" if ours >= theirs else ""
            cells.append(f"{mark}{short(ours)}{mark} / {short(theirs)}")
        yield f"`{name}`", generator[4:], *cells, *[""] * (len(columns) - len(cells))


def quadratics() -> Rows:
    def formula(terms: Iterable[float]) -> str:
        return "{:,.0f} d² + {:,.0f} d + {:,.0f}".format(*terms).replace("+ -", "- ")

    yield "Target", "Our fit", "Worst misfit", "Table 3", "Ours / theirs at d = 2", "At d = 10"
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    panels = figure.subplot_mosaic([["aes128_expanded", "present80_expanded"]], sharey=True)
    smooth = np.linspace(FITTED_SHARES[0], FITTED_SHARES[-1])
    for target, theirs in PUBLISHED["goudarzi-rivain"].items():
        counts = np.array([cycles(target, shares) for shares in FITTED_SHARES])
        # Weighted, or the largest share count alone would decide the fit.
        ours = np.polyfit(FITTED_SHARES, counts, 2, w=1 / counts)
        misfit = np.abs(np.polyval(ours, FITTED_SHARES) / counts - 1).max()
        ratios = (f"{ratio:.2f}" for ratio in (counts / np.polyval(theirs, FITTED_SHARES))[[0, -1]])
        yield f"`{target}`", formula(ours), f"{misfit:.1%}", formula(theirs), *ratios
        cipher, _, method = target.partition("/")
        ax = panels[cipher]
        (line,) = ax.plot(FITTED_SHARES, counts, "o", label=method)
        ax.semilogy(smooth, np.polyval(ours, smooth), color=line.get_color())
        ax.semilogy(smooth, np.polyval(theirs, smooth), "--", color=line.get_color())
        ax.set(title=cipher, xlabel="shares")
        ax.legend()
    figure.suptitle("Modelled Cortex-M4 cycles and their fit; dashed: Goudarzi and Rivain, on ARM7")
    figure.supylabel("cycles a block")
    figure.savefig(FIGURES / "rivals-quadratics.png", dpi=90)


def ranking() -> Rows:
    """Cycles a byte, cheapest first at the most shares."""
    polynomial = polynomial_targets()
    groups = {
        "one block": [f"{name}/hardened" for name in CIPHERS],
        "bitsliced, eight blocks": [f"{name}/hardened-x8" for name in CIPHERS],
        "polynomial methods": polynomial,
    }
    yield "Target", f"{RANKED_SHARES[0]} shares", *RANKED_SHARES[1:]
    figure = Figure(figsize=(13, 7), layout="constrained")
    panels = figure.subplots(1, len(groups), sharey=True)
    for ax, (title, targets) in zip(panels, groups.items(), strict=True):
        costs = {name: [per_byte(name, shares) for shares in RANKED_SHARES] for name in targets}
        for name in sorted(targets, key=lambda name: costs[name][-1]):
            yield f"`{name}`", *map(short, costs[name])
            ours = name.startswith(("fantomas/", "robin/"))
            label = name if targets is polynomial else name.partition("/")[0]
            colour = colormaps["tab20"](targets.index(name) % 20)
            ax.loglog(RANKED_SHARES, costs[name], color=colour, lw=3 if ours else 1.2, label=label)
        ax.set_xticks(RANKED_SHARES, list(map(str, RANKED_SHARES)))
        ax.set_xticks([], minor=True)
        ax.set(title=title, xlabel="shares")
        ax.legend(fontsize=8, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.11))
    figure.suptitle("Cost of masking on an emulated Cortex-M4; each legend is cheapest first")
    panels[0].set_ylabel("modelled cycles a byte")
    figure.savefig(FIGURES / "rivals-cost.png", dpi=90)


def design_criteria() -> Rows:
    s_box = ("S-box bits", "S-box ANDs", "Differential uniformity", "Linearity", "Degree")
    yield "Cipher", "ANDs a byte", *s_box, "Branch number"
    for c in sorted(map(criteria, CIPHERS), key=lambda c: c.ands_per_byte):
        figures = c.s_box_bits, c.s_box_ands, c.differential_uniformity, c.linearity, c.degree
        bound = "" if c.branch_number_exact else "at most "
        branches = f"{bound}{c.branch_number}" if c.branch_number else "none"
        mark = " †" if c.reduced else ""
        yield f"`{c.name}`{mark}", f"{c.ands_per_byte:.0f}", *figures, branches


def verdicts() -> Rows:
    yield "Target", "Traces a run", "`value`", "`pipeline`"
    compiled = product(("hardened", "masked", "hardened-x8"), CIPHERS)
    for target in (*(f"{name}/{variant}" for variant, name in compiled), *polynomial_targets()):
        traces = np.clip(round(CYCLES_A_RUN // cycles(target, 2), -3), FEWEST_TRACES, MOST_TRACES)
        cells = []
        for model in ("value", "pipeline"):
            result = fantomlab.assess(target, model=model, traces=int(traces), **TEST)
            if result.verdict == "no-leak-found":
                cells.append(f"{result.verdict} ({result.detectable_effect:.2f})")
            else:
                cells.append(result.verdict)
        yield f"`{target}`", f"{traces:,}", *cells


PARTS: dict[str, Callable[[], Rows]] = {
    "proofs": proofs,
    "word-sliced": partial(tornado, "word-sliced"),
    "bitsliced": partial(tornado, "bitsliced"),
    "quadratics": quadratics,
    "ranking": ranking,
    "criteria": design_criteria,
    "verdicts": verdicts,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}; choose from {', '.join(PARTS)}")
    for part in parts:
        print(f"\n## {part}\n")
        for number, row in enumerate(PARTS[part]()):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if number == 0:
                print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
