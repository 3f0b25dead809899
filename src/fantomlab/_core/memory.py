"""Address space, which `ulimit -v` and batch systems limit."""

import mmap
import sys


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
