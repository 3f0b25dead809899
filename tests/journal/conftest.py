import shutil

import pytest
from matplotlib.figure import Figure
from matplotlib.image import imsave

import fantomlab
from support.records import synthetic


@pytest.fixture(autouse=True)
def _blank_pictures(monkeypatch):
    """Rendering the reports' figures would take most of these tests' time."""
    monkeypatch.setattr(Figure, "savefig", lambda _, file, **__: imsave(file, [[0]], format="png"))


@pytest.fixture(scope="session")
def saved_tvla(tmp_path_factory):
    return fantomlab.tvla(synthetic()).save(tmp_path_factory.mktemp("record"), note="first")


@pytest.fixture
def record(saved_tvla, tmp_path):
    return shutil.copytree(saved_tvla, tmp_path / "record")
