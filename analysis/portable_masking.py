"""What `assess` finds in the portable fantomas/masked, by toolchain, optimisation and shares.

python analysis/portable_masking.py [--traces N]
"""

import argparse
import shutil
from collections import Counter

import fantomlab

KEY = "2b7e151628aed2a6abf7158809cf4f3c"
LEVELS = "0123s"
SETTINGS = (("value", 2), ("pipeline", 2), ("pipeline", 3), ("pipeline", 4))


def finding(traces: int, toolchain: str, opt: str, model: str, shares: int) -> str:
    """The lowest order that leaks below the share count, with its commonest cause."""
    result = fantomlab.assess(
        "fantomas/masked",
        toolchain=toolchain,
        opt=opt,
        model=model,
        shares=shares,
        noise=0,
        inputs="fixed-vs-random",
        key=KEY,
        fixed=KEY,
        seed=1,
        looks=1,
        order=min(shares - 1, 2),
        traces=traces,
        progress=False,
    )
    if result.verdict != "leak":
        return "none found" if result.verdict == "no-leak-found" else result.verdict
    points = result.runs[0].power.leaks
    order = min(point.order or 0 for point in points)
    t = max(abs(point.t) for point in points if point.order == order)
    terms = Counter(term for leak in result.leaks for term in leak.terms).most_common(1)
    return f"order {order}, t {t:.0f}" + "".join(f", `{term}`" for term, _ in terms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--traces", type=int, default=4000)
    traces = parser.parse_args().traces
    print("| Build |", " | ".join(f"`{model}`, {n} shares" for model, n in SETTINGS), "|")
    print("|---" * (1 + len(SETTINGS)) + "|")
    for toolchain in ("zig", "gcc") if shutil.which("arm-none-eabi-gcc") else ("zig",):
        for opt in LEVELS:
            cells = [finding(traces, toolchain, opt, *setting) for setting in SETTINGS]
            print(f"| {toolchain} -O{opt} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
