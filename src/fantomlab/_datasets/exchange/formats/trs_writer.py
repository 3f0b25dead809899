"""TRS version 2, a batch of records at a time. trsfile's writer takes them one by one."""

import logging
import math
import struct
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._core import Array, InputError
from fantomlab._datasets.exchange.formats.lazy_arrays import row_bytes
from fantomlab._datasets.exchange.formats.outgoing import Outgoing
from fantomlab._datasets.exchange.formats.trs import CODINGS, PARAMETER_TYPES, PARAMETERS
from fantomlab._datasets.store.header import ARRAYS

_INT, _FLOAT, _LONG = 0x04, 0x14, 0x08
_MOST_DATA_BYTES = 0xFFFF
_BLOCK_BYTES = 16 << 20


def write(data: Outgoing, path: Path) -> None:
    data.put_input_first()
    traces = data.arrays["traces"]
    coding = next(
        (code for code, kind in CODINGS.items() if np.can_cast(traces.dtype, kind)),
        _FLOAT if traces.dtype.kind == "f" else _INT,
    )
    types = _parameter_types(data)
    kinds = {name: PARAMETER_TYPES[code] for name, code in types.items()}
    kinds["traces"] = CODINGS[coding]
    record = np.dtype(
        [(name, kind, (math.prod(data.arrays[name].shape[1:]),)) for name, kind in kinds.items()]
    )
    rounded, step = False, max(1, _BLOCK_BYTES // max(record.itemsize, row_bytes(traces)))
    with path.open("xb") as file:
        file.write(_header(data, record, types, coding))
        for start in range(0, len(data), step):
            samples = traces[start : start + step]
            records = np.empty(len(samples), record)
            records["traces"] = _encode(samples, kinds["traces"])
            for name in types:
                records[name] = data.arrays[name][start : start + step].reshape(len(samples), -1)
            rounded = rounded or not np.array_equal(records["traces"], samples)
            file.write(records.tobytes())
    if rounded:
        logging.getLogger(__name__).warning(
            "TRS has no float64, so the samples were rounded to float32; .ets and .npz are exact"
        )


def _parameter_types(data: Outgoing) -> dict[str, int]:
    """For each field that TRS can hold. The others are left out."""
    types = {}
    # Tools that know only version 1 expect the input and the output first.
    for name in sorted(data.arrays.keys() - {"traces"}, key=[*PARAMETERS, *data.arrays].index):
        dtype = data.arrays[name].dtype
        if dtype.kind in "iu" and dtype.itemsize == 8:
            ends = [int(end) for block in data.blocks(name) for end in (block.min(), block.max())]
            if max(ends) >= 2**63:
                data.leave_out(name, "TRS has no integers of that size; .ets and .npz have")
            else:
                types[name] = _INT if name in ARRAYS and max(map(abs, ends)) < 2**31 else _LONG
        elif dtype.kind == "c":
            data.leave_out(name, "TRS has no complex numbers; .ets and .npz have")
        else:
            types[name] = next(c for c, kind in PARAMETER_TYPES.items() if np.can_cast(dtype, kind))
    sizes = {
        name: math.prod(data.arrays[name].shape[1:]) * np.dtype(PARAMETER_TYPES[code]).itemsize
        for name, code in types.items()
    }
    for name in sorted(sizes, key=lambda name: -sizes[name]):
        spare = name not in ARRAYS and data.arrays[name].dtype != np.uint8
        if spare and sum(sizes.values()) > _MOST_DATA_BYTES:
            data.leave_out(name, f"TRS holds {_MOST_DATA_BYTES:,} bytes a trace; use .ets or .npz")
            del sizes[name], types[name]
    if sum(sizes.values()) > _MOST_DATA_BYTES:
        raise InputError(
            f"each trace has {sum(sizes.values()):,} bytes of inputs, outputs and shares, and TRS "
            f"holds {_MOST_DATA_BYTES:,}; export to .ets or .npz"
        )
    return types


def _header(data: Outgoing, record: np.dtype[Any], types: dict[str, int], coding: int) -> bytes:
    definitions, offset = struct.pack("<H", len(types)), 0
    for name, code in types.items():
        label = data.label(name, PARAMETERS).upper().encode()
        definitions += struct.pack("<H", len(label)) + label
        definitions += struct.pack("<BHH", code, record[name].shape[0], offset)
        offset += record[name].itemsize
    info = data.info
    entries = {
        0x41: struct.pack("<i", len(data)),
        0x42: struct.pack("<i", data.samples),
        0x43: bytes([coding]),
        0x44: struct.pack("<H", offset),  # Data bytes a trace.
        0x45: b"\0",  # Title bytes a trace.
        0x47: data.description.encode(),
        0x4C: struct.pack("<f", data.scale),
    }
    if info.sample_rate:
        entries |= {0x49: b"s", 0x4B: struct.pack("<f", 1 / info.sample_rate)}
    if info.units:
        entries[0x4A] = info.units.encode()
    entries |= {
        0x4F: b"\2",  # Version.
        0x76: struct.pack("<H", 0),  # No parameters of the whole set.
        0x77: definitions,
        0x5F: b"",  # The records follow.
    }
    header = b""
    for tag, value in entries.items():
        size = bytes([len(value)]) if len(value) < 0x80 else struct.pack("<Bi", 0x84, len(value))
        header += bytes([tag]) + size + value
    return header


def _encode(traces: Array, kind: str) -> Array:
    with np.errstate(over="ignore"):
        samples = traces.astype(kind)
    fits = np.isfinite(samples).all() if kind == "<f4" else np.array_equal(samples, traces)
    if not fits:
        raise InputError("these samples do not fit the 32 bits of TRS; export to .ets or .npz")
    return samples
