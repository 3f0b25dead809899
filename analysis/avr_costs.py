"""Cycles of masked Fantomas, Robin and AES on a simulated ATmega644p, against shares.

    python analysis/avr_costs.py

After figure 4 of Grosso, Leurent, Standaert and Varici's "LS-Designs". Prints the 8-bit table of
docs/results/rivals.md and draws its figure. Needs avr-gcc, avr-libc and simavr.
"""

import argparse
import json
import re
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

import fantomlab
from fantomlab.ciphers import get_cipher

ROOT = Path(__file__).resolve().parents[1]
DRIVER = ROOT / "analysis" / "avr_driver.c"
FIGURE = ROOT / "docs" / "figures" / "avr-cost.png"
PROGRAMS = ("avr-gcc", "avr-nm", "avr-size", "simavr")

TARGETS = ("fantomas/masked", "robin/masked", "aes128/rp", "aes128_expanded/khl-parallel")
SHARES = (1, 2, 3, 4, 5, 6)

CHIP, RAM = "atmega644p", 4096
# gcc 5 does not know the unrolling pragmas.
FLAGS = (f"-mmcu={CHIP}", "-O2", "-Wall", "-Wextra", "-Werror", "-Wno-unknown-pragmas")
LIBRARY_STACK = 32
"""Allowed for libgcc's and avr-libc's routines, whose frames the compiler does not list."""
KNOWN_CYCLES = 1_000_003
REPORT = struct.Struct("<HHHI")


class Vector(NamedTuple):
    key: bytes
    plaintext: bytes
    ciphertext: bytes


# Appendices B and C.1 of FIPS 197.
AES_VECTORS = (
    "2b7e151628aed2a6abf7158809cf4f3c 3243f6a8885a308d313198a2e0370734 "
    "3925841d02dc09fbdc118597196a0b32",
    "000102030405060708090a0b0c0d0e0f 00112233445566778899aabbccddeeff "
    "69c4e0d86a7b0430d8cdb78070b4c55a",
)


@dataclass(frozen=True)
class Timing:
    """Of a function that the driver ran twice. `outputs` has the shares that each run left."""

    cycles: int
    draws: int
    stack: int
    outputs: tuple[bytes, bytes]


@dataclass(frozen=True)
class Cost:
    """Of one block. The cycles include each call of `random_word`, but not its work."""

    cycles: int
    draws: int
    flash: int
    ram: int


class MeasurementError(Exception):
    """The build or the run gives no figure that can be trusted."""


def round_keys(key: bytes) -> bytes:
    """Of AES-128: what each round's last step adds to the state."""
    aes = get_cipher("aes128")
    names = aes.intermediate_names
    states = [aes.intermediate(name, bytes(16), key) for name in names]
    added = [states[i] ^ states[i - 1] for i in range(1, len(names)) if names[i].endswith(".out")]
    return key + b"".join(map(bytes, added))


def vectors_of(target: str) -> list[Vector]:
    cipher = target.partition("/")[0]
    if cipher.startswith("aes128"):
        vectors = [Vector(*map(bytes.fromhex, text.split())) for text in AES_VECTORS]
        if cipher.endswith("_expanded"):
            return [Vector(round_keys(key), block, result) for key, block, result in vectors]
        return vectors
    listed = json.loads((ROOT / "tests" / "vectors" / "ls-designs.json").read_text("utf-8"))
    return [
        Vector(*(bytes.fromhex(entry[name]) for name in ("key", "plaintext", "ciphertext")))
        for entry in listed["block"]
        if entry["cipher"] == cipher
    ]


def source_of(target: str) -> list[str]:
    """The compiler's arguments for the C that the lab builds for a Cortex-M."""
    if target.startswith("aes128"):
        key, plaintext, _ = vectors_of(target)[0]
        trace = fantomlab.explain(target, plaintext, key)
        start = next(start for label, start, _ in trace.regions("function") if label == "sbox")
        return [str(trace[start].file)]
    defines = ["-DLS_ROBIN"] if target.startswith("robin") else []
    return [*defines, str(ROOT / "firmware" / "ciphers" / "fantomas" / "masked.c")]


def tool(*command: str, folder: Path) -> str:
    done = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=60
    )
    if done.returncode:
        raise MeasurementError(f"{command[0]} failed:\n{done.stdout}")
    return done.stdout


def calls_header(vectors: Sequence[Vector], shares: int) -> str:
    """Each vector's plaintext and key, under seeded masks."""
    rng, calls = np.random.default_rng(shares), []
    for vector in vectors:
        for value in vector.plaintext, vector.key:
            masks = rng.integers(256, size=(shares - 1, len(value)), dtype=np.uint8)
            calls += [*np.frombuffer(value, np.uint8) ^ np.bitwise_xor.reduce(masks), *masks.flat]
    return (
        f"#define TARGET_KEY_SIZE {len(vectors[0].key)}\n"
        f"#define KNOWN_CYCLES {KNOWN_CYCLES}\n"
        f"static const uint8_t calls[] PROGMEM = {{{', '.join(map(str, calls))}}};\n"
    )


def build(source: Sequence[str], shares: int, folder: Path) -> tuple[int, int]:
    """Links image.elf, and gives its bytes of flash and of static RAM, which holds the tables."""
    gcc = "avr-gcc", *FLAGS, "-ffunction-sections", "-fdata-sections", "-fstack-usage"
    options = f"-DSHARES={shares}", f"-I{ROOT / 'firmware' / 'include'}", "-I.", "-c"
    tool(*gcc, *options, *source, "-o", "target.o", folder=folder)
    tool(*gcc, *options, str(DRIVER), "-o", "driver.o", folder=folder)
    tool(*gcc, "-Wl,--gc-sections", "target.o", "driver.o", "-o", "image.elf", folder=folder)
    text, data, bss = map(int, tool("avr-size", "image.elf", folder=folder).split()[6:9])
    return text + data, data + bss


def stack_bound(folder: Path) -> int:
    """The frames of all linked functions together. None is recursive."""
    linked = set(re.findall(r" [tT] (\w+)", tool("avr-nm", "image.elf", folder=folder)))
    listing = "".join(path.read_text("utf-8") for path in folder.glob("*.su"))
    frames = re.findall(r":(\w+)[\w.]*\t(\d+)\t", listing)
    return LIBRARY_STACK + sum(int(size) for name, size in frames if name in linked)


def timing_of(slow: bytes, fast: bytes) -> Timing:
    """From the reports of a run timed in units of 1024 cycles, and of one timed modulo 2^16."""
    units, wrapped, stack, draws = REPORT.unpack_from(slow)
    if wrapped:
        raise MeasurementError("the timer overflowed: a call must take under 2^26 cycles")
    difference = (REPORT.unpack_from(fast)[0] - 1024 * units + 2**15) % 2**16 - 2**15
    if abs(difference) > 1024:
        raise MeasurementError("two runs of one call took different times")
    outputs = slow[REPORT.size :], fast[REPORT.size :]
    return Timing(1024 * units + difference, draws, stack, outputs)


def simulate(folder: Path) -> list[Timing]:
    output = tool("simavr", "--mcu", CHIP, "--freq", "20000000", "image.elf", folder=folder)
    # simavr colours each line of the UART, and shows its newline as dots.
    texts = "".join(re.findall(r"\x1b\[32m([@0-9a-f]+)\.", output)).split("@")[1:]
    reports = [bytes.fromhex(text) for text in texts]
    return [timing_of(*pair) for pair in zip(reports[::2], reports[1::2], strict=False)]


def check_outputs(timing: Timing, vector: Vector, shares: int) -> None:
    for output in timing.outputs:
        found = np.bitwise_xor.reduce(np.frombuffer(output, np.uint8).reshape(shares, 16)).tobytes()
        if found != vector.ciphertext:
            raise MeasurementError(
                f"the ciphertext is {found.hex()}, not {vector.ciphertext.hex()}"
            )
    if shares > 1 and timing.outputs[0] == timing.outputs[1]:
        raise MeasurementError("two runs gave the same shares, so no fresh mask reached them")


def measure(source: Sequence[str], vectors: Sequence[Vector], shares: int) -> Cost:
    """Builds `source` and runs every vector. Raises `MeasurementError` if any check fails."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "calls.h").write_text(calls_header(vectors, shares), "utf-8")
        flash, data = build(source, shares, folder)
        # Before the run: the chip has no guard, and simavr waits for a debugger after a crash.
        if data + (bound := stack_bound(folder)) > RAM:
            raise MeasurementError(
                f"{data} bytes of data and up to {bound} of stack do not fit {RAM} of RAM"
            )
        timings = simulate(folder)
    if len(timings) != 3 + len(vectors):
        raise MeasurementError(f"the chip sent {len(timings)} of {3 + len(vectors)} timings")
    nothing, loop, generator, *blocks = timings
    if (counted := loop.cycles - nothing.cycles) != KNOWN_CYCLES:
        raise MeasurementError(f"the timer counts {counted} cycles in a loop of {KNOWN_CYCLES}")
    if (stack := max(timing.stack for timing in timings)) > bound:
        raise MeasurementError(f"the stack took {stack} bytes, above its bound of {bound}")
    for block, vector in zip(blocks, vectors, strict=True):
        check_outputs(block, vector, shares)
    if len({block.cycles for block in blocks}) > 1:
        raise MeasurementError("the cycles depend on the vector")
    generating = blocks[0].draws * (generator.cycles - nothing.cycles)
    return Cost(
        blocks[0].cycles - nothing.cycles - generating, blocks[0].draws, flash, data + stack
    )


def draw(costs: dict[str, dict[int, Cost]], path: Path) -> None:
    figure = Figure(figsize=(7.5, 4.6), layout="constrained")
    ax = figure.subplots()
    for target, by_shares in costs.items():
        millions = [cost.cycles / 1e6 for cost in by_shares.values()]
        ax.plot(list(by_shares), millions, "s--" if "aes" in target else "o-", label=target)
    ax.set(xlabel="shares", ylabel="million cycles a block, without making the masks")
    ax.set(title="Portable masked C on a simulated ATmega644p", xticks=SHARES, ylim=(0, None))
    ax.grid(alpha=0.3)
    ax.legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.parse_args()
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        parser.error(f"{missing[0]} is not installed; Debian has gcc-avr, avr-libc and simavr")
    print("| Target | 1 share |", *(f"{shares} |" for shares in SHARES[1:]), end=" ")
    print(f"Draws a pair of shares | Flash at {SHARES[-1]} | RAM at {SHARES[-1]} |")
    print("|---" + "|--:" * (len(SHARES) + 3) + "|")
    costs: dict[str, dict[int, Cost]] = {}
    for target in TARGETS:
        source, vectors, row = source_of(target), vectors_of(target), {}
        for shares in SHARES:
            try:
                row[shares] = measure(source, vectors, shares)
            except MeasurementError as error:
                raise SystemExit(f"{target} with {shares} share(s): {error}") from None
        costs[target], last = row, row[SHARES[-1]]
        cells = *(cost.cycles for cost in row.values()), row[2].draws, last.flash, last.ram
        print(f"| `{target}` |", *(f"{cell:,} |" for cell in cells), flush=True)
    draw(costs, FIGURE)


if __name__ == "__main__":
    main()
