"""Oscilloscopes' binary files, built here from the makers' published layouts."""

import struct

import numpy as np
import pytest

CODES = np.random.default_rng(3).integers(-120, 120, (3, 40))
CODES[:, -1] = 10  # A line feed, which must not be taken for the end of the text.
same = np.testing.assert_array_equal


def lecroy(codes, order="<", size=2, gain=0.5, channel=1):
    pytest.importorskip("RigolWFM")
    times = bytes(16 * len(codes) * (len(codes) > 1))
    header = bytearray(b"WAVEDESC".ljust(16, b"\0") + b"LECROY_2_3".ljust(330, b"\0"))
    for offset, kind, *values in (
        (32, "hh", size - 1, order == "<"),
        (36, "i", 346),
        (48, "i", len(times)),
        (60, "i", codes.size * size),
        (116, "i", codes.size),
        (144, "i", len(codes)),
        (156, "ff", gain, 3.0),
        (176, "f", 1e-9),
        (344, "h", channel),
    ):
        struct.pack_into(order + kind, header, offset, *values)
    return b"#9000000000" + header + times + codes.astype(f"{order}i{size}").tobytes()


def wfm(codes, order="<", size=2, summary=0):
    """Version 3, with 16 samples before and after each frame that are not part of it."""
    pytest.importorskip("RigolWFM")
    frames = np.pad(codes, ((0, 0), (16, 16)), constant_values=99).astype(f"{order}i{size}")
    end = frames[0].nbytes
    curve = struct.pack(order + "IihIIIII", 0, 0, 0, 0, 16 * size, end - 16 * size, end, end)
    more = len(codes) - 1
    header = bytearray(
        ((b"\x0f\x0f" if order == "<" else b"\xf0\xf0") + b":WFM#003").ljust(808, b"\0")
    )
    for offset, kind, *values in (
        (15, "Bi", size, 838 + 54 * more),
        (72, "I", more),
        (78, "i", more > 0),
        (122, "i", 2),
        (142, "I", 1),
        (154, "H", summary),
        (168, "dd", 0.5, -3.0),
        (240, "i", 0 if size == 2 else 7),
        (488, "d", 1e-9),
    ):
        struct.pack_into(order + kind, header, offset, *values)
    return header + curve + bytes(24 * more) + curve * more + frames.tobytes() + bytes(8)


def isf(codes, order="<", size=2):
    count = str(codes.size * size)
    return (
        f":WFMP:BYT_N {size};ENC BIN;BN_F RI;BYT_O {'LSB' if order == '<' else 'MSB'};"
        f'WFI "Ch1, DC; 5 V";NR_P {codes.size};PT_F Y;XIN 1.0E-9;YUN "V";YMU 500.0E-3;'
        f"YOF 8.0;YZE 1.0;:CURV #{len(count)}{count}"
    ).encode() + codes.astype(f"{order}i{size}").tobytes()


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("make", "count"), [(lecroy, 1), (lecroy, 3), (wfm, 1), (wfm, 3), (isf, 1)]
)
def test_codes_and_their_calibration(imported, tmp_path, make, count, order, size):
    (tmp_path / "a").write_bytes(make(CODES[:count], order, size))
    data = imported(tmp_path / "a")
    same(data.traces[:], CODES[:count].astype(f"i{size}"), strict=True)
    same(data.values(), CODES[:count] * 0.5 - 3)
    assert data.provenance["sample_interval"] == pytest.approx(1e-9)
    assert data.info.sample_rate == 1e9


def test_fastframe_agrees_with_rigolwfm(imported, tmp_path):
    tek = pytest.importorskip("RigolWFM.tek")
    (tmp_path / "a").write_bytes(wfm(CODES))
    expected = [tek.from_file(tmp_path / "a", frame).header.channel_data[0] for frame in range(3)]
    same(imported(tmp_path / "a").values(), expected)


def test_a_summary_frame_is_not_a_trace(imported, tmp_path):
    (tmp_path / "a").write_bytes(wfm(CODES, summary=1))
    same(imported(tmp_path / "a").traces[:], CODES[:2])


@pytest.mark.parametrize("make", [lecroy, wfm, isf])
def test_a_truncated_file_is_refused(refused, tmp_path, make):
    content = make(CODES)
    for size in range(25, len(content) - 45, 37):
        (tmp_path / "a").write_bytes(content[:size])
        assert "truncated" in refused(tmp_path / "a")


@pytest.mark.parametrize(("make", "offset"), [(lecroy, 11 + 116), (lecroy, 11 + 36), (wfm, 72)])
def test_an_absurd_size_is_refused(refused, tmp_path, make, offset):
    content = bytearray(make(CODES))
    struct.pack_into("<i", content, offset, 2**31 - 2)
    (tmp_path / "a").write_bytes(content)
    assert "claims" in refused(tmp_path / "a")


def test_files_with_different_gains_keep_their_volts(imported, tmp_path):
    for number, gain in enumerate([0.5, 0.25, 0.5]):
        (tmp_path / f"C2trace{number}.trc").write_bytes(lecroy(CODES[[number]], gain=gain))
    same(imported(tmp_path).values(), CODES * [[0.5], [0.25], [0.5]] - 3)


def test_two_channels_are_not_taken_for_one_campaign(refused, tmp_path):
    for channel in (0, 1):
        (tmp_path / f"C{channel + 1}trace0.trc").write_bytes(lecroy(CODES[:1], channel=channel))
    assert "has channel C1" in refused(tmp_path)
