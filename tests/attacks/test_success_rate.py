import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import fantomlab
from fantomlab import InputError

AES_CPA = partial(fantomlab.cpa, cipher="aes128", search=1, window=(4, 20))


def test_the_curves_go_from_chance_to_certainty(planted):
    sources = [planted(330, seed) for seed in range(4)]
    result = fantomlab.success_rate(sources, [3, 150], attack=AES_CPA)
    assert (len(result.ranks), result.keys, result.traces_needed()) == (8, 4, 150)
    assert result.success_rate.tolist() == [0, 1]
    bound = 0.025 ** (1 / 8)
    np.testing.assert_allclose(result.success_interval, [[0, 1 - bound], [bound, 1]], atol=1e-9)
    assert result.guessing_entropy[1] == 0
    low, high = result.entropy_interval[0]
    assert 60 < low < result.guessing_entropy[0] < high <= 128


def test_sets_are_disjoint_and_hold_no_secret(emulate, monkeypatch):
    monkeypatch.setattr("fantomlab._datasets.source._MOST_ROWS", 7)
    batch, seen = emulate("fantomas/masked", 50, 0), []
    batch.keys[1::2] ^= 1

    def spy(traces):
        assert (traces.keys, traces.key_shares, traces.plaintext_shares, traces.mask_seeds) == (
            None,
        ) * 4
        seen.append([np.flatnonzero((batch.plaintexts == p).all(1))[0] for p in traces.plaintexts])
        return fantomlab.cpa(traces, window=(0, 4), search=1)

    assert fantomlab.success_rate(batch, [10], attack=spy).keys == 2
    assert sorted(seen) == [list(range(start, start + 20, 2)) for start in (0, 1, 20, 21)]


def test_a_tie_is_no_success(planted):
    batch = planted(150)
    batch.traces[:] = 0
    result = fantomlab.success_rate(batch, [150], attack=AES_CPA)
    assert (result.success_rate[0], result.guessing_entropy[0]) == (0, 127)
    assert result.entropy_interval.tolist() == [[0, 128]]


@pytest.mark.parametrize(
    ("runs", "rank", "headline"),
    [
        (
            1,
            1,
            "1 of 1 experiment succeeded with 150 unlabelled traces: the rate lies between 0.03",
        ),
        (35, 1, "35 of 35 experiments succeeded"),  # 0.025 ** (1 / 35) is just under 0.9
        (36, 1, "90 % success from 150"),
        (1, 9, "0 of 1 experiment succeeded"),
        (2, 9, "under 90 % success"),
    ],
)
def test_the_headline_claims_only_what_the_interval_carries(planted, runs, rank, headline):
    result = fantomlab.success_rate(planted(150), [150], attack=AES_CPA)
    ranks = [[replace(result.ranks[0][0], lower=rank, upper=rank)]] * runs
    assert str(replace(result, ranks=ranks)).startswith(headline)


def test_the_command(cli, planted, store):
    data, profiling = store(planted(300)), store(planted(1000, 1, many_keys=True), "profiling")
    plain = cli("success-rate", data, "--counts", "20,150", "--json").json
    assert (plain["success_rate"], plain["experiments"]) == ([0, 1], 2)
    profiled = cli("success-rate", data, "--counts", "2,60", "--profiling", profiling, "--json")
    assert profiled.json["traces_needed"] == 60
    for flags in ("--counts 301", "--counts x", "--counts 9 --method shares"):
        assert cli("success-rate", data, *flags.split()).status == 2


def test_keys_must_be_recorded(planted):
    with pytest.raises(InputError, match="needs keys"):
        fantomlab.success_rate(replace(planted(20), keys=None), [10], attack=AES_CPA)


def results(planted):
    learnt = fantomlab.profile(planted(300, many_keys=True), cipher="aes128")
    return {
        "profile": learnt,
        "profiled": learnt.attack(planted(60, 1)),
        "success": fantomlab.success_rate(
            planted(120), [5, 60], attack=partial(learnt.attack, search=1)
        ),
    }


def test_results_keep_the_fields_of_version_1_and_show_in_jupyter(planted):
    stored = json.loads(Path(__file__).with_name("results_version1.json").read_text())
    for name, result in results(planted).items():
        fields = json.loads(json.dumps(result.to_json(), allow_nan=False))
        assert all(type(fields[key]) is type(value) for key, value in stored[name].items())
        assert "image/png;base64" in result._repr_mimebundle_()["text/html"]
