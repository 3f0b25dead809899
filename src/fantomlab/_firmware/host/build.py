"""A target compiled for this computer: as a shared library, or as a program."""

import os
import re
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fantomlab._core import InputError, cache_folder, cached, note_files
from fantomlab._firmware.build.load import find_source, target_name
from fantomlab._firmware.build.messages import first_error
from fantomlab._firmware.build.recipe import DEFAULT_SHARES, cache_key
from fantomlab._firmware.build.search import beside, files_read, is_users, shipped, working_folder
from fantomlab._firmware.build.toolchains import ToolError, find_toolchain, run
from fantomlab._firmware.host.extensions import MACHINE, units
from fantomlab._options import BuildOptions, settle

_SETUP_DEFINED = re.compile(r"\btarget_setup\s*\([^;{}]*\)\s*(?:#.*\s*)*\{")
_LIBRARY_FLAGS = ("-fPIC", "-ffreestanding", "-fbuiltin", "-fno-stack-protector")


@dataclass(frozen=True)
class Computer:
    """What the code will run on. Only zig builds for another than this one."""

    machine: str = MACHINE
    system: str = sys.platform

    @property
    def library_suffix(self) -> str:
        return ".dll" if self.system == "win32" else ".so"

    @property
    def zig_flags(self) -> tuple[str, ...]:
        # Without evex512, which adds no instruction itself, -mavx512bw gives no 512-bit vectors.
        cpu = "-mcpu=baseline+evex512" if self.machine == "x86_64" else "-mcpu=baseline"
        if self.system == "darwin":
            # Given a target, zig takes its own headers and stubs: it cannot link with those of
            # Xcode 26.4. The system has the run-time library, which zig would spend long building.
            return cpu, f"--target={self.machine}-macos.12.0", "-rtlib=none"
        if self.system == "win32":
            return cpu, f"--target={self.machine}-windows-gnu"
        return (cpu,)


THIS_COMPUTER = Computer()


@dataclass(frozen=True)
class _Tools:
    version: str
    compiler: tuple[str, ...]
    linker: tuple[str, ...]
    level: tuple[str, ...]
    """The flags that set the target's level of optimisation."""


def _find_tools(
    toolchain: str, opt: str, source: Path, computer: Computer, *, library: bool
) -> _Tools:
    level: tuple[str, ...] = (f"-O{opt}",)
    linking: tuple[str, ...] = ("-shared",)
    if toolchain == "gcc":
        if (gcc := shutil.which("gcc")) is None:
            raise InputError("toolchain gcc on board host needs gcc on the PATH; or use zig")
        version = run([gcc, "--version"], cache_folder())
        driver: tuple[str, ...] = (gcc,)
    else:
        cross = find_toolchain(toolchain, "m4")
        version, zig = cross.version, cross.compiler[0]
        if library and computer.system == "linux":
            # `zig cc` would first spend seconds on building a run-time library.
            libc = f"-I{shipped('libc', source)}"
            clang = (*cross.compiler, f"--target={computer.machine}-linux-gnu", libc)
            lld = (zig, "ld.lld", "-shared", "-Bsymbolic")
            return _Tools(version, (*clang, *_LIBRARY_FLAGS), lld, level)
        # `zig cc` adds checks at -O0, and maps -O1, -O2 and -O3 to one level.
        driver = (zig, "cc", *computer.zig_flags, "-fno-sanitize=all")
        level += ("-Xclang", f"-O{opt}")
        if library and computer.system == "win32" and not is_users(source):
            # The lab's own code needs no C library, which zig would spend minutes on building.
            linking += ("-nostdlib", "-Wl,-e,binding_entry")
    # To link with no level, zig would first spend long on building its sanitizer's library.
    linker = (*driver, "-O2")
    if library:
        return _Tools(version, (*driver, *_LIBRARY_FLAGS), (*linker, *linking), level)
    return _Tools(version, driver, linker, level)


class HostBuild:
    """A target in C, for a shared `library`, or else for a program with the system's C library."""

    def __init__(
        self,
        target: str | os.PathLike[str],
        *,
        shares: int | None,
        toolchain: str,
        opt: str,
        library: bool,
        computer: Computer = THIS_COMPUTER,
    ) -> None:
        settle(BuildOptions, {"shares": shares, "toolchain": toolchain, "opt": opt})
        if isinstance(target, list | tuple):
            raise InputError("board host takes one C file, not a list; choose another board")
        self.name, self.source = find_source(target_name(target), shares, None)
        if self.source.path.suffix.lower() != ".c":
            raise InputError(f"board host takes C, and {self.name} is not; choose another board")
        source = self.source.path
        self._library, self.suffix = library, computer.library_suffix if library else ".exe"
        self._tools = _find_tools(toolchain, opt, source, computer, library=library)
        include = f"-I{shipped('include', source)}"
        self._compiler = [*self._tools.compiler, "-std=gnu11", "-w", include]
        prelude = ("-include", shipped("include/prelude.h", source))
        compiler = [*self._compiler, *self._tools.level, *prelude, *beside(source, toolchain)]
        self._commands = [
            [*compiler, f"-DSHARES={shares or DEFAULT_SHARES}", *flags, "-x", "c", os.fspath(path)]
            for path, flags in units(self.source, computer.machine)
        ]

    @cached_property
    def expanded(self) -> str:
        """The preprocessed source. It is empty for a shipped library, whose sizes are the usual."""
        if self._library and not self.source.path.is_absolute():
            return ""
        return self._run([*self._commands[0], "-E", "-dD"])

    def link(self, support: str, *flags: str) -> bytes:
        """The target with `support`, a C file in the firmware folder that gets these flags."""
        if _SETUP_DEFINED.search(self.expanded):
            raise InputError(
                f"{self.name} defines target_setup, which board host does not run; "
                "choose another board"
            )
        root, path = (shipped(name, self.source.path) for name in (".", support))
        commands = [*self._commands, [*self._compiler, "-O2", f"-I{root}", *flags, path]]
        if is_users(self.source.path):
            note_files(self.source.path, lambda: files_read(self.source.path, self.expanded))
            return self._build(commands)
        key = cache_key(self._tools, commands, self.expanded)
        return cached(f"{key}.host", lambda: self._build(commands))

    def _build(self, commands: list[list[str]]) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            objects = [os.fspath(Path(scratch, f"{number}.o")) for number in range(len(commands))]
            jobs = [[*part, "-c", "-o", to] for part, to in zip(commands, objects, strict=True)]
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(self._run, jobs))
            output = Path(scratch, f"target{self.suffix}")
            self._run([*self._tools.linker, *objects, "-o", os.fspath(output)])
            return output.read_bytes()

    def _run(self, command: list[str]) -> str:
        try:
            return run(command, working_folder(self.source.path))
        except ToolError as error:
            reason = first_error(str(error))
            raise InputError(f"{self.name} does not build for the host: {reason}") from None
