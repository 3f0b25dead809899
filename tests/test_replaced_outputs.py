"""A command that fails leaves no old output under the new one's name, and loses none."""

import json

import pytest

import fantomlab
from fantomlab._assessment.plan.evaluation import Evaluation
from support import planted

OLD = {"result.json": '{"verdict": "no-leak-found"}', "report.html": "no-leak-found"}
ASIDE = {f"{name}.superseded": text for name, text in OLD.items()}
QUICK = ("--traces", 300, "--seed", 1)


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    (tmp_path / "out").mkdir()
    for name, text in OLD.items():
        (tmp_path / "out" / name).write_text(text)
    return tmp_path / "out"


def verdicts(folder):
    return {path.name: path.read_text() for path in folder.glob("re[sp]*")}


@pytest.mark.parametrize(
    "arguments",
    [
        ["absent.c"],
        ["absent.toml"],
        ["fantomas/table", "--order", 9],
        ["fantomas/table", "--traces", "many"],
        ["--no-such-flag", "fantomas/table"],
        ["fantomas/table", "--window", "90000:90001"],
        ["fantomas/table", "extra"],
        [],
    ],
    ids=str,
)
def test_assess_with_bad_input(out, cli, arguments):
    first = cli("assess", *arguments, "--out", out, "--overwrite")
    assert "result.json.superseded" in first.err
    assert first.status == cli("assess", *arguments, "--out", out, "--overwrite").status == 2
    assert verdicts(out) == ASIDE


def test_assess_from_python_with_a_source_that_does_not_build(out, tmp_path):
    (tmp_path / "broken.c").write_text("no C")
    with pytest.raises(fantomlab.InputError, match="does not build"):
        fantomlab.assess(tmp_path / "broken.c", out=out, overwrite=True)
    assert verdicts(out) == ASIDE


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_assess_that_is_cut_short_and_then_succeeds(out, monkeypatch, error):
    def fail(*_):
        assert verdicts(out) == ASIDE  # as a killed process would leave it
        raise error

    options = {"out": out, "overwrite": True, "traces": 300, "seed": 1, "progress": False}
    with monkeypatch.context() as patch:
        patch.setattr(Evaluation, "carry_out", fail)
        with pytest.raises(error):
            fantomlab.assess("fantomas/table", **options)
    assert verdicts(out) == ASIDE
    fantomlab.assess("fantomas/table", **options)
    assert verdicts(out).keys() == OLD.keys()
    assert json.loads(verdicts(out)["result.json"])["verdict"] == "leak"


@pytest.mark.parametrize("flags", [[], ["--overwrite", "--help"]])
def test_nothing_moves_unless_it_was_to_be_replaced(out, cli, flags):
    cli("assess", "fantomas/table", *QUICK, "--out", out, *flags)
    assert verdicts(out) == OLD


def test_build(tmp_path, cli):
    source, out = planted.clean(tmp_path), tmp_path / "out"
    command = ("build", source, "--out", out, "--board", "stm32f4")
    assert cli(*command).status == cli(*command).status == 0
    built = {path.name: path.read_bytes() for path in out.iterdir()}
    assert len(built) == 2
    source.write_text("no C")
    assert cli(*command).status == 2
    assert {path.stem: path.read_bytes() for path in out.glob("*.superseded")} == built
    assert len(list(out.iterdir())) == 2


@pytest.mark.parametrize("command", ["mask", "mask-sbox"])
def test_generated_code_moves_but_the_users_own_only_on_request(tmp_path, cli, command):
    out, aside = tmp_path / "a.c", tmp_path / "a.c.superseded"
    assert cli("mask-sbox", "c56b90ad3ef84712", "--out", out).status == 0
    assert cli(command, "nonsense", "--out", out).status == 2
    assert (out.exists(), aside.exists()) == (False, True)
    out.write_text("mine")
    assert (cli(command, "nonsense", "--out", out).status, out.read_text()) == (2, "mine")
    assert cli(command, "nonsense", "--out", out, "--overwrite").status == 2
    assert (out.exists(), aside.read_text()) == (False, "mine")


@pytest.mark.parametrize("command", ["tvla", "snr", "cpa", "timing"])
def test_a_figure_moves_but_no_other_kind_of_file(tmp_path, cli, command):
    for name in ("old.png", "notes.txt"):
        (tmp_path / name).write_text("old")
        assert cli(command, tmp_path / "absent", "--plot", tmp_path / name).status == 2
    assert {path.name for path in tmp_path.iterdir()} == {"old.png.superseded", "notes.txt"}
