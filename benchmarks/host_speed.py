"""Cycles per byte of the host variants on long CTR messages, against our own 16-block SSSE3.

python benchmarks/host_speed.py [--toolchain gcc]

Each figure is the best of many short runs, taken in turn. Seconds become cycles of the core by a
chain of dependent additions, so a boosted clock does not flatter them.
"""

import argparse
import ctypes
from collections.abc import Callable
from functools import partial

import numpy as np

from fantomlab import InputError
from fantomlab._assessment.inspect.cost import best_time
from fantomlab._catalogue.sources import host_only_sources
from fantomlab._firmware.host.cipher import find_key
from fantomlab.firmware import HostCipher

# A run should be long beside the call from Python, some 10 microseconds, yet seldom interrupted.
SIZE, SIZE_IF_SLOW = 1 << 20, 1 << 16
KEYS = 1 << 16
TURNS = 15
STEPS = 200_000
BASELINES = ("ssse3-x16", "neon-x16")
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

    # Not zeros, which would all be read from one page.
    rng = np.random.default_rng(0)
    message, block, keys = (rng.integers(0, 256, n, np.uint8) for n in ((SIZE,), (16,), (KEYS, 16)))
    sizes, work = {}, dict[str, Callable[[], object]]()
    for name, cipher in ciphers.items():
        vectorised = hasattr(cipher._library, "target_find_key")
        sizes[name] = SIZE if vectorised else SIZE_IF_SLOW
        work[name] = partial(cipher.ctr, message[: sizes[name]], block, block)
    work["clock"] = partial(ciphers["table"]._library.binding_count_cycles, ctypes.c_uint64(STEPS))
    work["search"] = partial(find_key, "fantomas", keys, block, block)
    turns = [{name: best_time(job, 0.02) for name, job in work.items()} for _ in range(TURNS)]
    seconds = {name: min(turn[name] for turn in turns) for name in work}
    hertz = STEPS / seconds["clock"]
    cycles = {name: seconds[name] * hertz / size for name, size in sizes.items()}
    baseline = next((name for name in BASELINES if name in ciphers), "table-x4")

    print(f"| Variant | Cycles per byte | Paper, Haswell | Times `{baseline}` |")
    print("|---|---|---|---|")
    for name in variants:
        speed, ratio = "not measurable here", ""
        if name in ciphers:
            speed = f"{cycles[name]:.2f}"
            ratio = f"{cycles[baseline] / cycles[name]:.2f}"
        print(f"| `{name}` | {speed} | {PAPER.get(name, '')} | {ratio} |")
    rate = KEYS / seconds["search"] / 1e6
    print(
        f"\nCore clock {hertz / 1e9:.2f} GHz. Key search: {rate:.0f} million keys a second a core."
    )


if __name__ == "__main__":
    main()
