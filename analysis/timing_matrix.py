"""Timing verdicts of the variants on every board, toolchain and level, as Markdown tables.

python analysis/timing_matrix.py [--host]

`--host` prints the verdicts on this computer instead, which vary from run to run.
"""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

import fantomlab

FIGURES = Path(__file__).resolve().parents[1] / "docs" / "figures"
VARIANTS = ("table", "compact", "preload", "ct", "ct-parity")
BOARDS: dict[str, dict[str, Any]] = {
    "STM32F0": {"board": "stm32f0"},
    "STM32F3": {"board": "stm32f3"},
    "STM32F4, flash cache": {"board": "stm32f4", "wait_states": 5, "data_cache": True},
}
TOOLCHAINS = ("zig", "gcc")
LEVELS = "0123s"


def run(variant: str, **options: Any) -> Any:
    return fantomlab.timing(f"fantomas/{variant}", seed=1, progress=False, **options)


def cell(variant: str, **options: Any) -> str:
    found = run(variant, measurements=512, **options).to_json()
    if found["verdict"] != "leak":
        return "clean" if found["verdict"] == "no-leak-found" else "inconclusive"
    kinds = {"A": "secret_addresses", "B": "secret_branches", "L": "secret_latencies"}
    counts = [f"{letter}{found[name]}" for letter, name in kinds.items() if found[name]]
    if not found["cycles_constant"]:
        counts.append("T")
    return " ".join(counts)


def emulated() -> None:
    print(f"| Variant | Board | Toolchain | {' | '.join(f'-O{level}' for level in LEVELS)} |")
    print("|---" * (3 + len(LEVELS)) + "|")
    for variant, board, toolchain in product(VARIANTS, BOARDS, TOOLCHAINS):
        cells = [cell(variant, toolchain=toolchain, opt=opt, **BOARDS[board]) for opt in LEVELS]
        print(f"| `{variant}` | {board} | {toolchain} | {' | '.join(cells)} |", flush=True)
    FIGURES.mkdir(exist_ok=True)
    figure = run("table", **BOARDS["STM32F4, flash cache"]).figure()
    figure.savefig(FIGURES / "timing-flash-cache.png", dpi=100)


def on_host() -> None:
    print("| Variant | Warm | Evicted |\n|---|---|---|")
    for variant in VARIANTS:
        results = [run(variant, board="host", evict=evict) for evict in (False, True)]
        cells = [f"{r.verdict}, t = {r.times.max_abs_t:.1f}" for r in results if r.times]
        print(f"| `{variant}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", action="store_true")
    if parser.parse_args().host:
        on_host()
    else:
        emulated()
