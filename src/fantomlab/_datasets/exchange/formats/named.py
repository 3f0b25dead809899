"""Finding the traces, and what belongs to them, among the named arrays of a container."""

import math
import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from fantomlab._core import InputError
from fantomlab._datasets.exchange.formats.base import Request, TraceSet, as_traces, some_names
from fantomlab._datasets.exchange.formats.lazy_arrays import LazyArray

DESCRIPTION = "fantomlab"
"""Name of the array or attribute in which an export describes itself."""

_PLURALS = ("plaintexts", "ciphertexts", "keys", "tweaks", "groups", "lengths")
SINGULAR = {name: name.removesuffix("s") for name in _PLURALS}
"""Formats that keep metadata per trace name it in the singular."""

_ROLES = {
    "traces": r"(power)?traces?|waves?|waveforms?|samples",
    "plaintexts": r"plain(text)?s?|pts?|textins?|inputs?",
    "ciphertexts": r"ciphertexts?|cts?|textouts?|outputs?",
    "keys": r"keys?|keylist",
    "tweaks": r"tweaks?",
    "groups": r"groups?",
    "lengths": r"lengths?",
    "cycles": r"cycles",
    "plaintext_shares": r"plaintextshares",
    "key_shares": r"keyshares",
    "mask_seeds": r"maskseeds",
    "time": r"t|x|times?|timeaxis|timebase|timestamps?|seconds",
}

Arrays = Mapping[str, LazyArray | str]
"""By path, with "/" between levels. A string says why that array cannot be read."""


def role_of(name: str) -> str | None:
    """The `Batch` field that an array of this name usually holds, or "time"."""
    word = re.sub(r"[^a-z0-9]", "", name.rpartition("/")[2].lower()).removesuffix("array")
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, word)), None)


def trace_set(arrays: Arrays, origin: object, request: Request) -> TraceSet:
    name = _traces_name(arrays, origin, request.variable)
    traces = as_traces(_readable(arrays, name, origin), f"{origin} ({name})", request)
    parent = PurePosixPath(name).parent
    fields: dict[str, LazyArray] = {}
    unused = []
    for other, table in arrays.items():
        if other == name or PurePosixPath(other).parent not in (parent, parent / "metadata"):
            continue
        role = role_of(other)
        if role == "time" or (role in (None, "lengths") and _is_setting(table)):
            continue
        if role in (None, "traces") or role in fields or isinstance(table, str):
            unused.append(other)
        else:
            fields[role] = table
    if unused:
        request.notice(f"these arrays were not imported: {some_names(unused)}")
    return TraceSet(origin=str(origin), traces=traces, fields=fields, details={"variable": name})


def field_in(arrays: Arrays, role: str, origin: object) -> LazyArray:
    """The array of a file that was given for one field, such as the plaintexts."""
    names = [name for name in arrays if role_of(name) == role] or list(arrays)
    if len(names) != 1:
        raise InputError(
            f"cannot tell which array of {origin} holds the {role} (it has {some_names(names)}); "
            f"name that one {role!r}, or save it alone as .npy"
        )
    return _readable(arrays, names[0], origin)


def _is_setting(table: LazyArray | str) -> bool:
    return not isinstance(table, str) and math.prod(table.shape) <= 1


def _readable(arrays: Arrays, name: str, origin: object) -> LazyArray:
    table = arrays[name]
    if isinstance(table, str):
        raise InputError(f"{name} in {origin} {table}")
    return table


def _traces_name(arrays: Arrays, origin: object, variable: str | None) -> str:
    names = list(arrays)
    if variable is not None:
        variable = variable.strip("/")
        if variable in arrays:
            if role_of(variable) == "time" and len(variable.rpartition("/")[2]) > 1:
                raise InputError(f"{variable} in {origin} is a time axis; choose the samples")
            return variable
        names = [name for name in names if name.startswith(f"{variable}/")]
        if not names:
            raise InputError(
                f"{origin} has no array or group {variable!r}; it has {some_names(arrays)}"
            )
    candidates = [name for name in names if role_of(name) == "traces"] or [
        name for name in names if role_of(name) is None and _could_be_traces(arrays[name])
    ]
    if len(candidates) == 1:
        return candidates[0]
    raise InputError(
        f"cannot tell which array of {origin} holds the traces; choose with --variable among "
        f"{some_names(candidates or names)}"
    )


def _could_be_traces(table: LazyArray | str) -> bool:
    return isinstance(table, str) or (table.dtype.kind in "iuf" and math.prod(table.shape) > 1)
