"""`import --limits` states where the converter clips."""

import numpy as np
import pytest

import fantomlab
from fantomlab.datasets import import_traces


def save(folder, traces):
    np.save(folder / "traces.npy", traces)
    np.save(folder / "groups.npy", np.arange(len(traces)) % 2)
    return folder / "traces.npy", "--groups", folder / "groups.npy", "--out", folder / "data"


@pytest.mark.parametrize(
    ("kind", "sigma", "rail", "limits"),
    [
        (np.int16, 20, 511, "-512:511"),
        (np.int16, 20, -90, "-90:900"),
        (np.float32, 0.2, 0.9, "-1:0.9"),
    ],
)
def test_one_touch_of_a_stated_limit_is_clipping(cli, tmp_path, kind, sigma, rail, limits):
    traces = np.random.default_rng(0).normal(0, sigma, (1000, 8)).astype(kind)
    traces[17, 5] = rail
    assert cli("import", *save(tmp_path, traces), "--limits", limits).status == 0
    outcome = cli("tvla", tmp_path / "data", "--json")
    assert (outcome.status, outcome.json["untested"]) == (4, [5])
    assert "limits" in cli("info", tmp_path / "data").out


@pytest.mark.parametrize("limits", ["5", "a:b", "3:3", "9:1", "nan:1", "0:inf", "-0.5:0.5"])
def test_bad_limits_are_refused(cli, tmp_path, limits):
    outcome = cli("import", *save(tmp_path, np.ones((4, 8), np.int16)), "--limits", limits)
    assert (outcome.status, "limits" in outcome.err) == (2, True)
    assert not (tmp_path / "data").exists()


def test_the_keyword(tmp_path):
    path = save(tmp_path, np.ones((4, 8), np.int16))[0]
    assert import_traces(path, tmp_path / "data", limits=(0, 1023)).limits == (0, 1023)
    with pytest.raises(fantomlab.InputError, match="limits must be"):
        import_traces(path, tmp_path / "other", limits="0:1023")
