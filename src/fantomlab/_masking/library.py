"""Circuits by name or by file.

Each file circuits/_NAME.py is one cipher. Proofs and generated code cite these file names.
"""

import importlib
import linecache
import os
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from fantomlab._core import InputError, collect_at_exit
from fantomlab._masking.graph.circuit import Circuit

CircuitLike = Circuit | str | os.PathLike[str]


def circuit_names() -> list[str]:
    """The circuits that ship with the lab."""
    files = Path(__file__).with_name("circuits").glob("_[a-z]*.py")
    return sorted(file.stem[1:] for file in files)


def circuit_module(name: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.circuits._{name}")


def load_circuit(source: CircuitLike) -> Circuit:
    """A shipped circuit, the one in FILE.py, or one of several in FILE.py:NAME. Runs the file."""
    if isinstance(source, Circuit):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"the source of a circuit must be a name or a .py file, not {source!r}")
    text, wanted = os.fspath(source), None
    if text in circuit_names():
        return _choose(vars(circuit_module(text)), text, None)
    if ".py:" in text:
        text, _, wanted = text.rpartition(":")
    path = Path(text).expanduser()
    if path.suffix != ".py":
        raise InputError(
            f"unknown circuit {text!r}; use a .py file, or one of {', '.join(circuit_names())}"
        )
    if not path.is_file():
        raise InputError(f"circuit file {text} does not exist")
    return _choose(_run(path), text, wanted)


def _run(path: Path) -> dict[str, Any]:
    linecache.checkcache(str(path))
    collect_at_exit()
    names: dict[str, Any] = {"__name__": __name__, "__file__": str(path)}
    try:
        exec(compile(path.read_bytes(), str(path), "exec"), names)
    except (Exception, SystemExit) as error:  # the user's own code, which may fail in any way
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(path)]
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        message = " ".join(str(error).split())
        raise InputError(f"{path}{lines[-1] if lines else ''}: {kind}{message}") from error
    return names


def _choose(names: dict[str, Any], origin: str, wanted: str | None) -> Circuit:
    found = {name: value for name, value in names.items() if isinstance(value, Circuit)}
    if not found:
        raise InputError(
            f"{origin} defines no circuit; decorate a function with @circuit(bits=...)"
        )
    if wanted is None and len(found) == 1:
        return next(iter(found.values()))
    if wanted is None or wanted not in found:
        raise InputError(f"{origin} defines {', '.join(found)}; choose one as {origin}:NAME")
    return found[wanted]
