"""A target timed on this computer by firmware/timing/host_driver.c."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._catalogue import get_reference
from fantomlab._core import Array, FantomlabError, InputError
from fantomlab._firmware.build.compile import declared_signature
from fantomlab._firmware.build.harness import harness_macros
from fantomlab._firmware.host.build import HostBuild
from fantomlab._target import Calls, Shares, Target

_SPARE_SECONDS = 20
_SECONDS_A_RUN = 0.02
# Found in the preprocessor's output, since the hosts' object files come in three formats.
_DEFINITION = re.compile(r"\b(target_encrypt(?:_masked)?)\s*\([^;{}]*\)\s*(?:#.*\s*)*\{")


class TimingDriver:
    """The program runs natively, in a process of its own, with its files in `folder`."""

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
        if evict and sys.platform != "linux":
            raise InputError("evict works on Linux only; leave it out to time warm tables")
        build = HostBuild(target, shares=shares, toolchain=toolchain, opt=opt, library=False)
        self.name, self._folder, self._evict = build.name, folder, evict
        self.settings: dict[str, Any] = {"toolchain": toolchain, "opt": str(opt), "evict": evict}
        cipher = _cipher_of(self.name, cipher)
        defined = set(_DEFINITION.findall(build.expanded))
        signature = declared_signature(self.name, shares, build.expanded, defined)
        self.target = Target(name=self.name, signature=signature, cipher=cipher)
        macros = [f"-D{name}={value}" for name, value in harness_macros(signature).items()]
        self._program = folder.absolute() / f"driver{build.suffix}"
        self._program.write_bytes(build.link("timing/host_driver.c", *macros))
        self._program.chmod(0o700)

    def run(self, calls: Calls) -> tuple[Array, Shares]:
        """The counter's ticks for each call, and the outputs."""
        signature = self.target.signature
        jobs, results = self._folder / "jobs", self._folder / "results"
        signature.pack(calls).tofile(jobs)
        self._run_driver(len(calls), jobs, results)
        rows = np.fromfile(results, np.uint8).reshape(len(calls), -1)
        return rows.view(np.uint32)[:, 0], signature.unpack(rows[:, 4:])

    def _run_driver(self, count: int, jobs: Path, results: Path) -> None:
        results.unlink(missing_ok=True)
        mode, limit = "evicted" if self._evict else "warm", _SPARE_SECONDS + count * _SECONDS_A_RUN
        try:
            status = subprocess.run(
                [self._program, mode, str(count), jobs.name, results.name],
                cwd=self._folder,  # On Windows, fopen cannot take every folder's name.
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


def _cipher_of(name: str, given: str | None) -> str | None:
    own, is_shipped, _ = name.partition("/")
    if not is_shipped:
        return get_reference(given).name if given else None
    if given not in (None, own):
        raise InputError(f"cipher is {given}, but {name} is {own}; leave cipher out")
    return own
