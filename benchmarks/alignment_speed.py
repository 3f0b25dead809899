"""Speed and memory of elastic alignment, beside ChipWhisperer's ResyncDTW.

python benchmarks/alignment_speed.py FOLDER [--radius N ...] [--memory]

FOLDER holds `traces.npy` and `textins.npy` of AES-128, with 4 samples a cycle, such as
datasets/aes/premade of github.com/coastalwhite/intro-power-analysis. After every 100 samples,
0 to 3 idle cycles are inserted. ChipWhisperer uses the `fastdtw` package if it is there.
"""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np

import fantomlab
from fantomlab._core import Array
from fantomlab._core.threads import usable_cores
from fantomlab.analysis import Align, Warp

CYCLE, EVERY = 4, 100


def delayed(traces: Array) -> Array:
    """An idle cycle repeats the one before it."""
    rng, rows = np.random.default_rng(1), []
    for trace in traces:
        pieces = np.split(trace, range(EVERY, len(trace), EVERY))
        idle = [np.append(piece, np.tile(piece[-CYCLE:], rng.integers(4))) for piece in pieces]
        rows.append(np.concatenate(idle)[: len(trace)])
    return np.array(rows)


def timed(run: Callable[[], Array]) -> tuple[float, float, Array]:
    """Seconds of the clock and of all processors: the best of five runs, or of those in 10 s."""
    times: list[tuple[float, float]] = []
    while len(times) < 5 and sum(wall for wall, _ in times) < 10:
        wall, processor = time.perf_counter(), time.process_time()
        traces = run()
        times.append((time.perf_counter() - wall, time.process_time() - processor))
    return *min(times), traces


def chipwhisperer(traces: Array, radius: int) -> tuple[float, float, Array]:
    import chipwhisperer as cw
    from chipwhisperer.analyzer.preprocessing.resync_dtw import ResyncDTW

    with tempfile.TemporaryDirectory() as folder:
        project = cw.create_project(str(Path(folder, "speed")))
        for trace in traces:
            project.traces.append(cw.Trace(trace, bytes(16), bytes(16), bytes(16)))
        resync = ResyncDTW(project)
        resync.radius = radius
        return timed(lambda: np.array([resync.get_trace(row) for row in range(len(traces))]))


def peak_megabytes(traces: Array, count: int) -> float:
    """Of a t-test, whose own sums are small, on so many traces."""
    data = fantomlab.from_arrays(traces)[np.arange(count) % len(traces)]
    data = data.with_(groups=np.random.default_rng(2).integers(0, 2, count))
    tracemalloc.start()
    fantomlab.tvla(data, steps=[Warp()])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--radius", type=int, nargs="*", default=[3], help="ChipWhisperer's")
    parser.add_argument("--memory", action="store_true", help="also at 2,000 and 20,000 traces")
    options = parser.parse_args()
    clean, plaintexts = (np.load(options.folder / name) for name in ("traces.npy", "textins.npy"))
    traces = delayed(clean)

    def key_of(samples: Array) -> Array:
        data = fantomlab.from_arrays(samples, plaintexts=plaintexts, cipher="aes128")
        return np.asarray(fantomlab.cpa(data).scores.argmax(axis=1))

    def ours(step: Align | Warp) -> tuple[float, float, Array]:
        return timed(lambda: fantomlab.preprocess(fantomlab.from_arrays(traces), [step]).traces)

    key, runs = key_of(clean), {"Warp": ours(Warp()), "Align": ours(Align())}
    runs |= {f"ResyncDTW, radius {r}": chipwhisperer(traces, r) for r in options.radius}
    print(f"{len(traces)} traces of {traces.shape[1]:,} samples, {usable_cores()} cores")
    print(f"key without the delays: {bytes(key.tolist()).hex()}")
    if options.radius:
        from chipwhisperer.analyzer.preprocessing.resync_dtw import fastdtw

        print(f"ResyncDTW uses {fastdtw.__module__}")
    for name, (wall, processor, aligned) in runs.items():
        print(
            f"{name:22} {wall:7.2f} s ({wall / runs['Warp'][0]:5.1f} x), "
            f"processor {processor:7.2f} s ({processor / runs['Warp'][1]:5.1f} x), "
            f"{(key_of(aligned) == key).sum():2} of 16 key bytes"
        )
    for count in (2000, 20_000) if options.memory else ():
        print(f"tvla with Warp on {count:,} traces: {peak_megabytes(traces, count):.0f} MB")


if __name__ == "__main__":
    main()
