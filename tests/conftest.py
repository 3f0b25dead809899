import gc

import matplotlib
import pytest

from fantomlab.cli import main
from support import Outcome
from support.browser import open_page

matplotlib.use("Agg")
# Searching the imported libraries' objects for garbage would take a tenth of the tests' time.
gc.set_threshold(20_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def browser_page():
    """A page in Chromium. The test fails if the page asks for anything beyond this machine."""
    # Not shared between tests: Playwright's event loop would stop those that run notebooks.
    with open_page() as page:
        yield page
        assert page.outside == []
