"""The examples in the library's docstrings give what they show."""

import doctest
import importlib
from pathlib import Path

import pytest

import fantomlab

PACKAGE = Path(fantomlab.__file__).parent


def docstrings_with_examples():
    # Only files with a prompt are imported, since others need optional packages.
    for file in sorted(PACKAGE.rglob("*.py")):
        if ">>> " in file.read_text("utf-8"):
            parts = file.relative_to(PACKAGE.parent).with_suffix("").parts
            module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
            yield from (found for found in doctest.DocTestFinder().find(module) if found.examples)


DOCSTRINGS = list(docstrings_with_examples())


def test_every_example_is_collected():
    lines = [line for f in PACKAGE.rglob("*.py") for line in f.read_text("utf-8").splitlines()]
    prompts = sum(line.lstrip().startswith(">>> ") for line in lines)
    assert sum(len(docstring.examples) for docstring in DOCSTRINGS) == prompts > 0


@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=lambda docstring: docstring.name)
def test_example_gives_what_it_shows(docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = []
    outcome = doctest.DocTestRunner(verbose=False).run(docstring, out=report.append)
    assert not outcome.failed, "".join(report)
