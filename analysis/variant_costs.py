"""The cost of every variant beside the paper's, as Markdown tables, and the plot against shares.

python analysis/variant_costs.py                 the tables and docs/figures/masking-cost.png
python analysis/variant_costs.py --masks 1000000 first-order tests of `masked` in the value model

The paper is Cruz, Guimaraes and Aranha's on Fantomas: tables 1 and 3, figures 3 and 4, section 6.
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import fantomlab

FIGURE = Path(__file__).resolve().parents[1] / "docs" / "figures" / "masking-cost.png"
CORES = ("m0", "m3", "m4")
BLUE, ORANGE, GREEN = "#0072B2", "#E69F00", "#009E73"
ALPHA = 1e-5

# Cycles per byte, and flash bytes, on the M0+, M3 and M4.
PAPER = {
    "table": ((265, 170, 129), (1658, 1618, 1618)),
    "table-x2": ((205, 143, 114), (3208, 3364, 3238)),
    "compact": ((402, 288, 211), (982, 954, 954)),
    "preload": ((354, 244, 182), (1830, 1798, 1798)),
    "ct-parity": ((1133, 616, 491), (1018, 974, 970)),
    "ct-parity-x2": ((1074, 566, 456), (2348, 2524, 2398)),
}
VARIANTS = (*PAPER, "ct", "ct-parity-ise", "masked", "masked-ct")

# Cycles per block on a Cortex-A15, without random generation.
SHARES = range(2, 11)
PAPER_MASKED = {
    "masked": (17285, 19534, 29543, 38074, 46664, 59015, 73739, 91238, 108276),
    "masked-ct": (31382, 36743, 53191, 68424, 82970, 101782, 125908, 148323, 169223),
}


@cache
def measure(variant: str, **options: Any) -> Any:
    return fantomlab.cost(f"fantomas/{variant}", max_cycles=20_000_000, **options)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        cells = (f"{cell:,.0f}" if isinstance(cell, int | float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    print()


def variant_row(variant: str, core: str) -> list[object]:
    operation = "ctr" if variant.endswith("-x2") else "cbc-encrypt"
    ours = measure(variant, core=core, operation=operation)
    speed: int | str = ""
    flash: int | str = ""
    if variant in PAPER:
        speed, flash = (column[CORES.index(core)] for column in PAPER[variant])
    sizes = ours.flash_bytes, flash, ours.stack_bytes
    random = (ours.random_bytes or 0) * 16 // ours.message_bytes
    return [f"`{variant}`", core.upper(), ours.cycles_per_byte, speed, *sizes, random]


def print_variants() -> None:
    cases = [case for case in product(VARIANTS, CORES) if case != ("ct-parity-ise", "m0")]
    header = "Variant,Core,Cycles per byte,Paper,Flash,Paper,Stack,Random bytes a block"
    print_table(header.split(","), (variant_row(*case) for case in cases))


def print_extensions() -> None:
    cached = {"board": "stm32f4", "wait_states": 5, "data_cache": True}
    software, hardware = measure("ct-parity").cycles, measure("ct-parity-ise").cycles
    through, past = measure("table", **cached), measure("table", **cached, uncached_tables=True)
    saved, added = 100 * (1 - hardware / software), 100 * (past.cycles / through.cycles - 1)
    rows = [
        ("Parity instruction", software, hardware, f"{saved:.0f} % fewer", "62 % gain"),
        ("Uncached tables", through.cycles, past.cycles, f"{added:.0f} % more", "25 % slowdown"),
    ]
    print_table(("Cycles a block", "Without", "With", "Cortex-M model", "Paper, NIOS II"), rows)


def masking_curves() -> dict[str, list[int]]:
    def alone(variant: str) -> list[int]:
        return [measure(variant, shares=n).cycles_without_random or 0 for n in SHARES]

    def total(**options: Any) -> list[int]:
        return [measure("masked", shares=n, **options).cycles for n in SHARES]

    return {
        "`masked` alone": alone("masked"),
        "with xoshiro": total(),
        "with the F4's RNG": total(board="stm32f4", generator="rng"),
        "with Hash_DRBG": total(generator="drbg"),
        "`masked-ct` alone": alone("masked-ct"),
    }


def print_masking(curves: dict[str, list[int]]) -> None:
    random = [measure("masked", shares=n).random_bytes for n in SHARES]
    header = ["Shares", "Random bytes", *curves, *(f"Paper's `{name}`" for name in PAPER_MASKED)]
    print_table(header, zip(SHARES, random, *curves.values(), *PAPER_MASKED.values(), strict=True))


def plot_masking(curves: dict[str, list[int]]) -> None:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    for name, colour in zip(list(curves)[:4], (BLUE, GREEN, ORANGE, "black"), strict=True):
        left.semilogy(SHARES, curves[name], "o-", color=colour, label=name.replace("`", ""))
    for name, colour in zip(PAPER_MASKED, (BLUE, ORANGE), strict=True):
        right.plot(SHARES, curves[f"`{name}` alone"], "o-", color=colour, label=name)
        right.plot(SHARES, PAPER_MASKED[name], "x:", color=colour, label="paper, on a Cortex-A15")
    for ax, title in ((left, "The cost of randomness"), (right, "Without random generation")):
        ax.set(title=f"{title} (emulated M4)", xlabel="shares", ylabel="cycles per block")
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(frameon=False, fontsize="small")
    left.set_ylim(bottom=2e3)
    left.legend(frameon=False, fontsize="small", ncols=2, loc="lower right")
    figure.savefig(FIGURE, dpi=110)


def mask_rows(traces: int) -> Iterator[list[object]]:
    def row(toolchain: str, opt: str, masks: str, test: Any) -> list[object]:
        figures = f"{test.max_abs_t:.2f}", f"{test.threshold:.2f}", test.verdict
        return [toolchain, f"-O{opt}", masks, sum(test.traces), *figures]

    options: dict[str, Any] = {"model": "value", "noise": 0, "seed": 1, "progress": False}
    options["inputs"] = "fixed-vs-random"
    unmasked = fantomlab.record("fantomas/masked", traces=1000, masks=False, **options)
    yield row("zig", "2", "off", fantomlab.tvla(unmasked, alpha=ALPHA))

    # `assess` stores no traces. It gives half of its alpha to a timing test.
    options |= {"traces": traces, "alpha": 2 * ALPHA, "looks": 1, "attack": False}
    options["fixed"] = unmasked.provenance["schedule"]["fixed"]
    for toolchain, opt in product(("zig", "gcc"), "123s"):
        result = fantomlab.assess("fantomas/masked", toolchain=toolchain, opt=opt, **options)
        yield row(toolchain, opt, "on", result.runs[0].power)


def print_masks(traces: int) -> None:
    header = ("Toolchain", "Level", "Masks", "Traces", "Largest t", "Threshold", "Verdict")
    print_table(header, mask_rows(traces))


def main() -> None:
    parser = argparse.ArgumentParser(description="The cost of every variant.")
    parser.add_argument("--masks", type=int, metavar="TRACES", help="test the masks instead")
    if traces := parser.parse_args().masks:
        print_masks(traces)
        return
    print_variants()
    print_extensions()
    curves = masking_curves()
    print_masking(curves)
    plot_masking(curves)


if __name__ == "__main__":
    main()
