"""LeCroy .trc, single or in sequence mode. RigolWFM reads the header; samples stay ADC codes."""

from pathlib import Path

import numpy as np

from fantomlab._core import InputError, import_extra
from fantomlab._datasets.exchange.formats.base import (
    Request,
    TraceSet,
    first_bytes,
    parsing,
    short_float,
    text_of,
)
from fantomlab._datasets.exchange.formats.lazy_arrays import FileArray

NAME = "lecroy-trc"
OPTIONS = ()
_MAGIC = b"WAVEDESC"
_DESCRIPTOR_BYTES = 346
_BYTE_ORDER_AT = 34


def recognises(path: Path, head: bytes) -> bool:
    return _MAGIC + b"\0" in head[:64]


def read(path: Path, request: Request) -> list[TraceSet]:
    head = first_bytes(path, 64 + _DESCRIPTOR_BYTES)
    start = head.index(_MAGIC)
    descriptor = head[start:]
    if text_of(descriptor[16:32]) == "LECROY_1_0":
        raise InputError(f"{path} uses the template LECROY_1_0, which is not read; save it as CSV")
    with parsing(path, "a LeCroy waveform"):
        little = descriptor[_BYTE_ORDER_AT] == 1
        order = "le" if little else "be"
        module = import_extra(f"RigolWFM.lecroy_2_3_{order}_trc", "formats")
        wave = getattr(module, f"Lecroy23{order.title()}Trc").from_bytes(descriptor).wavedesc
    dtype = np.dtype(("<" if little else ">") + ("i2" if wave.is_16bit else "i1"))
    segments = max(1, wave.subarray_count)
    if wave.wave_array_2_len:
        raise InputError(f"{path} holds pairs (extrema or complex values); save a plain waveform")
    if wave.wave_array_count * dtype.itemsize != wave.wave_array_1_len or (
        wave.wave_array_count % segments
    ):
        raise InputError(
            f"the header of {path} is wrong: it claims {wave.wave_array_count} samples in "
            f"{segments} segments and {wave.wave_array_1_len} bytes; copy or save it again"
        )
    start += wave.wave_descriptor + wave.user_text_len + wave.res_desc1
    start += wave.trigtime_array_len + wave.ris_time_array_len + wave.res_array1
    in_time = text_of(wave.hor_unit).lower() in ("s", "")  # A spectrum's is Hz.
    return [
        TraceSet(
            origin=str(path),
            traces=FileArray.at(path, start, dtype, (segments, wave.wave_array_count // segments)),
            scale=wave.vertical_gain,
            offset=-wave.vertical_offset,
            details={
                "instrument": text_of(wave.instrument_name),
                "channel": f"C{int(wave.wave_source) + 1}",
                "unit": text_of(wave.vert_unit),
                "sample_interval": short_float(wave.horiz_interval) if in_time else None,
            },
        )
    ]
