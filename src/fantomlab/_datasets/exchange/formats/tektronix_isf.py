"""Tektronix .isf: the scope's answer to WFMPRE? and CURVE?, as text and one binary block."""

import re
from pathlib import Path

import numpy as np

from fantomlab._core import InputError
from fantomlab._datasets.exchange.formats.base import Request, TraceSet, first_bytes, parsing
from fantomlab._datasets.exchange.formats.lazy_arrays import FileArray

NAME = "tektronix-isf"
OPTIONS = ()
_KINDS = {"RI": "i", "RP": "u", "FP": "f"}


def recognises(path: Path, head: bytes) -> bool:
    return bool(re.match(rb"\s*:?(WFMP|WFMO|BYT_N|NR_P)\w*[: ]", head))


def read(path: Path, request: Request) -> list[TraceSet]:
    head = first_bytes(path, 8192).decode("latin-1")
    curve = re.search(r":CURVE? +#([1-9])", head)
    if curve is None:
        raise InputError(f"{path} is truncated, or has no binary curve; save it again as ISF")
    entries = re.findall(r'(\w+) +("[^"]*"|[^;]*)', head[: curve.start()])

    def entry(short_name: str, default: str | None = None) -> str:
        """Each keyword has a long form, and a short one that begins it."""
        found = [value.strip('"') for name, value in entries if name.startswith(short_name)]
        if not found and default is None:
            raise InputError(f"the header of {path} has no {short_name}; save it again")
        return str(found[-1] if found else default)

    if entry("PT_F", "Y") != "Y":
        raise InputError(f"{path} holds an envelope, not samples; save it in sample mode")
    with parsing(path, "a Tektronix ISF file"):
        start = curve.end() + int(curve[1])
        size, samples = int(head[curve.end() : start]), int(entry("NR_P"))
        order = ">" if entry("BYT_O") == "MSB" else "<"
        dtype = np.dtype(f"{order}{_KINDS[entry('BN_F')]}{int(entry('BYT_N'))}")
        scale = float(entry("YMU"))
        offset = float(entry("YZE")) - float(entry("YOF")) * scale
        details = {"unit": entry("YUN", ""), "sample_interval": float(entry("XIN"))}
    if entry("XUN", "s").lower() != "s":  # A spectrum's is Hz.
        del details["sample_interval"]
    if size != samples * dtype.itemsize:
        raise InputError(
            f"the header of {path} is wrong: it claims {samples} samples in {size} bytes; "
            "copy or save it again"
        )
    if path.stat().st_size > start + size + 8:
        request.notice("the ISF file goes on after its first curve; only that one was imported")
    details["channel"] = entry("WFI", "").partition(",")[0]
    traces = FileArray.at(path, start, dtype, (1, samples))
    return [TraceSet(origin=str(path), traces=traces, scale=scale, offset=offset, details=details)]
