"""Traces per second of `simulate`, beside bare Unicorn and rainbow, and the memory of `record`.

    python benchmarks/emulator_speed.py [--speed]

All three run the same `fantomas/table` image. Needs the `benchmarks` extra.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import unicorn
from rainbow import HammingWeight, TraceConfig
from rainbow.generics import rainbow_cortexm
from unicorn import arm_const

import fantomlab
from fantomlab._capture.setup import load_image
from fantomlab._target.boards import FLASH_BASE, RAM_BASE
from fantomlab._target.image import Image
from fantomlab.ciphers import get_cipher

TARGET, TRACES, ROUNDS = "fantomas/table", 200_000, 7
OUTPUT, INPUT, KEY, STACK = RAM_BASE, RAM_BASE + 16, RAM_BASE + 32, RAM_BASE + 0x8000
RETURN = FLASH_BASE + 0x3FF00
ARGUMENTS = {
    arm_const.UC_ARM_REG_R0: OUTPUT,
    arm_const.UC_ARM_REG_R1: INPUT,
    arm_const.UC_ARM_REG_R2: KEY,
    arm_const.UC_ARM_REG_SP: STACK,
    arm_const.UC_ARM_REG_LR: RETURN | 1,
}
Contender = Callable[[], int]
"""Makes some traces and says how many."""

LONG_TARGET = """
void target_encrypt(uint8_t out[16], const uint8_t in[16], const uint8_t key[16]) {
    volatile uint8_t *state = out;
    for (unsigned i = 0; i < 28000; i++)
        state[i % 16] += in[i % 16] ^ key[i % 16];
}
"""


def calls(cpu: Any, image: Image, count: int, after: Callable[[], object]) -> Contender:
    """Call the cipher function directly: no boot, protocol or harness."""
    cpu.mem_map(FLASH_BASE, image.board.flash_size)
    cpu.mem_map(RAM_BASE, image.board.ram_size)
    cpu.mem_write(FLASH_BASE, image.flash)
    blocks = [np.random.default_rng(seed).bytes(16) for seed in range(count)]
    entry, registers = image.symbols["target_encrypt"] | 1, list(ARGUMENTS.items())

    def run() -> int:
        for block in blocks:
            cpu.mem_write(INPUT, block)
            for register, value in registers:
                cpu.reg_write(register, value)
            cpu.emu_start(entry, RETURN)
            output = cpu.mem_read(OUTPUT, 16)
            after()
        assert output == get_cipher("fantomas").encrypt(block, bytes(16)).tobytes()
        return count

    return run


def bare_unicorn(image: Image) -> Contender:
    cpu: Any = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
    cpu.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
    return calls(cpu, image, 20_000, lambda: None)


def rainbow(image: Image) -> Contender:
    device = rainbow_cortexm(trace_config=TraceConfig(register=HammingWeight()))

    device.setup()

    def take_trace() -> None:
        assert len(device.trace) > 500
        device.trace.clear()

    return calls(device.emu, image, 20, take_trace)


def simulate(noise: float, threads: int) -> Contender:
    """The whole public call: loading, booting, emulating, and checking every ciphertext."""
    plaintexts = np.random.default_rng(1).integers(0, 256, (TRACES, 16), np.uint8)
    options: dict[str, Any] = {"noise": noise, "threads": threads}
    return lambda: len(fantomlab.simulate(TARGET, plaintexts, bytes(16), **options))


def first_call() -> float:
    """The seconds of a fresh process's first `simulate`, with all of it but the imports."""
    program = (
        "import time, numpy as np, fantomlab\n"
        f"blocks = np.random.default_rng(1).integers(0, 256, ({TRACES}, 16), np.uint8)\n"
        "fantomlab.simulate('fantomas/ct', blocks[:1], bytes(16))\n"
        "start = time.perf_counter()\n"
        f"fantomlab.simulate('{TARGET}', blocks, bytes(16), noise=0)\n"
        "print(time.perf_counter() - start)"
    )
    return float(subprocess.check_output([sys.executable, "-c", program]))


def peak_memory(target: str, traces: int) -> tuple[int, float]:
    """Cycles a trace, and the peak resident megabytes of a fresh process that captures to disk."""
    program = (
        "import sys, resource, fantomlab\n"
        "data = fantomlab.record(*sys.argv[1:3], traces=int(sys.argv[3]), progress=False)\n"
        "print(data.samples, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    )
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", program, target, f"{folder}/data", str(traces)]
        cycles, kilobytes = subprocess.check_output(command).split()
    return int(cycles), int(kilobytes) / 1024


def main() -> None:
    image = load_image(TARGET, {})
    contenders = {
        "Unicorn, no hook, no trace": bare_unicorn(image),
        "rainbow, register weights": rainbow(image),
        "`simulate`, no noise, 2 threads": simulate(0, 2),
        "`simulate`, Gaussian noise, 2 threads": simulate(4.5, 2),
        "`simulate`, no noise, 1 thread": simulate(0, 1),
        "`simulate`, Gaussian noise, 1 thread": simulate(4.5, 1),
    }
    rates = dict.fromkeys(contenders, 0.0)
    # Each twice in a row: a virtual machine may be slow to get back memory that it has just freed.
    for _ in range(ROUNDS):
        for name, run in [each for each in contenders.items() for _ in range(2)]:
            start = time.perf_counter()
            count = run()
            rates[name] = max(rates[name], count / (time.perf_counter() - start))
    plain, hooked, *_ = rates.values()
    print("| Engine | Traces/s | Times Unicorn | Times rainbow |\n|---|--:|--:|--:|")
    for name, rate in rates.items():
        print(f"| {name} | {rate:,.0f} | {rate / plain:.3g} | {rate / hooked:,.0f} |")
    print(f"\nThe first call of a process: {TRACES / first_call() / plain:.3g} times Unicorn")
    if "--speed" in sys.argv:
        return

    print("\n| Target | Cycles | Traces | Peak memory, MB |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        long_target = Path(folder, "long.c")
        long_target.write_text(LONG_TARGET)
        for target, counts in {
            TARGET: (100_000, 1_000_000),
            str(long_target): (2_000, 10_000),
        }.items():
            for traces in counts:
                cycles, megabytes = peak_memory(target, traces)
                name = target.removeprefix(folder + "/")
                print(f"| `{name}` | {cycles:,} | {traces:,} | {megabytes:,.0f} |")


if __name__ == "__main__":
    main()
