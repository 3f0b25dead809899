"""How a comparison shows itself in a notebook and in its figure."""

import re
from dataclasses import fields
from html import unescape

from matplotlib.figure import Figure

from fantomlab._assessment import Comparison
from fantomlab._assessment.inspect.comparison import Row


def comparison(*targets):
    known = {"shares": 1, "noise": 1.0, "cycles": 1234, "timing": "leak", "to_key": (200,)}
    empty = {field.name: None for field in fields(Row)}
    rows = [Row(**empty | known | {"target": target}) for target in targets]
    return Comparison(rows=rows, traces=1000, seed=1)


def test_a_notebook_gets_a_table_with_the_cells_of_the_text():
    result = comparison("fantomas/ct", "<b>.c")
    shown = result._repr_mimebundle_()
    rows = re.findall("<tr>(.*?)</tr>", shown["text/html"])
    cells = [list(map(unescape, re.findall("<t[hd]>(.*?)</t[hd]>", row))) for row in rows]
    lines = [line for line in shown["text/plain"].splitlines()[2:] if "---" not in line]
    assert cells == [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    assert cells[2][:3] == ["<b>.c", "1", "1,234"]
    assert "<b>" not in shown["text/html"]
    assert "data:image/png" in shown["text/html"]


def test_one_cipher_is_named_in_the_title_and_several_in_the_rows():
    def drawn(result):
        ax = result.plot(Figure().add_subplot())
        return ax.get_title("left"), [
            each.get_text().split(":")[0] for each in ax.get_yticklabels()
        ]

    one, two = comparison("robin/ct", "robin/table"), comparison("robin/ct", "fantomas/ct")
    assert drawn(one) == ("Emulated robin, noise 1", ["ct", "table"])
    assert drawn(two) == ("Emulated targets, noise 1", ["robin/ct", "fantomas/ct"])
    assert "| robin/ct " in str(two)
