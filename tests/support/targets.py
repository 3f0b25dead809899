"""Small targets that tests write and build."""

import shutil
import subprocess
import sys

import numpy as np

from support import ROOT, require_program

TARGETS = ROOT / "tests" / "targets"
PLAIN = "void target_encrypt(uint8_t out[16], const uint8_t in[16], const uint8_t key[16])"
MASKED = (
    "void target_encrypt_masked(uint8_t out[SHARES][16], const uint8_t in[SHARES][16], "
    "const uint8_t key[SHARES][16])"
)
_SCRIPT = """
SECTIONS {
    . = 0x08000000;
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) }
    . = 0x20000000;
    .bss (NOLOAD) : { *(.bss*) }
    /DISCARD/ : { *(.ARM.exidx*) }
}
"""


def blocks(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, 16), dtype=np.uint8)


def write_target(folder, body, *, masked=False, before="", name="own.c"):
    path = folder / name
    signature = MASKED if masked else PLAIN
    path.write_text(f'#include "fantomlab.h"\n{before}\n{signature}\n{{\n{body}\n}}\n')
    return path


def line_of(path, marker):
    (line,) = (i for i, text in enumerate(path.read_text().splitlines(), 1) if marker in text)
    return line


def need_toolchain(toolchain):
    if toolchain == "gcc":
        require_program("arm-none-eabi-gcc")


def build_foreign(folder, *flags, flash=0x0800_0000):
    """The ELF and HEX of stock_style.c, built without the lab."""
    (folder / "board.ld").write_text(_SCRIPT.replace("0x08000000", hex(flash)))
    elf, intel_hex = folder / "stock.elf", folder / "stock.hex"
    zig = [sys.executable, "-m", "ziglang"]
    options = ["-target", "thumb-freestanding-eabi", "-mcpu=cortex_m4", "-Os", "-g"]
    source, compiled = TARGETS / "stock_style.c", folder / "stock.o"
    # `zig cc` as a linker, and `zig objcopy`, each spend seconds on building parts of themselves.
    linking = ["-e", "reset", "--gc-sections", "-T", folder / "board.ld"]
    objcopy = [gnu] if (gnu := shutil.which("arm-none-eabi-objcopy")) else [*zig, "objcopy"]
    subprocess.run([*zig, "cc", *options, *flags, "-c", source, "-o", compiled], check=True)
    subprocess.run([*zig, "ld.lld", *linking, compiled, "-o", elf], check=True)
    subprocess.run([*objcopy, "-O", "ihex" if gnu else "hex", elf, intel_hex], check=True)
    return elf, intel_hex
