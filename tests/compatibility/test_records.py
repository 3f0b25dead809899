"""Records of every version load. The samples are never written again."""

import json
import shutil

import pytest
from compatibility.examples import STORED
from matplotlib.figure import Figure

import fantomlab

FIRST = [STORED / "result", STORED / "attacked", STORED.parents[1] / "assessment" / "version1"]


def assert_holds(new, old):
    """Fields may be added, at any depth."""
    if isinstance(old, dict):
        for name, item in old.items():
            assert_holds(new[name], item)
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair)
    else:
        assert new == (pytest.approx(old) if isinstance(old, float) else old)


@pytest.mark.parametrize("folder", FIRST, ids=lambda folder: folder.name)
def test_version_1_loads_with_what_it_has(folder, tmp_path):
    stored = json.loads((folder / "result.json").read_text())
    result = fantomlab.load(shutil.copytree(folder, tmp_path / "old"))
    assert result.to_json() == stored
    assert (result.verdict, result.reasons) == (stored["verdict"], stored["reasons"])
    assert (result.traces, result.record.date) == (stored["traces"], None)
    assert_holds([leak.to_json() for leak in result.leaks], stored["leaks"])
    assert [run.to_json() for run in result.runs] == stored["runs"]
    assert [control.to_json() for control in result.controls] == stored["controls"]
    assert result.runs[0].power.max_abs_t == stored["runs"][0]["max_abs_t"]
    assert result.runs[0].leaks
    assert stored["leaks"][0]["cause"] in result._repr_mimebundle_()["text/plain"]
    for part in (result, result.runs[0].power, result.runs[0].timing):
        with pytest.raises(fantomlab.InputError, match="no curves"):
            part.plot()
    if stored.get("attack"):
        assert result.attack.key.hex() == stored["attack"]["key"]
        assert "CPA recovered the key" in str(result)
    fantomlab.note(tmp_path / "old", "found again")
    assert fantomlab.load(tmp_path / "old").record.notes[0].text == "found again"


def test_version_2_of_every_kind_loads_and_draws(tmp_path):
    shutil.unpack_archive(STORED / "records-2.zip", tmp_path)
    journal = fantomlab.runs(tmp_path)
    assert (len(journal), journal.skipped) == (19, [])
    for run in journal:
        result = fantomlab.load(run.path)
        assert_holds(result.to_json(), json.loads((run.path / "result.json").read_text()))
        assert result.record.notes[0].text == "a sample"
        assert result.plot(Figure().add_subplot()).figure.axes[0].has_data()


def test_version_2_of_a_declared_function_keeps_its_assumptions(tmp_path):
    shutil.unpack_archive(STORED / "records-2-declared.zip", tmp_path)
    for name in ("assessment", "timing-sweep"):
        result = fantomlab.load(tmp_path / name)
        assert_holds(result.to_json(), json.loads((tmp_path / name / "result.json").read_text()))
        assert 'because "no cache"' in str(result)
        assert result.assumptions.declarations[0].line == 6
    assert [build.name for build in result.builds] == ["-O0", "-O2"]


def test_version_2_of_a_calibration_loads_with_its_model(tmp_path):
    shutil.unpack_archive(STORED / "records-2-calibration.zip", tmp_path)
    result = fantomlab.load(folder := tmp_path / "calibration")
    assert_holds(result.to_json(), json.loads((folder / "result.json").read_text()))
    assert result.model["weights"]["store"] == pytest.approx(6, rel=0.1)
    assert result.plot(Figure().add_subplot()).has_data()


def test_version_2_of_a_repair_loads_with_its_changes(tmp_path):
    shutil.unpack_archive(STORED / "records-2-repair.zip", tmp_path)
    result = fantomlab.load(folder := tmp_path / "repair")
    assert_holds(result.to_json(), json.loads((folder / "result.json").read_text()))
    assert (result.before.verdict, result.verdict) == ("leak", "no-leak-found")
    assert result.changes[0].text() == "ldm r1, {r2, r3}"
    assert result.plot(Figure().add_subplot()).has_data()
