"""Memory and time of TVLA on a large stored dataset, and on one a tenth its size.

python benchmarks/large_dataset.py [--gigabytes 20] [--scratch FOLDER]

Each analysis runs in a fresh process and reads from disk, not from the page cache. Needs Linux.
"""

import argparse
import multiprocessing
import os
import re
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from fantomlab._assessment.leakage.tvla import tvla
from fantomlab._datasets.batch import Batch
from fantomlab._datasets.store.writer import DatasetWriter

SAMPLES = 5000
ROWS = 10_000
LEAKING_SAMPLE = 1234


def write(path: Path, batches: int) -> None:
    """One block of noise under fresh labels each time, with a leak of 0.4 deviations."""
    rng = np.random.default_rng(0)
    traces = rng.integers(100, 900, (ROWS, SAMPLES), np.int16)
    clean = traces[:, LEAKING_SAMPLE].copy()
    with DatasetWriter.create(path, source="imported", limits=(0, 1023)) as writer:
        for _ in range(batches):
            groups = rng.integers(0, 2, ROWS, np.uint8)
            traces[:, LEAKING_SAMPLE] = clean + 92 * groups
            writer.append(Batch(traces=traces, lengths=np.full(ROWS, SAMPLES), groups=groups))
            writer.commit()


def evict(path: Path) -> list[Path]:
    files = [file for file in path.rglob("*") if file.is_file()]
    for file in files:
        with file.open("rb") as stream:
            os.fsync(stream.fileno())
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return files


def analyse(path: Path) -> tuple[float, int]:
    """Seconds, without start-up and compilation, and the process's peak resident bytes."""
    tiny = np.arange(64, dtype=np.int16).reshape(16, 4)
    tvla(
        Batch(traces=tiny, lengths=np.full(16, 4), groups=np.array([0, 1] * 8, np.uint8)),
        order=2,
    )
    start = time.perf_counter()
    result = tvla(path, order=2)
    seconds = time.perf_counter() - start
    if [leak.samples for leak in result.leaks] != [(LEAKING_SAMPLE,)]:
        raise RuntimeError(f"expected one leak, at sample {LEAKING_SAMPLE}, but found:\n{result}")
    return seconds, peak_memory()


def peak_memory() -> int:
    peak = re.findall(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())[0]
    return 1024 * int(peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=int, default=20)
    parser.add_argument("--scratch", default=tempfile.gettempdir())
    options = parser.parse_args()
    if shutil.disk_usage(options.scratch).free < 1.2e9 * options.gigabytes:
        sys.exit(f"{options.scratch} has too little room; choose another with --scratch")
    print(
        "| Traces | On disk | TVLA of orders 1 and 2 | Rate | Peak memory |\n|---|---|---|---|---|"
    )
    times = []
    for batches in (options.gigabytes, 10 * options.gigabytes):
        with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
            path = Path(scratch) / "traces"
            write(path, batches)
            runs = []
            for _ in range(2):
                size = sum(file.stat().st_size for file in evict(path))
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    runs.append(pool.submit(analyse, path).result())
        seconds, peak = min(run[0] for run in runs), max(run[1] for run in runs)
        times.append(seconds)
        print(
            f"| {batches * ROWS:,} x {SAMPLES:,} | {size / 1e9:.1f} GB | {seconds:.1f} s | "
            f"{size / seconds / 1e9:.2f} GB/s | {peak / 1e6:.0f} MB |",
            flush=True,
        )
    print(
        f"\nTen times the traces took {times[1] / times[0]:.1f} times as long (best of two runs)."
    )


if __name__ == "__main__":
    main()
