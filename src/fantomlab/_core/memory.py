"""Memory, and address space, which `ulimit -v` and batch systems limit."""

import ctypes
import mmap
import os
import sys
from contextlib import suppress
from pathlib import Path

from fantomlab._core.errors import InputError

_ASSUMED_MEMORY = 16 << 30
_USABLE_SHARE = 0.8
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def has_room(size: int) -> bool:
    """Whether so many more bytes can be mapped."""
    if sys.platform == "win32":  # It has no such limit.
        return True
    try:
        # Private and inaccessible, it counts against that limit alone, and not against RAM.
        mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE, prot=0).close()
    except (OSError, MemoryError):
        return False
    return True


def check_room(size: int, user: str) -> None:
    """For native code that would end the process, or hang, if its memory were refused."""
    if not has_room(size):
        raise MemoryError(f"{size >> 20:,} MB more are needed for {user}")


def machine_memory() -> int:
    """In bytes: the computer's, or less in a container."""
    sizes = []
    if sys.platform == "win32":
        kilobytes = ctypes.c_uint64()
        if ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes)):
            sizes.append(kilobytes.value << 10)
    else:
        with suppress(ValueError, OSError):
            sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            sizes.append(int(Path(name).read_text()))
    return min(sizes, default=_ASSUMED_MEMORY)


def gigabytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"


def require_memory(size: int, what: str, remedy: str) -> None:
    """Refuse at once what would be killed later."""
    if size > _USABLE_SHARE * (memory := machine_memory()):
        raise InputError(
            f"{what} would take about {gigabytes(size)} of memory, and this machine has "
            f"{gigabytes(memory)}; {remedy}"
        )
