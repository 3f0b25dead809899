"""How often the checks of `tvla` doubt sound traces, and how often they name a planted fault.

    python analysis/trace_checks.py [--runs N]

All traces are synthetic, from fixed seeds. docs/results/trace-checks.md holds the tables.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy import signal

import fantomlab

Random = np.random.Generator
Shape = tuple[int, int]
SHAPES = [(4000, 50), (100, 2000), (1000, 500)]
WORDS = ("clipping", "outliers in", "duplicates in", "not interleaved", "misaligned")


def pattern(random: Random, samples: int) -> Any:
    """A clock, under an envelope that differs from cycle to cycle."""
    return 4 * np.sin(np.arange(samples) * 2 * np.pi / 7.3) + random.normal(0, 3, samples)


def gaussian(random: Random, shape: Shape) -> Any:
    return pattern(random, shape[1]) + random.normal(size=shape)


def smooth(random: Random, shape: Shape) -> Any:
    noise = random.normal(size=(shape[0], shape[1] + 200))
    return signal.sosfilt(signal.butter(4, 0.1, output="sos"), noise)[:, 200:]


def coarse(sigma: float) -> Callable[[Random, Shape], Any]:
    return lambda random, shape: np.rint(100 + sigma * gaussian(random, shape)).astype(np.uint8)


SOUND: dict[str, Callable[[Random, Shape], Any]] = {
    "Gaussian": lambda random, shape: random.normal(size=shape),
    "Gaussian on a clock": gaussian,
    "the same, drifting": lambda random, shape: (
        gaussian(random, shape) + np.linspace(-3, 3, shape[0])[:, None]
    ),
    "low-pass noise": smooth,
    "Laplace": lambda random, shape: random.laplace(size=shape),
    "uniform": lambda random, shape: random.integers(-100, 100, shape, np.int16),
    "noise of 3 codes": coarse(3),
    "noise of 1 code": coarse(1),
    "noise of 0.3 codes": coarse(0.3),
    "weight of a byte": lambda random, shape: random.binomial(8, 0.5, shape).astype(np.uint8),
    "Student, 5": lambda random, shape: random.standard_t(5, shape),
}


def clip(share: float) -> Callable[[Random, Any, Any], None]:
    def plant(random: Random, traces: Any, groups: Any) -> None:
        rail = traces.max()
        traces[:, 20] = np.minimum(traces[:, 20] - np.quantile(traces[:, 20], 1 - share), 0) + rail

    return plant


def glitch(random: Random, traces: Any, groups: Any) -> None:
    traces[random.integers(len(traces)), 20] += 2 * len(traces) ** 0.5


def drop_out(random: Random, traces: Any, groups: Any) -> None:
    traces += 1000
    traces[random.random(len(traces)) < 0.1] /= 2


def repeat(random: Random, traces: Any, groups: Any) -> None:
    traces[-1] = traces[0]


def sort_in_blocks(random: Random, traces: Any, groups: Any) -> None:
    groups[:] = np.arange(len(groups)) // 10 % 2


def shift(most: int) -> Callable[[Random, Any, Any], None]:
    def plant(random: Random, traces: Any, groups: Any) -> None:
        for trace in traces:
            trace[:] = np.roll(trace, random.integers(most + 1))

    return plant


FAULTS = {
    "99.9 % of one sample clipped": (clip(0.999), "clipping"),
    "10 % of one sample clipped": (clip(0.1), "clipping"),
    "a glitch that makes one sample's variance 5": (glitch, "outliers in"),
    "one trace in ten at half the gain": (drop_out, "outliers in"),
    "the last trace repeats the first": (repeat, "duplicates in"),
    "groups in blocks of ten": (sort_in_blocks, "not interleaved"),
    "delays of 0 to 1 samples": (shift(1), "misaligned"),
    "delays of 0 to 10 samples": (shift(10), "misaligned"),
}


@cache
def empty_batch() -> Any:
    """A batch to fill: its class has no public name."""
    batch = fantomlab.simulate("fantomas/table", bytes(16), bytes(16), seed=0)
    return type(batch)(traces=batch.traces, lengths=batch.lengths)


def findings(traces: Any, groups: Any) -> str:
    lengths = np.full(len(traces), traces.shape[1])
    result = fantomlab.tvla(replace(empty_batch(), traces=traces, lengths=lengths, groups=groups))
    return " ".join(result.reasons + result.warnings)


def doubted(name: str, shape: Shape, seed: int) -> bool:
    random = np.random.default_rng(seed)
    text = findings(SOUND[name](random, shape), random.integers(0, 2, shape[0]))
    return any(word in text for word in WORDS)


def named(name: str, shape: Shape, seed: int) -> bool:
    random, (plant, word) = np.random.default_rng(seed), FAULTS[name]
    traces, groups = gaussian(random, shape), random.integers(0, 2, shape[0])
    plant(random, traces, groups)
    return word in findings(traces, groups)


def table(title: str, names: Any, trial: Callable[[str, Shape, int], bool], runs: int) -> None:
    print(f"| {title} | {' | '.join(f'{n:,} of {samples:,}' for n, samples in SHAPES)} |")
    print("|---" * (len(SHAPES) + 1) + "|")
    for name in names:
        counts = (sum(trial(name, shape, seed) for seed in range(runs)) for shape in SHAPES)
        print(f"| {name} | {' | '.join(map(str, counts))} |", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50, help="for each cell")
    runs = parser.parse_args().runs
    table(f"Sound traces: doubted, of {runs}", SOUND, doubted, runs)
    table(f"Fault: named, of {runs}", FAULTS, named, runs)


if __name__ == "__main__":
    main()
