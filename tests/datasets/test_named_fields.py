"""Fields of any name, type and shape in the store, and the format version that they need."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

from fantomlab import InputError, open_dataset
from fantomlab._datasets.batch import Batch
from fantomlab._datasets.store.header import Header
from fantomlab._datasets.store.writer import DatasetWriter
from support.batches import assert_numbered, numbered_batch, write_numbered

HERE = Path(__file__).parent
DESCRIBED = {
    "sample_rate": 2.5e9,
    "units": "V",
    "steps": [{"step": "window", "start": 3}],
    "doubts": ("the trigger outlasts the traces",),
}


def batch_with(start, stop, **makers):
    index = np.arange(start, stop)
    fields = {name: make(index) for name, make in makers.items()}
    return Batch.of({"traces": index[:, None] + np.arange(3), "lengths": index * 0 + 3, **fields})


SAMPLE = {
    "labels": lambda index: index * 1000 - 7,
    "valid": lambda index: index % 2 == 0,
    "place": lambda index: (index[:, None, None, None] / [[[1, 2]], [[4, 8]]]).astype(np.float32),
}


def attributes(path):
    return json.loads((path / "zarr.json").read_text())["attributes"]


@pytest.mark.parametrize(
    ("dtype", "row"),
    [("?", ()), ("i1", (3,)), (">u4", (1,)), ("u8", (2, 3)), ("f2", (2, 1, 2)), ("c16", (2,))],
)
def test_any_field_is_stored_resumed_and_read_by_zarr(tmp_path, small_chunks, dtype, row):
    values = np.random.default_rng(1).integers(0, 3, (15, *row)).astype(dtype)
    with DatasetWriter.create(tmp_path / "d", source="measured") as writer:
        writer.append(batch_with(0, 7, masks=values.__getitem__))
    with DatasetWriter.resume(tmp_path / "d", settings={}) as writer:
        writer.append(batch_with(7, 15, masks=values.__getitem__))
    found = open_dataset(tmp_path / "d").fields["masks"]
    assert (found.dtype.name, found.tolist()) == (values.dtype.name, values.tolist())
    assert zarr.open_group(tmp_path / "d", mode="r")["masks"][:].tolist() == values.tolist()
    assert attributes(tmp_path / "d")["version"] == 2


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("Masks", np.zeros(2), "lower-case"),
        ("../up", np.zeros(2), "lower-case"),
        ("names", np.array(["a", "b"]), "booleans or numbers"),
        ("things", np.array([None, 1]), "booleans or numbers"),
        ("gain", np.array(1.5), "a row .* for each trace"),
        ("labels", np.zeros(3), "2 traces but 3 labels"),
    ],
)
def test_a_field_that_cannot_be_stored_is_refused(tmp_path, name, values, message):
    with DatasetWriter.create(tmp_path / "d", source="measured") as writer:
        with pytest.raises(InputError, match=message):
            writer.append(batch_with(0, 2, **{name: lambda _: values}))
        assert len(writer) == 0


@pytest.mark.parametrize("name", DESCRIBED)
def test_what_version_1_would_pass_over_makes_version_2(tmp_path, name):
    write_numbered(tmp_path / "d", 2, **{name: DESCRIBED[name]})
    header = Header.read(tmp_path / "d")
    assert (header.version, getattr(header, name)) == (2, DESCRIBED[name])


def test_doubts_can_be_added_while_writing(tmp_path):
    with DatasetWriter.create(tmp_path / "d", source="measured") as writer:
        writer.add_doubts(["one"])
        writer.add_doubts(["two", "one"])
    header = Header.read(tmp_path / "d")
    assert (header.version, header.doubts) == (2, ("one", "two"))


@pytest.mark.parametrize("rate", [0, -1.0, float("nan"), "fast"])
def test_a_wrong_sample_rate_is_refused(tmp_path, rate):
    with pytest.raises(InputError, match="sample_rate"):
        DatasetWriter.create(tmp_path / "d", source="measured", sample_rate=rate)
    assert not list(tmp_path.iterdir())


def test_version_1_resumes_and_stays_version_1(tmp_path):
    path = shutil.copytree(HERE / "version1.zarr", tmp_path / "d")
    before = attributes(path)
    with DatasetWriter.resume(path, settings={"seed": 1}) as writer:
        writer.append(numbered_batch(7, 8, ragged=True))
    assert_numbered(open_dataset(path), 8, ragged=True)
    assert attributes(path) == before | {"committed": 8}


def test_the_version_2_sample_still_opens():
    header, data = Header.read(HERE / "version2.zarr"), open_dataset(HERE / "version2.zarr")
    assert {name: getattr(header, name) for name in DESCRIBED} == DESCRIBED
    expected = batch_with(0, 5, **SAMPLE)
    np.testing.assert_array_equal(data.traces[:], expected.traces)
    assert (header.version, list(data.fields)) == (2, list(SAMPLE))
    for name, array in expected.fields.items():
        np.testing.assert_array_equal(data.fields[name], array, strict=True)
