"""Further fields, the sample rate and units, on their way in and out."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io

import fantomlab
from fantomlab import InputError
from fantomlab._datasets import Batch, Info
from fantomlab.datasets import export_traces, import_traces

RANDOM = np.random.default_rng(19)
TRACES = RANDOM.integers(-500, 500, (12, 30), np.int16)
BLOCKS = RANDOM.integers(0, 256, (12, 16), np.uint8)
LABELS = RANDOM.integers(0, 70000, 12)
same = np.testing.assert_array_equal


@pytest.fixture
def h5py():
    return pytest.importorskip("h5py")


def test_ascads_metadata(load, h5py):
    metadata = np.zeros(12, [("plaintext", "u1", 16), ("masks", "u1", 16), ("desync", "u4", (1,))])
    metadata["masks"], metadata["desync"] = BLOCKS, LABELS[:, None]
    with h5py.File("a.h5", "w") as file:
        file.attrs.update({"Sample rate": 2e9, "units": np.bytes_("mV"), "probe": "near"})
        for name, step in (("Profiling_traces", 1), ("Attack_traces", -1)):
            file[f"{name}/traces"], file[f"{name}/labels"] = TRACES[::step], LABELS[::step]
            file[f"{name}/metadata"] = metadata[::step]
    data = load("a.h5", variable="Profiling_traces", cipher="aes128")
    for name, values in {"labels": LABELS, "masks": BLOCKS, "desync": metadata["desync"]}.items():
        same(data.fields[name], values, strict=True)
    assert (data.info.sample_rate, data.info.units, data.notices) == (2e9, "mV", "")
    assert data.provenance["attributes"]["probe"] == "near"


@pytest.mark.parametrize("save", [lambda file, arrays: np.savez(file, **arrays), scipy.io.savemat])
def test_members_of_any_name(load, save):
    nonces = np.array([row.tobytes().hex() for row in BLOCKS])
    arrays = {"traces": TRACES, "Y label": LABELS, "2nd": TRACES / 2, "nonce": nonces}
    arrays |= {"timestamps": LABELS / 4, "time": np.arange(30.0), "fs": 5e8, "units": "V"}
    with Path("a").open("wb") as file:
        save(file, arrays | {"sbox": np.arange(256), "who": np.array(["me"] * 12)})
    data = load("a")
    expected = {
        "y_label": LABELS,
        "field_2nd": TRACES / 2,
        "nonce": BLOCKS,
        "timestamps": LABELS / 4,
    }
    assert data.fields.keys() == expected.keys()
    for name, values in expected.items():
        same(data.fields[name], values)
    assert (data.info.sample_rate, data.info.units) == (5e8, "V")
    assert "not imported: sbox, who" in data.notices


def test_records_in_npy(load):
    records = np.zeros(12, [("wave", "i2", 30), ("textin", "S16"), ("label", "i8")])
    records["wave"], records["textin"], records["label"] = TRACES, BLOCKS.view("S16")[:, 0], LABELS
    np.save("a.npy", records)
    data = load("a.npy")
    same(data.traces[:], TRACES)
    same(data.plaintexts, BLOCKS)
    same(data.fields["label"], LABELS)


def test_fields_of_several_files(load):
    np.savez("a1.npz", trace=TRACES[0], label=np.uint8(3), mask=BLOCKS[0], extra=1)
    np.savez("a2.npz", trace=TRACES[1], label=0.5, mask=BLOCKS[1])
    data = load(["a1.npz", "a2.npz"])
    same(data.fields["label"], [3, 0.5])
    same(data.fields["mask"], BLOCKS[:2])
    assert "not alike in all files, and were not imported: extra" in data.notices


@pytest.mark.parametrize(
    ("trace", "plaintext"),
    [
        ("trace_{}", "plaintext_{}"),
        ("traces/{}", "plaintexts/{}"),
        ("{}/samples", "{}/pt"),
        ("run1/acq{:03}/wave", "run1/acq{:03}@textin"),
        ("Trace {}", "Trace {}@plaintext"),
        ("{}", "plaintext"),
    ],
)
def test_hdf5_with_an_array_for_each_trace(load, h5py, trace, plaintext):
    with h5py.File("a.h5", "w") as file:
        for number in range(12):
            file[trace.format(number)] = TRACES[number]
            file[trace.format(number)].attrs.update({"label": LABELS[number], "sample_rate": 1e6})
            holder, _, attribute = plaintext.format(number).partition("@")
            if attribute:
                file[holder].attrs[attribute] = BLOCKS[number].tobytes().hex()
            elif holder not in file:
                file[holder] = BLOCKS[number] if "{" in plaintext else BLOCKS
    data = load("a.h5")
    same(data.traces[:], TRACES, strict=True)
    same(data.plaintexts, BLOCKS)
    same(data.fields["label"], LABELS)
    assert (data.info.sample_rate, "not imported" in data.notices) == (1e6, False)
    one = load("a.h5", variable=trace.format(3), plaintexts=BLOCKS[3:4])
    same(one.traces[:], TRACES[3:4])


def test_numbered_arrays_that_are_ragged_or_channels(load):
    np.savez("a.npz", trace0=TRACES[0], trace1=TRACES[1, :20])
    with pytest.raises(InputError, match="--ragged"):
        load("a.npz")
    same(load("a.npz", ragged=True).lengths, [30, 20])
    np.savez("b.npz", ch1=TRACES[0], ch2=TRACES[1])
    np.savez("c.npz", TRACES[0], TRACES[1])
    np.savez("d.npz", **{f"{n}_{i}": TRACES[i] for n in ("em", "shunt") for i in range(12)})
    for file in ("b.npz", "c.npz", "d.npz"):
        with pytest.raises(InputError, match="--variable among"):
            load(file)
    same(load("d.npz", variable="em_#").traces[:], TRACES)
    same(load("c.npz", variable="arr").traces[:], TRACES[:2])


def test_numbered_labels_beside_a_matrix_are_not_traces(load):
    np.savez("a.npz", em=TRACES, **{f"share{i}": BLOCKS[:, i] for i in range(16)})
    with pytest.raises(InputError, match="--variable among"):
        load("a.npz")
    data = load("a.npz", variable="em")
    same(data.traces[:], TRACES)
    same(data.fields["share9"], BLOCKS[:, 9])


FIELDS = {
    "masks": BLOCKS.reshape(12, 2, 8),
    "labels": LABELS,
    "desync": LABELS[:, None].astype(np.uint32),
    "offsets": BLOCKS[:, 0].view(np.int8),
    "valid": LABELS % 2 == 0,
    "place": (BLOCKS[:, :2] / 8).astype(np.float16),
    "input": BLOCKS[:, :3],
    "plaintext": LABELS / 3,
    "time": TRACES,
    "phasor": LABELS * 1j,
}


@pytest.mark.parametrize("ending", [".npz", ".ets", ".trs", ".cwp", ".zip"])
def test_an_export_comes_back_whole(load, caplog, ending):
    pytest.importorskip({".ets": "h5py", ".trs": "trsfile"}.get(ending, "numpy"))
    facts = {"sample_rate": 1e9 / 3, "units": "\u00b5V"}
    facts |= {"steps": [{"step": "window"}], "doubts": ("too short",)}
    arrays = {"traces": TRACES, "lengths": np.full(12, 30), "plaintexts": BLOCKS}
    whole = Batch.of(arrays | FIELDS, Info(**facts))
    export_traces(whole[::-1], f"b{ending}")
    lost = {"phasor"} if ending == ".trs" else set()
    assert ("phasor was not exported" in caplog.text) == bool(lost)
    again = load(f"b{ending}")
    same(again.traces[:], TRACES[::-1])
    assert again.fields.keys() == whole.fields.keys() - lost
    for name, values in again.fields.items():
        same(values, whole.fields[name][::-1], strict=True)
    assert {name: getattr(again.info, name) for name in facts} == facts


def test_trsfile_reads_the_fields_and_the_rate(tmp_path):
    trsfile = pytest.importorskip("trsfile")
    data = fantomlab.from_arrays(TRACES, labels=LABELS, gain=LABELS / 3, sample_rate=4.0, units="V")
    export_traces(data, tmp_path / "a.trs")
    with trsfile.open(str(tmp_path / "a.trs")) as file:
        assert file.get_header(trsfile.Header.SCALE_X) == 0.25
        assert file.get_header(trsfile.Header.LABEL_Y) == "V"
        same([trace.parameters["LABELS"].value[0] for trace in file], LABELS)
        same([trace.parameters["GAIN"].value[0] for trace in file], LABELS / 3)


def test_trs_parameters_of_every_type(load):
    trsfile = pytest.importorskip("trsfile")
    kinds = trsfile.traceparameter
    headers = {trsfile.Header.SCALE_X: 1e-9, trsfile.Header.LABEL_X: "s"}
    with trsfile.open("a.trs", "w", headers=headers) as file:
        for number, trace in enumerate(TRACES):
            parameters = trsfile.parametermap.TraceParameterMap()
            parameters["XY place"] = kinds.DoubleArrayParameter([number / 3, 1.0])
            parameters["COUNT"] = kinds.ShortArrayParameter([-number])
            parameters["NOTE"] = kinds.StringParameter("abc")
            file.append(trsfile.Trace(trsfile.SampleCoding.SHORT, trace, parameters))
    data = load("a.trs")
    same(data.fields["xy_place"], np.c_[np.arange(12) / 3, np.ones(12)])
    same(data.fields["count"], -np.arange(12, dtype=np.int16), strict=True)
    assert (data.info.sample_rate, "not imported: NOTE" in data.notices) == (1e9, True)


def test_a_trs_description_in_windows_1252(load):
    pytest.importorskip("trsfile")
    traces, text = np.arange(12, dtype="<f4").reshape(3, 4), "Messger\u00e4t, 5 \u00b5s"
    entries = {0x41: (3).to_bytes(4, "little"), 0x42: (4).to_bytes(4, "little"), 0x43: b"\x14"}
    entries |= {0x47: text.encode("cp1252"), 0x5F: b""}
    header = b"".join(bytes([tag, len(value)]) + value for tag, value in entries.items())
    Path("a.trs").write_bytes(header + traces.tobytes())
    data = load("a.trs")
    same(data.traces[:], traces)
    assert text in data.provenance.values()


def test_lengths_that_cut_samples_off_get_a_notice(load):
    np.savez("cut.npz", traces=np.ones((3, 9)), length=[4, 9, 6])
    np.savez("whole.npz", traces=np.ones((3, 9)), length=[9, 9, 9])
    assert "as few as 4 samples" in load("cut.npz").notices
    assert "as few as" not in load("whole.npz").notices


@pytest.mark.parametrize("exchange", [import_traces, export_traces])
def test_plain_arrays_are_sent_to_from_arrays(tmp_path, exchange):
    with pytest.raises(InputError, match="from_arrays"):
        exchange(np.zeros((3, 4)), tmp_path / "out.npz")
