"""Measure the verdicts' false-alarm rate and power by seeded simulation, as Markdown tables.

python analysis/error_rates.py [--runs N]
"""

import argparse
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from fantomlab.analysis import ChiSquared, PairTTest, TTest, decide, detectable_effect, timing_test

SAMPLES = 1000
ANY_EFFECT = 100  # or small groups would be inconclusive for their size alone
LOOSE_ALPHA = 0.05  # high enough for a few hundred runs to measure
DISTRIBUTIONS = {
    "Gaussian": stats.norm(0, 100),
    "heavy tails (Student, 3)": stats.t(3, 0, 100),
    "weight of a byte": stats.binom(8, 0.5),
    "fair bit": stats.bernoulli(0.5),
    "rare bit (2 %)": stats.bernoulli(0.02),
}


@cache
def quantiles(distribution: str) -> NDArray[np.int16]:
    table = DISTRIBUTIONS[distribution].ppf((np.arange(1 << 16) + 0.5) / (1 << 16))
    return np.asarray(np.rint(table), np.int16)


def draw(
    rng: np.random.Generator, distribution: str, traces: int, samples: int
) -> NDArray[np.int16]:
    return quantiles(distribution).take(rng.integers(0, 1 << 16, (traces, samples), np.uint16))


def percentage(count: int, runs: int) -> str:
    return f"{100 * count / runs:.1f} %"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def false_alarms(distribution: str, sizes: tuple[int, int], runs: int) -> list[str]:
    rng = np.random.default_rng(1)
    groups = np.repeat([0, 1], sizes)
    seen: Counter[str] = Counter()
    for _ in range(runs):
        test = TTest(4)
        test.update(draw(rng, distribution, len(groups), SAMPLES), groups)
        result = test.compute()
        seen[decide(result, effect=ANY_EFFECT).verdict] += 1
        if decide(result, alpha=LOOSE_ALPHA).verdict == "leak":
            seen["loose"] += 1
        if decide(result, rule="classic").verdict == "leak":
            seen["classic"] += 1
    rates = [percentage(seen[name], runs) for name in ("loose", "leak", "inconclusive", "classic")]
    return [distribution, f"{sizes[0]:,} and {sizes[1]:,}", *rates]


def other_false_alarms(distribution: str, runs: int) -> list[str]:
    rng = np.random.default_rng(2)
    seen: Counter[str] = Counter()
    for _ in range(runs):
        traces, groups = draw(rng, distribution, 1000, 100), rng.integers(0, 2, 1000)
        for name, test in (("pairs", PairTTest((0, 100))), ("chi", ChiSquared(bins=32))):
            test.update(traces, groups)
            if decide(test.compute(), alpha=LOOSE_ALPHA).verdict == "leak":
                seen[name] += 1
        growing, looks = TTest(), []
        for rows in np.split(np.arange(1000), 10):
            growing.update(traces[rows], groups[rows])
            looks.append(growing.compute())
        for name, declared in (("declared", 10), ("undeclared", 1)):
            verdicts = [decide(look, alpha=LOOSE_ALPHA, looks=declared).verdict for look in looks]
            if "leak" in verdicts:
                seen[name] += 1
        timings = 20_000 + traces[:, :20].ravel().astype(int)
        classes = rng.integers(0, 2, len(timings))
        if timing_test(timings, classes, alpha=LOOSE_ALPHA).verdict != "no-leak-found":
            seen["timing"] += 1
    columns = ("pairs", "chi", "declared", "undeclared", "timing")
    return [distribution, *(percentage(seen[name], runs) for name in columns)]


def power(traces: int, fraction: float, runs: int) -> list[str]:
    """Every sample leaks independently, so each is one trial."""
    rng = np.random.default_rng(3)
    effect = fraction * detectable_effect(traces, tests=SAMPLES)
    groups = np.arange(traces) % 2
    seen: Counter[str] = Counter()
    repeats = max(1, runs // 100)
    for _ in range(repeats):
        values = rng.standard_normal((traces, SAMPLES), np.float32)
        values[groups == 0] += effect
        whole, halves = TTest(), [TTest(), TTest()]
        for half, rows in zip(halves, np.split(np.arange(traces), 2), strict=True):
            half.update(values[rows], groups[rows])
            whole.merge(half)
        for rule in ("corrected", "classic"):
            seen[rule] += len(decide(whole.compute(), rule=rule).leaks)
        first, second = (half.compute() for half in halves)
        seen["two-set"] += len(decide(first, rule="two-set", second_set=second).leaks)
    rates = [
        percentage(seen[rule], repeats * SAMPLES) for rule in ("corrected", "classic", "two-set")
    ]
    return [f"{traces:,}", f"{effect:.3f} ({fraction:.0%} of the stated)", *rates]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300, help="simulated evaluations a row")
    runs = parser.parse_args().runs
    print_table(
        f"False alarms: orders 1 to 4 at {SAMPLES:,} leak-free samples, {runs:,} runs a row",
        [
            *("Samples", "Traces", "Leak at alpha 0.05", "Leak at 1e-5"),
            *("Inconclusive at 1e-5", "Leak at a bare 4.5"),
        ],
        (
            false_alarms(distribution, sizes, runs)
            for distribution in DISTRIBUTIONS
            for sizes in ((50, 50), (1000, 1000), (100, 2000))
        ),
    )
    print_table(
        f"False alarms at alpha 0.05: 1,000 traces of 100 samples or 20,000 timings, {runs:,} runs",
        ["Samples", "Pairs", "Chi-squared", "10 looks", "10 undeclared looks", "Timing, no pass"],
        (other_false_alarms(distribution, runs) for distribution in DISTRIBUTIONS),
    )
    print_table(
        f"Power at order 1, Gaussian noise, {SAMPLES:,} samples, alpha 1e-5",
        ["Traces", "Effect in standard deviations", "Corrected", "Classic", "Two-set"],
        (power(traces, part, runs) for traces in (200, 20_000) for part in (1, 0.8, 0.5)),
    )


if __name__ == "__main__":
    main()
