"""Short and nearly ASCII files, on which the detection of an encoding is most easily wrong."""

import numpy as np
import pytest

from fantomlab import InputError
from fantomlab._core import open_text, read_text

ROWS = "".join(f"{row}e-6,{row % 7}.5\n" for row in range(2000))
WESTERN = [
    "0\n1\n1\n",
    "t (\u00b5s)\n",
    "t (\u00b5s),U\n0,1\n",
    "Zeit [\u00b5s];\u00b0C\n1;2\n\x1a",
    f"Time (\u00b5s),CH1\n{ROWS}",
    f"{ROWS}# \u00b5s\n",
    '# coding: latin-1\ntarget = "m\u00fcller.c"\n',
]
OTHERS = ["\u22121,2\n", "\u22120.5,\u22121\n" * 900, f"\u65f6\u95f4,\u901a\u9053\n{ROWS}"]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_text_comes_back_as_written(tmp_path, encoding):
    for text in WESTERN if encoding == "cp1252" else WESTERN + OTHERS:
        (tmp_path / "file").write_text(text, encoding, newline="\r\n")
        assert read_text(tmp_path / "file") == text


def test_a_file_padded_to_a_whole_sector_is_text(tmp_path):
    text = "1;2\n3;4\n" + "\x1a" * 120
    (tmp_path / "file").write_text(text, "ascii")
    assert read_text(tmp_path / "file") == text


@pytest.mark.parametrize("encoding", UNICODE)
def test_the_sample_may_end_anywhere(tmp_path, encoding):
    for length in range(4090, 4100):
        text = ROWS[:length] + "\u2212" + ROWS
        (tmp_path / "file").write_text(text, encoding)
        with open_text(tmp_path / "file") as file:
            assert file.read() == text


@pytest.mark.parametrize("encoding", ["gbk", "shift_jis", "cp1251"])
def test_a_heading_in_another_code_page_leaves_the_numbers_alone(tmp_path, encoding):
    (tmp_path / "file").write_text(
        f"\u0412\u0440\u0435\u043c\u044f,\u0403\n{ROWS}", encoding, "ignore"
    )
    assert read_text(tmp_path / "file").partition("\n")[2] == ROWS


@pytest.mark.parametrize("dtype", ["i1", "<i2", ">i2", "<i4", "<f4", "<f8"])
def test_raw_samples_are_not_text(tmp_path, dtype):
    np.random.default_rng(1).normal(0, 30, 5000).astype(dtype).tofile(tmp_path / "file")
    with pytest.raises(InputError, match="is not text"):
        read_text(tmp_path / "file")
