"""A plan finds its target from any folder, and knows the image that it was run on."""

import tomllib
from pathlib import Path

import pytest

import fantomlab
from fantomlab._assessment.plan.plan import relative_target
from support import planted

ASSEMBLY = """.syntax unified
.thumb
.global target_encrypt
.thumb_func
target_encrypt:
    ldr r1, [r1]
    ldr r2, [r2]
    eors r1, r2
    str r1, [r0]
    bx lr
"""
SAMPLES = Path(__file__).parent / "version1"
NOTICE = "the image differs"


@pytest.fixture(autouse=True)
def blank_figures(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.mark.parametrize("name", ["own.S", "own.s"])
def test_a_plan_beside_assembly_and_its_record_run_from_elsewhere(tmp_path, monkeypatch, cli, name):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / name).write_text(ASSEMBLY)
    (tmp_path / "code" / "plan.toml").write_text(f'target = "{name}"\ntraces = 1000\nseed = 1\n')
    monkeypatch.chdir(tmp_path)
    assert cli("assess", "code/plan.toml", "--out", "a").status == 3
    assert cli("assess", f"code/{name}", "--traces", 1000, "--seed", 1, "--out", "b").status == 3
    monkeypatch.chdir("b")
    assert tomllib.loads(Path("plan.toml").read_text())["target"] == f"../code/{name}"
    assert cli("assess", "plan.toml", "--out", "again").status == 3


def test_a_target_in_the_home_folder_is_recorded_by_its_place(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert relative_target("~/own.c", tmp_path / "out") == "../own.c"


def test_an_edited_source_gets_a_notice(tmp_path, cli):
    source, plan = planted.unmasks(tmp_path), tmp_path / "a" / "plan.toml"
    cli("assess", source, "--traces", 500, "--seed", 1, "--out", plan.parent)
    source.write_text(source.read_text() + "/* a comment changes no byte of flash */\n")
    same = cli("assess", plan, "--out", tmp_path / "b", "--json")
    assert NOTICE not in same.err + same.out

    planted.unmasks(tmp_path, "key")
    edited = cli("assess", plan, "--out", tmp_path / "c", "--json")
    assert f"notice: {NOTICE}" in edited.err
    assert edited.json["notes"][0].startswith(NOTICE)
    assert NOTICE in (tmp_path / "c" / "report.html").read_text()
    recorded = tomllib.loads((tmp_path / "c" / "plan.toml").read_text())
    assert recorded["image_sha256"] == edited.json["provenance"]["image"]["sha256"]


@pytest.mark.parametrize(("name", "notices"), [("plan.toml", 0), ("other-image.toml", 1)])
def test_stored_plans_run_with_and_without_an_image(name, notices):
    result = fantomlab.assess(SAMPLES / name, progress=False)
    assert result.verdict == "leak"
    assert sum(NOTICE in note for note in result.notes) == notices


@pytest.mark.parametrize("value", ['"abc"', "5", "1" * 64, "[]"])
def test_a_wrong_digest_is_refused(tmp_path, value):
    (tmp_path / "plan.toml").write_text(f'target = "fantomas/table"\nimage_sha256 = {value}\n')
    with pytest.raises(fantomlab.InputError, match="image_sha256 must be 64"):
        fantomlab.assess(tmp_path / "plan.toml")
