"""Peak memory of work on views, at some traces and at ten times as many.

python benchmarks/views_memory.py [--traces 100000] [--scratch FOLDER]

The view is a slice of a dataset, joined to a memory-mapped .npy file. The traces are synthetic.
Each job runs in a fresh process. Needs Linux.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from large_dataset import peak_memory

import fantomlab
from fantomlab.analysis import Crop, Integrate
from fantomlab.ciphers import get_cipher

SAMPLES = 1000
ROWS = 10_000
KEY = bytes(range(16))
STEPS = [Crop(100, 900), Integrate(4)]
JOBS = {
    "views": "Reading every batch",
    "tvla": "`tvla` with steps",
    "snr": "`snr` with steps",
    "cpa": "`cpa` with steps",
    "assess": "`assess`",
    "save": "`save`",
    "shuffled": "`tvla` of shuffled traces",
}


def write(folder: Path, count: int) -> None:
    """Half of the traces as a dataset and half as arrays. Byte b leaks at sample 200 + 8 b."""
    random = np.random.default_rng(0)
    for part in "ab":
        traces = np.lib.format.open_memmap(
            folder / f"{part}.npy", "w+", np.int16, (count // 2, SAMPLES)
        )
        plaintexts = random.integers(0, 256, (len(traces), 16), np.uint8)
        for start in range(0, len(traces), ROWS):
            state = get_cipher("aes128").intermediate(
                "round1.sbox_out", plaintexts[start : start + ROWS], KEY
            )
            block = random.integers(100, 900, (len(state), SAMPLES), np.int16)
            block[:, 200:328:8] += 40 * np.unpackbits(state[..., None], axis=2).sum(2, np.int16)
            traces[start : start + ROWS] = block
        traces.flush()
        np.save(folder / f"{part}-plaintexts.npy", plaintexts)
    mapped(folder, "a").save(folder / "a.zarr")
    (folder / "a.npy").unlink()


def mapped(folder: Path, part: str) -> fantomlab.datasets.View:
    traces, plaintexts = (
        np.load(folder / f"{part}{name}.npy", mmap_mode="r") for name in ("", "-plaintexts")
    )
    return fantomlab.from_arrays(traces, plaintexts=plaintexts, key=KEY, cipher="aes128")


def run(folder: Path, job: str) -> tuple[float, int]:
    """Seconds, and the process's peak resident bytes."""
    start = time.perf_counter()
    data = fantomlab.concat([fantomlab.open_dataset(folder / "a.zarr")[100:], mapped(folder, "b")])
    if job == "views":
        right = sum(map(len, data.batches())) == len(data)
    elif job == "snr":
        ratios = fantomlab.snr(data, weights=True, steps=STEPS).snr
        right = list(ratios.argmax(axis=1)) == list(range(25, 57, 2))
    elif job == "cpa":
        right = bytes(fantomlab.cpa(data, steps=STEPS).key) == KEY
    elif job == "assess":
        found = fantomlab.assess(data, progress=False)
        right = found.runs[0].leaks and found.attack is not None and found.attack.key == KEY
    elif job == "save":
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            right = np.array_equal(data.save(Path(scratch, "copy")).traces[-9:], data.traces[-9:])
    else:
        shuffled = job == "shuffled"
        data = data[np.random.default_rng(0).permutation(len(data))] if shuffled else data
        result = fantomlab.tvla(
            data, specific="round1.sbox_out:bit0", steps=[] if shuffled else STEPS
        )
        right = result.sample == (200 if shuffled else 25)
    if not right:
        raise RuntimeError(f"{job} gave a wrong result")
    return time.perf_counter() - start, peak_memory()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100_000)
    parser.add_argument("--scratch", default=tempfile.gettempdir())
    options = parser.parse_args()
    counts = options.traces, 10 * options.traces
    found: dict[str, list[tuple[float, int]]] = {job: [] for job in JOBS}
    for count in counts:
        with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
            write(Path(scratch), count)
            if count == counts[0]:  # Compiling a kernel takes more memory than running it.
                for job in JOBS:
                    run(Path(scratch), job)
            for job in JOBS:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    found[job].append(pool.submit(run, Path(scratch), job).result())
    sizes = " | ".join(f"{count:,} x {SAMPLES:,}" for count in counts)
    print(f"| Job | {sizes} | Ratio of memory |\n|---|---|---|---|")
    for job, title in JOBS.items():
        cells = " | ".join(f"{peak / 1e6:.0f} MB, {seconds:.1f} s" for seconds, peak in found[job])
        print(f"| {title} | {cells} | {found[job][1][1] / found[job][0][1]:.2f} |")


if __name__ == "__main__":
    main()
