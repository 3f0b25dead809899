"""Importing arrays, and what all formats share."""

import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import zarr

from fantomlab._datasets.exchange import stream
from fantomlab.ciphers import get_cipher
from fantomlab.datasets import import_traces

RANDOM = np.random.default_rng(1)
TRACES = RANDOM.integers(-500, 500, (10, 33), np.int16)
PLAINTEXTS = RANDOM.integers(0, 256, (10, 16), np.uint8)
KEY = "000102030405060708090a0b0c0d0e0f"


@pytest.fixture(autouse=True)
def in_a_folder_with_arrays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stream, "_BLOCK_BYTES", 200)
    np.save("t.npy", TRACES)
    np.save("p.npy", PLAINTEXTS)


def same(found, expected):
    np.testing.assert_array_equal(found[:], expected)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<i2", ">i2", "i8", "f2", "f4", ">f8"])
def test_npy_of_any_type_order_and_name(imported, dtype, order):
    with Path("capture.csv").open("wb") as file:
        np.save(file, np.array(TRACES, dtype, order=order))
    data = imported("capture.csv", "--plaintexts", "p.npy", "--cipher", "aes128")
    same(data.traces, TRACES)
    same(data.plaintexts, PLAINTEXTS)
    assert (data.source, data.cipher, data.keys) == ("imported", "aes128", None)


def test_python_takes_arrays_too():
    groups = np.arange(10) % 2 == 0
    data = import_traces("t.npy", "data", plaintexts=PLAINTEXTS, groups=groups, key=KEY)
    same(data.groups, groups)
    assert {row.tobytes().hex() for row in data.keys} == {KEY}


@pytest.mark.parametrize("name", ["aes128", "fantomas", "robin"])
def test_the_ciphertexts_identify_the_cipher(imported, name):
    np.save("c.npy", get_cipher(name).encrypt(PLAINTEXTS, KEY))
    arguments = ("t.npy", "--plaintexts", "p.npy", "--ciphertexts", "c.npy")
    assert imported(*arguments, "--key", KEY).cipher == name
    assert imported(*arguments, "--key", KEY[::-1]).cipher is None
    assert imported(*arguments).cipher is None


def test_wrong_ciphertexts_are_counted(imported):
    ciphertexts = get_cipher("aes128").encrypt(PLAINTEXTS, KEY)
    ciphertexts[[4, 8], 0] ^= 1
    np.save("c.npy", ciphertexts)
    data = imported("t.npy", "--plaintexts", "p.npy", "--ciphertexts", "c.npy", "--key", KEY)
    assert "2 of 10 ciphertexts, first that of trace 4" in data.notices


@pytest.mark.parametrize(
    "saved",
    [
        PLAINTEXTS.astype(float),
        PLAINTEXTS.view(np.int8),
        PLAINTEXTS.T,
        np.array([row.tobytes().hex() for row in PLAINTEXTS]),
    ],
)
def test_plaintexts_as_other_languages_save_them(imported, saved):
    np.save("p.npy", saved)
    same(imported("t.npy", "--plaintexts", "p.npy").plaintexts, PLAINTEXTS)


@pytest.mark.parametrize(
    ("array", "arguments", "message"),
    [
        (PLAINTEXTS[:9], "t.npy --plaintexts x.npy", "10 traces but 9 plaintexts"),
        (PLAINTEXTS[0], "t.npy --plaintexts x.npy", "10 traces but 1 plaintexts"),
        (PLAINTEXTS + 0.5, "t.npy --plaintexts x.npy", "whole numbers in 0..255"),
        (PLAINTEXTS[:, :8], "t.npy --plaintexts x.npy --cipher aes128", "of 16 bytes"),
        (np.full(10, -1), "t.npy --groups x.npy", "not -1"),
        (PLAINTEXTS, "t.npy --groups x.npy", "one number"),
        (TRACES.T, "x.npy --plaintexts p.npy", "--traces-in columns"),
        (TRACES[:, :30], "t.npy x.npy", "ragged"),
        (TRACES[:0], "x.npy", "empty"),
        (TRACES[None], "x.npy", "shape (1, 10, 33)"),
        (TRACES * 1j, "x.npy", "complex"),
        (np.where(np.arange(330).reshape(10, 33) == 240, np.nan, 0), "x.npy", "trace 7, sample 9"),
        (TRACES, "t.npy t.npy", "named twice"),
        (TRACES, "absent.npy", "absent.npy does not exist"),
        (TRACES, "t.npy --key 00zz", "hex digits"),
        (TRACES, "t.npy --key 0011 --cipher aes128", "16 bytes"),
        (TRACES, "t.npy --cipher rot13", "unknown cipher"),
        (TRACES, "t.npy --channel 1", "--channel does not apply"),
    ],
)
def test_bad_input_is_refused(refused, array, arguments, message):
    np.save("x.npy", array)
    assert message in refused(*arguments.split())


def test_an_absurd_header_is_refused(refused, tmp_path):
    with (tmp_path / "x.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 10**9)}
        np.lib.format.write_array_header_1_0(file, header)
    assert "claims 1000000000000 x 1000000000" in refused("x.npy")


def test_an_existing_dataset_is_kept(cli):
    import_traces("t.npy", "data")
    assert "never overwritten" in cli("import", "p.npy", "--out", "data").err
    assert cli("info", "data", "--json").json["samples"] == 33


class MarksItsLoading:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_nothing_is_unpickled(imported, refused, tmp_path):
    objects = np.array([MarksItsLoading()] * 10)
    np.save("x.npy", objects)
    np.savez("a.npz", traces=objects)
    np.savez("b.npz", traces=TRACES, keys=objects)
    assert "pickled" in refused("x.npy")
    assert "pickled" in refused("t.npy", "--plaintexts", "x.npy")
    assert "pickled" in refused("a.npz")
    assert "not imported: keys" in imported("b.npz").notices
    assert not (tmp_path / "unpickled").exists()


def test_one_trace_files_go_in_natural_order(imported, tmp_path):
    (tmp_path / "many").mkdir()
    for number, trace in enumerate(TRACES, 5):
        np.save(f"many/trace{number}.npy", trace)
    np.save("many/p.npy", PLAINTEXTS)
    same(imported("many", "--plaintexts", "many/p.npy").traces, TRACES)
    same(imported(*sorted((tmp_path / "many").glob("trace*"))).traces, TRACES)
    (tmp_path / "many/trace9.npy").unlink()
    assert "gap between" in imported(*(tmp_path / "many").glob("trace*")).notices


def test_differently_named_matrices_keep_the_order_given(imported):
    np.save("random.npy", TRACES[:4])
    np.save("fixed.npy", TRACES[4:])
    same(imported("random.npy", "fixed.npy").traces, TRACES)


def test_ragged_files_keep_their_lengths_on_request(imported):
    np.save("u.npy", TRACES[:2, :30])
    same(imported("u.npy", "t.npy", "--ragged").lengths, [30] * 2 + [33] * 10)


def save_hdf5(name, arrays):
    with pytest.importorskip("h5py").File(name, "w") as file:
        for key, array in arrays.items():
            file.create_dataset(key, data=array, compression="gzip")


def save_matlab_73(name, arrays):
    with pytest.importorskip("h5py").File(name, "w", userblock_size=512) as file:
        for key, array in arrays.items():
            file.create_dataset(key, data=np.atleast_2d(array).T)
            file[key].attrs["MATLAB_class"] = np.bytes_(array.dtype.name)
    with Path(name).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_zarr(name, arrays, version=3):
    group = zarr.open_group(name, mode="w", zarr_format=version)
    for key, array in arrays.items():
        group.create_array(key, data=array)
    return group


CONTAINERS = {
    "npz": lambda name, arrays: np.savez(name, **arrays),
    "compressed npz": lambda name, arrays: np.savez_compressed(name, **arrays),
    "mat 4": lambda name, arrays: scipy.io.savemat(name, arrays, format="4"),
    "mat 5": scipy.io.savemat,
    "mat 7": lambda name, arrays: scipy.io.savemat(name, arrays, do_compression=True),
    "mat struct": lambda name, arrays: scipy.io.savemat(name, {"capture": arrays}),
    "mat 7.3": save_matlab_73,
    "hdf5": save_hdf5,
    "zarr 2": lambda name, arrays: save_zarr(name, arrays, 2),
    "zarr 3": save_zarr,
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_arrays_are_found_by_name(imported, refused, kind):
    groups = (np.arange(10) % 2).astype(np.uint8)
    arrays = {"time": np.arange(33.0), "traces": TRACES, "textin": PLAINTEXTS, "groups": groups}
    CONTAINERS[kind]("a.npz", arrays | {"key": np.arange(16, dtype=np.uint8)})
    data = imported("a.npz")
    same(data.traces, TRACES)
    same(data.plaintexts, PLAINTEXTS)
    same(data.groups, groups)
    assert {row.tobytes().hex() for row in data.keys} == {KEY}

    CONTAINERS[kind]("b.npz", {"time": np.arange(33.0), "em": TRACES.T, "shunt": TRACES + 1})
    assert "--variable among" in refused("b.npz")
    name = "capture/em" if kind == "mat struct" else "em"
    same(imported("b.npz", "--variable", name, "--traces-in", "columns").traces, TRACES)
    assert "no array or group 'other'" in refused("b.npz", "--variable", "other")


@pytest.mark.parametrize("traces_in", ["rows", "columns"])
def test_members_of_hdf5_records(imported, traces_in):
    matrix = TRACES if traces_in == "rows" else TRACES.T
    records = np.zeros(len(matrix), [("traces", matrix.dtype, matrix.shape[1])])
    records["traces"] = matrix
    save_hdf5("a.h5", {"capture": records})
    same(imported("a.h5", "--traces-in", traces_in).traces, TRACES)


@pytest.mark.parametrize("kind", [kind for kind in CONTAINERS if "zarr" not in kind] + ["npy"])
def test_a_truncated_file_is_refused(refused, tmp_path, kind):
    if kind != "npy":
        CONTAINERS[kind]("a.npz", {"traces": TRACES})
    content = (tmp_path / ("t.npy" if kind == "npy" else "a.npz")).read_bytes()
    for size in (0, 9, 130, len(content) - 20):
        (tmp_path / "cut").write_bytes(content[:size])
        assert "cut" in refused("cut")


def test_a_mat_file_that_crashes_scipy_is_refused(refused):
    scipy.io.savemat("a.mat", {"t": TRACES})
    content = bytearray(Path("a.mat").read_bytes())
    assert content[176] == 3  # The type of the matrix's values.
    content[176:178] = b"\xff\x7f"
    Path("a.mat").write_bytes(content)
    assert "a.mat is truncated or damaged" in refused("a.mat")


def test_ascad_layout(imported, refused):
    h5py = pytest.importorskip("h5py")
    metadata = np.zeros(10, [("plaintext", "u1", 16), ("key", "u1", 16), ("desync", "u4", (1,))])
    metadata["plaintext"], metadata["key"] = PLAINTEXTS, PLAINTEXTS[::-1]
    with h5py.File("a.h5", "w") as file:
        for name, traces in (("Profiling_traces", TRACES + 1), ("Attack_traces", TRACES)):
            file[f"{name}/traces"], file[f"{name}/metadata"] = traces, metadata
    assert "Attack_traces/traces, Profiling_traces/traces" in refused("a.h5")
    data = imported("a.h5", "--variable", "Attack_traces")
    same(data.traces, TRACES)
    same(data.plaintexts, PLAINTEXTS)
    same(data.keys, PLAINTEXTS[::-1])


def test_hdf5_that_is_hollow_ragged_or_elsewhere_is_refused(refused):
    h5py = pytest.importorskip("h5py")
    save_hdf5("other.h5", {"traces": TRACES})
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("huge", (10**9, 10**6), "i2", chunks=(1, 1000))[0, :9] = 1
        file.create_dataset("hollow", (10, 10), "i2")
        file.create_dataset("ragged", (2,), h5py.vlen_dtype("i2"))[0] = [1, 2]
        file.create_dataset("raw", (2, 2), "i2", external=[("t.npy", 0, 8)])
        file["linked"] = h5py.ExternalLink("other.h5", "traces")
    messages = {"huge": "never written", "hollow": "never written", "ragged": "ragged"}
    for name, message in (messages | {"raw": "other files", "linked": "no array"}).items():
        assert message in refused("a.h5", "--variable", name)


def test_zarr_with_spare_rows_as_a_folder_and_a_zip(imported, tmp_path):
    group = save_zarr("project", {"traces": TRACES, "plaintexts": PLAINTEXTS, "keys": PLAINTEXTS})
    group.attrs.update({"len": 7, "size": 10, "keys": {"exists": False}})
    with zipfile.ZipFile("project.zip", "w") as archive:
        for file in (tmp_path / "project").rglob("*"):
            archive.write(file, file.relative_to(tmp_path / "project"))
    for name in ("project", "project.zip"):
        data = imported(name)
        same(data.traces, TRACES[:7])
        same(data.plaintexts, PLAINTEXTS[:7])
        assert data.keys is None


def test_zarr_that_asks_for_pickle_is_refused(refused, tmp_path):
    save_zarr("project", {"traces": TRACES}, 2)
    file = tmp_path / "project/traces/.zarray"
    file.write_text(file.read_text().replace('"filters": null', '"filters": [{"id": "pickle"}]'))
    assert "pickle" in refused("project")
    save_zarr("project", {"traces": TRACES}, 2)
    metadata = json.loads(file.read_text())
    file.write_text(json.dumps(metadata | {"filters": [{"id": "json2"}]}))
    assert "json2" in refused("project")
