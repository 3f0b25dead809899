import pytest

from support.scope_targets import MASKED_XOR, XOR, build
from support.scope_usb import stand_in_for_usb


@pytest.fixture(autouse=True)
def bus(monkeypatch):
    """No test can reach an attached board."""
    return stand_in_for_usb(monkeypatch)


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """Builds a target that takes few cycles, since the double records slowly."""
    folder = tmp_path_factory.mktemp("targets")

    def make(masked=False, **options):
        name = "masked.c" if masked else "xor.c"
        return build(folder, MASKED_XOR if masked else XOR, name, **options)

    return make
