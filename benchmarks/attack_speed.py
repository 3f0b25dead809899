"""Speed and memory of CPA on 16 x 256 guesses, beside SCALib, scared and ChipWhisperer.

python benchmarks/attack_speed.py [--traces N] [--samples N]
"""

import argparse
import contextlib
import io
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
from statistics_speed import SBOX, Data, scalib_cpa, scared_cpa

import fantomlab
from fantomlab._core.arrays import Array
from fantomlab._core.threads import usable_cores
from fantomlab._datasets.batch import Batch
from fantomlab.analysis import hamming_weight

KEY = np.arange(16) * 15
SCARED_TRACES = 10_000
CHIPWHISPERER_TRACES = 50


def ours(data: Data) -> Array:
    lengths = np.full(len(data.traces), data.traces.shape[1])
    batch = Batch(traces=data.traces, lengths=lengths, plaintexts=data.labels.astype(np.uint8))
    return fantomlab.cpa(batch, cipher="aes128").scores


def scared_scores(data: Data) -> Array:
    return np.asarray(np.abs(scared_cpa(data)).max(axis=2).T ** 2)


def chipwhisperer_scores(data: Data) -> Array:
    import chipwhisperer as cw
    from chipwhisperer import analyzer

    with tempfile.TemporaryDirectory() as folder:
        project = cw.create_project(str(Path(folder, "speed")))
        for trace, plaintext in zip(data.traces, data.labels.astype(np.uint8), strict=True):
            project.traces.append(cw.Trace(trace.astype(np.float64), plaintext, plaintext, KEY))
        results = analyzer.cpa(project, analyzer.leakage_models.sbox_output).run(
            None, len(data.traces)
        )
        return np.asarray(np.abs(results.diffs).max(axis=2) ** 2, np.float64)


def timed(run: Callable[[Data], Array], data: Data) -> tuple[float, Array]:
    """The best of up to three runs, within about four seconds."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 4:
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            scores = run(data)
        times.append(time.perf_counter() - start)
    return min(times), scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100_000)
    parser.add_argument("--samples", type=int, default=5000)
    options = parser.parse_args()
    data = Data.random(options.traces, options.samples)
    data.traces[:, :16] = (
        data.traces[:, :16] // 8 + 100 * hamming_weight(SBOX)[0][data.labels ^ KEY]
    )
    ours(data.head(200))  # compiles
    tracemalloc.start()
    ours(data)
    extra = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    seconds, scores = timed(ours, data)
    assert (scores.argmax(axis=1) == KEY).all()
    print(
        f"CPA of 16 x 256 guesses on {options.samples:,} int16 samples, {usable_cores()} cores. "
        f"At its peak, fantomlab.cpa allocated {extra / 1e6:,.0f} MB beyond the input.\n\n"
        "| Tool | Traces | Seconds | 10^6 samples a second | fantomlab's ratio |\n"
        "|---|---|---|---|---|"
    )
    speed = data.traces.size / seconds
    print(f"| fantomlab | {options.traces:,} | {seconds:.2f} | {speed / 1e6:,.1f} | |", flush=True)
    for name, run, count in (
        ("SCALib", scalib_cpa, options.traces),
        ("scared", scared_scores, SCARED_TRACES),
        ("ChipWhisperer", chipwhisperer_scores, CHIPWHISPERER_TRACES),
    ):
        part = data.head(count)
        seconds, found = timed(run, part)
        # SCALib takes the plaintexts to be exactly uniform.
        np.testing.assert_allclose(found, ours(part), rtol=0.1 if name == "SCALib" else 0.01)
        peer = part.traces.size / seconds
        cells = f"{len(part.traces):,} | {seconds:.2f} | {peer / 1e6:.3g} | {speed / peer:,.1f}"
        print(f"| {name} | {cells} |", flush=True)
    print("\nRatios are of samples a second. Every tool's scores matched fantomlab's.")


if __name__ == "__main__":
    main()
