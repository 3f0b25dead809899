"""One clear line when the address space runs out, whichever library meets the limit first."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import click

from fantomlab._core import FantomlabError, check_room, has_room, usable_cores

_MB = 1 << 20
_NUMPY, _ALL_LIBRARIES, _BLAS_THREAD = 256 * _MB, 640 * _MB, 96 * _MB
_NUMPY_ONLY = ("build", "encrypt", "list", "mask", "mask-sbox", "notebooks", "prove")
_LARGEST_LIBRARY = 256 * _MB


def check_room_for(command: str | None) -> None:
    """OpenBLAS hangs, and LLVM and zig crash, if they are refused memory while they load."""
    needed = _NUMPY if command in _NUMPY_ONLY else _ALL_LIBRARIES
    check_room(needed, "the libraries")
    if not has_room(2 * needed + usable_cores() * _BLAS_THREAD):
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # It would reserve memory for one a core.


@contextmanager
def explaining_exhaustion() -> Iterator[None]:
    """A refused mapping comes as any error: of an import, a thread, a file or the interpreter."""
    try:
        yield
    except (FantomlabError, click.ClickException, click.Abort):
        raise
    except Exception as error:
        if not isinstance(error, MemoryError) and has_room(_LARGEST_LIBRARY):
            raise
        detail = (str(error).strip() or type(error).__name__).splitlines()[-1]
        raise FantomlabError(
            f"out of memory: {detail}. If `ulimit -v` limits the address space, raise it; "
            "fewer --threads also need less"
        ) from None
