"""Public traces from real chips, with the keys and trace counts that they are known to give."""

import numpy as np
import pytest

import fantomlab
from fantomlab._datasets.batch import Batch
from fantomlab.analysis import Align
from fantomlab.datasets import import_traces
from support import public_data

K0 = bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c")
TINY_AES = {
    "premade": b"H4ck3rm4n-l33t42",
    "exercise-1": b"w0w-much-c00l :)",
    "exercise-2": b"0n1y-tw3nty-w0w!",
}


def tiny_aes(*names):
    folders = [public_data(f"stm32f3-tinyaes/{name}") for name in names]
    traces = [np.load(folder / "traces.npy") for folder in folders]
    keys = [np.tile(list(TINY_AES[n]), (len(t), 1)) for n, t in zip(names, traces, strict=True)]
    return Batch(
        traces=np.vstack(traces),
        lengths=np.full(sum(map(len, traces)), 5000),
        plaintexts=np.vstack([np.load(folder / "textins.npy") for folder in folders]),
        keys=np.vstack(keys).astype(np.uint8),
    )


def imported(name, pattern, tmp_path):
    return import_traces(next(public_data(name).glob(pattern)), tmp_path / "data", cipher="aes128")


def right_bytes(batch, count, key, **options):
    result = fantomlab.cpa(batch.take(slice(count)), cipher="aes128", search=1, **options)
    return sum(a == b for a, b in zip(result.key, key, strict=True))


@pytest.mark.parametrize(("name", "count"), [("premade", 36), ("exercise-1", 28)])
def test_tiny_aes(name, count):
    batch = tiny_aes(name)
    assert right_bytes(batch, count - 1, TINY_AES[name]) < 16
    assert right_bytes(batch, count, TINY_AES[name]) == 16


@pytest.mark.parametrize(
    ("name", "count", "sample", "peak"),
    [("cw-project-aes", 34, 1021, -0.899), ("stm32f3-mbedtls", 48, 261, -0.821)],
)
def test_chipwhisperer_projects(tmp_path, name, count, sample, peak):
    data = imported(name, "*.cwp", tmp_path)
    assert right_bytes(next(data.batches(100)), count, K0) == 16
    found = fantomlab.cpa(data).to_json()["peaks"][0]
    assert found == {"sample": sample, "correlation": pytest.approx(peak, abs=5e-4)}


def test_the_jittered_set_needs_alignment(cli, tmp_path):
    data = imported("cw-project-jitter", "*.cwp", tmp_path)
    batch, step = next(data.batches(50)), Align((700, 1500), max_shift=700, method="difference")
    assert right_bytes(batch, 50, K0) == 0
    shifts = step.shifts(batch.traces)[0]
    assert (shifts[:5].tolist(), shifts.min(), shifts.max()) == (
        [0, 416, 260, 312, -260],
        -312,
        468,
    )
    assert right_bytes(batch, 33, K0, steps=[step]) == 16
    found = cli("cpa", data.path, "--align", "--json").json
    assert (found["key"], found["verified"], found["keys_tried"]) == (K0.hex(), True, 1)
    assert found["peaks"][0] == {"sample": 1369, "correlation": pytest.approx(-0.912, abs=5e-4)}


def test_a_byte_of_two_values_stays_tied():
    folder = public_data("stm32f3-two-class")
    traces, plaintexts = (np.load(folder / f"lab3_1_{name}.npy") for name in ("traces", "textin"))
    batch = Batch(traces=traces, lengths=np.full(100, 5000), plaintexts=plaintexts.astype(np.uint8))
    result = fantomlab.cpa(batch, cipher="aes128")
    assert (result.key[1:], list(result.ties)) == (K0[1:], [0])


def test_the_last_round_of_the_dpa_contest(tmp_path):
    pytest.importorskip("h5py")
    batch = next(imported("dpa-contest-v2", "*.ets", tmp_path).batches(12_000))
    last_round_key = np.frombuffer(bytes.fromhex("539fb188407e2b3f2d5a245f50febee1"), np.uint8)
    by_sbox = last_round_key[np.argsort(np.arange(16) * 5 % 16)]
    for count, expected in ((2000, 3), (5000, 10), (10_000, 15), (12_000, 16)):
        result = fantomlab.cpa(
            batch.take(slice(count)), cipher="aes128", round="last", model="distance", search=1
        )
        assert (result.scores.argmax(axis=1) == by_sbox).sum() == expected
    assert (result.key.hex(), result.verified) == ("0000000000000003243f6a8885a308d3", True)


def test_profiling_gives_the_key_of_twenty_traces():
    batch, key = tiny_aes("exercise-2"), TINY_AES["exercise-2"]
    assert right_bytes(batch, 20, key) == 10
    learnt = fantomlab.profile(tiny_aes("premade", "exercise-1"), cipher="aes128")
    assert learnt.attack(batch).key == key
