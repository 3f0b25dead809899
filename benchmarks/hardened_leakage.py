"""Test hardened Fantomas on noise-free emulated traces under `strict`. Prints Markdown.

python benchmarks/hardened_leakage.py first-order   10,000,000 traces a run, with and without tables
python benchmarks/hardened_leakage.py terms         1,000,000 traces for each leakage term alone
python benchmarks/hardened_leakage.py pairs         the pair test in round 1, with 2 and 3 shares
"""

import argparse
from typing import Any

import fantomlab

TARGETS = "fantomas/hardened", "fantomas/hardened-ct"
MODEL = "strict"
KEY = "2b7e151628aed2a6abf7158809cf4f3c"
CLASSES = "zeros", "cancelling", "key"
"""The default runs of `assess`, in their order."""


def assess(target: str, traces: int, **options: Any) -> Any:
    """The t-tests alone, decided once."""
    options |= {"audit": False, "attack": False, "looks": 1, "progress": False}
    return fantomlab.assess(target, traces=traces, key=KEY, seed=1, noise=0, model=MODEL, **options)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def outcome(run: Any) -> tuple[str, ...]:
    test = run.power
    return f"{sum(test.traces):,}", f"{test.max_abs_t:.2f}", f"{test.threshold:.2f}", test.verdict


def controls(result: Any) -> str:
    return ", ".join(each.name for each in result.controls if not each.passed) or "passed"


def first_order(traces: int | None) -> None:
    heading("Target", "Classes", "Traces", "Largest t", "Threshold", "Verdict", "Controls")
    for target in TARGETS:
        result = assess(target, traces or 10_000_000)
        for name, run in zip(CLASSES, result.runs, strict=False):  # a leak ends them
            row(f"`{target}`", f"`{name}`", *outcome(run), controls(result))


def terms(traces: int | None) -> None:
    heading("Term", "Traces", "Largest t", "Threshold", "Verdict", "Controls")
    every_term = fantomlab.explain(TARGETS[0], KEY, KEY, model=MODEL).terms
    for term in every_term:
        weights = dict.fromkeys(every_term, 0) | {term: 1}
        inputs = ["fixed-vs-random-key"]  # which varies the key's shares as well as every state
        result = assess(TARGETS[0], traces or 1_000_000, weights=weights, inputs=inputs)
        row(f"`{term}`", *outcome(result.runs[0]), controls(result))


def pairs(traces: int | None) -> None:
    heading("Target", "Shares", "Samples", "Traces", "Largest t", "Threshold", "Verdict")
    for target in TARGETS:
        for shares, count in ((2, 10_000), (3, traces or 1_000_000)):
            stop = fantomlab.explain(target, KEY, KEY, shares=shares).regions("round")[0].stop
            tests = {"pairs": True, "order": 2, "window": (0, stop)}
            classes = {"inputs": ["fixed-vs-random"], "fixed": [KEY]}
            runs = assess(target, count, shares=shares, **tests, **classes).runs
            strongest = max(runs, key=lambda run: run.power.max_abs_t)
            row(f"`{target}`", shares, f"0:{stop}", *outcome(strongest))


EXPERIMENTS = {"first-order": first_order, "terms": terms, "pairs": pairs}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("--traces", type=int)
    arguments = parser.parse_args()
    EXPERIMENTS[arguments.experiment](arguments.traces)
