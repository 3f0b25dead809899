"""The emulator's defaults beside an STM32F303, on a byte-wise AES.

    python analysis/calibration.py [FOLDER]

FOLDER holds the `premade` and `exercise-1` sets of Gijs Burghoorn's "Introduction to Power
Analysis" (coastalwhite/intro-power-analysis, MIT). Without it, only the emulated column is made.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import fantomlab
from fantomlab.ciphers import get_cipher

SBOX = get_cipher("aes128").sbox
WEIGHT = np.array([value.bit_count() for value in range(256)], np.float64)
LOOP_ORDER = [4 * column + row for row in range(4) for column in range(4)]
MEASURED_KEYS = {"premade": b"H4ck3rm4n-l33t42", "exercise-1": b"w0w-much-c00l :)"}
CYCLES = 1250  # what the measured traces span
LONGEST_PREFIX = 64

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class TraceSet:
    traces: Floats
    plaintexts: Bytes
    key: Bytes
    samples_per_cycle: int


def emulated(seed: int) -> TraceSet:
    """Like the measured sets: 100 traces, of plaintexts that are lower-case letters."""
    rng = np.random.default_rng(seed)
    plaintexts = rng.integers(ord("a"), ord("z") + 1, (100, 16), dtype=np.uint8)
    key = rng.integers(0, 256, 16, dtype=np.uint8)
    batch = fantomlab.simulate("aes128/bytewise", plaintexts, key, seed=seed)
    return TraceSet(batch.traces[:, :CYCLES].astype(np.float64), plaintexts, key, 1)


def measured(folder: Path) -> TraceSet:
    key = np.frombuffer(MEASURED_KEYS[folder.name], np.uint8)
    return TraceSet(np.load(folder / "traces.npy"), np.load(folder / "textins.npy"), key, 4)


def correlation(models: Floats, traces: Floats) -> Floats:
    """(n, models) against (n, samples)."""
    a, b = models - models.mean(axis=0), traces - traces.mean(axis=0)
    a, b = (x / np.maximum(np.linalg.norm(x, axis=0), 1e-15) for x in (a, b))
    return np.asarray(a.T @ b)


def traces_to_key(data: TraceSet) -> int:
    """The shortest prefix from which every longer one, up to 64, gives all 16 bytes."""
    guesses = np.arange(256, dtype=np.uint8)
    for count in range(LONGEST_PREFIX, 2, -1):
        for byte in range(16):
            models = WEIGHT[SBOX[data.plaintexts[:count, byte, None] ^ guesses]]
            scores = np.abs(correlation(models, data.traces[:count])).max(axis=1)
            if scores.argmax() != data.key[byte]:
                return count + 1
    return 3


def figures(data: TraceSet) -> dict[str, float]:
    inputs = (data.plaintexts ^ data.key)[:, LOOP_ORDER]
    outputs = SBOX[inputs]
    curves = np.abs(correlation(WEIGHT[outputs], data.traces))
    cycle = data.samples_per_cycle
    # The emulator shows a look-up twice, as it is loaded and stored; the first is the look-up.
    strong = curves >= 0.9 * curves.max(axis=1, keepdims=True)
    peaks = curves.argmax(axis=1) if cycle > 1 else strong.argmax(axis=1)
    steps = np.diff(peaks.reshape(4, 4), axis=1), np.diff(peaks.reshape(4, 4), axis=0)
    best = curves.max(axis=1)

    def near_peak(values: Bytes, first: int = 0) -> float:
        found = correlation(WEIGHT[values], data.traces)
        around = [
            row[p - 5 * cycle : p + 5 * cycle] for row, p in zip(found, peaks[first:], strict=True)
        ]
        return float(np.abs(np.mean(around, axis=0)).max())

    return {
        "Clocks per look-up": float(np.median(steps[0])) / cycle,
        "Clocks per four look-ups": float(np.median(steps[1])) / cycle,
        "S-box output weight, weakest byte, r": best.min(),
        "S-box output weight, median byte, r": float(np.median(best)),
        "S-box output weight, strongest byte, r": best.max(),
        "The same, one clock later, r": float(curves[np.arange(16), peaks + cycle].mean()),
        "S-box input weight, r": near_peak(inputs),
        "Distance from the previous output to this input, r": near_peak(
            outputs[:, :-1] ^ inputs[:, 1:], 1
        ),
        "Distance from input to output, r": near_peak(inputs ^ outputs),
        "Distance between successive outputs, r": near_peak(outputs[:, :-1] ^ outputs[:, 1:], 1),
        "Traces to the whole key": traces_to_key(data),
    }


def main() -> None:
    ours = [figures(emulated(seed)) for seed in range(20)]
    folders = [Path(sys.argv[1], name) for name in MEASURED_KEYS] if len(sys.argv) > 1 else []
    theirs = [figures(measured(folder)) for folder in folders]
    print("| Figure | Emulated: median (range) of 20 keys | Measured: two sets |\n|---|---|---|")
    for name in ours[0]:
        style = "{:.2f}".format if name.endswith(", r") else "{:.0f}".format
        values = [found[name] for found in ours]
        spread = f"{style(np.median(values))} ({style(min(values))} to {style(max(values))})"
        print(f"| {name} | {spread} | {', '.join(style(found[name]) for found in theirs)} |")


if __name__ == "__main__":
    main()
