import sys

import pytest

from support import ROOT
from support.variants import EVERYTHING

# An optional part of jsonschema that notebooks do not use, and that takes five seconds to import.
sys.modules.setdefault("rfc3987_syntax", None)
jupyter_client = pytest.importorskip("jupyter_client")
nbformat = pytest.importorskip("nbformat")
nbclient = pytest.importorskip("nbclient")

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
SHORTER = {
    "11-rivals": "CIPHERS = ['clyde128']; POLYNOMIAL = ['present80/fg-parallel']\n"
    "SHARES = 2, 3, 4; TABLE_3 = dict([TABLE_3.popitem()])"
}

FINDINGS = {
    "12-chipwhisperer-labs": [
        "tr4ce0ut",
        "emulated: no key found",
        "emulated: key ",
        "warp: 16 of 16",
        f"key {'0' * 32}: verified",
        "the bootloader's own AES-256 key",
    ],
    "13-keeping-a-journal": ["add_key.c:9", "no new leak, 1 fixed", "no-leak-found: 1 result"],
}


@pytest.fixture(scope="function" if EVERYTHING else "module")
def kernel():
    manager = jupyter_client.KernelManager(client_class="jupyter_client.AsyncKernelClient")
    manager.start_kernel()
    yield manager
    manager.shutdown_kernel()


@pytest.fixture
def execute(kernel, tmp_path):
    """Runs a notebook in an empty folder, with no names left from the one before."""

    def run(notebook):
        start = f"import os\nos.chdir({str(tmp_path)!r})\n%reset -f"
        notebook.cells.insert(0, nbformat.v4.new_code_cell(start))
        client = nbclient.NotebookClient(notebook, km=kernel, timeout=300)
        try:
            client.execute()
        finally:
            client.kc.stop_channels()
        return [output for cell in notebook.cells for output in cell.get("outputs", [])]

    return run


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws(path, execute):
    assert path.stat().st_size < 1_000_000
    notebook = nbformat.read(path, 4)
    assert any(cell.get("outputs") for cell in notebook.cells)  # committed with its results
    (parameters,) = (
        cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())
    )
    parameters.source += "\nTRACES //= 4\n" + SHORTER.get(path.stem, "")
    outputs = execute(notebook)
    assert any("image/png" in str(output) for output in outputs)
    text = "".join(each.get("text") or each["data"].get("text/plain", "") for each in outputs)
    for finding in FINDINGS.get(path.stem, ()):
        assert finding in text


def test_the_command_copies_them_and_keeps_edits(tmp_path, cli):
    assert len(cli("notebooks", tmp_path / "lab", "--json").json["copied"]) == len(NOTEBOOKS)
    edited = tmp_path / "lab" / NOTEBOOKS[0].name
    edited.write_text("my notes")
    assert cli("notebooks", tmp_path / "lab", "--json").json["copied"] == []
    assert edited.read_text() == "my notes"


def test_the_live_plot_follows_a_capture(execute):
    code = (
        "import fantomlab\n"
        "fantomlab.record('fantomas/masked', 'data', traces=600, progress=False,"
        " on_batch=fantomlab.LivePlot(seconds=0));"
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    (figure,) = execute(notebook)
    assert 'alt="Trace 600 ' in figure["data"]["text/html"]
