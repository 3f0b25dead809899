"""Plans, results, reports and checkpoints."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import fantomlab
from fantomlab._assessment.leakage.two_class import TwoClassSums
from fantomlab._assessment.run import checkpoint as checkpoints, cluster as clusters, fold
from fantomlab._capture import campaign
from support import ROOT, planted

SAMPLES = Path(__file__).parent / "version1"


def numbers(result):
    fields = result if isinstance(result, dict) else json.loads(json.dumps(result.to_json()))
    return {name: value for name, value in fields.items() if name != "report"}


@pytest.fixture
def blank_figures(monkeypatch):
    """Rendering takes most of a small assessment's time, and other tests cover it."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.mark.usefixtures("blank_figures")
def test_the_recorded_plan_repeats_the_result_from_anywhere(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    planted.unmasks(tmp_path)
    first = cli(
        "assess", "own.c", "--traces", 1000, "--weight", "alu=5", "--out", "a", "--json"
    ).json
    assert json.loads(Path("a/result.json").read_text()) == first
    assert len(first["provenance"]["image"]["sha256"]) == 64
    monkeypatch.chdir("a")
    again = cli("assess", "plan.toml", "--out", "again", "--threads", 1, "--json").json
    for name in ("runs", "controls", "max_abs_t"):
        assert again[name] == first[name]
    assert again["plan"]["seed"] == first["plan"]["seed"]


def test_a_version_1_plan_and_result_still_agree():
    stored = json.loads((SAMPLES / "result.json").read_text())
    result = fantomlab.assess(SAMPLES / "plan.toml", progress=False).to_json()
    assert result.keys() >= stored.keys()
    assert result["verdict"] == stored["verdict"] == "leak"
    assert result["leaks"][0].keys() >= stored["leaks"][0].keys()
    assert result["leaks"][0]["cause"] == stored["leaks"][0]["cause"]


@pytest.mark.usefixtures("blank_figures")
def test_the_example_plan_and_flags_that_override_it(tmp_path, cli):
    plan = ROOT / "capture" / "masked_plan.toml"
    shown = cli("assess", plan, "--traces", 500, "--shares", 3, "--out", tmp_path, "--json")
    assert (shown.status, shown.json["verdict"]) == (4, "inconclusive")  # too few for its effect
    assert shown.json["plan"]["setup"] == {"bench": "emulator", "shares": 3, "model": "value"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trace = 5", "did you mean traces"),
        ("[setup]\nnosie = 1", "did you mean noise"),
        ("[tests]\norder = 2", "unknown key 'tests'"),
        ("noise = 1", "[setup]"),
        ("[setup]\ntraces = 100", "above the [setup]"),
        ("version = 2", "newer fantomlab"),
        ('traces = "many"', "traces must be a whole number"),
        ("order = 5", "order must be"),
        ('pairs = "no"', "true or false"),
        ("window = [9, 3]", "window's stop"),
        ("window = [90000, 90001]", "traces have"),
        ("inputs = []", "nothing to test"),
        ('inputs = "random"', "inputs must be one of"),
        ("key = 5", "key must be hex"),
        ("effect = 500", "effect"),
        ("effect = 0.1\nlevel = 3", "not both"),
        ('rule = "classic"\nlooks = 3', "corrected rule"),
        ('specific = "round1.nothing:bit0"', "no intermediate value"),
        ("tuples = [[1, 900000]]", "900000"),
        ("[setup]\nboard = 3", "board"),
        ("traces = ", "line 2"),
    ],
)
def test_a_bad_plan_gets_one_line(tmp_path, cli, text, message):
    (tmp_path / "plan.toml").write_text(f'target = "fantomas/table"\n{text}\n')
    outcome = cli("assess", tmp_path / "plan.toml", "--out", tmp_path / "out", "--quiet")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.usefixtures("blank_figures")
def test_a_plan_saved_on_windows_beside_its_results(tmp_path, encoding):
    content = 'target = "fantomas/table"\r\ntraces = 300\r\n'.encode(encoding)
    (tmp_path / "plan.toml").write_bytes(content)
    assert fantomlab.assess(tmp_path / "plan.toml", out=tmp_path, progress=False).traces == 300
    assert (tmp_path / "plan.toml").read_bytes() == content


@pytest.mark.usefixtures("blank_figures")
def test_a_result_is_replaced_only_on_request(tmp_path, cli):
    command = ("assess", "fantomas/table", "--traces", 300, "--out", tmp_path)
    assert cli(*command).status == 3
    before = (tmp_path / "result.json").read_text()
    assert cli(*command).status == 2
    assert (tmp_path / "result.json").read_text() == before
    assert cli(*command, "--overwrite").status == 3


def test_the_report_stands_alone_and_escapes_the_users_text(tmp_path):
    source = planted.unmasks(tmp_path)
    source.write_text(source.read_text().replace("planted", "<script>planted</script>"))
    result = fantomlab.assess(
        source, traces=1000, model="value", out=tmp_path / "out", progress=False
    )
    page = result.report.read_text()
    assert "&lt;script&gt;planted" in page
    assert "<script" not in page
    assert page.count('src="data:image/png') == page.count("src=") >= 3


def test_an_interrupted_run_resumes_to_the_same_numbers(tmp_path, monkeypatch, cli):
    source = planted.clean(tmp_path)
    monkeypatch.setattr(campaign, "_BATCHES_A_STRETCH", 1)
    monkeypatch.setattr(checkpoints, "_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "_MOST_TIME_SPENT_SAVING", 1e9)
    options = {"traces": 9000, "model": "value", "shares": 3, "progress": False, "seed": 2}
    options |= {"order": 2, "pairs": True, "max_distance": 9, "chi_squared": True, "looks": 2}
    options |= {"tuples": [[5, 9, 20]], "fixed": "00" * 16}
    expected = fantomlab.assess(source, **options)
    stretch, done = fold._fold_batches, []

    def interrupt_every_third(*arguments):
        done.append(arguments[3])
        if len(done) % 3 == 0:
            raise KeyboardInterrupt
        return stretch(*arguments)

    monkeypatch.setattr(fold, "_fold_batches", interrupt_every_third)
    with pytest.raises(KeyboardInterrupt):
        fantomlab.assess(source, out=tmp_path / "out", **options)
    with pytest.raises(fantomlab.InputError, match="unfinished assessment with another traces"):
        fantomlab.assess(source, out=tmp_path / "out", **options | {"traces": 9001})
    for _ in range(10):
        try:
            result = fantomlab.assess(source, out=tmp_path / "out", **options | {"seed": None})
            break
        except KeyboardInterrupt:
            pass
    assert numbers(result) == numbers(expected)
    assert not (tmp_path / "out" / "checkpoint.npz").exists()


@pytest.mark.usefixtures("blank_figures")
def test_a_killed_process_resumes(tmp_path, monkeypatch, cli):
    out, source = tmp_path / "out", planted.clean(tmp_path)
    command = ["assess", source, "--traces", "60000", "--model", "value", "--seed", "4", "--json"]
    monkeypatch.setattr(campaign, "_BATCHES_A_STRETCH", 1)
    # The process waits in place of its verdict, so that it cannot finish before it is killed.
    program = (
        "import sys, time; from fantomlab.cli import main\n"
        "from fantomlab._assessment.plan import evaluation\n"
        "from fantomlab._assessment.run import checkpoint\n"
        "from fantomlab._capture import campaign\n"
        "checkpoint._SECONDS, campaign._BATCHES_A_STRETCH = 0, 1\n"
        "evaluation.judge_random_against_random = lambda result: time.sleep(600)\n"
        "main(sys.argv[1:])"
    )
    checkpoint = checkpoints.Checkpoint(out / "checkpoint.npz")
    with subprocess.Popen(
        [sys.executable, "-c", program, *command, "--quiet", "--out", out]
    ) as process:
        while not (checkpoint.path.exists() and checkpoint.state().started):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    resumed = cli(*command, "--out", out)
    assert "resuming" in resumed.err
    assert numbers(resumed.json) == numbers(cli(*command, "--out", tmp_path / "whole").json)


def test_a_checkpoint_can_name_no_foreign_class(tmp_path):
    index = {"version": 2, "state": {"object": ["subprocess", "Popen", {"dict": []}]}}
    np.savez(tmp_path / "c.npz", index=np.frombuffer(json.dumps(index).encode(), np.uint8))
    with pytest.raises(fantomlab.InputError, match="does not belong"):
        checkpoints.Checkpoint(tmp_path / "c.npz").state()
    (tmp_path / "c.npz").write_bytes(b"half a file")
    with pytest.raises(fantomlab.InputError, match="cannot resume"):
        checkpoints.Checkpoint(tmp_path / "c.npz").state()


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_cluster_that_loses_a_worker_gives_the_local_result(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(campaign, "_BATCHES_A_STRETCH", 2)
    options = {"traces": 100_000, "model": "value", "seed": 5, "order": 2, "progress": False}
    source = planted.clean(tmp_path)
    expected = fantomlab.assess(source, **options)
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client:
        workers = list(client.run(os.getpid).values())
        collect, collected = clusters.wait_for, []

        def kill_midway(*arguments):
            collected.append(collect(*arguments))
            if len(collected) == 6:
                os.kill(workers[0], 9)
            return collected[-1]

        monkeypatch.setattr(clusters, "wait_for", kill_midway)
        monkeypatch.setattr(TwoClassSums, "update", None)  # none of the work is done here
        result = fantomlab.assess(source, cluster=cluster.scheduler_address, **options)
        assert len(collected) > 30
        assert workers[0] not in client.run(os.getpid).values()
    assert numbers(result) == numbers(expected)
