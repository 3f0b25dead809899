import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import fantomlab
from fantomlab import InputError
from fantomlab._analysis.attacks.collisions import pair_scores
from fantomlab.analysis import Crop, hamming_weight
from fantomlab.ciphers import get_cipher

KEY = np.frombuffer(bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c"), np.uint8)
PLACES = 50 + np.random.default_rng(0).permutation(16) * 3


def arbitrary(count, *, sigma=0.5, stage="round1.sbox_out", plaintexts=None, samples=100):
    """Each value leaks a random level. The plaintext and the key addition leak much more."""
    rng, aes = np.random.default_rng(count), get_cipher("aes128")
    if plaintexts is None:
        plaintexts = rng.integers(0, 256, (count, 16), np.uint8)
    traces = rng.normal(0, sigma, (count, samples))
    traces[:, :32] += 3 * hamming_weight(np.hstack([plaintexts, plaintexts ^ KEY]))[0]
    if stage:
        levels = rng.normal(size=256)[aes.intermediate(stage, plaintexts, KEY)]
        traces[:, PLACES + samples - 100] += levels
    fields = {"plaintexts": plaintexts, "ciphertexts": aes.encrypt(plaintexts, KEY)}
    return fantomlab.from_arrays(traces, **fields, cipher="aes128")


def test_pair_scores_agree_with_the_definition():
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 2, (2, 16))
    means = rng.normal(size=(2, 16, 3)) * counts[..., None]
    for difference, score in enumerate(pair_scores(means, counts)[0, 1]):
        moved = np.arange(16) ^ difference
        squares = ((means[0].T @ means[1, moved]) ** 2).sum() / (means**2).sum(axis=(1, 2)).prod()
        shared = counts[0] @ counts[1, moved]
        assert score == pytest.approx(squares * counts.sum(axis=1).prod() / shared - 1)


def test_it_needs_no_leakage_model_and_finds_the_places():
    data = arbitrary(300, samples=2120)
    result = fantomlab.collision(data, steps=[Crop(5, 2120)], window=(10, 2115))
    assert (result.key, result.verified) == (KEY.tobytes(), True)
    assert result.keys_tried <= 256
    assert result.differences.tolist() == (KEY ^ KEY[0]).tolist()
    assert result.places.tolist() == (PLACES + 2020 - 5).tolist()
    assert result.best.tolist() == KEY.tolist()
    assert (result.rank(KEY).lower, result.rank(KEY).upper) == (1, 256)
    assert "s + 5" in result.sample_numbers


def test_the_last_round_and_the_closer_looks():
    result = fantomlab.collision(arbitrary(300, stage="round10.sbox_in"), round="last")
    assert result.key == KEY.tobytes()
    assert result.rank_curve([20, 300]).traces_needed == 300
    assert result.curves(1).values.shape[0] == 256


def test_emulated_aes_gives_its_key_even_without_ciphertexts(emulate):
    batch = emulate("aes128/bytewise", 300, 1)
    result = fantomlab.collision(replace(batch, ciphertexts=None), window=(0, 600))
    assert (result.key, result.verified) == (batch.keys[0].tobytes(), None)
    assert result.doubtful == []
    assert "256 keys have these differences" in str(result)


def test_the_common_value_is_doubtful_where_nothing_tells_it():
    data = arbitrary(300)
    unchecked = fantomlab.from_arrays(data.traces, plaintexts=data.fields["plaintexts"])
    result = fantomlab.collision(unchecked, cipher="aes128")
    assert result.differences.tolist() == (KEY ^ KEY[0]).tolist()
    assert result.doubtful == list(range(16))
    assert "the differences are clear" in str(result)


def test_a_cluster_gives_the_same_scores():
    distributed, data = pytest.importorskip("distributed"), arbitrary(300)
    with distributed.Client(
        processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None
    ) as client:
        shared = fantomlab.collision(data, cluster=client)
    np.testing.assert_allclose(shared.scores, fantomlab.collision(data).scores, atol=1e-6)


def test_the_search_finds_a_byte_that_never_collides():
    plaintexts = np.random.default_rng(0).integers(0, 256, (300, 16), np.uint8)
    plaintexts[:, 0] = 7
    data = arbitrary(300, plaintexts=plaintexts)
    short = fantomlab.collision(data, search=1)
    assert (short.verified, short.keys_tried) == (False, 256)
    assert "no group of others: 0\n" in str(short)
    assert fantomlab.collision(data).key == KEY.tobytes()


def test_leaks_of_the_plaintext_alone_link_nothing():
    result = fantomlab.collision(arbitrary(1000, stage=None), search=1000)
    assert (result.verified, result.doubtful) == (False, list(range(16)))
    assert result.rank(KEY).bits > 100


def test_inputs_that_cannot_collide_are_named():
    letters = np.random.default_rng(0).integers(97, 123, (300, 16), np.uint8)
    result = fantomlab.collision(arbitrary(300, plaintexts=letters), search=1)
    assert len(result.doubtful) == 16
    assert "too few values" in str(result)


@pytest.mark.parametrize(
    ("cipher", "inputs", "message"),
    [
        ("des", np.arange(160).reshape(20, 8), "those of des differ"),
        ("aes128", np.arange(20).reshape(20, 1), "feed one"),
        ("aes128", np.zeros((20, 16)), "same input"),
    ],
)
def test_unfit_traces_are_refused(cipher, inputs, message):
    traces = np.random.default_rng(0).normal(size=(20, 9))
    data = fantomlab.from_arrays(traces, plaintexts=inputs.astype(np.uint8), cipher=cipher)
    with pytest.raises(InputError, match=message):
        fantomlab.collision(data)


def test_the_command(cli, tmp_path):
    arbitrary(300).save(tmp_path / "data")
    flags = "--traces", 280, "--json", "--plot", tmp_path / "plot.png"
    found = cli("collision", tmp_path / "data", *flags).json
    assert found["traces"] == 280
    assert (found["key"], found["places"]) == (KEY.tobytes().hex(), PLACES.tolist())
    assert found["differences"] == (KEY ^ KEY[0]).tolist()
    assert (tmp_path / "plot.png").stat().st_size


@pytest.mark.skipif("FANTOMLAB_TEST_DATA" not in os.environ, reason="needs the public trace sets")
def test_measured_traces(tmp_path):
    folder = Path(os.environ["FANTOMLAB_TEST_DATA"])
    fantomlab.datasets.import_traces(folder / "stm32f3-mbedtls/32bit_AES.cwp", tmp_path / "mbed")
    result = fantomlab.collision(tmp_path / "mbed", cipher="aes128", search=1)
    assert (result.key, result.verified) == (KEY.tobytes(), True)
    traces, inputs = (
        np.load(folder / f"stm32f3-two-class/lab3_1_{name}.npy") for name in ("traces", "textin")
    )
    result = fantomlab.collision(fantomlab.from_arrays(traces, plaintexts=inputs), cipher="aes128")
    assert result.key[1:] == KEY[1:].tobytes()
    assert result.doubtful == [0, 13]  # Byte 0 takes two values.
