"""The variants that need a processor's extensions, and the files and flags that make them."""

import platform
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from fantomlab._catalogue import SourceFile
from fantomlab._core import InputError

# Windows on ARM also runs a Python for x86-64, which can load only code for x86-64.
_NAME = sysconfig.get_platform() if sys.platform == "win32" else platform.machine().lower()
MACHINE = {"win-amd64": "x86_64", "win-arm64": "aarch64", "arm64": "aarch64"}.get(_NAME, _NAME)


@dataclass(frozen=True)
class Extension:
    """Instructions that not every processor has."""

    name: str
    bit: int
    """As in firmware/host/cpu.h."""
    flags: tuple[str, ...] = ()


_SSSE3, _NEON = Extension("SSSE3", 2, ("-mssse3",)), Extension("NEON", 16)
EXTENSIONS = {
    "x86_64": {
        "popcnt": Extension("POPCNT", 1, ("-mpopcnt",)),
        **dict.fromkeys(("ssse3", "ssse3-x16", "ssse3-x128", "masked-vector"), _SSSE3),
        **dict.fromkeys(("avx2-x32", "avx2-x256"), Extension("AVX2", 4, ("-mavx2",))),
        "gfni-x64": Extension("AVX-512 and GFNI", 8, ("-mavx512bw", "-mgfni")),
    },
    "aarch64": dict.fromkeys(("popcnt", "neon", "neon-x16", "masked-vector"), _NEON),
}
"""What each variant in firmware/host needs, on the machines that can run it."""

_PARTS_OF_FASTEST = {
    "x86_64": {
        "ls_ssse3": "ssse3-x16",
        "ls_ssse3_bits": "ssse3-x128",
        "ls_avx2": "avx2-x32",
        "ls_avx2_bits": "avx2-x256",
        "ls_gfni": "gfni-x64",
    },
    "aarch64": {"ls_neon": "neon-x16"},
}
_HOST = Path("firmware", "host")


def extension(source: Path, machine: str = MACHINE) -> Extension | None:
    """What the source needs. One for another kind of processor is refused."""
    needs = {kind: table[source.stem] for kind, table in EXTENSIONS.items() if source.stem in table}
    if source.parent != _HOST or not needs:
        return None
    if machine not in needs:
        raise InputError(
            f"{source.stem} is for {' or '.join(needs)}, and this computer is {machine}; "
            "use the variant fastest"
        )
    return needs[machine]


def units(source: SourceFile, machine: str = MACHINE) -> list[tuple[Path, list[str]]]:
    """The files that make up a target, each with its own flags."""
    files: list[tuple[Path, list[str]]] = [(source.path, [])]
    if source.path == _HOST / "fastest.c":
        parts = {"ls_portable": "ct-parity-x4", **_PARTS_OF_FASTEST.get(machine, {})}
        files += [(_HOST / f"{part}.c", [f"-DLS_PREFIX={name}"]) for name, part in parts.items()]
    return [
        (path, [*source.defines, *flags, *getattr(extension(path, machine), "flags", ())])
        for path, flags in files
    ]
