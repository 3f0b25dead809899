import gc
import random
from types import SimpleNamespace

import matplotlib
import pytest

from fantomlab._capture import streams
from fantomlab.cli import main
from support import Outcome
from support.browser import open_page

matplotlib.use("Agg")
# Searching the imported libraries' objects for garbage would take a tenth of the tests' time.
gc.set_threshold(20_000)

# A call without a seed draws one. Here that follows from the name of the test or the fixture,
# so that a statistical result is the same in every run, whichever worker takes the test.
_seeds = random.Random()
streams.secrets = SimpleNamespace(randbits=_seeds.getrandbits)


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef):
    _seeds.seed(fixturedef.argname)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    _seeds.seed(item.nodeid)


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
