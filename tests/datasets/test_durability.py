"""Real processes are killed, and real writes fail."""

import errno
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import zarr

from fantomlab._core.errors import FantomlabError, InputError
from fantomlab._datasets.store import writer as _writer
from fantomlab._datasets.store.writer import DatasetWriter
from fantomlab.datasets import open_dataset
from support import ROOT
from support.batches import assert_numbered, numbered_batch, write_numbered

resource = pytest.importorskip("resource", reason="needs POSIX signals and limits")
pytestmark = pytest.mark.usefixtures("small_chunks")


def start_writer(mode, path):
    script = Path(__file__).with_name("writer_process.py")
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(
        [sys.executable, script, mode, path], env=environment, stdout=subprocess.PIPE
    )


def assert_survived(path, promised, total):
    """It opens with at least what was committed, and resuming gives the uninterrupted result."""
    if not path.exists():
        assert promised == 0
        write_numbered(path, 0)
    data = open_dataset(path)
    assert len(data) >= promised
    assert_numbered(data, len(data), ragged=True)
    with DatasetWriter.resume(path, settings={}) as writer:
        writer.append(numbered_batch(len(writer), total, ragged=True))
    assert_numbered(open_dataset(path), total, ragged=True)
    return len(data)


@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_a_signal_before_every_operation_on_a_file(tmp_path, name, monkeypatch):
    with start_writer(name, tmp_path) as process:
        assert process.wait() == 0
    monkeypatch.setattr(os, "fsync", lambda _: None)  # Only to make the many resumes quick.
    logs = list(tmp_path.glob("*.log"))
    survivors = {
        assert_survived(log.with_suffix(""), max(map(int, ["0", *log.read_text().split()])), 14)
        for log in logs
    }
    assert len(logs) > 80
    assert survivors == {0, 3, 11}


def test_kill_9_at_random_moments_with_a_reader_and_a_rival(tmp_path):
    path = tmp_path / "data"
    for delay in np.random.default_rng(0).uniform(0, 0.1, 5):
        with start_writer("forever", path) as process:
            try:
                promised = int(process.stdout.readline())
                with pytest.raises(InputError, match="another writer"):
                    DatasetWriter.resume(path, settings={})
                live = open_dataset(path)
                assert_numbered(live, len(live), ragged=True)
                time.sleep(delay)
            finally:
                process.kill()
            promised = max(map(int, [promised, *process.stdout.read().split()]))
        assert process.returncode == -signal.SIGKILL
        assert_survived(path, promised, len(open_dataset(path)) + 1)


def test_a_second_writer_in_the_same_process_is_refused(tmp_path):
    with (
        DatasetWriter.create(tmp_path / "data", source="emulated"),
        pytest.raises(InputError, match="another writer"),
    ):
        DatasetWriter.resume(tmp_path / "data", settings={})


def test_ctrl_c_keeps_the_traces_that_were_waiting(tmp_path):
    def capture():
        with DatasetWriter.create(tmp_path / "data", source="emulated") as writer:
            writer.append(numbered_batch(0, 3))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        capture()
    assert_numbered(open_dataset(tmp_path / "data"), 3)


def test_chunks_of_an_unfinished_commit_never_resurface(tmp_path):
    path = tmp_path / "data"
    write_numbered(path, 1, ragged=True)
    header = (path / "zarr.json").read_bytes()
    with DatasetWriter.resume(path, settings={}) as writer:
        writer.append(numbered_batch(20, 30, ragged=True))
    (path / "zarr.json").write_bytes(header)  # As if killed just before the header was replaced.
    with DatasetWriter.resume(path, settings={}) as writer:
        assert zarr.open_array(path / "traces", mode="r").shape == (1, 5)
        writer.append(numbered_batch(1, 14, ragged=True))
    plain = zarr.open_array(path / "traces", mode="r")[:]
    np.testing.assert_array_equal(plain, numbered_batch(0, 14, ragged=True).traces.clip(0))


@contextmanager
def files_limited_to(size):
    """The kernel then cuts a longer write short and fails it, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


# These fail in turn: a trace chunk, a later array's chunk, an array's shape, the header.
@pytest.mark.parametrize("size", [0, 20, 70, 150, 300, 1500])
def test_a_failing_write_loses_nothing_committed(tmp_path, size):
    path = tmp_path / "data"
    write_numbered(path, 3, ragged=True, provenance={"filler": "x" * 2000})
    writer = DatasetWriter.resume(path, settings={})
    with (
        pytest.raises(FantomlabError, match="first 3 traces are safe"),
        files_limited_to(size),
        writer,
    ):
        writer.append(numbered_batch(3, 11, ragged=True))
    assert assert_survived(path, 3, 14) == 3


def test_a_failing_write_during_create_leaves_nothing(tmp_path):
    with pytest.raises(FantomlabError, match="cannot create"), files_limited_to(10):
        DatasetWriter.create(tmp_path / "data", source="emulated")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_commit_can_be_repeated_once_there_is_room(tmp_path):
    path = tmp_path / "data"
    with DatasetWriter.create(path, source="emulated") as writer:
        writer.append(numbered_batch(0, 9))
        (path / _writer._SCRATCH).symlink_to("/dev/full")
        with pytest.raises(FantomlabError, match="No space left"):
            writer.commit()
    assert_numbered(open_dataset(path), 9)


@pytest.mark.parametrize("ending", [".npz", ".ets", ".trs", ".cwp", ".zip"])
def test_a_failing_export_or_import_leaves_nothing(tmp_path, cli, ending):
    pytest.importorskip({".ets": "h5py", ".trs": "trsfile"}.get(ending, "numpy"))
    write_numbered(tmp_path / "data", 100)
    out = tmp_path / "out" / f"a{ending}"
    out.parent.mkdir()
    with files_limited_to(500):
        assert cli("export", tmp_path / "data", "--out", out).status == 1
    assert list(out.parent.iterdir()) == []
    assert cli("export", tmp_path / "data", "--out", out).status == 0
    with files_limited_to(500):
        assert cli("import", out, "--out", tmp_path / "again").status == 1
    assert list(tmp_path.glob("again*")) == []


@pytest.mark.parametrize("failing", [None, 0, 5, 12])
def test_a_large_commit_writes_several_chunks_at_once(tmp_path, monkeypatch, failing):
    path, syncs, threads = tmp_path / "data", itertools.count(), set()

    def sync(_):
        threads.add(threading.get_ident())
        number = next(syncs)
        time.sleep(0.003 * (-number % 3))  # so that they end out of order
        if number == failing:
            raise OSError(errno.EIO, "Input/output error")

    write_numbered(path, 3, ragged=True)
    with DatasetWriter.resume(path, settings={}) as writer:
        writer.append(numbered_batch(3, 40, ragged=True))
        monkeypatch.setattr(_writer, "_COMMIT_BYTES", 1)
        monkeypatch.setattr(os, "fsync", sync)
        if failing is not None:
            with pytest.raises(FantomlabError, match="first 3 traces are safe"):
                writer.commit()
            assert_numbered(open_dataset(path), 3, ragged=True)
            assert not list(path.rglob("*scratch*"))
    assert len(threads) > 2
    assert not list(path.rglob("*scratch*"))
    assert_numbered(open_dataset(path), 40, ragged=True)


def test_a_thread_that_outlives_an_interrupted_commit_spoils_no_chunk(tmp_path, monkeypatch):
    """Ctrl-C can end the wait for the threads, and closing the writer then commits again."""
    path, write, stragglers = tmp_path / "data", _writer._write_durably, []

    def interrupted(work, items, *_):
        stragglers.extend(partial(work, item) for item in list(items)[1:5])
        raise KeyboardInterrupt

    def overtaken(*arguments):
        write(*arguments)
        monkeypatch.setattr(_writer, "_write_durably", write)
        for straggler in stragglers:
            straggler()

    write_numbered(path, 3)
    with DatasetWriter.resume(path, settings={}) as writer:
        monkeypatch.setattr(_writer, "_COMMIT_SECONDS", 1e9)
        writer.append(numbered_batch(3, 40))
        with monkeypatch.context() as patch:
            patch.setattr(_writer, "ordered_map", interrupted)
            with pytest.raises(KeyboardInterrupt):
                writer.commit()
        monkeypatch.setattr(_writer, "_write_durably", overtaken)
    assert_numbered(open_dataset(path), 40)
    DatasetWriter.resume(path, settings={}).close()
    assert not list(path.rglob("*scratch*"))
