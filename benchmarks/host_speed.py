"""Cycles per byte of the host variants on long CTR messages, against our own 16-block SSSE3.

python benchmarks/host_speed.py [--toolchain gcc]

Each figure is the best of many short runs, taken in turn. Seconds become cycles of the core by a
chain of dependent additions, so a boosted clock does not flatter them.
"""

import argparse
import ctypes
from functools import partial

import numpy as np

from fantomlab import InputError
from fantomlab._assessment.inspect.cost import best_time
from fantomlab._catalogue.sources import host_only_sources
from fantomlab._firmware.host.cipher import find_key
from fantomlab.firmware import HostCipher

SIZE = 1 << 17
KEYS = 1 << 16
TURNS = 20
STEPS = 200_000
BASELINES = ("ssse3-x16", "neon-x16")
GOALS = {"ssse3-x16": "near 3 cycles per byte", "avx2-x32": "1.7 times", "gfni-x64": "4 times"}
# Cruz, Guimaraes and Aranha, table 1: CTR on a Haswell.
PAPER = {
    "table-64": 42.04,
    "table-x4": 20.42,
    "ct-parity-64": 102.71,
    "ct-parity-x4": 70.67,
    "popcnt": 193.10,
    "ssse3": 48.14,
    "ssse3-x16": 5.62,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="The speed of the host variants.")
    parser.add_argument("--toolchain", choices=["zig", "gcc"], default="zig")
    toolchain = parser.parse_args().toolchain
    own = [name.partition("/")[2] for name in host_only_sources() if name.startswith("fantomas/")]
    variants = ["table", "ct", "masked", *own]
    ciphers = {}
    for variant in variants:
        try:
            ciphers[variant] = HostCipher(f"fantomas/{variant}", toolchain=toolchain)
        except InputError as error:
            if "use the variant fastest" not in str(error):
                raise

    message, block = np.zeros(SIZE, np.uint8), np.zeros(16, np.uint8)
    keys = np.random.default_rng(0).integers(256, size=(KEYS, 16), dtype=np.uint8)
    work = {name: partial(cipher.ctr, message, block, block) for name, cipher in ciphers.items()}
    work["clock"] = partial(ciphers["table"]._library.binding_count_cycles, ctypes.c_uint64(STEPS))
    search = partial(find_key, "fantomas", keys, block, block)
    turns = [{name: best_time(job, 0.02) for name, job in work.items()} for _ in range(TURNS)]
    seconds = {name: min(turn[name] for turn in turns) for name in work}
    hertz = STEPS / seconds["clock"]
    baseline = next((name for name in BASELINES if name in ciphers), "table-x4")

    print(f"| Variant | Cycles per byte | Paper, Haswell | Times `{baseline}` | Goal |")
    print("|---|---|---|---|---|")
    for name in variants:
        speed, ratio = "not measurable here", ""
        if name in ciphers:
            speed = f"{seconds[name] * hertz / SIZE:.2f}"
            ratio = f"{seconds[baseline] / seconds[name]:.2f}"
        print(f"| `{name}` | {speed} | {PAPER.get(name, '')} | {ratio} | {GOALS.get(name, '')} |")
    rate = KEYS / best_time(search) / 1e6
    print(
        f"\nCore clock {hertz / 1e9:.2f} GHz. Key search: {rate:.0f} million keys a second a core."
    )


if __name__ == "__main__":
    main()
