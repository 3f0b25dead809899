"""Running an import again returns the dataset if nothing changed, and never alters it."""

import os
from pathlib import Path

import numpy as np
import pytest

from fantomlab import InputError
from fantomlab.ciphers import get_cipher
from fantomlab.datasets import import_traces
from support.batches import write_numbered

TRACES = np.arange(200.0).reshape(20, 10) % 7
BLOCKS = np.random.default_rng(20).integers(0, 256, (20, 16), np.uint8)
OPTIONS = {"plaintexts": "p.npy", "key": bytes(16), "groups": np.arange(20) % 2}


def save(traces=TRACES, gain=np.nan):
    ciphertexts = get_cipher("aes128").encrypt(BLOCKS, bytes(16))[: len(traces)]
    np.savez("t.npz", traces=traces, ciphertexts=ciphertexts, gain=np.full(len(traces), gain))


def everything():
    files = sorted(file for file in Path().rglob("*") if file.parts[0].startswith("data"))
    return {file: (file.stat().st_mtime_ns, file.is_file() and file.read_bytes()) for file in files}


@pytest.fixture(autouse=True)
def first_import(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fantomlab._datasets.exchange.stream._BLOCK_ROWS", 7)
    save()
    np.save("p.npy", BLOCKS)
    import_traces("t.npz", "data", **OPTIONS)
    before = everything()
    yield
    assert everything() == before


def test_the_same_import_gives_the_dataset(caplog):
    save()  # The same content with a later date, as when the whole notebook is run again.
    data = import_traces("t.npz", "data", **OPTIONS)
    np.testing.assert_array_equal(data.traces[:], TRACES)
    assert "already" in caplog.text


def test_the_same_command_succeeds(cli):
    outcomes = [cli("import", "t.npz", "--out", "other", "--json") for _ in range(2)]
    assert [outcome.status for outcome in outcomes] == [0, 0]
    assert outcomes[0].json == outcomes[1].json


def last_changed(array):
    changed = array.copy()
    changed[-1, -1] += 1
    return changed


@pytest.mark.parametrize(
    ("file", "change", "what"),
    [
        ("t.npz", lambda: save(last_changed(TRACES)), "traces"),
        ("t.npz", lambda: save(TRACES.astype(np.int64)), "traces"),
        ("t.npz", lambda: save(gain=1.0), "gain"),
        ("p.npy", lambda: np.save("p.npy", last_changed(BLOCKS)), "plaintexts"),
    ],
)
def test_a_changed_file_of_the_same_name_size_and_date_is_refused(file, change, what):
    before = Path(file).stat()
    change()
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Path(file).stat().st_size == before.st_size
    with pytest.raises(InputError, match=f"never overwritten.* in its {what}"):
        import_traces("t.npz", "data", **OPTIONS)


@pytest.mark.parametrize(
    "change",
    [{"groups": None}, {"groups": np.ones(20, int)}, {"limits": (0, 9)}, {"cipher": "robin"}],
)
def test_other_options_are_refused(change):
    with pytest.raises(InputError, match="never overwritten"):
        import_traces("t.npz", "data", **OPTIONS | change)


@pytest.mark.parametrize("other", [TRACES[:14], np.r_[TRACES, TRACES], TRACES[:, :9]])
def test_more_or_fewer_values_are_refused(other):
    np.save("u.npy", TRACES)
    import_traces("u.npy", "other")
    np.save("u.npy", other)
    with pytest.raises(InputError, match="never overwritten"):
        import_traces("u.npy", "other")


def test_a_capture_a_file_and_a_damaged_import_are_refused():
    write_numbered(Path("captured"), 3)
    for out in ("captured", "p.npy"):
        with pytest.raises(InputError, match="never overwritten"):
            import_traces("t.npz", out)
    import_traces("t.npz", "other")
    Path("other/traces/c.0.0").unlink()
    with pytest.raises(InputError, match="damaged"):
        import_traces("t.npz", "other")
