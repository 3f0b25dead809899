"""MATLAB files up to version 7. Version 7.3 is HDF5."""

import errno
import json
import os
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any

from fantomlab._datasets.exchange.formats.base import Request, TraceSet, parsing
from fantomlab._datasets.exchange.formats.lazy_arrays import Arrays
from fantomlab._datasets.exchange.formats.named import trace_set
from fantomlab._datasets.exchange.formats.npy import require_npy

NAME = "mat"
OPTIONS = ("variable", "traces_in")
_CELLS = "is a cell or struct array, and may be ragged; save a numeric matrix"


def recognises(path: Path, head: bytes) -> bool:
    if head[124:128] in (b"\x00\x01IM", b"\x01\x00MI") or head.startswith(
        (b"MATLAB 5.", b"MATLAB 7.")
    ):
        return True
    if len(head) < 22:
        return False
    # Version 4, which PicoScope writes, has no magic number: only a matrix's header and name.
    kind, _, _, imaginary, name_bytes = struct.unpack_from("<5I", head)
    if kind > 52 or kind % 10 > 2 or imaginary > 1 or not 2 <= name_bytes <= 64:
        return False
    return head[20:21].isalpha() and head[19 + name_bytes : 20 + name_bytes] == b"\0"


def _worker(request: Request) -> "subprocess.Popen[str]":
    """One process serves a whole import, however many files it has."""
    if NAME not in request.workers:
        script = Path(__file__).with_name("matlab_worker.py")
        process = request.workers[NAME] = subprocess.Popen(
            [sys.executable, "-P", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        request.cleanup.enter_context(process)
        request.cleanup.callback(process.kill)
    return request.workers[NAME]


def _contents(path: Path, request: Request) -> tuple[Arrays, dict[str, Any]]:
    """The arrays, and the single numbers and strings."""
    process = _worker(request)
    assert process.stdin is not None
    assert process.stdout is not None
    job = [str(path.absolute()), str(request.scratch_file())]
    print(json.dumps(job), file=process.stdin, flush=True)
    with parsing(path, "a MATLAB file"):
        reply = json.loads(process.stdout.readline() or '{"error": "SciPy crashed on it"}')
        if "error" in reply:
            raise ValueError(reply["error"])
    if "errno" in reply:
        number = reply["errno"] or errno.ENOSPC
        raise OSError(number, os.strerror(number))
    found = {
        name: _CELLS if file is None else require_npy(Path(file), path)
        for name, file in reply["arrays"].items()
    }
    return found, reply["settings"]


def arrays(path: Path, request: Request) -> Arrays:
    return _contents(path, request)[0]


def read(path: Path, request: Request) -> list[TraceSet]:
    found, settings = _contents(path, request)
    return [trace_set(found, path, request, settings)]
