"""What `fantomlab repair` costs, and whether its files pass a long t-test. Prints Markdown.

python benchmarks/repair_results.py repair FOLDER   repairs the targets into FOLDER, and times that
python benchmarks/repair_results.py test FOLDER     10,000,000 noise-free traces of each Fantomas
"""

import argparse
import json
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import fantomlab

FANTOMAS = [*product(("fantomas/masked", "fantomas/masked-ct"), ("zig", "gcc"), ("2", "s"))]
OTHERS = [(f"{name}/masked", "zig", "2") for name in ("clyde128", "gimli", "present80")]
REPAIR_SEED, TEST_SEED = 1, 1000
KEY = "2b7e151628aed2a6abf7158809cf4f3c"


def file_of(folder: Path, build: tuple[str, str, str], model: str) -> Path:
    return folder / f"{'-'.join(build).replace('/', '-')}-{model}.S"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def repair(folder: Path, models: list[str]) -> None:
    row("Target", "Build", "Model", "Leaks", "Verdict", "Cycles", "After", "More", "Seconds")
    row(*["---"] * 9)
    for model, build in product(models, FANTOMAS + OTHERS):
        target, toolchain, opt = build
        options = ["--toolchain", toolchain, "--opt", opt, "--model", model, "--json"]
        options += ["--seed", str(REPAIR_SEED), "--out", str(file_of(folder, build, model))]
        start = time.perf_counter()
        command = [sys.executable, "-m", "fantomlab", "repair", target, *options]
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
        seconds = time.perf_counter() - start
        before, after = result["cycles_before"], result["cycles_after"]
        leaks, more = len(result["before"]["leaks"]), f"{100 * (after / before - 1):.0f} %"
        cells = leaks, result["verdict"], f"{before:,}", f"{after:,}", more, f"{seconds:.0f}"
        row(f"`{target}`", f"{toolchain} -O{opt}", f"`{model}`", *cells)


def test(folder: Path, traces: int) -> None:
    """A fixed against a random key varies the key's shares as well as every state."""
    row("Target", "Build", "Traces", "Largest t", "Threshold", "Verdict")
    row(*["---"] * 6)
    for build in FANTOMAS:
        target, toolchain, opt = build
        result = fantomlab.assess(
            file_of(folder, build, "pipeline"),
            cipher="fantomas",
            toolchain=toolchain,
            inputs=["fixed-vs-random-key"],
            key=KEY,
            traces=traces,
            seed=TEST_SEED,
            noise=0,
            looks=1,
            audit=False,
            attack=False,
            progress=False,
        )
        found = result.runs[0].power
        cells = f"{sum(found.traces):,}", f"{found.max_abs_t:.2f}", f"{found.threshold:.2f}"
        row(f"`{target}`", f"{toolchain} -O{opt}", *cells, result.verdict)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("step", choices=["repair", "test"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", default=["pipeline", "strict"])
    parser.add_argument("--traces", type=int, default=10_000_000)
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    if arguments.step == "repair":
        repair(arguments.folder, arguments.models)
    else:
        test(arguments.folder, arguments.traces)
