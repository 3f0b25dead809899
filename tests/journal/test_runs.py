"""The list of records, and notes that are added later."""

import json
import shutil
import subprocess
import sys

import pytest
from compatibility.examples import STORED

import fantomlab
from fantomlab import InputError


def edit(folder, name="record.json", **changes):
    (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | changes))


def test_records_are_listed_by_their_moment_at_any_depth(record, tmp_path, cli):
    edit(record, date="2026-01-01T10:00:00+00:00")
    edit(shutil.copytree(record, tmp_path / "z/east"), date="2026-01-01T18:00:00+09:00")
    shutil.copytree(STORED / "result", tmp_path / "old")
    (tmp_path / "z/circle").symlink_to(tmp_path)
    listed = cli("runs", tmp_path, "--json").json["runs"]
    assert [(run["path"], run["date"], run["target"], run["note"]) for run in listed] == [
        (str(tmp_path / "old"), None, "own.c", ""),
        (str(tmp_path / "z/east"), "2026-01-01T18:00:00+09:00", None, "first"),
        (str(record), "2026-01-01T10:00:00+00:00", None, "first"),
    ]
    assert [run["verdict"] for run in listed] == ["leak", *[fantomlab.load(record).verdict] * 2]
    assert "2026-01-01 18:00 +0900  z/east  tvla" in cli("runs", tmp_path).out


def test_listing_reads_no_curves(record):
    (record / "curves.zip").write_bytes(bytes((record / "curves.zip").stat().st_size))
    assert len(fantomlab.runs(record)) == 1


def link_out(folder):
    (folder / "curves.zip").symlink_to((folder / "curves.zip").rename(folder.parent / "outside"))


DAMAGE = {
    "no valid JSON": lambda folder: (folder / "result.json").write_text('{"verdict": "le'),
    "no valid JSON (max": lambda folder: (folder / "record.json").write_text("[" * 100_000),
    "has changed": lambda folder: edit(folder, "result.json", verdict="inconclusive"),
    "no result.json": lambda folder: (folder / "result.json").unlink(),
    "not that of an assessment": lambda folder: (folder / "record.json").unlink(),
    "not fantomlab's": lambda folder: (folder / "record.json").write_text("[]"),
    "curves.zip is missing": lambda folder: (folder / "curves.zip").unlink(),
    "curves.zip is damaged": lambda folder: (folder / "curves.zip").write_text("PK"),
    "update fantomlab": lambda folder: edit(folder, version=3),
    "damaged date": lambda folder: edit(folder, date="2026-01-01"),
    "or note": lambda folder: edit(folder, notes=[3]),
    "no valid command": lambda folder: edit(folder, command=None),
    "outside the folder": lambda folder: edit(folder, curves={"file": "../record/curves.zip"}),
    "x is missing": lambda folder: edit(folder, curves={"file": "x" * 300}),
    "is a link": link_out,
    "unfinished": lambda folder: (folder / "result.json").rename(folder / "checkpoint.npz"),
}


@pytest.mark.parametrize("reason", DAMAGE)
def test_a_damaged_folder_is_named_and_skipped(record, tmp_path, cli, reason):
    DAMAGE[reason](bad := shutil.copytree(record, tmp_path / "bad"))
    outcome = cli("runs", tmp_path, "--json")
    assert (outcome.status, [run["path"] for run in outcome.json["runs"]]) == (0, [str(record)])
    (skipped,) = outcome.json["skipped"]
    assert skipped["path"] == str(bad)
    assert reason in skipped["reason"]
    with pytest.raises(InputError) as error:
        fantomlab.load(bad)
    assert reason in str(error.value)
    assert cli("note", bad, "text").status == 2


def test_foreign_folders_are_named_once(record, tmp_path):
    for name in ("photos/2026/may", ".git/objects", "record/mine"):
        (tmp_path / name).mkdir(parents=True)
    journal = fantomlab.runs(tmp_path)
    assert [run.path for run in journal] == [record]
    assert journal.skipped == [(tmp_path / "photos", "it holds no record")]
    assert "skipped photos" in str(journal)
    assert "skipped photos" in journal._repr_html_()
    assert str(fantomlab.runs(tmp_path / "photos/2026/may")).startswith("no records")
    with pytest.raises(InputError, match="no folder"):
        fantomlab.runs(tmp_path / "absent")


def test_a_note_stays_text(record, cli):
    text = "<script>alert(1)</script>\n\x1b[2J 雪 \udcff"
    assert cli("note", record, text, "--json").json["notes"][1]["text"] == text
    journal = fantomlab.runs(record)
    assert fantomlab.load(record).record.notes[1].text == text
    assert str(journal).splitlines()[1].endswith("</script> \\x1b[2J 雪 \\udcff")
    assert "&lt;script&gt;" in journal._repr_html_()
    assert "<script" not in journal._repr_html_()
    assert cli("note", record, " ").status == 2


def test_a_checkout_may_change_line_ends(record):
    for name in ("record.json", "result.json"):
        text = (record / name).read_text().replace("\n", "\r\n")
        (record / name).write_bytes(text.encode("utf-8-sig"))
    assert fantomlab.load(record).record.notes[0].text == "first"


def test_two_processes_lose_no_note(record):
    script = (
        "import sys, fantomlab; note = fantomlab.note; print(flush=True); input()\n"
        "for n in range(40): note(sys.argv[1], f'{sys.argv[2]}{n}')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (
        subprocess.Popen([sys.executable, "-c", script, record, "a"], **pipes) as a,
        subprocess.Popen([sys.executable, "-c", script, record, "b"], **pipes) as b,
    ):
        for process in (a, b):
            process.stdout.readline()
        for process in (a, b):
            process.stdin.write(b"\n")
    expected = ["first", *(f"{name}{n}" for name in "ab" for n in range(40))]
    assert sorted(note.text for note in fantomlab.runs(record)[0].notes) == sorted(expected)
