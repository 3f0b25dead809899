"""Numba's cache of compiled kernels: optional, and without the entries of edited code."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.runtime import rtsys

_Function = TypeVar("_Function", bound=Callable[..., Any])


def cached_kernel(function: _Function, digest: str = "", **options: Any) -> _Function:
    """`numba.njit`. Its cache watches only the function's file, so `digest` stands for the rest."""
    code = function.__code__
    name = f"{Path(code.co_filename).stem}.{function.__qualname__}"
    suffix = f"_{digest}" if digest else ""
    function.__qualname__ += suffix
    try:
        kernel: Any = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the package's folder nor the home folder can be written.
        _notice_no_cache()
        return cast(_Function, numba.njit(**options)(function))
    _load_without_the_compiler(getattr(kernel, "_cache", None))
    # Numba names its entries by function and line, and never removes one.
    any_version = re.compile(rf"{re.escape(name)}.{{{len(suffix)}}}-\d+\..*\.nb[ic]")
    current = f"{name}{suffix}-{code.co_firstlineno}."
    for entry in Path(kernel.stats.cache_path).glob(f"{name}*"):
        if any_version.fullmatch(entry.name) and not entry.name.startswith(current):
            with suppress(OSError):
                entry.unlink()
    return cast(_Function, kernel)


def _load_without_the_compiler(entries: Any) -> None:
    """Numba would first import all that it can compile, and SciPy's linear algebra: 0.2 s.

    Compiled code needs only its runtime. These are private names, so a Numba that lacks them
    keeps its own way.
    """

    def load(signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with entries._guard_against_spurious_io_errors():
            return entries._load_overload(signature, context)
        return None  # The guard has swallowed an error.

    if hasattr(entries, "_load_overload") and hasattr(entries, "_guard_against_spurious_io_errors"):
        entries.load_overload = load


@cache
def _notice_no_cache() -> None:
    logging.getLogger(__name__).warning(
        "compiled kernels cannot be kept, which slows every start; "
        "set NUMBA_CACHE_DIR to a writable folder"
    )
