"""First- and second-order attacks, and their distinguishers, against direct computations."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import fantomlab
from fantomlab import InputError
from fantomlab._analysis.attacks.attack_points import AttackPoint
from fantomlab._assessment.attacks import pair_search
from fantomlab.analysis import (
    CPA,
    difference_of_means,
    each_bit,
    hamming_weight,
    linear_regression,
    sbox_output,
)
from fantomlab.ciphers import get_cipher
from fantomlab.datasets import scared_selection_function

AES = get_cipher("aes128")
TABLE = sbox_output(AES.sbox)


@pytest.mark.parametrize(
    ("target", "round", "window"),
    [
        ("fantomas/compact", "first", (0, 400)),
        ("fantomas/table", "last", (1300, None)),
        ("robin/table", "first", (0, 400)),
        ("robin/table", "last", (1800, None)),
        ("aes128/bytewise", "last", (-900, None)),
    ],
)
def test_either_round_gives_the_key(emulate, target, round, window):
    batch = emulate(target, 2000, 3)
    start, stop, _ = slice(*window).indices(batch.traces.shape[1])
    result = fantomlab.cpa(replace(batch, keys=None), round=round, window=(start, stop))
    assert (result.key, result.verified) == (batch.keys[0].tobytes(), True)


@pytest.mark.parametrize("ragged", [False, True])
def test_difference_and_regression_match_their_definitions(ragged):
    rng = np.random.default_rng(0)
    values, traces = rng.integers(0, 256, 400), rng.normal(size=(400, 2))
    traces[:, 1] += each_bit(TABLE[0x2B, values]).T @ rng.normal(size=8)
    lengths = np.where(ragged & (np.arange(400) % 4 == 0), 1, 2)
    attack = CPA(TABLE, model=each_bit, distinguisher=linear_regression)
    attack.update(traces, values, lengths)
    regression = attack.compute().scores[0]
    attack.distinguisher, attack.model = difference_of_means, lambda v: v & 1
    difference = attack.compute().scores[0]
    assert regression.argmax() == 0x2B
    for guess in (0x2B, 7):
        fits, gaps = [], []
        for sample in range(2):
            x, bits = (
                traces[lengths > sample, sample],
                each_bit(TABLE[guess, values[lengths > sample]]),
            )
            residual = np.linalg.lstsq(np.c_[bits.T, np.ones(len(x))], x, rcond=None)[1][0]
            fits.append((1 - residual / (len(x) * x.var())) * len(x) / 400)
            gap = x[bits[0] == 1].mean() - x[bits[0] == 0].mean()
            gaps.append(gap**2 / x.var() * len(x) / 400)
        assert (regression[guess], difference[guess]) == pytest.approx((max(fits), max(gaps)))


@pytest.mark.parametrize("distinguisher", ["difference", "regression"])
@pytest.mark.parametrize(("sigma", "found"), [(1, True), (100, False)])
def test_other_distinguishers_find_a_key_only_if_it_leaks(planted, distinguisher, sigma, found):
    batch = planted(400, sigma=sigma)
    result = fantomlab.cpa(batch, cipher="aes128", distinguisher=distinguisher, search=1)
    assert result.verified is found


def test_the_distance_model_gives_pearsons_correlation(planted, monkeypatch):
    monkeypatch.setattr("fantomlab._datasets.source._MOST_ROWS", 170)
    batch = planted(400)
    before = AES.intermediate("round10.sbox_in", batch.plaintexts, batch.keys)
    distances = hamming_weight(before ^ batch.ciphertexts)[0]
    batch.traces[:, 4:20] = 1e6 + distances + batch.traces[:, :1]
    result = fantomlab.cpa(batch, cipher="aes128", round="last", model="distance")
    assert (result.verified, result.keys_tried) == (True, 1)
    expected = np.corrcoef(distances.T, batch.traces.T)[:16, 16:]
    np.testing.assert_allclose(result.correlations, expected, atol=1e-8)


@pytest.mark.parametrize("round", ["first", "last"])
def test_scared_gives_the_same_correlations_for_fantomas(emulate, round):
    scared = pytest.importorskip("scared")
    batch, point = emulate("fantomas/table", 300, 0), AttackPoint(get_cipher("fantomas"), round)
    traces = batch.traces[:, 60:100]
    blocks = getattr(batch, point.needs)
    ours = CPA(point.table(), model=each_bit)
    ours.update(traces, point.values(blocks))
    select = scared_selection_function(
        "fantomas", "round1.sbox_out" if round == "first" else "round12.sbox_in"
    )
    peer = scared.CPADistinguisher("float64")
    peer.update(traces, scared.Monobit(3)(select(**{point.needs[:-1]: blocks})))
    theirs = peer.compute()
    for column in (0, 9, 15):
        np.testing.assert_allclose(ours.correlations(column)[3], theirs[:, column], atol=1e-9)


def test_second_order_finds_the_pairs_and_pearsons_correlation(planted, monkeypatch):
    monkeypatch.setattr(pair_search, "_STRETCH", 11)
    batch = planted(3000, masked=True, sigma=0.5)
    assert not fantomlab.cpa(batch, cipher="aes128", search=1).verified
    assert not fantomlab.cpa(batch, cipher="aes128", order=2, max_distance=1, search=1).verified
    result = fantomlab.cpa(batch, cipher="aes128", order=2, max_distance=20, search=1)
    assert result.verified
    assert result.to_json()["pairs"] == [[4 + i, 24 + i] for i in range(16)]
    dots = result.plot(Figure().add_subplot()).lines[0]
    assert (result.correlations == 0).any()  # where no pair was attacked, so nothing is drawn
    assert dots.get_linestyle() == "None"
    assert dots.get_ydata().tolist() == result.correlations[result.correlations != 0].tolist()
    centred = batch.traces - batch.traces.mean(axis=0)
    predicted = hamming_weight(TABLE[batch.keys[0, 0], batch.plaintexts[:, 0]])[0]
    expected = np.corrcoef(centred[:, 4] * centred[:, 24], predicted)[0, 1]
    assert result.correlations[0, 4] == pytest.approx(expected)


def test_two_shares_of_fantomas_fall_at_the_second_order_only(emulate):
    batch = emulate("fantomas/masked", 10_000, 5, model="value")
    assert fantomlab.cpa(batch, window=(0, 1000), search=1).rank(batch.keys[0]).bits > 100
    assert fantomlab.cpa(batch, window=(0, 1000), order=2, max_distance=12).verified


def test_a_cluster_gives_the_same_scores(planted, store):
    distributed = pytest.importorskip("distributed")
    batch, profiling = planted(301), planted(500, 1, many_keys=True)
    attacks = [
        lambda **o: fantomlab.cpa(batch, cipher="aes128", search=1, **o),
        lambda **o: fantomlab.cpa(path, order=2, max_distance=1, search=1, **o),
        lambda **o: fantomlab.cpa(path, round="last", model="distance", search=1, **o),
        lambda **o: fantomlab.profile(profiling, cipher="aes128", **o).attack(batch),
    ]
    path = store(batch)
    options = {"processes": False, "set_as_default": False, "protocol": "tcp"}
    options |= {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=2, threads_per_worker=1, **options) as client:
        for attack in attacks:
            np.testing.assert_allclose(attack(cluster=client).scores, attack().scores, atol=1e-6)


def test_the_command_passes_its_options_on(cli, planted, store, tmp_path):
    batch = planted(400)
    flags = "--reject-outliers --integrate 1 --window 2: --distinguisher regression --rank --json"
    found = cli("cpa", store(batch), *flags.split(), "--plot", tmp_path / "cpa.png").json
    assert (found["key"], found["window"]) == (batch.keys[0].tobytes().hex(), [2, 44])
    assert [step["step"] for step in found["steps"]] == ["RejectOutliers", "Integrate"]
    assert found["rank"] == {"lower": 1, "upper": 1, "tied": False}
    assert (tmp_path / "cpa.png").stat().st_size > 5000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 3}, "order"),
        ({"round": "middle"}, "round"),
        ({"distinguisher": "information", "polarity": 1}, "no sign"),
        ({"model": "cubic"}, "model"),
        ({"distinguisher": "best"}, "distinguisher"),
        ({"max_distance": 4}, "order 2"),
        ({"window": (0, 45)}, "runs past"),
        ({"search": 0}, "search"),
    ],
)
def test_bad_options_are_refused(planted, options, message):
    with pytest.raises(InputError, match=message):
        fantomlab.cpa(planted(20), cipher="aes128", **options)


@pytest.mark.parametrize("options", [{}, {"order": 2}, {"round": "last", "model": "distance"}])
def test_bad_traces_are_refused(planted, options):
    options = {"cipher": "aes128", "window": (0, 3), **options}
    batch = planted(300)
    with pytest.raises(InputError, match="same"):
        fantomlab.cpa(batch.take(np.zeros(50, int)), **options)
    batch.traces[280, 2] = np.inf
    with pytest.raises(InputError, match="trace 280, sample 2"):
        fantomlab.cpa(batch, **options)
