"""Riscure's trace sets, versions 1 and 2. trsfile reads the header; the records are streamed."""

import logging
import math
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._core import Array, InputError, import_extra
from fantomlab._datasets.exchange.formats.base import Request, TraceSet, parsing, some_names
from fantomlab._datasets.exchange.formats.lazy_arrays import FileArray, LazyArray
from fantomlab._datasets.exchange.formats.named import role_of
from fantomlab._datasets.exchange.formats.outgoing import Outgoing

NAME = "trs"
OPTIONS = ("data_layout",)

_INT, _FLOAT = 0x04, 0x14
_CODINGS = {0x01: "<i1", 0x02: "<i2", _INT: "<i4", _FLOAT: "<f4"}
_MOST_DATA_BYTES = 0xFFFF
_PARAMETERS = {"plaintexts": "INPUT", "ciphertexts": "OUTPUT", "keys": "KEY"}
_USUAL_LAYOUTS = {16: "plaintext:16", 32: "plaintext:16,ciphertext:16"}
_SHARES_OF = {"plaintext_shares": "plaintexts", "key_shares": "keys"}

_DataLayout = dict[str, tuple[int, int, str]]
"""Field: offset in a record's data, count and type."""


def recognises(path: Path, head: bytes) -> bool:
    """There is no magic number: walk the tags until the three mandatory ones have come."""
    position, missing = 0, {(0x41, 4), (0x42, 4), (0x43, 1)}
    while missing and position + 2 <= len(head) and 0x41 <= head[position] <= 0x7F:
        tag, size = head[position : position + 2]
        position += 2
        if size & 0x80:
            digits = size & 0x7F
            size = int.from_bytes(head[position : position + digits], "little")
            position += digits
        missing.discard((tag, size))
        position += size
    return not missing


def read(path: Path, request: Request) -> list[TraceSet]:
    trsfile = import_extra("trsfile", "formats")
    with parsing(path, "a TRS file"), trsfile.open(str(path), ignore_unknown_tags=True) as file:
        header = {getattr(tag, "name", tag): value for tag, value in file.get_headers().items()}
    count, samples = header["NUMBER_TRACES"], header["NUMBER_SAMPLES"]
    title_bytes, data_bytes = header.get("TITLE_SPACE", 0), header.get("LENGTH_DATA", 0)
    dtype = np.dtype(_CODINGS[header["SAMPLE_CODING"].value])
    record = title_bytes + data_bytes + samples * dtype.itemsize
    # trsfile has checked that the records end where the file does.
    data_start = path.stat().st_size - count * record + title_bytes
    fields: dict[str, LazyArray] = {}
    layout = _layout(header, data_bytes, path, request)
    for role, (offset, size, kind) in layout.items():
        if offset < 0 or offset + size * np.dtype(kind).itemsize > data_bytes:
            raise InputError(
                f"the {role} of {path} would lie outside its {data_bytes} data bytes a trace; "
                "say where they are with --data-layout"
            )
        shape: tuple[int, ...] = (count, size)
        if role in _SHARES_OF:
            _, share_bytes, _ = layout.get(_SHARES_OF[role], (0, 16, ""))
            shape = (count, size // max(1, share_bytes), share_bytes)
        fields[role] = FileArray.at(
            path, data_start + offset, np.dtype(kind), shape, row_bytes=record
        )
    details = {"unit": header.get("LABEL_Y"), "title": header.get("TRACE_TITLE")}
    if title_bytes and count:
        with path.open("rb") as file:
            file.seek(data_start - title_bytes)
            details["title"] = file.read(title_bytes).decode("utf-8", "replace").strip("\0 ")
    traces = FileArray.at(path, data_start + data_bytes, dtype, (count, samples), row_bytes=record)
    return [
        TraceSet(
            origin=str(path),
            traces=traces,
            fields=fields,
            scale=_scale(header),
            details=details,
            description=header.get("DESCRIPTION"),
        )
    ]


def _scale(header: dict[str, Any]) -> float:
    parameter = header.get("TRACE_SET_PARAMETERS", {}).get("Y_SCALE")
    stated = parameter.value[0] if parameter is not None and len(parameter.value) == 1 else None
    if not isinstance(stated, float):
        stated = None
    return float(header.get("SCALE_Y") or stated or 1)


def _layout(header: dict[str, Any], data_bytes: int, path: Path, request: Request) -> _DataLayout:
    if request.data_layout is not None:
        return _parse_layout(request.data_layout, data_bytes, path)
    layout: _DataLayout = {}
    definitions = dict(header.get("TRACE_PARAMETER_DEFINITIONS", {}))
    definitions.pop("LEGACY_DATA", None)
    for name, definition in list(definitions.items()):
        role, kind = role_of(name), definition.param_type.name
        if role and role not in ("traces", "time") and kind in ("BYTE", "INT", "BOOL"):
            layout[role] = (definition.offset, definition.length, "<i4" if kind == "INT" else "u1")
            del definitions[name]
    for role, name in _PARAMETERS.items():
        if header.get(f"{name}_LENGTH"):
            layout.setdefault(
                role, (header.get(f"{name}_OFFSET", 0), header[f"{name}_LENGTH"], "u1")
            )
    if definitions:
        request.notice(f"these trace parameters were not imported: {some_names(definitions)}")
    if layout or definitions or not data_bytes:
        return layout
    if data_bytes not in _USUAL_LAYOUTS:
        raise InputError(
            f"{path} does not say what its {data_bytes} data bytes a trace are; give their order, "
            f"as in --data-layout plaintext:16,ciphertext:16,key:16, or skip:{data_bytes}"
        )
    usual = _USUAL_LAYOUTS[data_bytes]
    request.notice(f"the file does not name its data bytes; read as --data-layout {usual}")
    return _parse_layout(usual, data_bytes, path)


def _parse_layout(text: str, data_bytes: int, path: Path) -> _DataLayout:
    layout: _DataLayout = {}
    offset = 0
    for part in text.split(","):
        match = re.fullmatch(
            r"\s*(plaintext|ciphertext|key|tweak|group|skip)s?:([0-9]{1,9})\s*", part.lower()
        )
        if match is None or f"{match[1]}s" in layout:
            raise InputError(
                f"--data-layout has {part!r}; each part must be NAME:BYTES, with plaintext, "
                "ciphertext, key, tweak and group at most once, and skip for other bytes"
            )
        if match[1] != "skip":
            layout[f"{match[1]}s"] = (offset, int(match[2]), "u1")
        offset += int(match[2])
    if offset != data_bytes:
        raise InputError(
            f"--data-layout covers {offset} bytes, but {path} has {data_bytes} a trace; "
            "account for the others with skip:BYTES"
        )
    return layout


def write(data: Outgoing, path: Path) -> None:
    """Version 2, a batch of records at a time; trsfile's writer takes them one by one."""
    dataset = data.dataset
    coding = next(
        (code for code, kind in _CODINGS.items() if np.can_cast(dataset.traces.dtype, kind)),
        _FLOAT if dataset.traces.dtype.kind == "f" else _INT,
    )
    # Tools that know only version 1 expect the input and the output first.
    names = sorted(data.arrays.keys() - {"traces"}, key=[*_PARAMETERS, *data.arrays].index)
    kinds = {name: "u1" if data.arrays[name].dtype == np.uint8 else "<i4" for name in names}
    kinds["traces"] = _CODINGS[coding]
    record = np.dtype(
        [(name, kind, (math.prod(data.arrays[name].shape[1:]),)) for name, kind in kinds.items()]
    )
    if (data_bytes := record.itemsize - record["traces"].itemsize) > _MOST_DATA_BYTES:
        raise InputError(
            f"each trace has {data_bytes:,} bytes of inputs, outputs and shares, and TRS holds "
            f"{_MOST_DATA_BYTES:,}; export to .ets or .npz"
        )
    rounded = False
    with path.open("xb") as file:
        file.write(_header(data, record, coding))
        for batch in dataset.batches():
            records = np.empty(len(batch), record)
            for name, kind in kinds.items():
                records[name] = _encode(getattr(batch, name), kind).reshape(len(batch), -1)
            rounded = rounded or not np.array_equal(records["traces"], batch.traces)
            file.write(records.tobytes())
    if rounded:
        logging.getLogger(__name__).warning(
            "TRS has no float64, so the samples were rounded to float32; .ets and .npz are exact"
        )


def _header(data: Outgoing, record: np.dtype[Any], coding: int) -> bytes:
    names = (record.names or ())[:-1]
    definitions, offset = struct.pack("<H", len(names)), 0
    for name in names:
        label, kind = _PARAMETERS.get(name, name.upper()).encode(), record[name]
        definitions += struct.pack("<H", len(label)) + label
        definitions += struct.pack("<BHH", kind.base.itemsize, kind.shape[0], offset)
        offset += kind.itemsize
    entries = {
        0x41: struct.pack("<i", len(data)),
        0x42: struct.pack("<i", data.dataset.samples),
        0x43: bytes([coding]),
        0x44: struct.pack("<H", offset),  # Data bytes a trace.
        0x45: b"\0",  # Title bytes a trace.
        0x47: data.description.encode(),
        0x4C: struct.pack("<f", data.dataset.scale),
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
