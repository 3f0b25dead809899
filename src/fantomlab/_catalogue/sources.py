"""The C sources that ship with the lab, by target name."""

from dataclasses import dataclass
from pathlib import Path

from fantomlab._core import resource

LS_DESIGNS: dict[str, tuple[str, ...]] = {
    "fantomas": (),
    "fantomas-star": ("-DLS_STAR",),
    "robin": ("-DLS_ROBIN",),
    "robin-star": ("-DLS_ROBIN", "-DLS_STAR"),
}
"""The ciphers that Fantomas's sources also implement, and the macros that select each."""


@dataclass(frozen=True)
class SourceFile:
    path: Path
    """Relative to the parent of the firmware folder if shipped, otherwise absolute."""
    defines: tuple[str, ...] = ()


def shipped_sources() -> dict[str, SourceFile]:
    """CIPHER/VARIANT for each file firmware/ciphers/CIPHER/VARIANT.c, and its relatives."""
    return _sources("ciphers/*/*.c")


def host_only_sources() -> dict[str, SourceFile]:
    """The same for firmware/host/VARIANT.c: code for 64-bit processors."""
    return _sources("host/*.c")


def _sources(pattern: str) -> dict[str, SourceFile]:
    firmware = resource("firmware")
    sources = {}
    for file in sorted(firmware.glob(pattern)):
        folder, path = file.parent.name, Path("firmware", file.relative_to(firmware))
        ciphers = LS_DESIGNS if folder in ("fantomas", "host") else {folder: ()}
        for cipher, defines in ciphers.items():
            sources[f"{cipher}/{file.stem}"] = SourceFile(path, defines)
    return sources
