import itertools

import pytest

from fantomlab._datasets.store import layout
from fantomlab.datasets import import_traces, open_dataset


@pytest.fixture
def small_chunks(monkeypatch):
    """Four traces a chunk, and six rows of the other arrays."""
    monkeypatch.setattr(layout, "_TRACE_CHUNK_ROWS", 4)
    monkeypatch.setattr(layout, "_FIELD_CHUNK_ROWS", 6)


@pytest.fixture
def imported(cli, tmp_path_factory):
    """Run `fantomlab import`, and give the dataset, with its notices as `.notices`."""
    folder, numbers = tmp_path_factory.mktemp("imported"), itertools.count()

    def run(*arguments):
        out = folder / str(next(numbers))
        outcome = cli("import", *arguments, "--out", out, "--json")
        assert outcome.status == 0, outcome.err
        data = open_dataset(out)
        assert (outcome.json["traces"], outcome.json["samples"]) == data.traces.shape
        assert not list(folder.glob("*partial*"))
        data.notices = outcome.err
        return data

    return run


@pytest.fixture
def refused(cli, tmp_path_factory):
    """Run an import that must end with one line and leave nothing; give that line."""
    folder = tmp_path_factory.mktemp("refused")

    def run(*arguments):
        outcome = cli("import", *arguments, "--out", folder / "data")
        assert (outcome.status, outcome.out) == (2, ""), outcome.err
        assert outcome.err.count("\n") == 1
        assert not list(folder.iterdir())
        return outcome.err

    return run


@pytest.fixture
def load(tmp_path, monkeypatch, caplog):
    """`import_traces` in the test's folder, on a file or on text, with notices as `.notices`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.fsync", lambda _: None)
    numbers = itertools.count()

    def run(source, **options):
        if isinstance(source, str) and "\n" in source:
            (tmp_path / "table.csv").write_text(source, "utf-8")
            source = "table.csv"
        caplog.clear()
        data = import_traces(source, f"loaded-{next(numbers)}", **options)
        data.notices = caplog.text
        return data

    return run
