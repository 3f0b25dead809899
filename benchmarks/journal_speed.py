"""The time to list a journal, beside that to load its records, and the cost of long curves.

python benchmarks/journal_speed.py [--records 500]

The short record is an emulated assessment, and the long one a t-test of synthetic traces.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import fantomlab

SAMPLES = 200_000


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(name: str, record: Path, count: int) -> None:
    journal = record.with_name(f"{record.name}-journal")
    for number in range(count):
        shutil.copytree(record, journal / str(number), copy_function=_link)
    assert len(fantomlab.runs(journal)) == count
    listing = seconds(lambda: fantomlab.runs(journal))
    loading = seconds(lambda: [fantomlab.load(path).verdict for path in journal.iterdir()])
    size = (record / "curves.zip").stat().st_size / 1e6
    print(f"| {name} | {size:.1f} | {listing:.2f} | {loading:.2f} | {loading / listing:.0f} |")


def _link(source: str, copy: str) -> None:
    Path(copy).hardlink_to(source)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=500)
    count = parser.parse_args().records
    traces = np.random.default_rng(0).integers(0, 100, (200, SAMPLES), np.int16)
    data = fantomlab.from_arrays(traces, groups=np.arange(200) % 2)
    print(f"| {count} records of | Curves (MB) | `runs` (s) | `load` of all (s) | Ratio |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        short, long = Path(scratch, "short"), Path(scratch, "long")
        fantomlab.assess("fantomas/table", traces=400, seed=1, out=short, progress=False)
        measure("`assess fantomas/table`", short, count)
        measure(f"`tvla`, {SAMPLES:,} samples", fantomlab.tvla(data, order=2).save(long), count)


if __name__ == "__main__":
    main()
