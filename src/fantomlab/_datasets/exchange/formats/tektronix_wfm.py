"""Tektronix .wfm, single or FastFrame. RigolWFM reads the header; samples stay ADC codes."""

from pathlib import Path

import numpy as np

from fantomlab._core import InputError, import_extra
from fantomlab._datasets.exchange.formats.base import Request, TraceSet, parsing, text_of
from fantomlab._datasets.exchange.formats.lazy_arrays import FileArray

NAME = "tektronix-wfm"
OPTIONS = ()
_TYPES = dict(enumerate(("i2", "i4", "u4", "u8", "f4", "f8", "u1", "i1")))
_VECTOR, _PLAIN_SAMPLES = 2, 0
_CURVE_RECORD_BYTES = 30
_CURVE_SPAN_AT = 14


def recognises(path: Path, head: bytes) -> bool:
    return head[:2] in (b"\x0f\x0f", b"\xf0\xf0") and head.startswith(b":WFM#", 2)


def read(path: Path, request: Request) -> list[TraceSet]:
    with path.open("rb") as file:
        head = file.read(1024)
        file.seek(max(0, path.stat().st_size - 4096))
        tail = file.read()
    if head[7:10] not in (b"001", b"002", b"003"):
        raise InputError(f"{path} has WFM version {head[7:10]!r}; versions 1 to 3 are read")
    order, mark = ("le", "<") if head[0] == 0x0F else ("be", ">")
    layout = "001" if head[7:10] == b"001" else "002"
    module = import_extra(f"RigolWFM.tektronix_wfm_{layout}_{order}_wfm", "formats")
    with parsing(path, "a Tektronix waveform"):
        parsed = getattr(module, f"TektronixWfm{layout}{order.title()}Wfm").from_bytes(head)
    info, header = parsed.static_file_info, parsed.wfm_header
    vertical, curve = header.exp_dim1, header.curve
    dtype = np.dtype(mark + _TYPES.get(int(vertical.format), "V3"))
    if (
        (int(header.data_type), int(vertical.storage_type)) != (_VECTOR, _PLAIN_SAMPLES)
        or dtype.itemsize != info.num_bytes_per_point
        or b"IQ_centerFrequency" in tail
    ):
        raise InputError(
            f"{path} is not a plain analogue waveform (it may be digital, IQ or an envelope); "
            "save one channel in sample mode"
        )
    frames = info.n_fast_frames_minus_1 + 1
    samples = (curve.postcharge_start_offset - curve.data_start_offset) // dtype.itemsize
    buffer, frame_bytes = info.byte_offset_to_curve_buffer, curve.end_of_curve_buffer_offset
    if frames > 1:
        # The later frames' records end where the samples begin; each says where its own lie.
        records = buffer - (frames - 1) * _CURVE_RECORD_BYTES + _CURVE_SPAN_AT
        spans = FileArray.at(
            path, records, np.dtype(mark + "u4"), (frames - 1, 2), row_bytes=_CURVE_RECORD_BYTES
        )
        if (spans[:] != (curve.data_start_offset, curve.postcharge_start_offset)).any():
            raise InputError(f"the frames of {path} are ragged; save them as separate files")
        if int(getattr(header, "summary_frame_type", 0)):
            request.notice("the last FastFrame frame is a summary of the others, and was left out")
            frames -= 1
    start = buffer + curve.data_start_offset
    axis = header.imp_dim1
    interval = axis.dim_scale if text_of(axis.units).lower() in ("s", "") else None
    return [
        TraceSet(
            origin=str(path),
            traces=FileArray.at(path, start, dtype, (frames, samples), row_bytes=frame_bytes),
            scale=vertical.dim_scale,
            offset=vertical.dim_offset,
            details={"unit": text_of(vertical.units), "sample_interval": interval},
        )
    ]
