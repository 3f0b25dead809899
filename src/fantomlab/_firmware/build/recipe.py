"""All that decides an image, but for the contents of its files."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fantomlab._core import resource, source_digest
from fantomlab._firmware.build.search import flag_paths, is_users
from fantomlab._firmware.build.toolchains import Toolchain
from fantomlab._target import GENERATORS, Board, Signature

DEFAULT_SHARES = 2
SOURCE_SUFFIXES = (".c", ".s")
PREBUILT_SUFFIXES = (".o", ".obj", ".a")
FLAGS = (
    *("-std=gnu11", "-gdwarf-4", "-ffreestanding", "-fomit-frame-pointer", "-fno-common"),
    *("-fno-unwind-tables", "-fno-stack-protector", "-ffunction-sections", "-fdata-sections"),
)
IN_EVERY_IMAGE = ("hal", "harness", "include", "libc", "protocol", "random")
"""Folders of the firmware."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    source: Path
    """Relative to the parent of the firmware folder if shipped, otherwise absolute."""
    name: str
    cipher: str | None
    board: Board
    core: str
    shares: int | None
    toolchain: Toolchain
    opt: str
    protocol: str
    strict: bool = False
    """Treat warnings as errors."""
    defines: tuple[str, ...] = ()
    """As flags: -DNAME=VALUE."""
    generator: str = GENERATORS[0]
    sources: tuple[Path, ...] = ()
    """The files after the first. These paths are absolute, as are those in the next two."""
    include: tuple[Path, ...] = ()
    cflags: tuple[str, ...] = ()
    signature: Signature | None = None
    """None for a block cipher, whose files declare theirs."""

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys((self.source, *self.sources)))

    @property
    def reads_users_files(self) -> bool:
        return is_users(self.source) or bool(self.sources or self.include or self.cflags)

    @property
    def search_folders(self) -> list[Path]:
        return [*self.include, *flag_paths(self.cflags)]

    @property
    def generator_macro(self) -> str:
        return "GENERATOR_" + self.generator.replace("-", "_")

    @property
    def level(self) -> str:
        """That of optimisation, which `cflags` may override."""
        levels = [flag[2:] or "1" for flag in self.cflags if re.fullmatch(r"-O\w*", flag)]
        return levels[-1] if levels else self.opt

    @property
    def target_flags(self) -> list[str]:
        """The user's come last, and so win."""
        ours = [*self.toolchain.flags, *FLAGS, "-fbuiltin", f"-O{self.opt}"]
        return [*ours, *self.defines, *self.cflags]


def cache_key(*inputs: object, folders: Iterable[str] = (".",)) -> str:
    """A hash of `inputs`, of the code that builds, and of every file in these firmware folders."""
    digest = hashlib.sha256(repr((inputs, source_digest("_firmware", "_target"))).encode())
    firmware = resource("firmware")
    for folder in folders:
        for name, content in _files_below(firmware / folder, folder):
            digest.update(os.fsencode(name) + content)
    return digest.hexdigest()[:32]


def _files_below(folder: str | Path, name: str) -> Iterator[tuple[str, bytes]]:
    """Without pathlib, which would take most of the time to load a cached image."""
    for entry in sorted(os.scandir(folder), key=lambda each: each.name):
        if entry.is_dir(follow_symlinks=False):
            yield from _files_below(entry.path, f"{name}/{entry.name}")
        elif entry.is_file():
            with open(entry, "rb", buffering=0) as file:  # noqa: PTH123
                yield f"{name}/{entry.name}", file.read()
