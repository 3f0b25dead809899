"""Names from users stay text in every figure, page and command."""

import io
import os
import sys
from dataclasses import fields, replace

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import fantomlab
from fantomlab._assessment import Comparison
from fantomlab._assessment.inspect.comparison import Row
from fantomlab._report import plot_trace
from fantomlab._report.figures import circuits
from fantomlab.masking import load_circuit

NAME = "_run$1_$2"
DOLLAR_FUNCTION = """
__attribute__((noinline)) static void add$_$key(uint8_t *out, const uint8_t *in, const uint8_t *key)
{ for (volatile int i = 0; i < 16; i++) out[i] = in[i] ^ key[i]; }
void target_encrypt(uint8_t *out, const uint8_t *in, const uint8_t *key)
{ add$_$key(out, in, key); }
"""


def drawn(draw):
    """The texts of a figure that has been rendered, which is where a bad formula fails."""
    figure = Figure()
    draw(figure.add_subplot())
    figure.savefig(io.BytesIO(), format="svg")
    return [text for text in figure.findobj(Text) if text.get_visible()]


def count(texts):
    return sum(NAME in text.get_text() for text in texts)


def test_a_function_with_dollars_is_assessed(tmp_path, cli):
    (tmp_path / f"{NAME}.c").write_text(DOLLAR_FUNCTION)
    outcome = cli("assess", tmp_path / f"{NAME}.c", "--traces", 500, "--seed", 1, "--out", tmp_path)
    assert outcome.status == 3
    assert "add$_$key" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", [f"{NAME}.csv", b"caf\xe9\x01.csv"], ids=["dollars", "latin-1"])
def test_a_file_of_timings_is_plotted(tmp_path, cli, name):
    if isinstance(name, bytes) and sys.platform != "linux":
        pytest.skip("file names are Unicode here")
    path = tmp_path / os.fsdecode(name)
    np.savetxt(path, np.random.default_rng(1).integers([0, 90], [2, 99], (400, 2)), "%d", ",")
    settings = dict(matplotlib.rcParams)
    figure = fantomlab.timing(path).figure()
    assert cli("timing", path, "--plot", tmp_path / "plot.png").status == 4  # too few for a pass
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    shown = name if isinstance(name, str) else "caf\ufffd\ufffd.csv"
    assert figure.get_suptitle().startswith(f"{shown}: ")
    assert dict(matplotlib.rcParams) == settings
    assert figure.axes[1].get_xticklabels()[0].get_parse_math()  # powers of ten stay formulas


def test_titles_axes_and_regions():
    texts = drawn(lambda ax: plot_trace(np.arange(9), NAME, [(NAME, 0, 9)], ax, NAME))
    assert count(texts) == 3


def test_the_caller_may_still_write_formulas():
    ax = plot_trace(np.arange(9), NAME, (), Figure().add_subplot())
    assert ax.set_xlabel(r"$\mu$s").get_parse_math()


def test_legends_keep_each_label():
    data = fantomlab.record("fantomas/table", traces=40, seed=1, progress=False)
    result = fantomlab.success_rate(data, counts=[10, 20])
    ax = Figure().add_subplot()
    for label in (NAME, "plain"):
        result.plot(ax, label=label)
    ax.figure.savefig(io.BytesIO(), format="svg")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [NAME, "plain"]


def test_costs_and_comparisons():
    assert count(drawn(replace(fantomlab.cost("fantomas/table"), target=NAME).plot)) == 1
    known = {"target": NAME, "shares": 1, "noise": 1.0, "cycles": 100, "to_key": (200,)}
    row = Row(**{field.name: None for field in fields(Row)} | known)
    assert count(drawn(Comparison(rows=[row, row], traces=1000, seed=1).plot)) == 2


def test_circuits(monkeypatch):
    circuit = load_circuit("fantomas")
    _, block, names = circuits.one_pass(circuit)
    monkeypatch.setattr(circuits, "one_pass", lambda _: (NAME, block, dict.fromkeys(names, NAME)))
    assert count(drawn(lambda ax: circuits.plot_circuit(circuit, ax))) > 1
