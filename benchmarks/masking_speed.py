"""Time the prover and the code generators, beside the time that the output takes to build.

python benchmarks/masking_speed.py
"""

import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from fantomlab._firmware.build.load import load_target
from fantomlab.masking import Circuit, emit_assembly, emit_c, load_circuit, prove

ROUNDS = 5
JOBS: dict[str, Callable[[Circuit], object]] = {
    "prove, bit model": partial(prove, model="bit"),
    "prove, register model": partial(prove, model="register"),
    "prove and emit C": emit_c,
    "prove and emit assembly, 2 shares": emit_assembly,
    "prove and emit assembly, 8 shares": partial(emit_assembly, shares=8),
}


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as empty:
        os.environ["FANTOMLAB_CACHE"] = empty
        build = seconds(lambda: load_target("fantomas/masked"))
    print("| 12 rounds of Fantomas | Seconds | Ratio to a first build of `fantomas/masked` |")
    print("|---|--:|--:|")
    for name, job in JOBS.items():
        # A copy has not been unrolled yet.
        copies = (replace(load_circuit("fantomas")) for _ in range(ROUNDS))
        best = min(seconds(partial(job, copy)) for copy in copies)
        print(f"| {name} | {best:.2f} | {best / build:.2f} |")


if __name__ == "__main__":
    main()
