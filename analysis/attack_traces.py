"""How many emulated traces each attack needs, from fixed seeds, as Markdown tables and a figure.

python analysis/attack_traces.py [blind] [variants] [attacks] [orders] [masked]
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import fantomlab

FIGURE = Path(__file__).resolve().parents[1] / "docs" / "figures" / "attack-entropy.png"
KEYS = 20
PROFILING_TRACES = 20_000
PROFILING_SEED = 1000
UNMASKED = (
    *("fantomas/table", "fantomas/table-x2", "fantomas/compact", "fantomas/preload"),
    *("fantomas/ct", "fantomas/ct-parity", "fantomas/ct-parity-x2", "robin/table"),
    "aes128/bytewise",
)


def emulate(target: str, count: int, seed: int, keys: int = 1, **options: Any) -> Any:
    rng = np.random.default_rng(seed)
    key, plaintexts = (rng.integers(0, 256, (rows, 16), np.uint8) for rows in (keys, count))
    return fantomlab.simulate(target, plaintexts, key, seed=seed, **options)


def measure(
    target: str, counts: Sequence[int], attack: Callable[..., Any], keys: int = KEYS, **options: Any
) -> Any:
    sources = (emulate(target, max(counts), seed, **options) for seed in range(keys))
    return fantomlab.success_rate(sources, counts, attack=partial(attack, search=1))


def learn(target: str, method: str, samples: int, **options: Any) -> Any:
    traces = emulate(target, PROFILING_TRACES, PROFILING_SEED, PROFILING_TRACES, **options)
    return fantomlab.profile(traces, method=method, window=(0, samples))


def curve(result: Any) -> str:
    """Cells for the traces needed, and for each count's successes and guessing entropy."""
    points = zip(result.counts, result.success_rate, result.guessing_entropy, strict=True)
    runs, needed = len(result.ranks), result.traces_needed()
    steps = "; ".join(f"{n:,}: {rate * runs:.0f}/{runs}, {bits:.1f}" for n, rate, bits in points)
    return f"{needed:,} | {steps}" if needed else f"more | {steps}"


def blind() -> Iterator[str]:
    """Whole traces, and every default."""
    yield "| Target | Keys verified from 2,000 traces | As the first candidate |\n|---|---|---|"
    for variant in ("table", "compact", "preload", "ct"):
        results = [fantomlab.cpa(emulate(f"fantomas/{variant}", 2000, s)) for s in range(KEYS)]
        found = [result.keys_tried for result in results if result.verified]
        yield f"| `fantomas/{variant}` | {len(found)}/{KEYS} | {found.count(1)}/{KEYS} |"


def variants() -> Iterator[str]:
    yield "| Target | CPA needs | Traces: successes, entropy |\n|---|---|---|"
    attack = partial(fantomlab.cpa, window=(0, 400))
    for target in UNMASKED:
        counts = (20, 50, 100) if target.startswith("aes") else (100, 200, 500)
        yield f"| `{target}` | {curve(measure(target, counts, attack, 10))} |"


def attacks() -> Iterator[str]:
    yield "| Attack | Information | Needs | Traces: successes, entropy |\n|---|---|---|---|"
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    ax, target = figure.add_subplot(), "fantomas/table"
    result = measure(target, (50, 100, 150, 200, 300), partial(fantomlab.cpa, window=(0, 300)))
    result.plot(ax, label="CPA")
    yield f"| CPA | | {curve(result)} |"
    for method, counts in (("templates", (2, 5, 10, 20, 30, 40)), ("propagation", (1, 2, 3, 4, 6))):
        learnt = learn(target, method, 300)
        result = measure(target, counts, learnt.attack)
        result.plot(ax, label=method)
        yield f"| {method} | {learnt.perceived_information.mean():.2f} | {curve(result)} |"
    figure.savefig(FIGURE, dpi=100)


def orders() -> Iterator[str]:
    """Two shares that leak only their values: whole traces, and every default."""
    yield "| Attack on 100,000 traces | Key verified | Its rank |\n|---|---|---|"
    traces = emulate("fantomas/masked", 100_000, 0, model="value")
    for order in (2, 1):
        result = fantomlab.cpa(traces, order=order)
        yield f"| order {order} | {result.verified} | {result.rank(traces.keys[0])} |"


def masked() -> Iterator[str]:
    yield "| Target, model | Attack | Needs | Traces: successes, entropy |\n|---|---|---|---|"
    target, attack = "fantomas/masked", partial(fantomlab.cpa, order=2, window=(0, 1024))
    result = measure(target, (2000, 4000, 8000), attack, 5, model="value")
    yield f"| `masked`, `value` | second-order CPA | {curve(result)} |"
    learnt = learn(target, "shares", 1024, model="value")
    result = measure(target, (1000, 2000, 4000), learnt.attack, 5, model="value")
    yield f"| `masked`, `value` | templates of shares | {curve(result)} |"
    for variant in ("masked", "masked-ct", "hardened"):
        attack = partial(fantomlab.cpa, window=(0, 1500))
        result = measure(f"fantomas/{variant}", (1000, 5000), attack, 3)
        yield f"| `{variant}`, `pipeline` | CPA | {curve(result)} |"


def main() -> None:
    tables = {table.__name__: table for table in (blind, variants, attacks, orders, masked)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="|".join(tables))
    names = parser.parse_args().tables or list(tables)
    if not set(names) <= set(tables):
        parser.error(f"choose from {', '.join(tables)}")
    for name in names:
        for line in tables[name]():
            print(line, flush=True)
        print()


if __name__ == "__main__":
    main()
