"""ChipWhisperer projects and TRS files, written by their own tools."""

import shutil
import struct
import zipfile

import numpy as np
import pytest

RANDOM = np.random.default_rng(2)
TRACES = RANDOM.integers(-500, 500, (6, 20), np.int16)
DATA = RANDOM.integers(0, 256, (6, 48), np.uint8)
same = np.testing.assert_array_equal


@pytest.fixture
def project(tmp_path):
    """Two segments with spare rows, backslashes and pickles, beside a stale save."""
    folder = tmp_path / "project" / "p_data" / "traces"
    folder.mkdir(parents=True)
    for prefix, rows in (("b_", slice(0, 4)), ("a_", slice(4, 6)), ("stale_", slice(0, 1))):
        np.save(folder / f"{prefix}traces.npy", np.pad(TRACES[rows], ((0, 2), (0, 0))))
        np.save(folder / f"{prefix}textin.npy", DATA[rows, :16])
        np.save(folder / f"{prefix}textout.npy", DATA[rows, 16:32])
        np.save(folder / f"{prefix}keylist.npy", np.array([None] * len(TRACES[rows])))
        (folder / f"config_{prefix}.cfg").write_text(
            f"[Trace Config]\nnumTraces = {len(TRACES[rows])}\nnumPoints = 20\nprefix = {prefix}\n"
        )
    (tmp_path / "project" / "p.cwp").write_text(
        "[Trace Management]\n"
        "tracefile0 = p_data\\traces\\config_b_.cfg\nenabled0 = True\n"
        "tracefile1 = p_data/traces/config_a_.cfg\nenabled1 = True\n"
        "tracefile2 = p_data/traces/config_stale_.cfg\nenabled2 = False\n"
    )
    return tmp_path / "project"


def zipped(folder):
    return shutil.make_archive(folder, "zip", folder.parent, folder.name)


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("form", [lambda p: p, lambda p: p / "p.cwp", zipped])
def test_a_project_as_folder_file_or_zip(project, imported, form):
    data = imported(form(project))
    same(data.traces[:], TRACES)
    same(data.ciphertexts, DATA[:, 16:32])
    assert data.keys is None
    assert "pickled" in data.notices


def test_a_segments_npy_loses_its_spare_rows(project, imported):
    same(imported(project / "p_data/traces/b_traces.npy").traces[:], TRACES[:4])


def test_saves_are_never_guessed_without_their_project(project, refused):
    assert "several projects or saves" in refused(project / "p_data")


@pytest.mark.parametrize("form", [lambda p: p, zipped])
@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("p.cwp", "p_data/traces", "../../elsewhere", "leads outside"),
        ("p.cwp", "p_data/traces", "/elsewhere", "leads outside"),
        ("p.cwp", "p_data/traces", "..\\..\\elsewhere", "leads outside"),
        ("p.cwp", "config_a_", "config_c_", "config_c_.cfg is missing"),
        ("p.cwp", "True", "False", "lists no traces"),
        ("p_data/traces/config_a_.cfg", "= a_", "= ../../../../a_", "leads outside"),
        ("p_data/traces/config_a_.cfg", "= 2\n", "= 99999999999\n", "claims 99999999999"),
        ("p_data/traces/config_a_.cfg", "= 2\n", "= 3\n", "3 traces but 2 plaintexts"),
        ("p_data/traces/config_a_.cfg", "= 2\n", "= many\n", "damaged"),
    ],
)
def test_a_broken_project_is_refused(project, refused, form, file, old, new, message):
    edit(project / file, old, new)
    assert message in refused(form(project))


def test_a_link_out_of_a_project_is_not_followed(project, refused, tmp_path):
    inside = project / "p_data/traces/a_traces.npy"
    inside.symlink_to(inside.rename(tmp_path / "outside.npy"))
    assert "leads outside" in refused(project)


def test_a_member_that_climbs_out_of_its_archive_is_refused(refused, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("../traces.npy", b"")
    assert "leads outside" in refused(tmp_path / "a.npz")


def test_a_project_saved_by_chipwhisperer(imported, tmp_path):
    cw = pytest.importorskip("chipwhisperer")
    project = cw.create_project(str(tmp_path / "real"))
    for trace, row in zip(TRACES / 1024, DATA, strict=True):
        project.traces.append(cw.Trace(trace, row[:16], row[16:32], row[32:]))
    project.save()
    project.export(str(tmp_path / "real.zip"))
    for name in ("real.cwp", "real.zip"):
        data = imported(tmp_path / name)
        same(data.traces[:], TRACES / 1024)
        same(np.hstack([data.plaintexts, data.ciphertexts, data.keys]), DATA)


def write_trs_1(path, data_bytes, *, count=6, tags=b""):
    pytest.importorskip("trsfile")
    header = struct.pack("<BBiBBi", 0x41, 4, count, 0x42, 4, 20) + b"\x43\x01\x02\x45\x01\x03"
    header += struct.pack("<BBH", 0x44, 2, data_bytes) + tags + b"\x5f\x00"
    records = (b"abc" + DATA[i, :data_bytes].tobytes() + TRACES[i].tobytes() for i in range(6))
    path.write_bytes(header + b"".join(records))
    return path


def test_trs_1_with_the_usual_layout_and_a_scale(imported, tmp_path):
    data = imported(write_trs_1(tmp_path / "a", 32, tags=struct.pack("<BBf", 0x4C, 4, 0.25)))
    same(data.traces[:], TRACES)
    same(data.values(), TRACES / 4)
    same(np.hstack([data.plaintexts, data.ciphertexts]), DATA[:, :32])
    assert "plaintext:16,ciphertext:16" in data.notices


def test_trs_1_with_another_layout(imported, refused, tmp_path):
    path = write_trs_1(tmp_path / "a", 35)
    assert "--data-layout" in refused(path)
    assert "covers 16 bytes" in refused(path, "--data-layout", "plaintext:16")
    assert "NAME:BYTES" in refused(path, "--data-layout", "plaintext")
    data = imported(path, "--data-layout", "key:16,skip:3,plaintext:16")
    same(data.keys, DATA[:, :16])
    same(data.plaintexts, DATA[:, 19:35])
    write_trs_1(path, 35, tags=struct.pack("<BBiBBi", 0x6B, 4, 3, 0x6E, 4, 16))
    same(imported(path).plaintexts, DATA[:, 3:19])


@pytest.mark.parametrize("count", [5, 7, 2**31 - 1, -1])
def test_trs_with_a_wrong_count_is_refused(refused, tmp_path, count):
    assert "truncated or damaged" in refused(write_trs_1(tmp_path / "a", 16, count=count))


def test_trs_2_with_named_parameters(imported, tmp_path):
    trsfile = pytest.importorskip("trsfile")
    from trsfile.parametermap import TraceParameterMap
    from trsfile.traceparameter import ByteArrayParameter

    with trsfile.open(str(tmp_path / "a"), "w") as file:
        for trace, row in zip(TRACES, DATA, strict=True):
            parameters = TraceParameterMap()
            for name, part in zip(("KEY", "NONCE", "INPUT"), row.reshape(3, 16), strict=True):
                parameters[name] = ByteArrayParameter(part.tobytes())
            file.append(trsfile.Trace(trsfile.SampleCoding.FLOAT, trace, parameters))
    data = imported(tmp_path / "a")
    same(data.traces[:], TRACES)
    same(data.keys, DATA[:, :16])
    same(data.plaintexts, DATA[:, 32:])
    same(data.fields["nonce"], DATA[:, 16:32])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_trs_with_a_description_from_windows(imported, tmp_path, encoding):
    text = "Pr\u00fcfstand".encode(encoding)
    data = imported(write_trs_1(tmp_path / "a", 16, tags=bytes([0x47, len(text)]) + text))
    same(data.traces[:], TRACES)
    assert data.provenance["description"] == "Pr\u00fcfstand"
