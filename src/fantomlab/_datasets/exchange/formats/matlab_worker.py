"""Unpacks MATLAB files to .npy in a process of its own, since a damaged file can crash SciPy.

Each line of input is [file, prefix for the output]. Each line of output is {"arrays": ...,
"settings": ...}, {"error": ...} or, if writing failed, {"errno": ...}.
"""

import json
import signal
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.io import loadmat


def _matrices(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, np.ndarray) or name.startswith("__"):
        return
    if value.dtype.names and value.size == 1:
        for member in value.dtype.names:
            yield from _matrices(f"{name}/{member}", value.flat[0][member])
    elif value.size:
        yield name, value


def _unpack(path: str, prefix: str) -> dict[str, Any]:
    try:
        variables = loadmat(path, appendmat=False)
    except Exception as error:  # noqa: BLE001 - SciPy raises many kinds, and all are reported.
        return {"error": str(error) or type(error).__name__}
    files: dict[str, str | None] = {}
    settings = {}
    for variable in variables.items():
        for name, matrix in _matrices(*variable):
            if matrix.size == 1:
                if matrix.dtype.kind in "biufU":
                    settings[name] = matrix.item()
                continue
            files[name] = file = None if matrix.dtype.hasobject else f"{prefix}-{len(files)}.npy"
            try:
                if file is not None:
                    np.save(file, matrix, allow_pickle=False)
            except OSError as error:
                return {"errno": error.errno}
    return {"arrays": files, "settings": settings}


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The importing process ends this one.
    for line in sys.stdin:
        print(json.dumps(_unpack(*json.loads(line))), flush=True)
