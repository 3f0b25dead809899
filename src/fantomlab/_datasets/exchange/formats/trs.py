"""Riscure's trace sets, versions 1 and 2. trsfile reads the parameters; records are streamed."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from fantomlab._core import InputError, import_extra
from fantomlab._datasets.exchange.formats.base import (
    Request,
    TraceSet,
    parsing,
    short_float,
    some_names,
)
from fantomlab._datasets.exchange.formats.data_layout import parse_layout
from fantomlab._datasets.exchange.formats.description import Description
from fantomlab._datasets.exchange.formats.lazy_arrays import FileArray, LazyArray
from fantomlab._datasets.exchange.formats.names import SECONDS, field_name, positive, role_of

NAME = "trs"
OPTIONS = ("data_layout",)

CODINGS = {0x01: "<i1", 0x02: "<i2", 0x04: "<i4", 0x14: "<f4"}
PARAMETER_TYPES = {0x31: "?", 0x01: "u1", 0x02: "<i2", 0x04: "<i4", 0x08: "<i8"}
PARAMETER_TYPES |= {0x14: "<f4", 0x18: "<f8"}
PARAMETERS = {"plaintexts": "INPUT", "ciphertexts": "OUTPUT", "keys": "KEY"}
_USUAL_LAYOUTS = {16: "plaintext:16", 32: "plaintext:16,ciphertext:16"}
_SHARES_OF = {"plaintext_shares": "plaintexts", "key_shares": "keys"}
_RECORDS_FOLLOW = 0x5F
_MOST_TAG_BYTES = 1 << 26

_DataLayout = dict[str, tuple[int, int, str]]
"""Field: offset in a record's data, count and type."""


def _tags(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """The entries of the header, until it ends or breaks off."""
    while len(start := file.read(2)) == 2:
        tag, size = start
        if size & 0x80:
            size = int.from_bytes(file.read(size & 0x7F), "little")
        if size > _MOST_TAG_BYTES:
            return
        yield tag, file.read(size)
        if tag == _RECORDS_FOLLOW:
            return


def recognises(path: Path, head: bytes) -> bool:
    """There is no magic number: walk the tags until the three mandatory ones have come."""
    missing = {(0x41, 4), (0x42, 4), (0x43, 1)}
    for tag, value in _tags(io.BytesIO(head)):
        if not missing or not 0x41 <= tag <= 0x7F:
            break
        missing.discard((tag, len(value)))
    return not missing


def _read_header(path: Path) -> tuple[dict[str, Any], int]:
    """By trsfile's names, and where the records start. Its own reader stops at older text."""
    known = import_extra("trsfile", "formats").Header
    header: dict[str, Any] = {}
    with parsing(path, "a TRS file"), path.open("rb") as file:
        tags = dict(_tags(file))
        if _RECORDS_FOLLOW not in tags:
            raise ValueError("its header does not end")
        for entry in known:
            if not (value := tags.get(entry.value)):
                continue
            if entry.type is str:
                header[entry.name] = _text(value)
            elif entry.type is float:
                header[entry.name] = struct.unpack("<f", value)[0]
            elif hasattr(entry.type, "deserialize"):
                header[entry.name] = entry.type.deserialize(io.BytesIO(value))
            else:
                header[entry.name] = int.from_bytes(value, "little", signed=len(value) >= 4)
        if header["SAMPLE_CODING"] not in CODINGS:
            raise ValueError("its sample coding is unknown")
        return header, file.tell()


def _text(value: bytes) -> str:
    """Version 2 writes UTF-8, and version 1 the code page of Windows."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("cp1252", "replace")


def read(path: Path, request: Request) -> list[TraceSet]:
    header, start = _read_header(path)
    count, samples = header["NUMBER_TRACES"], header["NUMBER_SAMPLES"]
    title_bytes, data_bytes = header.get("TITLE_SPACE", 0), header.get("LENGTH_DATA", 0)
    dtype = np.dtype(CODINGS[header["SAMPLE_CODING"]])
    record = title_bytes + data_bytes + samples * dtype.itemsize
    size = path.stat().st_size
    if size != start + count * record or min(count, samples, title_bytes, data_bytes) < 0:
        raise InputError(
            f"{path} is truncated or damaged: it claims {count} traces of {record} bytes, and has "
            f"{size - start} bytes after its header; copy or save it again"
        )
    data_start = start + title_bytes
    description = Description.parse(header.get("DESCRIPTION"))
    own = description.fields if description and request.data_layout is None else {}
    fields: dict[str, LazyArray] = {}
    layout = _layout(header, data_bytes, set(own), path, request)
    for name, (offset, size, kind) in layout.items():
        if offset < 0 or offset + size * np.dtype(kind).itemsize > data_bytes:
            raise InputError(
                f"the {name} of {path} would lie outside its {data_bytes} data bytes a trace; "
                "say where they are with --data-layout"
            )
        shape: tuple[int, ...] = (count,) if size == 1 and name not in PARAMETERS else (count, size)
        if name in _SHARES_OF:
            _, share_bytes, _ = layout.get(_SHARES_OF[name], (0, 16, ""))
            shape = (count, size // max(1, share_bytes), share_bytes)
        fields[name] = FileArray.at(
            path, data_start + offset, np.dtype(kind), shape, row_bytes=record
        )
    if description and own:
        restored = description.restore(fields)
        fields |= restored
    details = {
        "unit": _setting(header, "LABEL_Y", "DISPLAY_HINT:Y_LABEL", str),
        "title": header.get("TRACE_TITLE"),
        "description": None if description else header.get("DESCRIPTION", "")[:1000],
        "sample_interval": _sample_interval(header),
    }
    if title_bytes and count:
        with path.open("rb") as file:
            file.seek(start)
            details["title"] = _text(file.read(title_bytes)).strip("\0 ")
    traces = FileArray.at(path, data_start + data_bytes, dtype, (count, samples), row_bytes=record)
    return [
        TraceSet(
            origin=str(path),
            traces=traces,
            fields=fields,
            scale=_setting(header, "SCALE_Y", "Y_SCALE", float) or 1.0,
            details=details,
            description=description,
        )
    ]


def _setting(header: dict[str, Any], tag: str, parameter: str, kind: type) -> Any:
    """Version 1 has a tag for what version 2 keeps among the parameters of the set."""
    stated = getattr(header.get("TRACE_SET_PARAMETERS", {}).get(parameter), "value", None)
    if isinstance(stated, list) and len(stated) == 1:
        stated = stated[0]
    return header.get(tag) or (stated if isinstance(stated, kind) else None)


def _sample_interval(header: dict[str, Any]) -> float | None:
    step = positive(_setting(header, "SCALE_X", "X_SCALE", float))
    label = _setting(header, "LABEL_X", "DISPLAY_HINT:X_LABEL", str) or ""
    seconds = (SECONDS | {"": 1.0, "time": 1.0}).get(label.strip().lower())
    # A step of 1 is what is written when nobody has set one.
    if step is None or seconds is None or step == seconds == 1:
        return None
    return short_float(step) * seconds


def _layout(
    header: dict[str, Any], data_bytes: int, own: set[str], path: Path, request: Request
) -> _DataLayout:
    """`own` are the names that an export gave, which mean nothing more than they say."""
    if request.data_layout is not None:
        return _stated_layout(request.data_layout, data_bytes, path)
    layout: _DataLayout = {}
    definitions = dict(header.get("TRACE_PARAMETER_DEFINITIONS", {}))
    definitions.pop("LEGACY_DATA", None)
    unused = []
    for label, definition in definitions.items():
        kind, name = PARAMETER_TYPES.get(definition.param_type.value), role_of(label)
        if kind is None or not definition.length:
            unused.append(label)
            continue
        if label.lower() in own:
            name = label.lower()
        elif name in (None, "traces", "time", *layout) or kind not in ("u1", "<i4", "?"):
            name = field_name(label, layout)
        layout[str(name)] = (definition.offset, definition.length, kind)
    for role, name in PARAMETERS.items():
        if header.get(f"{name}_LENGTH"):
            layout.setdefault(
                role, (header.get(f"{name}_OFFSET", 0), header[f"{name}_LENGTH"], "u1")
            )
    if unused:
        request.notice(
            f"these trace parameters are text, and were not imported: {some_names(unused)}"
        )
    if layout and not definitions and sum(size for _, size, _ in layout.values()) < data_bytes:
        request.notice("some data bytes have no name, and were not imported; see --data-layout")
    if layout or definitions or not data_bytes:
        return layout
    if data_bytes not in _USUAL_LAYOUTS:
        raise InputError(
            f"{path} does not say what its {data_bytes} data bytes a trace are; give their order, "
            f"as in --data-layout plaintext:16,ciphertext:16,key:16, or skip:{data_bytes}"
        )
    usual = _USUAL_LAYOUTS[data_bytes]
    request.notice(f"the file does not name its data bytes; read as --data-layout {usual}")
    return _stated_layout(usual, data_bytes, path)


def _stated_layout(text: str, data_bytes: int, path: Path) -> _DataLayout:
    places = parse_layout(text, data_bytes, "bytes", path, with_samples=False)
    return {name: (span.start, len(span), "u1") for name, span in places.items()}
