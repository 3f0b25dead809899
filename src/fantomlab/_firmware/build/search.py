"""Where the compiler and the assembler look for the files that a source pulls in."""

from pathlib import Path

from fantomlab._core import cache_folder, resource


def is_users(source: Path) -> bool:
    """Neither shipped nor generated: it may read any file, so no key can stand for it.

    The preprocessor does not see `.include` or `.incbin`, and clang's lists of dependencies omit
    them. Nor could a list show a new file that takes the place of one on it.
    """
    return source.is_absolute() and source.parent != cache_folder()


def working_folder(source: Path) -> Path:
    """The assembler looks here first, so for a user's source it must hold no file of theirs."""
    firmware = resource("firmware")
    return firmware if is_users(source) else firmware.parent


def shipped(path: str, source: Path) -> str:
    """A `path` below the firmware folder, from the working folder."""
    return path if is_users(source) else f"firmware/{path}"


def beside(source: Path, toolchain: str) -> tuple[str, ...]:
    """Flags that let `.include` and `.incbin` find files from the folder of a user's source."""
    if not is_users(source):
        return ()
    if toolchain == "zig" and source.suffix.lower() == ".c":
        # Inline assembly shares the headers' search path, on which this folder must come last.
        return ("-isystem", str(source.parent))
    return ("-Xassembler", f"-I{source.parent}")
