"""What an attack's result says about its parts, and when it doubts or verifies a key."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import fantomlab
from fantomlab import InputError
from fantomlab._assessment.attacks import scoring
from fantomlab.analysis import Crop, hamming_weight
from fantomlab.ciphers import get_cipher

AES = get_cipher("aes128")


def drawn(result):
    return result.plot(Figure().add_subplot())


def correlations(batch, part):
    """(guesses, samples), by NumPy."""
    guesses = np.arange(256)[:, None]
    predicted = hamming_weight(AES.sbox[batch.plaintexts[:, part] ^ guesses])[0]
    return np.corrcoef(predicted, batch.traces.T)[:256, 256:]


def test_the_table_and_the_curves_agree_with_numpy(planted):
    batch = planted(25, sigma=1.5)
    result = fantomlab.cpa(batch, cipher="aes128", search=1)
    rows = result.to_json()["parts"]
    assert max(row["rank"] for row in rows) > 1
    for part, row in enumerate(rows):
        scores = (correlations(batch, part) ** 2).max(axis=1)
        order = np.argsort(-scores).tolist()
        assert [row["best"], row["runner_up"]] == order[:2]
        assert row["margin"] == pytest.approx(scores[order[0]] - scores[order[1]])
        assert (row["known"], row["rank"]) == (k := batch.keys[0, part], 1 + order.index(k))
    curves = result.curves(3)
    np.testing.assert_allclose(curves.values, correlations(batch, 3), atol=1e-9)
    assert len(drawn(curves).lines) == 256
    with pytest.raises(InputError, match="part"):
        result.curves(16)


def test_the_rank_curve_is_that_of_attacks_on_fewer_traces(planted):
    batch = planted(150)
    curve = fantomlab.cpa(batch, cipher="aes128").rank_curve([10, 30, 150])
    for count, ranks in zip(curve.counts, curve.ranks, strict=True):
        table = fantomlab.cpa(batch, cipher="aes128", traces=count, search=1).table()
        assert ranks.tolist() == [row["rank"] for row in table]
    assert (curve.traces_needed, curve.against) == (30, "recorded key")
    assert drawn(curve).lines[16].get_ydata().tolist() == curve.ranks.max(axis=1).tolist()


def test_a_pickled_result_keeps_its_table_but_not_its_traces(planted):
    result = fantomlab.cpa(planted(100), cipher="aes128")
    again = pickle.loads(pickle.dumps(result))
    assert again.to_json() == result.to_json()
    with pytest.raises(InputError, match="run the attack again"):
        again.curves(0)


def test_the_difference_of_means_is_what_is_drawn(planted):
    batch = planted(300)
    result = fantomlab.cpa(batch, cipher="aes128", distinguisher="difference")
    weights = hamming_weight(AES.sbox[batch.plaintexts[:, 0] ^ batch.keys[0, 0]])[0]
    expected = batch.traces[weights > 4].mean(axis=0) - batch.traces[weights < 4].mean(axis=0)
    ax = drawn(result)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected, atol=1e-9)
    np.testing.assert_allclose(result.curves(0).values[result.best[0]], expected, atol=1e-9)
    assert ax.get_ylabel() == "difference of means"


def test_mutual_information_sees_what_correlation_cannot(planted):
    batch = planted(1500, sigma=0.3)
    batch = replace(batch, traces=np.abs(batch.traces - 4))
    assert not fantomlab.cpa(batch, cipher="aes128", search=1).verified
    assert fantomlab.cpa(batch, cipher="aes128", search=1, distinguisher="information").verified


@pytest.mark.parametrize(
    "distinguisher", ["correlation", "difference", "regression", "information"]
)
@pytest.mark.parametrize("cipher", ["aes128", "aes256"])
def test_noise_is_doubtful(planted, cipher, distinguisher):
    data = fantomlab.from_arrays(
        np.random.default_rng(0).normal(size=(300, 20)), plaintexts=planted(300).plaintexts
    )
    result = fantomlab.cpa(data, cipher=cipher, distinguisher=distinguisher)
    assert len(result.doubtful) >= len(result.scores) - 1
    assert "the key is doubtful" in str(result)


def test_no_wrong_key_goes_without_a_doubt(planted):
    wrong = 0
    for seed in range(20):
        batch = replace(planted(25 + seed, seed), ciphertexts=None)
        result = fantomlab.cpa(batch, cipher="aes128")
        if result.key != batch.keys[0].tobytes():
            wrong += 1
            assert result.doubtful
    assert wrong >= 5


def test_ghost_peaks_of_a_wrong_model_are_doubtful(planted):
    batch, rng = planted(2000), np.random.default_rng(1)
    levels = rng.normal(size=256)[AES.sbox[batch.plaintexts ^ batch.keys]]
    data = fantomlab.from_arrays(levels + rng.normal(size=(2000, 16)), plaintexts=batch.plaintexts)
    result = fantomlab.cpa(data, cipher="aes128")
    assert (result.key != batch.keys[0].tobytes(), len(result.doubtful) >= 12) == (True, True)


def test_a_weak_part_keeps_its_samples_in_a_window_of_many_passes(planted, monkeypatch):
    monkeypatch.setattr(scoring, "SAMPLES_PER_PASS", 20)
    batch = planted(400, sigma=0.5)
    traces = np.hstack([batch.traces[:, [4] * 40], batch.traces[:, 5:6] + batch.traces[:, :1] * 4])
    data = fantomlab.from_arrays(traces, plaintexts=batch.plaintexts[:, :2])
    assert fantomlab.cpa(data, cipher="aes128").key == batch.keys[0, :2].tobytes()


@pytest.mark.parametrize(("second", "doubtful"), [(0, []), (0.97, [0])])
def test_of_two_guesses_one_must_lead_beyond_chance(second, doubtful):
    signals = np.random.default_rng(0).normal(size=(500, 3))
    data = fantomlab.from_arrays(signals @ [[1], [second], [0.5]], signals=signals)
    result = fantomlab.cpa(data, predict=lambda f, guess: f["signals"][:, guess], guesses=2)
    assert result.doubtful == doubtful


def test_sample_numbers_are_the_recorded_ones_or_say_so(planted):
    batch = planted(100)
    windowed = fantomlab.cpa(batch, cipher="aes128", window=(3, 30))
    assert (windowed.to_json()["peaks"][0]["sample"], windowed.sample_numbers) == (4, None)
    assert windowed.curves(0).x[0] == 3
    cropped = fantomlab.cpa(batch, cipher="aes128", steps=[Crop(3, 30)])
    assert cropped.to_json()["peaks"][0]["sample"] == 1
    assert cropped.to_json()["sample_numbers"] == "sample s is recorded sample s + 3"
    assert cropped.sample_numbers in str(cropped)
    for figure in (cropped, cropped.curves(0)):
        assert "after preprocessing" in drawn(figure).get_xlabel()


def test_the_command_warps(cli, planted, store):
    found = cli("cpa", store(planted(50)), "--warp", "--search", 1, "--json").json
    assert [step["step"] for step in found["steps"]] == ["Warp"]
    assert "reference trace" in found["sample_numbers"]


@pytest.fixture
def imported(cli, tmp_path):
    def run(**arrays):
        np.savez(tmp_path / "set.npz", **arrays)
        assert cli("import", tmp_path / "set.npz", "--out", tmp_path / "set").status == 0
        return tmp_path / "set"

    return run


def test_a_damaged_ciphertext_does_not_hide_the_key(cli, planted, imported):
    batch = planted(80, sigma=0.5)
    batch.ciphertexts[0, 5] ^= 1
    path = imported(traces=batch.traces, plaintext=batch.plaintexts, ciphertext=batch.ciphertexts)
    expected = f"key {batch.keys[0].tobytes().hex()}: verified against 15 of 16 ciphertexts"
    assert expected in cli("cpa", path, "--cipher", "aes128").out


def test_one_fitting_ciphertext_does_not_verify_a_key(planted):
    batch = planted(80, sigma=0.5)
    batch.ciphertexts[1:, 5] ^= 1
    assert fantomlab.cpa(batch, cipher="aes128", search=1).verified is False


def test_a_key_for_each_trace_is_refused(cli, planted, imported):
    batch = planted(80, many_keys=True)
    path = imported(traces=batch.traces, plaintext=batch.plaintexts, key=batch.keys)
    outcome = cli("cpa", path, "--cipher", "aes128")
    assert (outcome.status, "a key of its own" in outcome.err) == (2, True)


@pytest.mark.parametrize("name", ["row.dat", "column.npy"])
def test_one_input_byte_gives_one_key_byte(cli, planted, tmp_path, name):
    batch = planted(80, sigma=0.5)
    np.save(tmp_path / "traces.npy", batch.traces)
    np.save(tmp_path / "column.npy", batch.plaintexts[:, 0])
    (tmp_path / "row.dat").write_text(" ".join(map(str, batch.plaintexts[:, 0])))
    cli("import", tmp_path / "traces.npy", "--plaintexts", tmp_path / name, "--out", tmp_path / "d")
    found = cli("cpa", tmp_path / "d", "--cipher", "aes128", "--json").json
    assert (found["key"], found["verified"]) == (f"{batch.keys[0, 0]:02x}", None)


def test_an_imported_decryption_is_attacked_as_one(cli, planted, imported):
    batch = planted(80, sigma=0.5)  # It leaks where a decryption ends.
    blocks = {"textin": batch.ciphertexts, "textout": batch.plaintexts}
    path = imported(traces=batch.traces, key=batch.keys, **blocks)
    text = cli("cpa", path, "--round", "last").out
    assert f"key {batch.keys[0].tobytes().hex()}: verified" in text
    assert "aes128 decryption, last round" in text
