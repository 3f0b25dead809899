"""Numba's cache of compiled kernels: optional, and without the entries of edited code."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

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
    # Numba names its entries by function and line, and never removes one.
    any_version = re.compile(rf"{re.escape(name)}.{{{len(suffix)}}}-\d+\..*\.nb[ic]")
    current = f"{name}{suffix}-{code.co_firstlineno}."
    for entry in Path(kernel.stats.cache_path).glob(f"{name}*"):
        if any_version.fullmatch(entry.name) and not entry.name.startswith(current):
            with suppress(OSError):
                entry.unlink()
    return cast(_Function, kernel)


@cache
def _notice_no_cache() -> None:
    logging.getLogger(__name__).warning(
        "compiled kernels cannot be kept, which slows every start; "
        "set NUMBA_CACHE_DIR to a writable folder"
    )
