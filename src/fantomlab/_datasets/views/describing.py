"""Checks what users say of their traces, in `from_arrays` and `with_`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fantomlab._catalogue import get_reference
from fantomlab._ciphers import Cipher, cipher_names, get_cipher
from fantomlab._core import Array, BytesLike, InputError, as_bytes, check_real, check_type
from fantomlab._datasets.checks import check_limits, check_sizes, limits_in
from fantomlab._datasets.exchange.formats.names import axes_in
from fantomlab._datasets.source import Info, Recorded
from fantomlab._datasets.store.layout import check_field
from fantomlab._datasets.views.foreign import InMemory, lazy
from fantomlab._datasets.views.rows import Converted, LazyRows, Repeated
from fantomlab._datasets.views.view import View, trimmed

_FACTS = ("cipher", "sample_rate", "units", "scale", "offset", "limits")
_BLOCKS = ("plaintexts", "ciphertexts", "keys", "tweaks", "mask_seeds")
_SHARES = ("plaintext_shares", "key_shares")
_NUMBERS = {"groups": np.uint8, "lengths": np.int64, "cycles": np.int64}
_SINGULARS = ("plaintext", "ciphertext", "tweak", "group", "length")


def from_arrays(
    traces: Any,
    *,
    key: BytesLike | None = None,
    cipher: str | Cipher | None = None,
    sample_rate: float | None = None,
    units: str | None = None,
    scale: float = 1.0,
    offset: float = 0.0,
    limits: tuple[float, float] | None = None,
    lengths: Any = None,
    **fields: Any,
) -> View:
    """A source for every test and attack, from a matrix with one trace in each row.

    Arrays are not copied, and those of `np.memmap`, h5py and Zarr are read a batch at a time.
    Each further keyword is a field, with a row for each trace or one number for all:
    `plaintexts`, `ciphertexts`, `keys`, `tweaks`, `groups`, or any name of your own.

    key: one key for all traces.
    sample_rate: in samples a second.
    scale, offset, units: a sample's value is `sample * scale + offset`, in `units`.
    limits: the lowest and highest sample that the converter can give.
    lengths: the samples in each trace, if shorter ones are padded.

    The traces count as imported, so the tests check them as they check measured ones.

    >>> data = from_arrays(np.zeros((100, 50), np.int16), groups=np.arange(100) % 2)
    >>> data[data.groups == 1]
    <View: 50 imported traces of 50 samples, with groups>
    """
    samples = _checked_traces(traces)
    count, width = samples.shape
    arrays = {"traces": samples, "lengths": _field("lengths", width, count)}
    if lengths is not None:
        arrays["lengths"] = _field("lengths", lengths, count)
    facts: dict[str, Any] = {"cipher": cipher, "sample_rate": sample_rate, "units": units}
    facts |= {"limits": limits, "scale": scale, "offset": offset}
    if key is not None:
        facts["key"] = key
    return described(trimmed(arrays, Info(source="imported")), fields | facts)


def described(data: Recorded, changes: Mapping[str, Any]) -> View:
    arrays, changes = data.lazy_arrays(), dict(changes)
    facts = {name: changes.pop(name) for name in _FACTS if name in changes}
    if {"traces", "lengths"} & set(changes):
        raise InputError(
            "with_ leaves the samples as they are; change them with steps=, or give new ones to "
            "from_arrays"
        )
    if "key" in changes:
        if changes.get("keys") is not None:
            raise InputError("key is one key for all traces and keys one each; give only one")
        key = changes.pop("key")
        changes["keys"] = None if key is None else Repeated(_one_key(key), len(data))
    for name, value in changes.items():
        if value is None:
            arrays.pop(name, None)
        else:
            arrays[name] = _field(name, value, len(data))
    info = _with_facts(data.info, facts, arrays["traces"].dtype)
    if info.cipher is not None:
        news = arrays if "cipher" in facts else {n: a for n, a in arrays.items() if n in changes}
        check_sizes(news, get_reference(info.cipher))
    return trimmed(arrays, info)


def _checked_traces(given: Any) -> LazyRows:
    if isinstance(given, Recorded | str | bytes) or hasattr(given, "__fspath__"):
        raise InputError(
            f"traces must be an array, not {type(given).__name__}; read a file with np.load or "
            "import_traces, and add fields to a source with its with_()"
        )
    if isinstance(given, np.ndarray) and given.ndim == 1:
        given = given[None]
    traces = lazy(given, "traces")
    if traces.dtype.kind not in "iuf" or traces.dtype.itemsize > 8:
        raise InputError(f"traces must be integers or floats of up to 64 bits, not {traces.dtype}")
    if traces.ndim != 2 or 0 in traces.shape:
        raise InputError(f"traces must have shape (traces, samples), not {traces.shape}")
    if traces.dtype == np.float16:
        return Converted(traces, partial(np.asarray, dtype=np.float32))
    return traces


def _one_key(key: Any) -> Array:
    row = as_bytes(key, "key")
    if row.size != row.shape[-1] or not row.size:
        raise InputError(f"key must be one key, not shape {row.shape}; give one a trace as keys=")
    return row.ravel()


def _field(name: str, value: Any, count: int) -> LazyRows:
    if name in _SINGULARS:
        raise InputError(f"the field is called {name}s, with a row for each trace")
    if name in _BLOCKS:
        value = _parsed(name, value, count)
    array = lazy(value, name)
    if array.ndim == 0 and "sample_interval" in axes_in({name: 1}):
        raise InputError(f"{name} would become a field; give sample_rate=, in samples a second")
    check_field(name, array.dtype, (count, *array.shape[1:]))
    if array.ndim == 0:
        array = Repeated(np.asarray(value), count)
    if len(array) != count:
        hint = "each trace needs one row"
        if name == "keys":
            hint = "give one key for all traces as key="
        elif array.shape[1:] == (count,):
            hint = f"transpose the {name}"
        raise InputError(f"there are {count} traces, but {name} has shape {array.shape}; {hint}")
    if name not in (*_BLOCKS, *_SHARES, *_NUMBERS):
        return array
    checked = Converted(array, partial(_usual_form, name))
    if isinstance(array, InMemory):
        for _ in checked.blocks():  # so that a wrong value is refused now
            pass
    return checked


def _parsed(name: str, value: Any, count: int) -> Any:
    """Blocks that are given as hex text or bytes."""
    if isinstance(value, str | bytes | bytearray):
        return Repeated(as_bytes(value, name), count)
    listed = isinstance(value, list | tuple) or getattr(value, "dtype", np.dtype(int)).kind in "UO"
    if not listed or not all(isinstance(row, str | bytes | bytearray) for row in value):
        return value
    return [as_bytes(row, f"each of the {name}") for row in value]


def _usual_form(name: str, rows: Array) -> Array:
    """Some rows of a field that the lab knows, in the type and shape that it has everywhere."""
    kind = _NUMBERS.get(name, np.uint8)
    if name in _NUMBERS and rows.shape[1:] == (1,):
        rows = rows[:, 0]
    elif name in _BLOCKS and rows.ndim == 1:
        rows = rows[:, None]
    if rows.ndim != (1 if name in _NUMBERS else 3 if name in _SHARES else 2):
        expected = "(shares, bytes)" if name in _SHARES else "one row of bytes"
        expected = "one number" if name in _NUMBERS else expected
        raise InputError(f"{name} must hold {expected} for each trace, not shape {rows.shape[1:]}")
    if rows.dtype == np.int8 and name not in _NUMBERS:
        return rows.view(np.uint8)  # Java's and C's signed bytes
    with np.errstate(invalid="ignore"):
        whole = rows.real.astype(kind, copy=False)
    if (wrong := (whole != rows) | (whole < 0)).any():
        span = "of 0 to 255" if kind is np.uint8 else "of 0 or more"
        raise InputError(f"{name} must be whole numbers {span}, not {rows[wrong][0]}")
    return whole


def _with_facts(info: Info, given: Mapping[str, Any], kind: np.dtype[Any]) -> Info:
    facts = dict(given)
    if facts.get("cipher") is not None:
        facts["cipher"] = _cipher_name(facts["cipher"])
    if facts.get("sample_rate") is not None:
        rate = facts["sample_rate"]
        facts["sample_rate"] = check_real("sample_rate", rate, 0, math.inf, strict=True)
    if facts.get("units") is not None:
        check_type("units", facts["units"], str, 'text such as "V"')
    for name in {"scale", "offset"} & set(facts):
        facts[name] = check_real(name, facts[name], -math.inf, math.inf, strict=True)
    if facts.get("scale") == 0:
        raise InputError("scale must not be 0")
    if "limits" in facts and (facts["limits"] is not None or info.limits):
        facts["limits"] = limits_in(kind, check_limits(facts["limits"]))
    return replace(info, **facts)


def _cipher_name(cipher: Any) -> str:
    check_type("cipher", cipher, str | Cipher, "a name or a Cipher")
    if isinstance(cipher, str):
        return get_reference(cipher).name
    if cipher.name not in cipher_names() or type(get_cipher(cipher.name)) is not type(cipher):
        raise InputError(
            f"traces keep only their cipher's name, and {cipher.name} does not name this one; "
            "add it with ciphers.add_cipher, or give it to the test or attack as cipher="
        )
    return str(cipher.name)
