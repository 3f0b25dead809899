"""A target compiled for this computer, and timed there by firmware/timing/host_driver.c."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._capture.oracle import WrongOutputError, cipher_oracle
from fantomlab._catalogue import SourceFile, get_reference
from fantomlab._core import Array, FantomlabError, InputError, check_choice, check_flag, resource
from fantomlab._firmware import (
    DEFAULT_SHARES,
    ToolError,
    check_build_options,
    declared_signature,
    find_source,
    find_toolchain,
    first_error,
    harness_macros,
    run,
    units,
)
from fantomlab._target import Calls, Signature, Target

HOST_OPTIONS = ("shares", "toolchain", "opt", "cipher", "evict")

_SPARE_SECONDS = 20
_SECONDS_A_RUN = 0.02
# Found in the preprocessor's output, since the hosts' object files come in three formats.
_DEFINITION = re.compile(r"\b(target_encrypt(?:_masked)?)\s*\([^;{}]*\)\s*(?:#.*\s*)*\{")


class HostProgram:
    """Builds in `folder`. The program runs natively, in a process of its own."""

    def __init__(
        self,
        target: str | os.PathLike[str],
        folder: Path,
        *,
        shares: int | None = None,
        toolchain: str = "zig",
        opt: str = "2",
        cipher: str | None = None,
        evict: bool = False,
    ) -> None:
        check_choice("toolchain", toolchain, ("zig", "gcc"))
        check_build_options(shares, opt)
        check_flag("evict", evict)
        if evict and sys.platform != "linux":
            raise InputError("evict works on Linux only; leave it out to time warm tables")
        self.name, source, cipher = _find_source(os.fspath(target), shares, cipher)
        self._folder, self._evict = folder, evict
        self.settings: dict[str, Any] = {"toolchain": toolchain, "opt": str(opt), "evict": evict}
        try:
            signature = self._build(source, shares, toolchain, str(opt))
        except ToolError as error:
            reason = first_error(str(error))
            raise InputError(f"{self.name} does not build for the host: {reason}") from None
        self.target = Target(name=self.name, signature=signature, cipher=cipher)

    def _build(self, source: SourceFile, shares: int | None, toolchain: str, opt: str) -> Signature:
        root = resource("firmware").parent
        compiler = [*_compiler(toolchain), "-std=gnu11", "-w", "-Ifirmware/include"]
        # `zig cc` maps -O1, -O2 and -O3 to one level, and adds checks at -O0.
        level = [f"-O{opt}", *["-Xclang", f"-O{opt}", "-fno-sanitize=all"] * (toolchain == "zig")]
        own = [*compiler, *level, f"-DSHARES={shares or DEFAULT_SHARES}"]
        own += ["-include", "firmware/include/prelude.h", "-x", "c"]
        commands = [[*own, *flags, os.fspath(path)] for path, flags in units(source)]
        expanded = run([*commands[0], "-E", "-dD"], root)
        signature = declared_signature(
            self.name, shares, expanded, set(_DEFINITION.findall(expanded))
        )
        objects = [str(self._folder / f"{number}.o") for number in range(len(commands))]
        for command, output in zip(commands, objects, strict=True):
            run([*command, "-c", "-o", output], root)
        macros = harness_macros(signature)
        link = [*compiler, "-O2", "-Ifirmware", *(f"-D{k}={v}" for k, v in macros.items())]
        link += ["firmware/timing/host_driver.c", *objects]
        run([*link, "-o", str(self._folder / "driver.exe")], root)
        return signature

    def time(self, calls: Calls) -> Array:
        """The counter's ticks for each call. The outputs are checked if the cipher is known."""
        signature = self.target.signature
        jobs, results = self._folder / "jobs", self._folder / "results"
        signature.pack(calls).tofile(jobs)
        self._run_driver(len(calls), jobs, results)
        rows = np.fromfile(results, np.uint8).reshape(len(calls), -1)
        if oracle := cipher_oracle(self.target):
            try:
                oracle.check(self.target, calls, signature.unpack(rows[:, 4:]))
            except WrongOutputError:
                raise FantomlabError(
                    f"on the host, {self.name} does not compute {oracle.name}"
                ) from None
        ticks: Array = rows.view(np.uint32)[:, 0]
        return ticks

    def _run_driver(self, count: int, jobs: Path, results: Path) -> None:
        results.unlink(missing_ok=True)
        mode, limit = "evicted" if self._evict else "warm", _SPARE_SECONDS + count * _SECONDS_A_RUN
        try:
            status = subprocess.run(
                [str(self._folder / "driver.exe"), mode, str(count), str(jobs), str(results)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=limit,
            ).returncode
        except subprocess.TimeoutExpired:
            raise FantomlabError(
                f"{self.name}: endless loop? {count:,} runs on the host took over {limit:.0f} s"
            ) from None
        if status or not results.is_file() or not results.stat().st_size:
            how = f"signal {-status}" if status < 0 else f"status {status}"
            raise FantomlabError(
                f"{self.name} ended with {how} on the host: it crashes, which the emulator can "
                "trace to a line, or it needs instructions that this processor lacks"
            )


def _find_source(
    target: str, shares: int | None, cipher: str | None
) -> tuple[str, SourceFile, str | None]:
    name, source = find_source(target, shares, None)
    if source.path.suffix.lower() != ".c":
        raise InputError(f"board host takes C, and {name} is not; choose an STM32 board")
    own, is_shipped, _ = name.partition("/")
    if not is_shipped:
        return name, source, get_reference(cipher).name if cipher else None
    if cipher not in (None, own):
        raise InputError(f"cipher is {cipher}, but {name} is {own}; leave cipher out")
    return name, source, own


def _compiler(toolchain: str) -> list[str]:
    if toolchain == "zig":
        return [find_toolchain("zig", "m4").compiler[0], "cc", "-mcpu=baseline"]
    if (gcc := shutil.which("gcc")) is None:
        raise InputError("toolchain gcc needs this computer's gcc on the PATH; or use zig")
    return [gcc]
