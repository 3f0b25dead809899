"""The time of a whole `fantomlab assess`, beside that of an earlier commit. Prints Markdown.

python benchmarks/assess_speed.py [--against COMMIT] [--traces N] [--rounds N]

Run it in a git checkout. Each time is that of a fresh process whose caches are full, and the
best of the rounds. The two commits take turns.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
ONE_THREAD = """
import time, numpy as np, fantomlab
blocks, best = np.random.default_rng(0).integers(0, 256, (20_000, 16), np.uint8), float("inf")
for _ in range(8):
    start = time.perf_counter()
    traces = fantomlab.simulate("fantomas/hardened", blocks, bytes(16), noise=0, threads=1).traces
    best, samples, traces = min(best, time.perf_counter() - start), traces.size, None
print(samples / best)
"""


def python(tree: Path, *arguments: str) -> tuple[float, str]:
    """The seconds that it takes with the library of `tree`, and its output."""
    environment = os.environ | {"PYTHONPATH": str(tree / "src"), "PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode not in (0, 3):  # no leak found, and a leak
        raise SystemExit(done.stdout + done.stderr)
    return time.perf_counter() - start, done.stdout


def assess(tree: Path, *arguments: str) -> tuple[float, int]:
    """The seconds, and the traces of all runs but the controls."""
    with tempfile.TemporaryDirectory() as folder:
        options = "--seed", "1", "--json", "--out", f"{folder}/results"
        seconds, output = python(tree, "-m", "fantomlab", "assess", *arguments, *options)
    return seconds, sum(run["traces"] for run in json.loads(output)["runs"])


def main(commit: str, traces: int, rounds: int) -> None:
    many = "fantomas/hardened", "--traces", str(traces)
    commands = [(*many, "--noise", "0"), many, ("fantomas/masked",)]
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        earlier = Path(folder)
        assess(earlier, "fantomas/hardened", "--traces", "5000")  # compiles its kernels

        print(
            f"| `assess` | Seconds | Traces a second | At {commit} | Ratio |\n|---|--:|--:|--:|--:|"
        )
        for command in commands:
            for _ in range(2):
                assess(ROOT, *command)
            turns = [[assess(tree, *command) for tree in (ROOT, earlier)] for _ in range(rounds)]
            (now, count), (then, its_count) = map(min, zip(*turns, strict=True))
            rates = count / now, its_count / then
            print(
                f"| `{' '.join(command)}` | {now:.1f} | {rates[0]:,.0f} | {rates[1]:,.0f} "
                f"| {rates[0] / rates[1]:.1f} |",
                flush=True,
            )

        ours, theirs = (float(python(tree, "-c", ONE_THREAD)[1]) / 1e6 for tree in (ROOT, earlier))
        print(
            f"\n`simulate` on one thread: {ours:,.0f} million cycles a second; {theirs:,.0f} then"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", default="3fd3288", metavar="COMMIT")
    parser.add_argument("--traces", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    main(options.against, options.traces, options.rounds)
