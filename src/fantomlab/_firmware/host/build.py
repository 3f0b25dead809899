"""A target, compiled into a cached shared library for this computer."""

import hashlib
import os
import platform
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from fantomlab._catalogue import SourceFile
from fantomlab._core import InputError, cache_folder, resource, store
from fantomlab._firmware.build.compile import STRICT, first_error
from fantomlab._firmware.build.toolchains import ToolError, find_toolchain, run

MACHINE = {"amd64": "x86_64", "arm64": "aarch64"}.get(
    platform.machine().lower(), platform.machine().lower()
)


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
        **dict.fromkeys(("ssse3", "ssse3-x16", "masked-vector"), _SSSE3),
        "avx2-x32": Extension("AVX2", 4, ("-mavx2",)),
        "gfni-x64": Extension("AVX-512 and GFNI", 8, ("-mavx512bw", "-mgfni")),
    },
    "aarch64": dict.fromkeys(("popcnt", "neon", "neon-x16", "masked-vector"), _NEON),
}
"""What each variant in firmware/host needs, on the machines that can run it."""

_PARTS_OF_FASTEST = {
    "x86_64": {"ls_ssse3": "ssse3-x16", "ls_avx2": "avx2-x32", "ls_gfni": "gfni-x64"},
    "aarch64": {"ls_neon": "neon-x16"},
}
_HOST = Path("firmware", "host")
_FLAGS = (
    *("-std=gnu11", "-ffreestanding", "-fbuiltin", "-fno-stack-protector"),
    *("-Ifirmware/include", "-include", "firmware/include/prelude.h"),
)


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


@dataclass(frozen=True)
class _Tools:
    version: str
    compiler: tuple[str, ...]
    linker: tuple[str, ...]


def _find_tools(toolchain: str) -> _Tools:
    if toolchain == "gcc":
        if (gcc := shutil.which("gcc")) is None:
            raise InputError("toolchain gcc on board host needs gcc on the PATH; or use zig")
        return _Tools(run([gcc, "--version"], cache_folder()), (gcc, "-fPIC"), (gcc, "-shared"))
    tools = find_toolchain(toolchain, "m4")
    zig = tools.compiler[0]
    if sys.platform == "linux":
        # `zig cc` would first spend seconds on building a run-time library.
        compiler = (*tools.compiler, f"--target={MACHINE}-linux-gnu", "-fPIC", "-Ifirmware/libc")
        return _Tools(tools.version, compiler, (zig, "ld.lld", "-shared", "-Bsymbolic"))
    driver = (zig, "cc", "-mcpu=baseline", "-fno-sanitize=all")
    return _Tools(tools.version, driver, (*driver, "-shared"))


def compile_library(
    name: str, source: SourceFile, *, shares: int, toolchain: str, opt: str, strict: bool = False
) -> tuple[Path, str]:
    """The library, and the preprocessed text of a source that does not ship with the lab."""
    tools, firmware = _find_tools(toolchain), resource("firmware")
    compiler = [*tools.compiler, *_FLAGS, f"-DSHARES={shares}", *(STRICT if strict else ["-w"])]
    commands = [
        [*compiler, f"-O{opt}", *flags, "-x", "c", os.fspath(path)] for path, flags in units(source)
    ]
    commands.append([*compiler, "-O2", os.fspath(_HOST / "binding" / "binding.c")])
    try:
        shipped = not source.path.is_absolute()
        expanded = "" if shipped else run([*commands[0], "-E", "-dD"], firmware.parent)
        digest = hashlib.sha256(repr((tools, commands, expanded)).encode())
        for path in sorted(firmware.rglob("*.[ch]")):
            digest.update(path.read_bytes())
        index = cache_folder() / f"{digest.hexdigest()[:32]}.library"
        library = _intact_library(index)
        if library is None:
            content = _build(commands, tools, firmware.parent)
            library = store(_library_name(content), content)
            store(index.name, library.name.encode())
    except ToolError as error:
        raise InputError(f"{name} does not build for the host: {first_error(str(error))}") from None
    return library, expanded


def _library_name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32] + (".dll" if os.name == "nt" else ".so")


def _intact_library(index: Path) -> Path | None:
    """Loading a damaged library would end the process, so its name is its hash."""
    try:
        library = index.with_name(index.read_text("ascii"))
        return library if library.name == _library_name(library.read_bytes()) else None
    except (OSError, ValueError):
        return None


def _build(commands: list[list[str]], tools: _Tools, root: Path) -> bytes:
    with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
        objects = [os.fspath(Path(scratch, f"{number}.o")) for number in range(len(commands))]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda part, to: run([*part, "-c", "-o", to], root), commands, objects))
        library = Path(scratch, _library_name(b""))
        run([*tools.linker, *objects, "-o", library.name], library.parent)
        return library.read_bytes()
