"""One declaration of an option gives its check, its flag and its key in a plan."""

import inspect
from types import SimpleNamespace

import numpy as np
import pytest

import fantomlab
from fantomlab._datasets.batch import Batch
from fantomlab._options import (
    AssessOptions,
    BuildOptions,
    ScopeOptions,
    TvlaOptions,
    declared,
    settle,
    setup,
)
from fantomlab._options.setup import EmulatorOptions

ON_A_SCOPE = declared(ScopeOptions).keys() - declared(EmulatorOptions).keys()
SHARED_WITH_TVLA = (
    declared(TvlaOptions).keys() & inspect.signature(fantomlab.tvla).parameters.keys()
)


def noise():
    traces = np.random.default_rng(0).normal(size=(100, 5))
    return Batch(traces=traces, lengths=np.full(100, 5), groups=np.arange(100) % 2)


@pytest.mark.parametrize("name", sorted(declared(AssessOptions).keys() - {"scope"}))
def test_assess_names_an_option_of_the_wrong_type(name):
    bench = {"bench": "chipwhisperer"} if name in ON_A_SCOPE else {}
    with pytest.raises(fantomlab.InputError, match=f"^{name} must"):
        fantomlab.assess("fantomas/table", **bench, **{name: object()})


@pytest.mark.parametrize("name", sorted(SHARED_WITH_TVLA))
@pytest.mark.parametrize("value", ["x", object(), float("nan")])
def test_tvla_refuses_what_assess_refuses(name, value):
    with pytest.raises(fantomlab.InputError, match=f"^{name} must"):
        fantomlab.tvla(noise(), **{name: value})


def test_tvla_has_the_declared_defaults():
    parameters = inspect.signature(fantomlab.tvla).parameters
    for name in SHARED_WITH_TVLA:
        assert parameters[name].default == declared(TvlaOptions)[name].default


def test_numpy_values_count_as_plain_ones():
    options = {"order": np.int8(2), "pairs": np.True_, "alpha": np.float64(0.01)}
    result = fantomlab.tvla(noise(), tuples=np.array([[0, 1, 2]]), **options)
    plain = fantomlab.tvla(noise(), tuples=[range(3)], order=2, pairs=1, alpha=0.01)
    assert result.to_json() == plain.to_json()


def test_every_option_has_a_flag(cli):
    shown = cli("assess", "--help").out + cli("tvla", "--help").out + cli("build", "--help").out
    names = {name.replace("_", "-") for name in declared(AssessOptions)}
    without = {name for name in names if f"--{name} " not in shown}
    assert without == {"scope", "tuples", "weights", "sources", "allow"}  # spelt otherwise, or none


@pytest.mark.parametrize(
    ("system", "words"),
    [("linux", ["-Ic:inc", "-Ia b", "-DX=#"]), ("win32", [r"-Ic:\inc", "-Ia b", "-DX=#"])],
)
def test_backslashes_in_cflags_are_paths_on_windows(monkeypatch, system, words):
    monkeypatch.setattr(setup, "sys", SimpleNamespace(platform=system))
    assert list(settle(BuildOptions, {"cflags": r'-Ic:\inc -I"a b" -DX=#'})["cflags"]) == words
