import dataclasses
import json
import pickle
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import zarr

from fantomlab._core.errors import FantomlabError, InputError
from fantomlab._datasets.batch import Batch
from fantomlab._datasets.store import writer as _writer
from fantomlab._datasets.store.writer import DatasetWriter
from fantomlab.datasets import open_dataset
from support.batches import assert_numbered, numbered_batch, write_numbered

VERSION_1 = Path(__file__).parent / "version1.zarr"


@pytest.fixture
def path(tmp_path, small_chunks):
    return tmp_path / "data"


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("step", [1, 3, 4, 37])
def test_stored_values_do_not_depend_on_batching(path, step, ragged):
    with DatasetWriter.create(path, source="emulated") as writer:
        for start in range(0, 37, step):
            writer.append(numbered_batch(start, min(start + step, 37), ragged=ragged))
            if start % 2 == 0:
                writer.commit()
        assert len(writer) == 37
    data = open_dataset(path)
    assert_numbered(data, 37, ragged=ragged)
    plain = zarr.open_group(path, mode="r")
    assert sorted(plain.array_keys()) == sorted(data._arrays)
    for name, array in data._arrays.items():
        np.testing.assert_array_equal(plain[name][:], array[:])


def test_dask_reads_it(path):
    dask_array = pytest.importorskip("dask.array")
    data = write_numbered(path, 21)
    total = dask_array.from_zarr(str(path), component="traces").sum(axis=0).compute()
    np.testing.assert_array_equal(total, data.traces[:].sum(axis=0))


def test_one_more_than_a_chunk_then_reopen_and_append(path):
    write_numbered(path, 5)
    with DatasetWriter.resume(path, settings={}) as writer:
        assert len(writer) == 5
        writer.append(numbered_batch(5, 10))
    assert_numbered(open_dataset(path), 10)


def test_only_committed_traces_are_visible(path, monkeypatch):
    monkeypatch.setattr(_writer, "_COMMIT_SECONDS", 1e9)
    with DatasetWriter.create(path, source="measured") as writer:
        writer.append(numbered_batch(0, 3))
        empty = open_dataset(path)
        assert (len(empty), empty.traces[:].shape, empty.plaintexts) == (0, (0, 0), None)
        assert list(empty.batches()) == []
        writer.commit()
        early = open_dataset(path)
        writer.append(numbered_batch(3, 9))
    assert_numbered(early, 3)
    assert len(early.traces[0:100]) == 3


@pytest.mark.parametrize("limit", ["_COMMIT_SECONDS", "_COMMIT_BYTES"])
def test_append_commits_by_time_and_by_size(path, monkeypatch, limit):
    monkeypatch.setattr(_writer, limit, 0)
    with DatasetWriter.create(path, source="measured") as writer:
        writer.append(numbered_batch(0, 1))
        assert len(open_dataset(path)) == 1


def test_the_caller_may_reuse_its_buffers(path):
    batch = numbered_batch(0, 3)
    with DatasetWriter.create(path, source="measured") as writer:
        writer.append(batch)
        batch.traces[:] = batch.plaintexts[:] = batch.lengths[:] = batch.groups[:] = 0
    assert_numbered(open_dataset(path), 3)


@pytest.mark.parametrize(
    "index",
    [
        *np.s_[3, -1, 2:11, 9:2, ::-3, ..., (), [7, 1, 7, -2], []],
        *(np.s_[5, 2], np.s_[:, 1:3], np.s_[2:9, 4], np.s_[..., 0], np.s_[:, [3, 0]]),
        *(np.s_[[1, 9], [0, 4]], np.s_[[1, 9], 1:], np.arange(14) % 3 == 0),
    ],
    ids=str,
)
def test_traces_index_as_numpy_does(path, index):
    found = write_numbered(path, 14).traces[index]
    np.testing.assert_array_equal(found, numbered_batch(0, 14).traces[index], strict=True)


def test_a_row_past_the_end_is_an_index_error(path):
    data = write_numbered(path, 3)
    with pytest.raises(IndexError, match="trace 3"):
        data.traces[3]
    assert len(list(data.traces)) == 3


@pytest.mark.parametrize("rows", [None, 1, 5, 100])
def test_batches_cover_the_range_in_order(path, rows):
    data = pickle.loads(pickle.dumps(write_numbered(path, 23, ragged=True)))
    batches = list(data.batches(rows, start=2, stop=21))
    for name, array in data._arrays.items():
        np.testing.assert_array_equal(
            np.concatenate([getattr(b, name) for b in batches]), array[2:21]
        )


def test_reading_takes_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("fantomlab._datasets.source.BATCH_BYTES", 1 << 22)
    with DatasetWriter.create(tmp_path / "data", source="emulated") as writer:
        for _ in range(8):
            writer.append(
                Batch(traces=np.ones((1024, 4096), np.int16), lengths=np.full(1024, 4096))
            )
    data = open_dataset(tmp_path / "data")
    tracemalloc.start()
    try:
        assert sum(map(len, data.batches())) == data.traces[:, 7].sum() == 8192
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (64 << 20) / 2


def test_values_are_scaled_and_padding_is_nan(path):
    data = write_numbered(path, 9, ragged=True, scale=0.5, offset=-1)
    expected = numbered_batch(0, 9, ragged=True).traces[4:7]
    np.testing.assert_array_equal(
        data.values(4, 7), np.where(expected < 0, np.nan, expected * 0.5 - 1)
    )


def test_the_version_1_sample_still_opens():
    data = open_dataset(VERSION_1)
    assert_numbered(data, 7, ragged=True)
    assert (data.source, data.cipher, data.limits) == ("emulated", "fantomas", (-512, 511))
    assert (data.scale, data.offset) == (0.25, 1.0)
    assert (data.settings, data.provenance) == ({"seed": 1}, {"note": "made-up samples"})


def edit_header(path, **changes):
    metadata = json.loads((path / "zarr.json").read_text())
    metadata["attributes"] |= changes
    (path / "zarr.json").write_text(json.dumps(metadata))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 3}, "format version 3.*upgrade"),
        ({"format": "other"}, "another program"),
        ({"committed": 8}, "damaged"),
        ({"committed": -1}, "damaged"),
        ({"samples": 4}, "damaged"),
        ({"samples": 10**12}, "damaged"),
        ({"arrays": ["traces", "lengths", "../x"]}, "damaged"),
    ],
)
def test_an_unknown_or_wrong_header_is_refused(path, changes, message):
    shutil.copytree(VERSION_1, path)
    edit_header(path, **changes)
    with pytest.raises(InputError, match=message):
        list(open_dataset(path).batches())


DAMAGE = {
    "is missing": Path.unlink,
    "bytes instead of": lambda file: file.write_bytes(file.read_bytes()[:-1]),
    "fails its checksum": lambda file: file.write_bytes(b"\x55" + file.read_bytes()[1:]),
    "fails its": lambda file: file.write_bytes(bytes(file.stat().st_size)),
}


@pytest.mark.parametrize("fault", DAMAGE)
@pytest.mark.parametrize("chunk", ["traces/c.1.0", "traces/c.1.1", "groups/c.0", "keys/c.1.0"])
def test_a_damaged_or_missing_chunk_is_named(path, cli, chunk, fault):
    shutil.copytree(VERSION_1, path)
    DAMAGE[fault](path / chunk)
    with pytest.raises(InputError, match=f"{chunk} .*{fault}"):
        list(open_dataset(path).batches())
    with pytest.raises(InputError, match=chunk):
        DatasetWriter.resume(path, settings={"seed": 1})
    outcome = cli("info", path)
    assert outcome.status == 2
    assert chunk in outcome.err


def test_a_missing_array_is_named(path):
    shutil.copytree(VERSION_1, path)
    shutil.rmtree(path / "groups")
    with pytest.raises(InputError, match=r"groups/zarr\.json is missing"):
        open_dataset(path)


def test_overwriting_is_refused_but_an_empty_folder_is_taken(path):
    path.mkdir()
    write_numbered(path, 3)
    with pytest.raises(InputError, match="never overwritten"):
        DatasetWriter.create(path, source="emulated")
    assert_numbered(open_dataset(path), 3)


def test_resuming_names_the_settings_that_differ(path):
    settings = {"seed": np.uint64(1), "window": (0, 5), "bench": {"gain": 20, "noise": 1.5}}
    write_numbered(path, 3, settings=settings)
    with pytest.raises(InputError, match=r"bench\.gain was 20 and is now 25; shares was None") as e:
        DatasetWriter.resume(
            path, settings=settings | {"bench": {"gain": 25, "noise": 1.5}, "shares": 2}
        )
    assert "seed" not in str(e.value)
    with DatasetWriter.resume(path, settings=settings) as writer:
        writer.update_provenance({"retries": 2})
    assert open_dataset(path).provenance == {"retries": 2}
    with pytest.raises(FantomlabError, match="closed"):
        writer.append(numbered_batch(3, 4))


@pytest.mark.parametrize("commit", [False, True])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"plaintexts": np.zeros((2, 16), np.uint8)}, "3 traces but 2 plaintexts"),
        ({"plaintexts": np.zeros((3, 8), np.uint8)}, "shape"),
        ({"groups": None}, "same arrays"),
        ({"traces": np.zeros((3, 5), np.float32)}, "int16, but this batch has float32"),
        ({"lengths": np.full(3, 6)}, "lengths must lie"),
    ],
)
def test_a_batch_that_does_not_fit_is_refused(path, changes, message, commit):
    with DatasetWriter.create(path, source="emulated") as writer:
        writer.append(numbered_batch(0, 2))
        if commit:
            writer.commit()
        with pytest.raises(InputError, match=message):
            writer.append(dataclasses.replace(numbered_batch(2, 5), **changes))
    assert_numbered(open_dataset(path), 2)


def test_info_describes_a_dataset(cli, tmp_path):
    fields = cli("info", VERSION_1, "--json").json
    assert (fields["traces"], fields["samples"], fields["groups"]) == (7, 7, {"0": 4, "1": 3})
    text = cli("info", VERSION_1).out
    assert "7, emulated" in text
    assert "5 to 7" in text
    assert "does not exist" in cli("info", tmp_path / "absent").err
    assert "not a dataset" in cli("info", __file__).err
