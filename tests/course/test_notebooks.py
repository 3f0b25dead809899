"""Each lesson runs, and so do its exercises: unanswered, and with their solutions.

An exercise is three cells in a row, tagged `exercise`, `check` and `solution`. The last is
Markdown, with one block of Python folded in <details>. In its metadata, the `parameters` cell may
have `shorter`, Python that cuts the lesson down for these tests, and any cell may list `findings`,
texts that it must print.
"""

import re
import runpy
import sys

import numpy as np
import pytest

from support import ROOT
from support.manual import python_blocks
from support.variants import EVERYTHING

# An optional part of jsonschema that notebooks do not use, and that takes five seconds to import.
sys.modules.setdefault("rfc3987_syntax", None)
jupyter_client = pytest.importorskip("jupyter_client")
nbformat = pytest.importorskip("nbformat")
nbclient = pytest.importorskip("nbclient")

COURSE = ROOT / "notebooks"
NOTEBOOKS = sorted(COURSE.glob("*.ipynb"))
ABSOLUTE_PATH = re.compile(r"(?:file://|(?<![\w+/.<]))/[a-z]+/")
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@pytest.fixture(scope="function" if EVERYTHING else "module")
def kernel():
    manager = jupyter_client.KernelManager(client_class="jupyter_client.AsyncKernelClient")
    manager.start_kernel()
    yield manager
    manager.shutdown_kernel()


@pytest.fixture
def execute(kernel, tmp_path):
    """Runs cells in an empty folder, with no names left from those before."""

    def run(cells):
        start = (
            f"import os, sys\nos.chdir({str(tmp_path)!r})\nsys.path.append({str(COURSE)!r})\n"
            "%reset -f"
        )
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(start), *cells])
        client = nbclient.NotebookClient(notebook, km=kernel, timeout=300)
        try:
            client.execute()
        finally:
            client.kc.stop_channels()
        return notebook.cells[1:]

    return run


def tagged(cells, tag):
    return [cell for cell in cells if tag in cell.metadata.get("tags", ())]


def printed(cell):
    outputs = cell.get("outputs", [])
    return "".join(each.get("text") or each["data"].get("text/plain", "") for each in outputs)


def with_solutions(cells):
    """After each folded solution come its code and the check again."""
    for before, cell in zip([None, *cells], cells, strict=False):
        yield cell
        if tagged([cell], "solution"):
            (code,) = python_blocks(cell.source)
            yield nbformat.v4.new_code_cell(code)
            yield nbformat.v4.new_code_cell(before.source, metadata={"tags": ["solved"]})


@each_notebook
def test_a_lesson_runs_with_its_solutions(path, execute):
    cells = nbformat.read(path, 4).cells
    (parameters,) = tagged(cells, "parameters")
    if not EVERYTHING:
        parameters.source += "\n" + parameters.metadata.get("shorter", "")
    cells = execute(list(with_solutions(cells)))
    assert any("image/png" in str(cell.get("outputs")) for cell in cells)
    for tag, verdict in {"check": "Not answered yet.", "solved": "Correct."}.items():
        for cell in tagged(cells, tag):
            assert printed(cell).splitlines()[-1] == verdict, cell.source
    for cell in cells:
        for finding in cell.metadata.get("findings", ()):
            assert finding in printed(cell)


@each_notebook
def test_a_lesson_is_committed_as_run_in_order(path):
    assert path.stat().st_size < 1_000_000
    cells = nbformat.read(path, 4).cells
    assert cells[0].source.startswith(f"# {int(path.name[:2])}. ")
    code = [cell for cell in cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert all("Not answered yet." in printed(cell) for cell in tagged(code, "check"))
    assert not ABSOLUTE_PATH.search(path.read_text("utf-8").replace("\\n", "\n"))


@pytest.mark.parametrize("path", NOTEBOOKS[1:], ids=lambda path: path.stem)
def test_a_lesson_has_a_formula_and_exercises_with_folded_solutions(path):
    cells = nbformat.read(path, 4).cells
    assert any("$$" in cell.source for cell in cells if cell.cell_type == "markdown")
    exercises = [n for n, cell in enumerate(cells) if tagged([cell], "exercise")]
    assert len(exercises) in (2, 3)
    for n in exercises:
        assert [cell.metadata.tags for cell in cells[n + 1 : n + 3]] == [["check"], ["solution"]]
        assert cells[n + 2].source.startswith("<details>")


def test_the_command_copies_all_that_they_refer_to_and_keeps_edits(tmp_path, cli):
    lab = tmp_path / "lab"
    assert len(cli("notebooks", lab, "--json").json["copied"]) == len(NOTEBOOKS)
    text = "".join(cell.source for path in NOTEBOOKS for cell in nbformat.read(path, 4).cells)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [name for name in ["course.py", *links] if not (lab / name).exists()] == []
    edited = lab / NOTEBOOKS[0].name
    edited.write_text("my notes")
    assert cli("notebooks", lab, "--json").json["copied"] == []
    assert edited.read_text() == "my notes"


@pytest.mark.parametrize(
    ("answer", "expected", "said"),
    [
        (None, 1, "Not answered yet."),
        (0.30000001, 0.3, "Correct."),
        ([1, 2], np.array([1, 2], np.uint8), "Correct."),
        (b"\x01\x02", np.array([1, 2], np.uint8), "Correct."),
        ("leak", "leak", "Correct."),
        (0.31, 0.3, "the value differs. Look again."),
        (100_001, 100_000, "the value differs"),
        (np.nan, 0.3, "the value differs"),
        (1, [1, 1], "the shape is (), and should be (2,)"),
        ([1, 3], [1, 2], "1 of 2 values differ"),
        ("two", 2, "expected a number"),
        (np.ones(2), "leak", "expected str, not ndarray"),
    ],
)
def test_the_check_tells_right_from_wrong(answer, expected, said, capsys):
    runpy.run_path(str(COURSE / "course.py"))["check"](answer, expected, "Look again.")
    assert said in capsys.readouterr().out


def test_the_live_plot_follows_a_capture(execute):
    code = (
        "import fantomlab\n"
        "fantomlab.record('fantomas/masked', 'data', traces=600, progress=False,"
        " on_batch=fantomlab.LivePlot(seconds=0));"
    )
    (cell,) = execute([nbformat.v4.new_code_cell(code)])
    (figure,) = cell.outputs
    assert 'alt="Trace 600 ' in figure["data"]["text/html"]
