"""Mutual information analysis of 16 x 256 guesses, beside scared's MIAAttack.

python benchmarks/mutual_information_speed.py [--traces N ...] [--samples N]

scared has one set of bins for all samples, and `fantomlab.cpa` one for each. So scared is given
each sample's bin number, worked out beforehand and outside its time.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scared

import fantomlab
from fantomlab._analysis import bin_limits, information_bins
from fantomlab._core import Array, usable_cores
from fantomlab.analysis import hamming_weight, sbox_output
from fantomlab.ciphers import get_cipher

KEY = np.arange(16) * 15
WEIGHTS = hamming_weight(sbox_output(get_cipher("aes128").sbox))[0].astype(np.uint8)
FITTING_TRACES = 256
PIECE = 20_000


def leaking(count: int, samples: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    plaintexts = rng.integers(0, 256, (count, 16), np.uint8)
    traces = (100 * rng.standard_normal((count, samples), np.float32)).astype(np.int16)
    traces[:, :16] += 100 * WEIGHTS[KEY, plaintexts].astype(np.int16)
    return traces, plaintexts


def ours(traces: Array, plaintexts: Array, **options: Any) -> Array:
    data = fantomlab.from_arrays(traces, plaintexts=plaintexts, cipher="aes128")
    return fantomlab.cpa(data, distinguisher="information", **options).scores


def predicted(fields: Any, guess: int) -> Array:
    return np.asarray(WEIGHTS[guess][fields["plaintexts"]])


def bin_numbers(traces: Array) -> Array:
    (low, high), bins = bin_limits(traces[:FITTING_TRACES]), information_bins(len(traces))
    return np.asarray(np.clip((traces - low) * (bins / (high - low)), 0, bins - 1), np.uint8)


def theirs(numbers: Array, plaintexts: Array) -> Array:
    attack = scared.MIAAttack(
        selection_function=scared.aes.selection_functions.encrypt.FirstSubBytes(),
        model=scared.HammingWeight(),
        discriminant=scared.maxabs,
        bin_edges=range(information_bins(len(numbers)) + 1),
        partitions=np.arange(9, dtype=np.int32),
        precision="uint32",  # exact counts; its default, float32, rounds the result
    )
    attack.run(scared.Container(scared.traces.read_ths_from_ram(numbers, plaintext=plaintexts)))
    return np.asarray(attack.scores.T / np.log(2))


def timed(run: Callable[..., Array], *arguments: Any, **options: Any) -> tuple[Array, Array]:
    """The least wall and CPU seconds of up to three runs, within about ten seconds."""
    times: list[Array] = []
    while len(times) < 3 and sum(wall for wall, _ in times) < 10:
        start = np.array([time.perf_counter(), time.process_time()])
        scores = run(*arguments, **options)
        times.append(np.array([time.perf_counter(), time.process_time()]) - start)
    return np.min(times, axis=0), scores


def peak_megabytes(attack: Callable[[Any], object], data: Any) -> float:
    tracemalloc.start()
    attack(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def memory(counts: tuple[int, ...] = (100_000, 1_000_000), samples: int = 1000) -> None:
    """Of this and the other attacks that keep sums. The sets are lazy repeats of one."""
    traces, plaintexts = leaking(PIECE, samples)
    known: dict[str, Any] = {"plaintexts": plaintexts, "key": KEY.astype(np.uint8)}
    ciphertexts = get_cipher("aes128").encrypt(plaintexts, known["key"])
    piece = fantomlab.from_arrays(traces, ciphertexts=ciphertexts, cipher="aes128", **known)
    attacks: dict[str, Callable[[Any], object]] = {
        "mutual information": partial(fantomlab.cpa, distinguisher="information"),
        "collision": fantomlab.collision,
        "templates, learning": fantomlab.profile,
        "templates, attacking": fantomlab.profile(piece).attack,
    }
    print(f"\nPeak MB beyond the input, with {samples:,} samples.\n")
    print("| Attack |", " | ".join(f"{count:,} traces" for count in counts), "|")
    print("|---" * (1 + len(counts)) + "|")
    for name, attack in attacks.items():
        peaks = [peak_megabytes(attack, fantomlab.concat([piece] * (n // PIECE))) for n in counts]
        print(f"| {name} |", " | ".join(f"{peak:.0f}" for peak in peaks), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, nargs="+", default=[200, 2000, 20_000])
    parser.add_argument("--samples", type=int, default=200)
    options = parser.parse_args()
    traces, plaintexts = leaking(200, 16)
    ours(traces, plaintexts), theirs(bin_numbers(traces), plaintexts)  # both compile
    print(
        f"{options.samples:,} int16 samples, {usable_cores()} cores. Target: a ratio of 3.\n\n"
        "| Traces | Call | Seconds | scared's | Ratio | Ratio of CPU time | Largest gap (bits) |\n"
        "|---|---|---|---|---|---|---|"
    )
    for count in options.traces:
        traces, plaintexts = leaking(count, options.samples)
        peer, expected = timed(theirs, bin_numbers(traces), plaintexts)
        for call, more in (("`cpa`", {}), ("with `predict=`", {"predict": predicted})):
            own, scores = timed(ours, traces, plaintexts, **more)
            np.testing.assert_allclose(scores, expected, atol=1e-9)
            assert (scores.argmax(axis=1) == KEY).all()
            wall, cpu = peer / own
            print(
                f"| {count:,} | {call} | {own[0]:.2f} | {peer[0]:.2f} | {wall:.1f} | {cpu:.1f} | "
                f"{np.abs(scores - expected).max():.0e} |",
                flush=True,
            )
    memory()


if __name__ == "__main__":
    main()
