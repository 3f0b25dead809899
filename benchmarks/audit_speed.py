"""Time `audit` on masked Fantomas, beside the t-tests of `assess`. Prints Markdown."""

import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

TARGET = "fantomas/hardened"
REPEATS = 4
"""The first ones fill the caches, also that of compiled code."""


def run(*arguments: str) -> tuple[float, float, float, dict[str, Any]]:
    """Seconds, CPU-seconds, peak megabytes and the result of one command."""
    command = [sys.executable, "-m", "fantomlab", *arguments, "--seed", "1", "--quiet", "--json"]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    assert process.stdout
    result = json.load(process.stdout)
    _, _, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, result


def main() -> None:
    print("| Command | Seconds | CPU-seconds | Peak MB | Verdict | Runs | Smallest bias |")
    print("|---|--:|--:|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            "audit": ["audit", TARGET],
            "audit --model strict": ["audit", TARGET, "--model", "strict"],
            "audit fantomas/masked": ["audit", "fantomas/masked"],
            "assess --no-audit": ["assess", TARGET, "--no-audit", "--out", folder, "--overwrite"],
        }
        for name, arguments in commands.items():
            trials = [run(*arguments) for _ in range(REPEATS)]
            seconds, cpu, megabytes, result = min(trials, key=lambda trial: trial[0])
            runs, bias = f"4 x {result.get('traces', 0):,}", ""
            if arguments[0] == "audit":
                runs, bias = f"{result['runs']:,}", f"{100 * result['smallest_bias']:.1f} %"
            print(
                f"| `{name}` | {seconds:.1f} | {cpu:.1f} | {megabytes:.0f} | {result['verdict']} "
                f"| {runs} | {bias} |"
            )


if __name__ == "__main__":
    main()
